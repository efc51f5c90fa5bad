"""Estimates TLE kernels on an H100, beside plain Triton under Heddle and under stock Triton."""

import common
import torch
import triton
import triton.language as tl
from launch import Launch
from launch_sets import estimate
from stock_triton import estimate_stock

import heddle.triton

heddle.triton.activate("sm_90a", "sim")

import triton.experimental.tle.language as tle  # noqa: E402

GPU = "h100-sxm"


@triton.jit
def matmul(a, b, c, N, HOW: tl.constexpr):
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    xs, ys = a + rows * N + tl.arange(0, 64)[None, :], b + tl.arange(0, 64)[:, None] * N + columns
    if HOW != "plain":
        left = tle.gpu.alloc([2, 128, 64], tl.float16)
        right = tle.gpu.alloc([2, 64, 128], tl.float16)
    if HOW == "slots":
        tle.gpu.copy(xs, left.slot(0), [128, 64])
        tle.gpu.copy(ys, right.slot(0), [64, 128])
    total = tl.zeros((128, 128), tl.float32)
    for i in tle.gpu.pipeline(N // 64, num_stages=3):
        if HOW == "plain":
            x, y = tl.load(xs + i * 64), tl.load(ys + i * 64 * N)
        elif HOW == "copies":
            tle.gpu.copy(xs + i * 64, left.slot(0), [128, 64])
            tle.gpu.copy(ys + i * 64 * N, right.slot(0), [64, 128])
            x, y = tle.gpu.local_load(left.slot(0)), tle.gpu.local_load(right.slot(0))
        else:
            ahead = min(i * 64 + 64, N - 64)
            tle.gpu.copy(xs + ahead, left.slot((i + 1) % 2), [128, 64])
            tle.gpu.copy(ys + ahead * N, right.slot((i + 1) % 2), [64, 128])
            x, y = tle.gpu.local_load(left.slot(i % 2)), tle.gpu.local_load(right.slot(i % 2))
        total = tl.dot(x, y, total)
    tl.store(c + rows * N + columns, total)


@triton.jit
def add(a, b, c, N, HOW: tl.constexpr):
    at = (tl.program_id(0) * 16 + tl.arange(0, 16)[:, None]) * N + tl.arange(0, 128)[None, :]
    if HOW != "plain":
        x, y = tle.gpu.alloc([16, 128], tl.float16), tle.gpu.alloc([16, 128], tl.float16)
    for first in tle.gpu.pipeline(0, N, 128, num_stages=3):
        if HOW == "plain":
            total = tl.load(a + first + at) + tl.load(b + first + at)
        else:
            tle.gpu.copy(a + first + at, x, [16, 128])
            tle.gpu.copy(b + first + at, y, [16, 128])
            total = tle.gpu.local_load(x) + tle.gpu.local_load(y)
        tl.store(c + first + at, total)


@triton.jit
def histogram(keys, counts, N, HOW: tl.constexpr):
    keys += tl.program_id(0) * N + tl.arange(0, 1024)
    if HOW == "plain":
        total = tl.zeros((256,), tl.int32)
        for first in range(0, N, 1024):
            total += tl.histogram(tl.load(keys + first), 256)
    else:
        bins = tle.gpu.alloc([256], tl.int32, init_value=0)
        for first in range(0, N, 1024):
            tl.atomic_add(tle.gpu.local_ptr(bins, (tle.load(keys + first, is_async=True),)), 1)
        total = tle.gpu.local_load(bins)
    tl.store(counts + tl.program_id(0) * 256 + tl.arange(0, 256), total)


if __name__ == "__main__":
    matrices = (*(torch.randn(4096, 4096, dtype=torch.half) for _ in range(3)), 4096)
    keys = torch.randint(256, (1024, 16384), dtype=torch.int32)
    binned = keys, keys[:16].clone(), 16384
    rows = []
    for name, kernel, grid, arguments, how in [
        ("matmul, 4096³, copies in a `pipeline`", matmul, (32, 32), matrices, "copies"),
        ("matmul, 4096³, slots rotated by hand", matmul, (32, 32), matrices, "slots"),
        ("sum of two matrices, 4096²", add, (256,), matrices, "copies"),
        ("1,024 histograms of 16,384 keys", histogram, (1024,), binned, ""),
    ]:
        ours, plain = (
            Launch(kernel, grid, (*arguments, each), {}, 1, tuple, 0) for each in (how, "plain")
        )
        estimates = estimate(ours, GPU), estimate(plain, GPU), estimate_stock(plain, GPU)
        rows.append([name, *(f"{each.estimated_us:.0f}" for each in estimates)])
    print(common.table(["Estimated µs", "TLE", "Plain, Heddle", "Plain, stock"], rows))
