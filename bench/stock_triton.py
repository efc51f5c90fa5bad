"""Stock Triton's output, used without a GPU."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import heddle


def launch_stock(
    compiled: Any, grid: Sequence[int], args: Sequence[Any], ptx: str | None = None
) -> None:
    """Runs a kernel that stock Triton compiled, or an edited copy of its PTX, on the simulator."""
    metadata = compiled.metadata
    scratch = torch.empty(metadata.global_scratch_size * math.prod(grid), dtype=torch.int8)
    kernel = heddle.ptx.Kernel(ptx or compiled.asm["ptx"])
    # Its kernels end with two hidden pointers: scratch memory for descriptors, and the profiler's.
    kernel.launch(grid, 32 * metadata.num_warps, [*args, scratch, None], metadata.shared)
