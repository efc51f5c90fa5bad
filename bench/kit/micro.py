"""Microbenchmarks. Each one's time depends mostly on one rate of the timing model."""

from collections.abc import Callable, Iterator

import torch
import triton
import triton.language as tl


@triton.jit
def nothing(out):
    pass


@triton.jit
def arithmetic(out, iterations, SPECIAL: tl.constexpr):
    x = tl.arange(0, 2048).to(tl.float32)
    for _ in range(iterations):
        for _ in tl.static_range(16):
            x = tl.inline_asm_elementwise(
                "ex2.approx.ftz.f32 $0, $1;" if SPECIAL else "fma.rn.f32 $0, $1, $1, $1;",
                "=r,r", [x], tl.float32, is_pure=True, pack=1,
            )  # fmt: skip
    tl.store(out + tl.arange(0, 2048), x, x == 0.5)


@triton.jit
def copy(source, out):
    at = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + at, tl.load(source + at))


@triton.jit
def read(source, out, iterations, tiles, TILE: tl.constexpr):
    """Each tile's place depends on the last tile, which holds zeros."""
    tile = tl.program_id(0) * iterations
    total = tl.zeros([TILE], tl.int32)
    for i in range(iterations):
        at = (tile + i) % tiles * TILE + tl.arange(0, TILE)
        total += tl.load(source + at + (total if TILE <= 128 else 0), cache_modifier=".cg")
    tl.store(out + tl.arange(0, TILE), total, total != 0)


@triton.jit
def multiply(source, out, iterations):
    square = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    a = tl.load(source + square)
    b = tl.load(source + 128 * 128 + square)
    total = tl.zeros([128, 128], tl.float32)
    for _ in range(iterations):
        total = tl.dot(a, b, total)
    tl.store(out + square, total, total == 0.5)


def benchmarks(
    device: str, multiprocessors: int, target: str
) -> Iterator[tuple[str, Callable[[], object]]]:
    """A rate and a launch. Each may depend on the rates before it, and hardly on those after it."""
    words = 1 << 26
    source, out = (torch.zeros(words, dtype=torch.int32, device=device) for _ in range(2))
    floats, full = out.view(torch.float32), (8 * multiprocessors,)
    yield "launch_us", lambda: nothing[(1,)](out)
    yield "clock_mhz", lambda: arithmetic[full](floats, 100, False, num_warps=8)
    yield "special_interval", lambda: arithmetic[full](floats, 25, True, num_warps=8)
    yield "block_interval", lambda: nothing[(1000 * multiprocessors,)](out, num_warps=1)
    yield "dram_gbs", lambda: copy[(words // 2048,)](source, out)
    yield "l2_latency", lambda: read[(1,)](source, out, 4096, 16, 32, num_warps=1, num_stages=1)
    yield "dram_latency", lambda: read[(1,)](source, out, 1024, 1024, 128, num_stages=1)
    yield "l2_gbs", lambda: read[full](source, out, 128, 256, 4096, num_warps=8, num_stages=1)
    # Zeros draw little power, so the clock stays up. Random values show how far it falls.
    rate = "wgmma_flops" if target == "sm_90a" else "mma_flops"
    zeros, values = source.view(torch.float16), torch.randn(2, 128, 128, device=device).half()
    yield rate, lambda: multiply[(multiprocessors,)](zeros, floats, 40, num_warps=8)
    yield "throttle", lambda: multiply[(multiprocessors,)](values, floats, 3000, num_warps=8)
