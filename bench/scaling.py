"""How compile time and memory grow with a program's size, from the file to assembly.

Each program is compiled at its usual size and at ten times that, by the command. A time is the
least processor time of a few runs, and a size of memory the peak. A net ratio leaves out what the
command takes on an empty kernel.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import common
import growing_kernels
import triton
import triton.language as tl
from beside_iree import HEDDLE, cost_of, stack
from launch_sets import make
from resources import compile_with_heddle

import heddle.triton


def workload(name: str, count: int) -> str:
    """One kernel that does the workload's work that many times, each on arrays of its own."""
    compiled = compile_with_heddle(make(name), "sm_80")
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
    return stack((common.BENCH / "programs/gpt2_block.mlir").read_text(), count)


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


REPEATED = ("softmax", "transpose", "cumsum", "matmul_128x128", "attention_64")
GROWING = [each for each in vars(growing_kernels).values() if isinstance(each, triton.JITFunction)]
PROGRAMS: dict[str, Callable[[int], str]] = {
    **{name: partial(workload, name) for name in REPEATED},
    "gpt2_block": blocks,
    "4_distinct_layers": partial(chain, layer, 4),
    "40_fused_ops": partial(chain, arithmetic, 20),
    **{kernel.__name__: partial(unrolled, kernel, 50) for kernel in GROWING},
}


def measure(text: str, target: str, repeats: int) -> tuple[float, float]:
    with tempfile.NamedTemporaryFile("w") as file:
        print(text, file=file, flush=True)
        options = ["--emit=asm", "--target", target, "-o", "/dev/null"]
        return cost_of([HEDDLE, "compile", file.name, *options], repeats, quiet=False)


def main() -> None:
    parser = common.make_parser(__doc__, PROGRAMS)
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
    print(common.table(["Program", "Milliseconds", "Ratio", "Net", "MiB", "Ratio", "Net"], rows))


if __name__ == "__main__":
    main()
