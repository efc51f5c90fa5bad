"""The kernels whose launches launch_cost.py times. Each index gives arguments at new addresses."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SIDE = 256


@triton.jit
def copy(x, y, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, tl.load(x + at, at < n), at < n)


@triton.jit
def blend(
    a, b, c, d, e, out,
    a_row, a_column, b_row, b_column, c_row, c_column, d_row, d_column, e_row, e_column,
    out_row, out_column, rows, columns, first, second, BLOCK: tl.constexpr, NEGATE: tl.constexpr,
    ROWS: tl.constexpr,
):  # fmt: skip
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)
    inside = (i < rows) & (j < columns)
    total = first * tl.load(a + i * a_row + j * a_column, inside)
    total += second * tl.load(b + i * b_row + j * b_column, inside)
    total += tl.load(c + i * c_row + j * c_column, inside)
    total += tl.load(d + i * d_row + j * d_column, inside)
    total += tl.load(e + i * e_row + j * e_column, inside)
    tl.store(out + i * out_row + j * out_column, -total if NEGATE else total, inside)


@triton.jit
def matmul(a, b, c, M, N, K, a_row, b_row, c_row, TILE: tl.constexpr):
    m = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    n = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, 64):
        k = start + tl.arange(0, 64)
        x = tl.load(a + m * a_row + k[None, :], (m < M) & (k[None, :] < K), 0)
        y = tl.load(b + k[:, None] * b_row + n, (k[:, None] < K) & (n < N), 0)
        total = tl.dot(x, y, total)
    tl.store(c + m * c_row + n, total.to(tl.float16), (m < M) & (n < N))


@triton.jit
def described_matmul(a, b, c, K, TILE: tl.constexpr):
    m, n = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, K, TILE):
        total = tl.dot(a.load([m, k]), b.load([k, n]), total)
    c.store([m, n], total.to(tl.float16))


_memory = [torch.empty(1 << 20, dtype=torch.float16) for _ in range(6)]


def _arrays(count: int, index: int) -> list[Any]:
    return [each[64 * index :][: SIDE * SIDE].view(SIDE, SIDE) for each in _memory[:count]]


def _descriptors(index: int) -> list[Any]:
    return [TensorDescriptor.from_tensor(each, [64, 64]) for each in _arrays(3, index)]


CASES: dict[str, tuple[Any, tuple[int, ...], Callable[[int], tuple[Any, ...]]]] = {
    "copy": (copy, (64,), lambda i: (*_arrays(2, i), SIDE * SIDE)),
    "blend": (
        blend,
        (64,),
        lambda i: (*_arrays(6, i), *[SIDE, 1] * 6, SIDE, SIDE, 0.5, 2.0, SIDE, False, 4),
    ),
    "matmul": (matmul, (2, 2), lambda i: (*_arrays(3, i), *[SIDE] * 6, 128)),
    "described_matmul": (described_matmul, (4, 4), lambda i: (*_descriptors(i), SIDE, 64)),
}
