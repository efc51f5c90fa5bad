"""What a launch costs the host, beyond Triton's own dispatch. It needs a C compiler and no GPU.

Each workload is launched for sm_90a on a driver that does nothing: once as it is, and once with a
launcher that returns at once, which leaves Triton's Python alone.
"""

import ctypes
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import table

import heddle

BENCH = Path(__file__).resolve().parent
sys.path.append(str(BENCH / "workloads"))

LAUNCHES, ROUNDS = 200, 100


def load_idle_driver() -> None:
    """Heddle then finds it by its name."""
    with tempfile.NamedTemporaryFile() as library:
        options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library.name]
        subprocess.run(["cc", BENCH / "idle_driver.c", *options], check=True)
        ctypes.CDLL(library.name)


def measure(name: str) -> list[str]:
    from workloads import WORKLOADS

    launch = WORKLOADS[name](False, "cpu")
    start, keywords = launch.kernel[launch.grid], launch.constants | launch.options
    compiled = start(*launch.args, **keywords)
    timer = timeit.Timer(lambda: start(*launch.args, **keywords))
    # A function in C, so that the dispatch is not charged for a frame of Python's.
    launchers = ["".format, compiled.run]
    best = [float("inf")] * 2
    for _ in range(ROUNDS):
        for index, launcher in enumerate(launchers):
            compiled._run = launcher
            best[index] = min(best[index], timer.timeit(LAUNCHES) / LAUNCHES * 1e6)
    dispatch, whole = best
    maps = str(compiled.asm["tile"].count("plan.tensor_map "))
    return [name, maps, f"{dispatch:.2f}", f"{whole:.2f}", f"{whole - dispatch:.2f}"]


def main() -> None:
    from workloads import WORKLOADS

    load_idle_driver()
    with heddle.triton.activate("sm_90a", "cuda"):
        rows = [measure(name) for name in sys.argv[1:] or WORKLOADS]
    print(table.render(["workload", "tensor maps", "dispatch µs", "launch µs", "Heddle µs"], rows))


if __name__ == "__main__":
    main()
