"""Matmuls whose rows, weights or scales depend on data. All compute x @ w.T, of contiguous arrays."""

import triton
import triton.language as tl
from kernels import _tile


@triton.jit
def _product(x, w, m, n, row_ok, N, K, BK: tl.constexpr, SUM: tl.constexpr):
    k = tl.arange(0, BK)
    px, pw = x + m[:, None] * K + k[None, :], w + n[None, :] * K + k[:, None]
    acc = tl.zeros((m.shape[0], n.shape[0]), SUM)
    for k0 in range(0, K, BK):
        tx = tl.load(px, row_ok[:, None] & (k[None, :] < K - k0), other=0)
        tw = tl.load(pw, (n[None, :] < N) & (k[:, None] < K - k0), other=0)
        acc = tl.dot(tx, tw, acc, out_dtype=SUM)
        px += BK
        pw += BK
    return acc


@triton.jit
def _store(y, acc, m, n, row_ok, N):
    tl.store(y + m[:, None] * N + n[None, :], acc, row_ok[:, None] & (n[None, :] < N))


@triton.jit
def gathered(x, w, y, rows, experts, used, choices, N, K, TOP: tl.constexpr,
             BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A mixture of experts. `rows` lists the tokens' choices by expert, padded to whole tiles."""
    n, tile = tl.program_id(0) * BN + tl.arange(0, BN), tl.program_id(1)
    if tile * BM >= tl.load(used):
        return
    m = tl.load(rows + tile * BM + tl.arange(0, BM))
    w += tl.load(experts + tile).to(tl.int64) * N * K
    _store(y, _product(x, w, m // TOP, n, m < choices, N, K, BK, tl.float32), m, n, m < choices, N)


@triton.jit
def grouped(x, w, y, starts, groups, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each group of consecutive rows has its own weights. Programs take the tiles of all in turn."""
    tile, across = tl.program_id(0), tl.cdiv(N, BN)
    for group in range(groups):
        start, end = tl.load(starts + group), tl.load(starts + group + 1)
        tiles = tl.cdiv(end - start, BM) * across
        while tile < tiles:
            m, n = start + tile // across * BM + tl.arange(0, BM), tile % across * BN + tl.arange(0, BN)
            acc = _product(x, w + group.to(tl.int64) * N * K, m, n, m < end, N, K, BK, tl.float32)
            _store(y, acc, m, n, m < end, N)
            tile += tl.num_programs(0)
        tile -= tiles


@triton.jit
def block_scaled(x, w, x_scales, w_scales, y, M, N, K, BM: tl.constexpr, B: tl.constexpr):
    """x has a scale for each 1 x B, and w for each B x B. K is a multiple of B."""
    m0, n0 = _tile(M, N, BM, B)
    m, n, k = m0 + tl.arange(0, BM), n0 + tl.arange(0, B), tl.arange(0, B)
    steps = K // B
    acc = tl.zeros((BM, B), tl.float32)
    for step in range(steps):
        tx = tl.load(x + m[:, None] * K + step * B + k[None, :], m[:, None] < M, other=0.0)
        tw = tl.load(w + n[None, :] * K + step * B + k[:, None], n[None, :] < N, other=0.0)
        scale = tl.load(x_scales + m * steps + step, m < M, other=0.0) * tl.load(w_scales + n0 // B * steps + step)
        acc += tl.dot(tx, tw) * scale[:, None]
    _store(y, acc, m, n, m < M, N)


@triton.jit
def int8(x, w, x_scales, w_scales, y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Each row of x and of w has a scale."""
    m0, n0 = _tile(M, N, BM, BN)
    m, n = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN)
    acc = _product(x, w, m, n, m < M, N, K, BK, tl.int32).to(tl.float32)
    _store(y, acc * tl.load(x_scales + m, m < M)[:, None] * tl.load(w_scales + n, n < N)[None, :], m, n, m < M, N)


@triton.jit
def int4(x, w, scales, y, M, N, K, BM: tl.constexpr, BN: tl.constexpr, GROUP: tl.constexpr):
    """A byte of w holds two weights plus 8, and `scales` is [K / GROUP, N].

    It forms the transposed product, so that the unpacked operand is the one that may stay in registers.
    """
    m0, n0 = _tile(M, N, BM, BN)
    m, n, k = m0 + tl.arange(0, BM), n0 + tl.arange(0, BN), tl.arange(0, GROUP)
    pw = w + n[:, None] * (K // 2) + tl.arange(0, GROUP // 2)[None, :]
    acc = tl.zeros((BN, BM), tl.float32)
    for step in range(K // GROUP):
        tx = tl.load(x + m[None, :] * K + step * GROUP + k[:, None], m[None, :] < M, other=0.0)
        pairs = tl.load(pw + step * (GROUP // 2), n[:, None] < N, other=0)
        scale = tl.load(scales + step * N + n, n < N, other=0.0)
        acc = tl.dot((tl.interleave(pairs & 15, pairs >> 4).to(tx.dtype) - 8) * scale[:, None], tx, acc)
    _store(y, tl.trans(acc), m, n, m < M, N)


@triton.jit
def lora(x, a, b, y, starts, adapters, N, K, RANK: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """x @ a.T @ b.T, in which each request's rows have their own adapter."""
    request = tl.program_id(1)
    m0, end = tl.load(starts + request) + tl.program_id(0) * BM, tl.load(starts + request + 1)
    if m0 >= end:
        return
    adapter = tl.load(adapters + request)
    m, r = m0 + tl.arange(0, BM), tl.arange(0, RANK)
    low = _product(x, a + adapter * RANK * K, m, r, m < end, RANK, K, BK, tl.float32).to(x.dtype.element_ty)
    for n0 in range(0, N, BN):
        n = n0 + tl.arange(0, BN)
        tb = tl.load(b + (adapter * N + n[None, :]) * RANK + r[:, None], n[None, :] < N, other=0.0)
        _store(y, tl.dot(low, tb), m, n, m < end, N)
