"""Runs what stock Triton compiles on the simulator, with no part of Heddle's compiler."""

import torch
import triton
from amd_rig import LANES
from stock_triton import launch_stock
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type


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
    if target in LANES:
        chip = GPUTarget("hip", target, LANES[target])
    else:
        chip = GPUTarget("cuda", int(target.removeprefix("sm_").removesuffix("a")), 32)
    return triton.compile(source, target=chip, options=options)


def run_stock(kernel, target, args, constants, **options):
    """Runs one program, and returns its PTX, or for AMD its LLVM IR."""
    compiled = compile_stock(kernel, target, args, constants, **options)
    launch_stock(compiled, (1,), args)
    return compiled.asm["llir" if target in LANES else "ptx"]
