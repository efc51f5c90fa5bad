"""Heddle beside stock Triton on the workloads, with no GPU: compiling, resources and counters."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import code_objects
import common
import kernels
import launch_sets
import resources
import triton
from launch import Launch
from stock_triton import launch_stock
from workloads import WORKLOADS

import heddle

Figures = dict[str, Any]
# For each workload, Heddle's figures and stock Triton's.
Results = dict[str, tuple[Figures, Figures]]
Run = Callable[[Launch], None]

COMPILING = {
    "ptx_ms": "TTIR to PTX, ms",
    "cubin_ms": "to cubin, ms",
    "peak_mb": "peak MB",
    "registers": "registers",
    "spill_bytes": "spill bytes",
    "shared_bytes": "shared bytes",
}
SIMULATING = {
    "warp_instructions": "warp instructions",
    "global_sectors": "global sectors",
    "shared_bank_conflicts": "bank conflicts",
    "matrix_flops": "matrix FLOPs",
    "copy_engine_bytes": "TMA bytes",
    "loop_instructions": "loop instructions per MFLOP",
    "simulation_ms": "simulation, ms",
}


def time_compiling(compiled: Any, repeats: int, **tools: str) -> Figures:
    metadata = compiled.metadata
    options = {"num_warps": metadata.num_warps, "num_stages": metadata.num_stages}
    if metadata.backend_name == "heddle":
        options["heddle_cubin"] = True
    with tempfile.NamedTemporaryFile("w", suffix=".ttir") as file:
        print(compiled.asm["ttir"], file=file, flush=True)
        job = json.dumps([file.name, vars(metadata.target), options, repeats])
        command = [sys.executable, str(common.BENCH / "compile_alone.py"), job]
        return dict(json.loads(subprocess.check_output(command, env=os.environ | tools)))


def measure_code(compiled: Any, target: str, repeats: int) -> Figures:
    """What it takes to compile either compiler's kernel, and the resources that this needs."""
    shared_bytes = compiled.metadata.shared
    if not target.startswith("gfx"):
        assembled = resources.assemble(compiled.asm["ptx"], target)
        return time_compiling(compiled, repeats, HEDDLE_PTXAS=resources.ptxas_for(target)) | {
            "registers": assembled.registers,
            "spill_bytes": assembled.spill_bytes,
            "shared_bytes": shared_bytes,
        }
    [kernel] = code_objects.read(compiled.asm["hsaco"], target).values()
    loop = kernel.main_loop()
    return time_compiling(compiled, repeats) | {
        "registers": kernel.registers,
        "spills": kernel.spills,
        "spill_bytes": 4 * kernel.spills,
        "shared_bytes": shared_bytes,
        "occupancy": kernel.occupancy(target, shared_bytes, compiled.metadata.num_warps),
        "loop_instructions": len(loop),
        "loop_flops": code_objects.matrix_flops(loop),
    }


def count(launch: Launch, run: Run) -> Figures:
    heddle.simulator.reset_counters()
    start = time.perf_counter()
    run(launch)
    elapsed = time.perf_counter() - start
    return {**heddle.simulator.counters(), "simulation_ms": elapsed * 1e3}


def instructions_per_megaflop(launch: Launch, run: Run) -> float:
    """Of the main loop alone, from launches that differ only in how long it runs.

    It counts all warps, a producer's included, and is zero for a kernel without a dot.
    """
    if launch.kernel is kernels.attention:
        # Each program has more iterations than the last, so a second difference leaves those.
        weighted = [(w, replace(launch, grid=(n, 1))) for w, n in ((1, 2), (-2, 3), (1, 4))]
    elif "BK" in launch.constants:
        at = launch.kernel.arg_names.index("K")
        weighted = [
            (w, replace(launch, args=(*launch.args[:at], depth, *launch.args[at + 1 :])))
            for w, depth in ((-1, 512), (1, 1024))
        ]
    else:
        return 0
    instructions = flops = 0
    for weight, changed in weighted:
        counters = count(changed, run)
        instructions += weight * counters["warp_instructions"]
        flops += weight * counters["matrix_flops"]
    return 1e6 * instructions / flops


def measure_both(name: str, target: str, repeats: int, **options: int) -> tuple[Figures, Figures]:
    def measure(launch: Launch, compiled: Any, run: Run) -> Figures:
        figures = measure_code(compiled, target, repeats) | count(launch, run)
        launch.check()
        if not target.startswith("gfx"):
            figures["loop_instructions"] = instructions_per_megaflop(launch, run)
        return figures

    launch, twin = launch_sets.make(name), launch_sets.make(name)
    for each in (launch, twin):
        each.options.update(options)
    with heddle.triton.activate(target, "sim"):
        ours = measure(launch, launch_sets.warm_up(launch), Launch.run)
    stock = twin.compile_with_stock_triton(target)
    return ours, measure(twin, stock, lambda each: launch_stock(stock, each.grid, each.args))


def render(tables: list[dict[str, str]], results: Results) -> Iterator[str]:
    """Each table is given as its columns' titles, by figure."""

    def cell(key: str, names: Iterable[str]) -> str:
        ours, stock = (sum(results[name][side][key] for name in names) for side in (0, 1))
        return f"{ours:,.0f} / {stock:,.0f}"

    for columns in tables:
        names = [name for name, (ours, _) in results.items() if any(ours[key] for key in columns)]
        rows = [[name, *(cell(key, [name]) for key in columns)] for name in names]
        totals = [cell(key, results) if key.endswith("_ms") else "" for key in columns]
        rows += [["total", *totals]] if any(totals) else []
        yield common.table(["workload", *columns.values()], rows)


def report(
    description: str,
    targets: list[str],
    measure: Callable[[str, str, int], tuple[Figures, Figures]],
    tables: Callable[[Results], Iterable[str]],
    names: Collection[str] = WORKLOADS,
    others: Collection[str] = (),
) -> dict[str, Results]:
    """Measures all of `names`, unless the command line picks some of those or of `others`."""
    parser = common.make_parser(description, [*names, *others])
    parser.set_defaults(only=names)
    parser.add_argument("--target", nargs="+", choices=targets, default=targets)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest compilation counts")
    parser.add_argument("--json", type=Path, help="also write every figure here")
    arguments = parser.parse_args()

    # This is the default, but Triton 3.9 warns in every process that is not told so.
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
    print(f"Each cell is Heddle / stock Triton {triton.__version__}.")
    everything = {}
    for target in arguments.target:
        results = everything[target] = {
            name: measure(name, target, arguments.repeats) for name in arguments.only
        }
        print(f"\n### {target}", *tables(results), sep="\n\n", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(everything, indent=2) + "\n")
    return everything


if __name__ == "__main__":
    report(__doc__, ["sm_80", "sm_90a"], measure_both, partial(render, [COMPILING, SIMULATING]))
