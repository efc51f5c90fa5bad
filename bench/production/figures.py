"""The figures of one launch under each compiler. One that fails has only an `error`."""

import os
import re
import warnings
from collections.abc import Callable
from typing import Any
from unittest import mock

import code_objects
import compare
import launch_sets
import resources
from assembly import BARRIER, MATRIX, SYNCHRONOUS, Assembly, awaited_loads, count
from compare import Figures
from launch import Launch
from stock_triton import launch_stock

import heddle

# So few that a persistent block takes several tiles of a small launch, as it does of a large one.
MULTIPROCESSORS = 4


def _code(compiled: Any, target: str, repeats: int) -> Figures:
    figures = compare.measure_code(compiled, target, repeats)
    metadata = compiled.metadata
    if target.startswith("gfx"):
        text, warps = compiled.asm["amdgcn"], metadata.num_warps
        figures["compile_ms"] = figures["cubin_ms"]
        figures["blocks"] = int(figures["occupancy"] * code_objects.SIMDS) // warps
    else:
        text = compiled.asm["ptx"]
        warps = int(re.findall(r"\.(?:reqntid|maxntid) (\d+)", text)[0]) // 32
        figures["compile_ms"] = figures["ptx_ms"]
        figures["blocks"] = resources.blocks_per_multiprocessor(
            target, figures["registers"], warps, metadata.shared
        )
    if not figures["blocks"]:
        raise RuntimeError(f"a block with {metadata.shared:,} bytes of shared memory does not fit")

    assembly = Assembly(text)
    loops = assembly.main_loops()
    mmas = (re.match(MATRIX, each.text) for each in assembly.instructions)
    return figures | {
        "mma": sorted({found[0].partition(".")[0] for found in mmas if found}),
        "producer": warps > metadata.num_warps,
        "loads": assembly.loads(),
        "loop_loads": max((count(SYNCHRONOUS, loop) for loop in loops), default=0),
        "synchronous_loads": max(map(awaited_loads, loops), default=0),
        "barriers": max((count(BARRIER, loop) for loop in loops), default=0),
    }


def _heddle(launch: Launch, target: str, repeats: int) -> Figures:
    with (
        heddle.triton.activate(target, "sim", sim_sms=MULTIPROCESSORS),
        mock.patch.dict(os.environ, HEDDLE_CHECK="1"),
    ):
        counters = compare.count(launch, Launch.run)
        # It is the kernel that has just run, and so describes the variant that did.
        compiled = launch_sets.warm_up(launch)
    return counters | _code(compiled, target, repeats)


def _stock(launch: Launch, target: str, repeats: int) -> Figures:
    compiled = launch.compile_with_stock_triton(target)
    figures = _code(compiled, target, repeats)
    return figures | compare.count(launch, lambda it: launch_stock(compiled, it.grid, it.args))


def measure_both(name: str, target: str, repeats: int) -> tuple[Figures, Figures]:
    def attempt(measure: Callable[[Launch, str, int], Figures]) -> Figures:
        launch = launch_sets.make(name).tuned_for(target)
        try:
            # Kernels that were tuned for another chip draw warnings, here and where they are timed.
            with warnings.catch_warnings(), mock.patch.dict(os.environ, PYTHONWARNINGS="ignore"):
                warnings.simplefilter("ignore", heddle.CompileWarning)
                figures = measure(launch, target, repeats)
            launch.check()
            return figures
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            # Triton's own message starts with the kernel's source.
            message = getattr(cause, "error_message", None) or str(cause)
            return {"error": f"{type(cause).__name__}: {message}"}

    return attempt(_heddle), attempt(_stock)
