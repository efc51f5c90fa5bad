"""How compile time and memory grow with a program's size, from the file to assembly.

Each program is compiled at its usual size and at ten times that, by the command. A time is the
least processor time of a few runs, and a size of memory the peak. A net ratio leaves out what the
command takes on an empty kernel.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent / "workloads"))

import growing_kernels
import table
import triton
import triton.language as tl
from beside_iree import HEDDLE, ROOT, stack
from workloads import WORKLOADS

import heddle.triton

# Runs a command and prints its time and peak. A child of this process would count PyTorch's pages.
METER = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)"""


def workload(name: str, count: int) -> str:
    """One kernel that does the workload's work that many times, each on arrays of its own."""
    launch = WORKLOADS[name](False, "cpu")
    with heddle.triton.activate("sm_80", "sim"):
        compiled = launch.kernel.warmup(*launch.args, grid=launch.grid, **launch.constants)
    # Printed again, it has no locations.
    strip = [HEDDLE.with_name("heddle-opt")]
    text = subprocess.check_output(strip, input=compiled.asm["ttir"], text=True)
    head = re.findall(r"tt.func public @\w+\((.*)\) attributes", text)[0]
    types = re.findall(r"%\w+: (\S+?)(?:,| \{|$)", head)
    parameters, calls = [], []
    for i in range(count):
        parameters.append(head.replace("%", f"%p{i}_"))
        operands = ", ".join(re.findall(r"%\w+", parameters[-1]))
        calls.append(f"tt.call @once({operands}) : ({', '.join(types)}) -> ()\n")
    kernel = f"tt.func public @kernel({', '.join(parameters)}) {{\n{''.join(calls)}tt.return\n}}\n"
    return re.sub(r"tt.func public @\w+", kernel + "tt.func private @once", text)


def unrolled(kernel: Any, steps: int, count: int) -> str:
    array = triton.MockTensor(tl.float32)
    with heddle.triton.activate("sm_80", "sim"):
        return str(kernel.warmup(array, array, 7, steps * count, grid=(1,)).asm["ttir"])


def blocks(count: int) -> str:
    return stack((ROOT / "bench/programs/gpt2_block.mlir").read_text(), count)


def chain(step: Callable[[int], tuple[str, str, str]], length: int, count: int) -> str:
    """A step gives its ops from %x to %y, the type of its weights %w, and that of %y."""
    parameters, ops, result = [f"%x0: {step(-1)[2]}"], [], ""
    for i in range(length * count):
        code, weights, result = step(i)
        parameters.append(f"%w{i}: {weights}")
        ops.append(re.sub(r"%(\w)\b", rf"%\g<1>{i}", code.replace("%y", f"%x{i + 1}")))
    body = "\n".join([*ops, f"return %x{length * count} : {result}"])
    return f"func.func @main({', '.join(parameters)}) -> {result} {{\n{body}\n}}"


def layer(i: int) -> tuple[str, str, str]:
    """No two have the same shape, so none shares a kernel with another."""
    m, n = 8192 + 256 * i, 8448 + 256 * i
    x, w, y = f"tensor<4096x{m}xf16>", f"tensor<{m}x{n}xf16>", f"tensor<4096x{n}xf16>"
    code = f"""%p = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({x}, {w}) -> {y}
    %y = stablehlo.abs %p : {y}"""
    return code, w, y


def arithmetic(i: int) -> tuple[str, str, str]:
    x = "tensor<512x1024xf32>"
    return f"%p = stablehlo.multiply %x, %w : {x}\n%y = stablehlo.maximum %p, %x : {x}", x, x


PROGRAMS: dict[str, Callable[[int], str]] = {
    **{
        name: partial(workload, name)
        for name in ("softmax", "transpose", "cumsum", "matmul_128x128", "attention_64")
    },
    "gpt2_block": blocks,
    "4_distinct_layers": partial(chain, layer, 4),
    "40_fused_ops": partial(chain, arithmetic, 20),
    **{
        name: partial(unrolled, getattr(growing_kernels, name), 50)
        for name in (
            "reused_mask",
            "reused_index",
            "sequential_ifs",
            "unrolled_pointers",
            "widened_indices",
        )
    },
}


def measure(text: str, target: str, repeats: int) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        command = [
            HEDDLE,
            "compile",
            file.name,
            "--emit=asm",
            "--target",
            target,
            "-o",
            "/dev/null",
        ]
        meter = [sys.executable, "-ISc", METER, *map(str, command)]
        runs = [subprocess.check_output(meter).split() for _ in range(repeats)]
    return min(float(run[0]) for run in runs), min(float(run[1]) for run in runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="NAME")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    run = partial(measure, target=arguments.target, repeats=arguments.repeats)

    idle, rows = run("tt.func public @empty() { tt.return }"), []
    for name in arguments.only:
        row = [name]
        sizes = run(PROGRAMS[name](1)), run(PROGRAMS[name](10))
        for start, one, ten, unit in zip(idle, *sizes, (1000, 1), strict=True):
            row += [f"{one * unit:,.0f} / {ten * unit:,.0f}", f"{ten / one:.1f}"]
            row += [f"{(ten - start) / (one - start):.1f}" if one > start else "-"]
        rows.append(row)
    print(table.render(["Program", "Milliseconds", "Ratio", "Net", "MiB", "Ratio", "Net"], rows))


if __name__ == "__main__":
    main()
