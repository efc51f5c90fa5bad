"""Real JAX programs at their real sizes: launches, bytes, scratch, compile time and estimated time.

The floor is the longer of two times on the same GPU: to read each needed input and write each new
result once, and to do the matmuls that no mask hides at the tensor cores' peak. A Llama is
compiled whole, and estimated from two and three of its layers.
"""

import math
import re
import tempfile
from pathlib import Path
from typing import Any

import common
import jax
import jax.extend
import numpy as np
from beside_iree import measure_iree
from model_programs import MODELS, REAL

import heddle
from heddle import _native

GPU, TARGET = "h100-sxm", "sm_90a"
RATES = heddle.timing.rates(GPU)
# Their later launches find addresses or lengths in what earlier ones wrote.
RUNS = dict.fromkeys(["moe_ragged", "moe_gather_decode", "sample_top_p"], _native.Runs.QUICK)
RUNS |= {"segment_sum": _native.Runs.ALL, "llama_decode_ragged_b16": _native.Runs.QUICK}
# The host follows its results, so all of it would have to be simulated.
UNESTIMATED = {"llama_generate"}
# The part of attention's scores that a mask leaves, if that is not a half.
VISIBLE = {"dpa_window": 32 / 4096, "dpa_lengths": 100 / 4096, "dpa_decode": 100 / 4096}


def lower(name: str, function: Any, arguments: Any) -> Any:
    # For the CPU, JAX writes a `ragged_dot` out as a dense matmul.
    platform = "cuda" if name == "moe_ragged" else "cpu"
    return function.trace(*arguments).lower(lowering_platforms=(platform,))


def bytes_of(tree: Any) -> float:
    def each(x: Any) -> float:
        return float(math.prod(x.shape) * (0.5 if x.dtype.name == "int4" else x.dtype.itemsize))

    return sum(map(each, jax.tree.leaves(tree)))


def matmul_work(jaxpr: Any, visible: float) -> np.ndarray:
    """The operations of its matmuls and convolutions, and their cycles on one multiprocessor."""
    total = np.zeros(2)
    for equation in jaxpr.eqns:
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            total += matmul_work(inner, visible) * equation.params.get("length", 1)
        kind, settings = equation.primitive.name, equation.params
        if kind not in ("dot_general", "ragged_dot_general", "conv_general_dilated"):
            continue
        left, right = (value.aval for value in equation.invars[:2])
        count = 2.0 * equation.outvars[0].aval.size
        if kind == "dot_general":
            (summed, _), (batch, _) = settings["dimension_numbers"]
            count *= math.prod(left.shape[dim] for dim in summed) * (visible if batch else 1)
        elif kind == "ragged_dot_general":
            count *= left.shape[1]
        else:
            count *= right.size / right.shape[settings["dimension_numbers"].rhs_spec[0]]
            count /= math.prod(settings["lhs_dilation"])
        width = min(left.dtype.itemsize, right.dtype.itemsize)
        total += count, count / (2 * RATES["wgmma_flops"] / width if width < 4 else 256)
    return total


def find_floor(name: str) -> tuple[float, float, float]:
    """Bytes, operations and microseconds."""
    function, arguments = MODELS[name]("blank")
    traced = function.trace(*arguments)
    moved = bytes_of(arguments) + bytes_of(traced.out_info)
    visible = VISIBLE.get(name, 0.5 if name.startswith(("llama", "dpa")) else 1)
    if name.startswith(("llama_prefill", "llama_decode")):
        moved -= bytes_of(arguments[0]["embed"])
    if name.startswith("llama_decode"):
        visible = float(np.mean(arguments[3] + 1)) / REAL.context
        moved -= (2 - visible) * bytes_of(arguments[1])
    if name in ("dpa_lengths", "dpa_decode"):
        moved -= (1 - visible) * bytes_of(arguments[1:3])
    if name == "moe_gather_decode":
        moved -= 6 / 8 * bytes_of(arguments[2:])
    operations, cycles = matmul_work(traced.jaxpr.jaxpr, visible)
    multiplying = cycles / RATES["multiprocessors"] / RATES["clock_mhz"]
    return moved, operations, max(moved / RATES["dram_gbs"] / 1e3, multiplying)


def estimate(name: str, **changes: int) -> np.ndarray:
    """Launches, bytes to and from DRAM, and microseconds."""
    function, arguments = MODELS[name]("blank", **changes)
    program = heddle.compile(lower(name, function, arguments), TARGET, "sim")
    runs = RUNS.get(name, _native.Runs.NONE)
    with heddle.timing.estimate(GPU), heddle.timing._estimating(runs, ranks=False) as estimator:
        program(*arguments)
    made = heddle.timing.Estimate(estimator)
    moved = sum(launch["dram_bytes"] for launch in made.launches)
    return np.array([len(made.launches), moved, made.estimated_us])


def scratch_of(tile: str) -> int:
    """The most bytes of temporaries at once, by the plan's text."""
    plan = tile[tile.index("plan.func") :]
    numbers = dict(re.findall(r"(%\S+) = arith.constant (\d+) : i64", plan))
    live, peak = {}, 0
    for made, size, released in re.findall(
        r"(%\d+) = plan.allocate (%\w+)|plan.release (%\d+)", plan
    ):
        live[made or released] = int(numbers.get(size, 0))
        peak = max(peak, sum(live.values()))
    return peak


def under_iree(text: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        path.write_text(text)
        figures = measure_iree(path, 1)
    return f"{figures.seconds:.1f} s, {figures.launches}" if figures else "-"


def measure(name: str, text: str, whole: bool) -> list[str]:
    seconds = common.processor_seconds(lambda: heddle.emit(text, "asm", TARGET, fallbacks=False))
    scratch = scratch_of(heddle.emit(text, "tile", TARGET, fallbacks=False).decode())
    cells = [f"{scratch / 2**20:,.1f}", f"{seconds:.2f}"]
    if name in UNESTIMATED:
        return [*cells, *"------"]
    if name.startswith("llama") and not whole:
        two, three = estimate(name, layers=2), estimate(name, layers=3)
        launches, moved, microseconds = two + (three - two) * (REAL.layers - 2)
    else:
        launches, moved, microseconds = estimate(name)
    needed, operations, floor = find_floor(name)
    cells += [f"{launches:,.0f}", f"{moved / 1e6:,.0f} / {needed / 1e6:,.0f}"]
    cells += [f"{microseconds:,.1f}", f"{floor:,.1f}", f"{microseconds / floor:.2f}"]
    return [*cells, f"{operations / microseconds / 1e6:.0f}"]


def main() -> None:
    parser = common.make_parser(__doc__, sorted(MODELS))
    parser.add_argument("--iree", action="store_true", help="add IREE's compile time and launches")
    parser.add_argument("--whole", action="store_true", help="estimate all of a Llama's layers")
    options = parser.parse_args()
    rows = []
    for name in options.only:
        text = lower(name, *MODELS[name]("real")).as_text()
        theirs = [under_iree(text)] if options.iree else []
        rows.append([name, *measure(name, text, options.whole), *theirs])
    header = ["Program", "Scratch, MiB", "Compile, s", "Launches", "MB moved / needed"]
    header += ["Estimate, µs", "Floor, µs", "Ratio", "TFLOP/s", *["IREE"] * options.iree]
    print(f"Estimates for {GPU}, beside each program's floor.\n")
    print(common.table(header, rows))


if __name__ == "__main__":
    main()
