"""Heddle beside stock Triton on the workloads for CDNA, from their code objects and counters."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent / "workloads"))

import code_objects
import compare
import resources
from compare import Figures
from launch import Launch
from stock_triton import launch_stock

import heddle

COLUMNS = [
    {
        "cubin_ms": "TTIR to code object, ms",
        "registers": "registers",
        "spills": "spills",
        "shared_bytes": "LDS bytes",
        "occupancy": "waves per SIMD",
        "shared_bank_conflicts": "bank conflicts",
    },
    {
        "loop_instructions": "loop instructions",
        "loop_flops": "loop FLOPs",
        "per_useful_megaflop": "instructions per useful MFLOP",
        "loop_bank_conflicts": "loop bank conflicts",
    },
]


def fresh_launch(name: str) -> Launch:
    """With the stages that stock Triton gets."""
    launch = compare.fresh_launch(name)
    return dataclasses.replace(launch, options=launch.options | {"num_stages": 2})


def measure_code(compiled: Any, target: str) -> Figures:
    [kernel] = code_objects.read(compiled.asm["hsaco"], target).values()
    shared_bytes, loop = compiled.metadata.shared, kernel.main_loop()
    return {
        "registers": kernel.registers,
        "spills": kernel.spills,
        "shared_bytes": shared_bytes,
        "occupancy": kernel.occupancy(target, shared_bytes, compiled.metadata.num_warps),
        "loop_instructions": len(loop),
        "loop_flops": code_objects.matrix_flops(loop),
    }


def measure(name: str, target: str, repeats: int) -> tuple[Figures, Figures]:
    launch = fresh_launch(name)
    compiled = resources.compile_with_heddle(launch, target)
    with heddle.triton.activate(target, "sim"):
        ours = compare.count(launch, Launch.run) | measure_code(compiled, target)
    ours |= compare.time_compiling(compiled, launch.options | {"heddle_cubin": True}, repeats)

    launch = fresh_launch(name)
    compiled = launch.compile_with_stock_triton(target)
    stock = compare.count(launch, lambda each: launch_stock(compiled, each.grid, each.args))
    stock |= measure_code(compiled, target)
    stock |= compare.time_compiling(compiled, launch.options, repeats)

    # Work that one compiler has several waves repeat is not useful.
    useful = min(ours["matrix_flops"], stock["matrix_flops"])
    for each in (ours, stock):
        flops = useful and each["loop_flops"] * useful / each["matrix_flops"]
        each["per_useful_megaflop"] = flops and 1e6 * each["loop_instructions"] / flops
    return ours, stock


if __name__ == "__main__":
    compare.main(__doc__, ["gfx942", "gfx950"], measure, COLUMNS)
