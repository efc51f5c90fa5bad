"""What the benchmark scripts share: the search path, the command line, a clock and tables.

Importing this puts the other folders of `bench` on the path, so it comes before their modules.
"""

import argparse
import ctypes
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

BENCH = Path(__file__).resolve().parent
sys.path[1:1] = [str(BENCH / folder) for folder in ("workloads", "production", "kit")]


def make_parser(description: str, names: Collection[str]) -> argparse.ArgumentParser:
    """With an option `--only`, which picks some of the names."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    return parser


def processor_seconds(work: Callable[[], object]) -> float:
    """The processor time of a call, on all threads and in the programs that it runs."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = now()
    work()
    return now() - start


def load_idle_driver(folder: str) -> None:
    """Builds idle_driver.c there. Once it is loaded, whoever asks for libcuda.so.1 gets it."""
    library = f"{folder}/libcuda.so.1"
    options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
    subprocess.run(["cc", BENCH / "idle_driver.c", *options], check=True)
    ctypes.CDLL(library)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown that reads well in a terminal. Only the first column is flush left."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]

    def line(cells: Sequence[str]) -> str:
        right = map(str.rjust, cells[1:], widths[1:])
        return "| " + " | ".join([cells[0].ljust(widths[0]), *right]) + " |"

    return "\n".join(map(line, [header, rule, *rows]))
