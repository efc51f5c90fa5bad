"""Real JAX programs at their real sizes: launches, bytes, scratch, compile time and estimated time.

The floor is the longer of two times on the same GPU: to read each needed input and write each new
result once, and to do the products that no mask hides at the tensor cores' peak. A Llama is
compiled whole, and estimated from two and three of its layers.
"""

import argparse
import math
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import beside_iree
import jax
import jax.extend
import numpy as np
import table
from model_programs import MODELS, REAL

import heddle
import heddle.timing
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
    # For the CPU, JAX writes a `ragged_dot` out as a dense product.
    platform = "cuda" if name == "moe_ragged" else "cpu"
    return function.trace(*arguments).lower(lowering_platforms=(platform,))


def bytes_of(tree: Any) -> float:
    def each(x: Any) -> float:
        return float(math.prod(x.shape) * (0.5 if x.dtype.name == "int4" else x.dtype.itemsize))

    return sum(map(each, jax.tree.leaves(tree)))


def products(jaxpr: Any, visible: float) -> np.ndarray:
    """Their operations, and the cycles that those take one multiprocessor."""
    total = np.zeros(2)
    for equation in jaxpr.eqns:
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            total += products(inner, visible) * equation.params.get("length", 1)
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
    operations, cycles = products(traced.jaxpr.jaxpr, visible)
    multiplying = cycles / RATES["multiprocessors"] / RATES["clock_mhz"]
    return moved, operations, max(moved / RATES["dram_gbs"] / 1e3, multiplying)


def estimate(name: str, **changes: int) -> np.ndarray:
    """Launches, bytes to and from DRAM, and microseconds."""
    function, arguments = MODELS[name]("blank", **changes)
    program = heddle.compile(lower(name, function, arguments), TARGET, "sim")
    runs = RUNS.get(name, _native.Runs.NONE)
    with heddle.timing.estimate(GPU):
        estimator = heddle.timing._estimator(runs, ranks=False)
        with heddle.timing._using(estimator):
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


@dataclass(frozen=True)
class Compiled:
    seconds: float
    scratch: int
    iree: beside_iree.Figures | None


def compile_whole(name: str, with_iree: bool) -> Compiled:
    text = lower(name, *MODELS[name]("real")).as_text()
    start = time.process_time()
    heddle.emit(text, "asm", TARGET, fallbacks=False)
    seconds = time.process_time() - start
    scratch = scratch_of(heddle.emit(text, "tile", TARGET, fallbacks=False).decode())
    if not with_iree:
        return Compiled(seconds, scratch, None)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.mlir")
        path.write_text(text)
        return Compiled(seconds, scratch, beside_iree.measure_iree(path, 1))


def measure(name: str, with_iree: bool, whole: bool) -> list[str]:
    compiled = compile_whole(name, with_iree)
    cells = [f"{compiled.scratch / 2**20:,.1f}", f"{compiled.seconds:.2f}"]
    theirs = compiled.iree
    last = [f"{theirs.seconds:.1f} s, {theirs.launches}" if theirs else "-"] * with_iree
    if name in UNESTIMATED:
        return [*cells, *"------", *last]
    if name.startswith("llama") and not whole:
        two, three = estimate(name, layers=2), estimate(name, layers=3)
        launches, moved, microseconds = two + (three - two) * (REAL.layers - 2)
    else:
        launches, moved, microseconds = estimate(name)
    needed, operations, floor = find_floor(name)
    cells += [f"{launches:,.0f}", f"{moved / 1e6:,.0f} / {needed / 1e6:,.0f}"]
    cells += [f"{microseconds:,.1f}", f"{floor:,.1f}", f"{microseconds / floor:.2f}"]
    return [*cells, f"{operations / microseconds / 1e6:.0f}", *last]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=sorted(MODELS), metavar="NAME")
    parser.add_argument("--iree", action="store_true", help="add IREE's compile time and launches")
    parser.add_argument("--whole", action="store_true", help="estimate all of a Llama's layers")
    options = parser.parse_args()
    header = ["Program", "Scratch, MiB", "Compile, s", "Launches", "MB moved / needed"]
    header += ["Estimate, µs", "Floor, µs", "Ratio", "TFLOP/s", *["IREE"] * options.iree]
    rows = [[name, *measure(name, options.iree, options.whole)] for name in options.only]
    print(f"Estimates for {GPU}, beside each program's floor.\n")
    print(table.render(header, rows))


if __name__ == "__main__":
    main()
