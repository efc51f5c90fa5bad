"""Compile time and kernel count beside IREE's, on the same StableHLO files, for sm_80.

Each compiler is a command that goes from the file to PTX on one thread. Its time is the least
processor time of a few runs, start-up included.
"""

import importlib
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import common

HEDDLE = common.BENCH.parent / "build/bin/heddle"
BLOCK, STACK = "gpt2_block", "gpt2_block_x10"
# Runs a command and prints its time and peak. A direct child's peak would count this process's.
METER = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)"""


@dataclass(frozen=True)
class Figures:
    seconds: float
    launches: int
    kernels: int


def parameter_types(text: str) -> list[str]:
    return re.findall(r"tensor<(.*?)>", re.findall(r"@main\((.*?)\) ->", text)[0])


def stack(block: str, count: int) -> str:
    """That many blocks in a row, each with its own weights."""
    types = [f"tensor<{each}>" for each in parameter_types(block)]
    parameters, calls = [f"%x0: {types[0]}"], []
    for i in range(count):
        names = [f"%w{i}_{j}" for j in range(1, len(types))]
        parameters += map("{}: {}".format, names, types[1:])
        operands = ", ".join([f"%x{i}", *names])
        calls.append(f"%x{i + 1} = call @block({operands}) : ({', '.join(types)}) -> {types[0]}")
    body = "\n".join([*calls, f"return %x{count} : {types[0]}"])
    main = f"func.func public @main({', '.join(parameters)}) -> {types[0]} {{\n{body}\n}}\n"
    return block.replace("func.func public @main", f"{main}func.func private @block")


def cost_of(command: list[str | Path], repeats: int, quiet: bool = True) -> tuple[float, float]:
    """The least processor seconds of the runs, and the least peak of memory in MiB."""
    meter = [sys.executable, "-ISc", METER, *command]
    errors = subprocess.DEVNULL if quiet else None
    runs = [subprocess.check_output(meter, stderr=errors).split() for _ in range(repeats)]
    return min(float(run[0]) for run in runs), min(float(run[1]) for run in runs)


def measure_heddle(path: Path, repeats: int) -> Figures:
    ptx, stats = path.with_suffix(".ptx"), path.with_suffix(".json")
    options: list[str | Path] = [path, "--target", "sm_80"]
    seconds, _ = cost_of([HEDDLE, "compile", *options, "--emit", "asm", "-o", ptx], repeats)
    for each in parameter_types(path.read_text()):
        options += ["--input", each.replace("?", "8") + "=0"]
    run = [HEDDLE, "run", *options, "--device", "sim", "--stats", stats]
    subprocess.run(run, check=True, capture_output=True)
    launches = json.loads(stats.read_text())["launches"]
    return Figures(seconds, launches, ptx.read_text().count(".entry "))


def measure_iree(path: Path, repeats: int) -> Figures | None:
    """None if it refuses the file."""
    # The command on the path is a Python script, whose start-up is not the compiler's.
    find_tool = importlib.import_module("iree.compiler.tools.binaries").find_tool
    stats = path.with_suffix(".json")
    command = [
        *(find_tool("iree-compile"), path, "-o", path.with_suffix(".vmfb")),
        *("--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80", "--mlir-disable-threading"),
        "--iree-scheduling-dump-statistics-format=json",
        f"--iree-scheduling-dump-statistics-file={stats}",
    ]
    try:
        seconds, _ = cost_of(command, repeats)
    except subprocess.CalledProcessError:
        return None
    counts = json.loads(stats.read_text())["stream-aggregate"]
    launches = counts["execution"]["dispatch-count"]
    return Figures(seconds, launches, counts["executable"]["executable-count"])


def main() -> None:
    texts = {path.stem: path.read_text() for path in common.BENCH.glob("programs/*.mlir")}
    texts[STACK] = stack(texts[BLOCK], 10)
    parser = common.make_parser(__doc__, sorted(texts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave IREE out")
    arguments = parser.parse_args()

    rows, ratios, seconds = [], [], {}
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            path = Path(folder, f"{name}.mlir")
            path.write_text(texts[name])
            ours = measure_heddle(path, arguments.repeats)
            theirs = None if arguments.alone else measure_iree(path, arguments.repeats)
            seconds[name] = ours.seconds
            cells = [
                (f"{each.seconds * 1e3:,.0f}", each.launches, each.kernels) if each else "---"
                for each in (ours, theirs)
            ]
            if theirs:
                ratios.append(theirs.seconds / ours.seconds)
            pairs = map("{} / {}".format, *cells)
            rows.append([name, *pairs, f"{ratios[-1]:.1f}" if theirs else "-"])

    print("Each cell is Heddle's figure, then IREE's. A dash means that it gave no code.\n")
    print(common.table(["Program", "Milliseconds", "Launches", "Kernels", "Times as fast"], rows))
    if ratios:
        print(f"\nHeddle is {geometric_mean(ratios):.1f} times as fast, by the geometric mean.")
    if {BLOCK, STACK} <= seconds.keys():
        print(f"Ten blocks take Heddle {seconds[STACK] / seconds[BLOCK]:.1f} times as long as one.")


if __name__ == "__main__":
    main()
