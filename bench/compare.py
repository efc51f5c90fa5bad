"""Heddle beside stock Triton on the workloads, with no GPU: compiling, resources and counters."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent / "workloads"))

import resources
import table
import torch
import triton
from launch import Launch, Launches
from steady_state import instructions_per_megaflop
from stock_triton import launch_stock
from workloads import WORKLOADS

import heddle

Figures = dict[str, Any]
# For each workload, Heddle's figures and stock Triton's.
Results = dict[str, tuple[Figures, Figures]]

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
    "copy_engine_bytes": "copy engine bytes",
    "loop_instructions": "loop instructions per MFLOP",
    "simulation_ms": "simulation, ms",
}


def time_compiling(compiled: Any, options: dict[str, Any], repeats: int, **tools: str) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.ttir")
        path.write_text(compiled.asm["ttir"])
        job = {
            "path": str(path),
            "target": list(vars(compiled.metadata.target).values()),
            "options": options,
            "repeats": repeats,
        }
        printed = subprocess.check_output(
            [sys.executable, Path(__file__).with_name("compile_alone.py"), json.dumps(job)],
            env=os.environ | tools,
        )
    return dict(json.loads(printed))


def measure_compiling(compiled: Any, target: str, options: dict[str, Any], repeats: int) -> Figures:
    assembled = resources.assemble(compiled.asm["ptx"], target)
    return time_compiling(compiled, options, repeats, HEDDLE_PTXAS=resources.ptxas_for(target)) | {
        "registers": assembled.registers,
        "spill_bytes": assembled.spill_bytes,
        "shared_bytes": compiled.metadata.shared,
    }


def count(launch: Launch, run: Callable[[Launch], None]) -> Figures:
    heddle.simulator.reset_counters()
    start = time.perf_counter()
    run(launch)
    elapsed = time.perf_counter() - start
    launch.check()
    return {**heddle.simulator.counters(), "simulation_ms": elapsed * 1e3}


def measure_simulating(launch: Launch, run: Callable[[Launch], None]) -> Figures:
    return count(launch, run) | {"loop_instructions": instructions_per_megaflop(launch, run)}


def fresh_launch(name: str, launches: Launches = WORKLOADS) -> Launch:
    """Both compilers get the same data, on which a histogram's counters depend."""
    torch.manual_seed(0)
    return launches[name](False, "cpu")


def measure_heddle(name: str, target: str, repeats: int) -> Figures:
    launch = fresh_launch(name)
    compiled = resources.compile_with_heddle(launch, target)
    figures = measure_compiling(compiled, target, launch.options | {"heddle_cubin": True}, repeats)
    with heddle.triton.activate(target, "sim"):
        return figures | measure_simulating(launch, Launch.run)


def measure_stock(name: str, target: str, repeats: int) -> Figures:
    launch = fresh_launch(name)
    compiled = launch.compile_with_stock_triton(target)
    figures = measure_compiling(compiled, target, launch.options, repeats)
    return figures | measure_simulating(
        launch, lambda changed: launch_stock(compiled, changed.grid, changed.args)
    )


def measure_both(name: str, target: str, repeats: int) -> tuple[Figures, Figures]:
    return measure_heddle(name, target, repeats), measure_stock(name, target, repeats)


def render(results: Results, columns: dict[str, str]) -> str:
    def cell(key: str, names: Iterable[str]) -> str:
        ours, stock = (sum(results[name][side][key] for name in names) for side in (0, 1))
        return f"{ours:,.0f} / {stock:,.0f}"

    names = [name for name, (ours, _) in results.items() if any(ours[key] for key in columns)]
    rows = [[name, *(cell(key, [name]) for key in columns)] for name in names]
    totals = [cell(key, results) if key.endswith("_ms") else "" for key in columns]
    rows += [["total", *totals]] if any(totals) else []
    return table.render(["workload", *columns.values()], rows)


def report(
    description: str,
    targets: list[str],
    measure: Callable[[str, str, int], tuple[Figures, Figures]],
    tables: Callable[[Results], Iterable[str]],
    names: Collection[str],
    others: Collection[str] = (),
) -> dict[str, Results]:
    """Measures all of `names`, unless the command line picks some of those or of `others`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--target", nargs="+", choices=targets, default=targets)
    parser.add_argument(
        "--only", nargs="+", choices=[*names, *others], default=names, metavar="NAME"
    )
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


def main(
    description: str,
    targets: list[str],
    measure: Callable[[str, str, int], tuple[Figures, Figures]],
    tables: list[dict[str, str]],
) -> None:
    def render_all(results: Results) -> list[str]:
        return [render(results, columns) for columns in tables]

    report(description, targets, measure, render_all, WORKLOADS)


if __name__ == "__main__":
    main(__doc__, ["sm_80", "sm_90a"], measure_both, [COMPILING, SIMULATING])
