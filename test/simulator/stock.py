"""Runs what stock Triton compiles on the simulator, with no part of Heddle's compiler."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

import heddle


def compile_stock(kernel, target, args, constants, **options):
    signature = dict(zip(kernel.arg_names, map(mangle_type, args), strict=False))
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, arg in enumerate(args)
        if isinstance(arg, torch.Tensor)
    }
    source = ASTSource(
        kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned
    )
    capability = int(target.removeprefix("sm_").removesuffix("a"))
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def launch_stock(compiled, grid, args, ptx=None):
    metadata = compiled.metadata
    scratch = torch.empty(metadata.global_scratch_size * torch.Size(grid).numel(), dtype=torch.int8)
    # Stock kernels take two more pointers: scratch memory for descriptors, and for the profiler.
    heddle.ptx.Kernel(ptx or compiled.asm["ptx"]).launch(
        grid, 32 * metadata.num_warps, [*args, scratch, None], shared_bytes=metadata.shared
    )


def run_stock(kernel, target, args, constants, **options):
    """Runs one program, and returns its PTX."""
    compiled = compile_stock(kernel, target, args, constants, **options)
    launch_stock(compiled, (1,), args)
    return compiled.asm["ptx"]
