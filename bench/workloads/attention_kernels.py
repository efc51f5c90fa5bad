"""Causal attention as servers and trainers need it. Tensors are [token, head, D], and contiguous."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _rows(base, tokens, HEADS: tl.constexpr, D: tl.constexpr):
    return base + tokens[:, None] * (HEADS * D) + tl.arange(0, D)[None, :]


@triton.jit
def _begin(BM: tl.constexpr, D: tl.constexpr):
    return tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.full((BM,), float("-inf"), tl.float32)


@triton.jit
def _step(acc, den, top, tq, tk, tv, visible, scale):
    """One tile of the online softmax. Each row must see a key in its first."""
    s = tl.dot(tq, tl.trans(tk)) * (scale * LOG2_E)
    if visible is not None:
        s = tl.where(visible, s, float("-inf"))
    new = tl.maximum(top, tl.max(s, 1))
    p = tl.exp2(s - new[:, None])
    fix = tl.exp2(top - new)
    return tl.dot(p.to(tv.dtype), tv, acc * fix[:, None]), den * fix + tl.sum(p, 1), new


@triton.jit
def packed(q, k, v, o, starts, scale, HQ: tl.constexpr, HK: tl.constexpr, D: tl.constexpr,
           BM: tl.constexpr, BN: tl.constexpr):
    """Sequences lie end to end, and groups of query heads share a key head."""
    r0, head, sequence = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    start = tl.load(starts + sequence)
    length = tl.load(starts + sequence + 1) - start
    if r0 >= length:
        return
    rows = r0 + tl.arange(0, BM)
    tq = tl.load(_rows(q + head * D, start + rows, HQ, D), rows[:, None] < length, other=0.0)
    k += head // (HQ // HK) * D
    v += head // (HQ // HK) * D
    acc, den, top = _begin(BM, D)
    for j0 in range(0, r0, BN):
        j = start + j0 + tl.arange(0, BN)
        acc, den, top = _step(acc, den, top, tq, tl.load(_rows(k, j, HK, D)), tl.load(_rows(v, j, HK, D)), None, scale)
    for j0 in range(r0, tl.minimum(r0 + BM, length), BN):
        j = j0 + tl.arange(0, BN)
        tk = tl.load(_rows(k, start + j, HK, D), j[:, None] < length, other=0.0)
        tv = tl.load(_rows(v, start + j, HK, D), j[:, None] < length, other=0.0)
        acc, den, top = _step(acc, den, top, tq, tk, tv, j[None, :] <= rows[:, None], scale)
    tl.store(_rows(o + head * D, start + rows, HQ, D), acc / den[:, None], rows[:, None] < length)


@triton.jit
def packed_backward(q, k, v, do, lse, delta, dq, dk, dv, starts, scale, H: tl.constexpr, D: tl.constexpr,
                    BM: tl.constexpr, BN: tl.constexpr):
    """A program owns a tile of keys, and adds its share to dq. `lse` and `delta` are [token, head]."""
    j0, head, sequence = tl.program_id(0) * BN, tl.program_id(1), tl.program_id(2)
    start = tl.load(starts + sequence)
    length = tl.load(starts + sequence + 1) - start
    j = j0 + tl.arange(0, BN)
    keys, inside = _rows(head * D, start + j, H, D), j[:, None] < length
    tk, tv = tl.load(k + keys, inside, other=0.0), tl.load(v + keys, inside, other=0.0)
    sum_k, sum_v = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for r0 in range(j0, length, BM):
        rows = r0 + tl.arange(0, BM)
        queries, ok = _rows(head * D, start + rows, H, D), rows < length
        tq, tdo = tl.load(q + queries, ok[:, None], other=0.0), tl.load(do + queries, ok[:, None], other=0.0)
        sums = tl.load(lse + (start + rows) * H + head, ok, other=0.0)
        deltas = tl.load(delta + (start + rows) * H + head, ok, other=0.0)
        p = tl.exp(tl.dot(tk, tl.trans(tq)) * scale - sums[None, :])
        p = tl.where(j[:, None] <= rows[None, :], p, 0.0)
        sum_v = tl.dot(p.to(tdo.dtype), tdo, sum_v)
        ds = (p * (tl.dot(tv, tl.trans(tdo)) - deltas[None, :]) * scale).to(tq.dtype)
        sum_k = tl.dot(ds, tq, sum_k)
        tl.atomic_add(dq + queries, tl.dot(tl.trans(ds), tk), ok[:, None], sem="relaxed")
    tl.store(dk + keys, sum_k, inside)
    tl.store(dv + keys, sum_v, inside)


@triton.jit
def paged(q, k, v, o, starts, lengths, table, table_row, scale, HQ: tl.constexpr, HK: tl.constexpr,
          D: tl.constexpr, BM: tl.constexpr, PAGE: tl.constexpr):
    """Each request's new queries are the last of its `lengths` tokens, whose pages `table` lists."""
    r0, head, request = tl.program_id(0) * BM, tl.program_id(1), tl.program_id(2)
    start = tl.load(starts + request)
    new = tl.load(starts + request + 1) - start
    if r0 >= new:
        return
    length = tl.load(lengths + request)
    rows = r0 + tl.arange(0, BM)
    tq = tl.load(_rows(q + head * D, start + rows, HQ, D), rows[:, None] < new, other=0.0)
    k += head // (HQ // HK) * D
    v += head // (HQ // HK) * D
    acc, den, top = _begin(BM, D)
    for page in range(tl.cdiv(tl.minimum(length - new + r0 + BM, length), PAGE)):
        slots = tl.load(table + request * table_row + page) * PAGE + tl.arange(0, PAGE)
        j = page * PAGE + tl.arange(0, PAGE)
        tk = tl.load(_rows(k, slots, HK, D), j[:, None] < length, other=0.0)
        tv = tl.load(_rows(v, slots, HK, D), j[:, None] < length, other=0.0)
        acc, den, top = _step(acc, den, top, tq, tk, tv, j[None, :] <= length - new + rows[:, None], scale)
    tl.store(_rows(o + head * D, start + rows, HQ, D), acc / den[:, None], rows[:, None] < new)


@triton.jit
def block_sparse(q, k, v, o, counts, blocks, length, scale, H: tl.constexpr, D: tl.constexpr,
                 BM: tl.constexpr, BN: tl.constexpr):
    """For each head and tile of queries, `blocks` lists `counts` tiles of keys in rising order."""
    tile, head = tl.program_id(0), tl.program_id(1)
    row = head * tl.num_programs(0) + tile
    rows = tile * BM + tl.arange(0, BM)
    tq = tl.load(_rows(q + head * D, rows, H, D), rows[:, None] < length, other=0.0)
    acc, den, top = _begin(BM, D)
    for i in range(tl.load(counts + row)):
        j = tl.load(blocks + row * tl.cdiv(length, BN) + i) * BN + tl.arange(0, BN)
        tk = tl.load(_rows(k + head * D, j, H, D), j[:, None] < length, other=0.0)
        tv = tl.load(_rows(v + head * D, j, H, D), j[:, None] < length, other=0.0)
        acc, den, top = _step(acc, den, top, tq, tk, tv, j[None, :] <= rows[:, None], scale)
    tl.store(_rows(o + head * D, rows, H, D), acc / den[:, None], rows[:, None] < length)
