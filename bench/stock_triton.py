"""Stock Triton's output, used without a GPU."""

import math
from typing import Any

import torch
from launch import Launch

import heddle


def simulate(launch: Launch, compiled: Any) -> None:
    """Runs what `launch.compile_with_stock_triton` gave on Heddle's simulator."""
    metadata = compiled.metadata
    scratch = torch.empty(metadata.global_scratch_size * math.prod(launch.grid), dtype=torch.int8)
    # Its kernels end with two hidden pointers: scratch memory, and the profiler's.
    arguments = [*launch.args, scratch, None]
    kernel = heddle.ptx.Kernel(compiled.asm["ptx"])
    kernel.launch(launch.grid, 32 * metadata.num_warps, arguments, metadata.shared)
