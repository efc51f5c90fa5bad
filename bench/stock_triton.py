"""Stock Triton's output, used without a GPU."""

import math
from collections.abc import Iterator, Sequence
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
    grid = (grid[0] * metadata.num_ctas, *grid[1:])
    scratch_bytes = getattr(metadata, "global_scratch_size", 0) * math.prod(grid)
    # Its kernels end with two hidden pointers: scratch memory for descriptors, and the profiler's.
    hidden = [torch.empty(scratch_bytes, dtype=torch.int8), None]
    passed = [*_passed(compiled, args), *hidden]
    kernel.launch(grid, target.warp_size * metadata.num_warps, passed, metadata.shared)


def estimate_stock(launch: Any, gpu: str) -> "heddle.timing.Estimate":
    """For a `Launch` of the workloads."""
    compiled = launch.compile_with_stock_triton(heddle._native.describe_gpu(gpu, "")[1])
    with heddle.timing.estimate(gpu) as estimate:
        launch_stock(compiled, launch.grid, launch.args)
    return estimate


def _passed(compiled: Any, args: Sequence[Any]) -> Iterator[Any]:
    """What Triton's launcher hands to the kernel: no constants, and descriptors in their parts."""
    layouts = iter(getattr(compiled.metadata, "tensordesc_meta", None) or [])
    for value, kind in zip(args, compiled.src.signature.values(), strict=False):
        if str(kind).startswith("tensordesc"):
            yield from _parts(value, next(layouts, None))
        elif kind != "constexpr":
            yield value


def _parts(descriptor: Any, layout: dict[str, Any] | None) -> list[Any]:
    shape, strides, nan = descriptor.shape, descriptor.strides, descriptor.padding == "nan"
    if layout:
        box, swizzle = layout["block_size"], layout["swizzle"] and 16 << layout["swizzle"]
        padded = layout["fp4_padded"]
        extents = [*shape[:-1], shape[-1] * (2 if padded else 1)]
        described = [
            heddle.ptx.TensorMap(descriptor.base, extents, strides, box, swizzle, nan, padded)
        ]
    else:
        # Triton 3.6 does not have this flag.
        rounds = [descriptor.round_f32_to_tf32] if hasattr(descriptor, "round_f32_to_tf32") else []
        described = [descriptor.base, *shape, *strides, nan, *rounds]
    return [*described, *shape, *strides]
