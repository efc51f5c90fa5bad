"""Triton kernels of any length, in the shapes that tempt an analysis to visit a value many times.

Each takes arrays `x` and `y`, a number `n`, and its count of steps.
"""

import triton
import triton.language as tl


@triton.jit
def reused_mask(x, y, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    value, alive = tl.load(x + i), i < n
    for step in tl.static_range(STEPS):
        passes = alive & (value != step)
        alive = passes & (alive & (i != 10 * step))
    tl.store(y + i, value, alive)


@triton.jit
def reused_index(x, y, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    at = i
    for step in tl.static_range(STEPS):
        at = (at + step) * n - at * (n - 1)
    tl.store(y + i, tl.load(x + at))


@triton.jit
def sequential_ifs(x, y, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    at, total = i, tl.zeros((256,), tl.float32)
    for step in tl.static_range(STEPS):
        if n > step:
            at += n
        total += tl.load(x + at)
    tl.store(y + i, total)


@triton.jit
def unrolled_pointers(x, y, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    source, place = x + i, y + i
    for _ in tl.static_range(STEPS):
        tl.store(place, tl.load(source))
        source += n
        place += 256


@triton.jit
def widened_indices(x, y, n, STEPS: tl.constexpr):
    i = tl.arange(0, 256)
    total = tl.zeros((256,), tl.float32)
    for step in tl.static_range(STEPS):
        total += tl.load(x + (step * n + i).to(tl.int64))
    tl.store(y + i, total)
