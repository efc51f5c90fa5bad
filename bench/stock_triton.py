"""Stock Triton's output, used without a GPU."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import heddle


def launch_stock(
    compiled: Any, grid: Sequence[int], args: Sequence[Any], text: str | None = None
) -> None:
    """Simulates a kernel that stock Triton compiled, or an edited copy of its PTX or LLVM IR."""
    metadata, target = compiled.metadata, compiled.metadata.target
    kernel = (
        heddle.amdgpu.Kernel(text or compiled.asm["llir"], target.arch)
        if target.backend == "hip"
        else heddle.ptx.Kernel(text or compiled.asm["ptx"])
    )
    scratch_bytes = getattr(metadata, "global_scratch_size", 0) * math.prod(grid)
    # Its kernels end with two hidden pointers: scratch memory for descriptors, and the profiler's.
    hidden = [torch.empty(scratch_bytes, dtype=torch.int8), None]
    kernel.launch(grid, target.warp_size * metadata.num_warps, [*args, *hidden], metadata.shared)
