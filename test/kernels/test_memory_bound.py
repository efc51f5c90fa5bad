"""What shortens a kernel without products. Each is run with its feature on and off."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def axpby(x, y, out):
    i = tl.arange(0, 1024)
    tl.store(out + i, tl.load(x + i) * tl.load(y + i) - tl.load(y + i))


@pytest.mark.parametrize("disable", ["", "packed-math"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_packed_math(run_both, dtype, disable):
    x, y, out = torch.randn(3, 1024).to(dtype)
    run_both(axpby, (1,), x, y, out, enable_fp_fusion=False, heddle_disable=disable)
    assert torch.equal(out, x * y - y)
    assert ("f16x2" in run_both.ptx) == (not disable)


@triton.jit
def reduce_integers(x, out, ROWS: tl.constexpr, COLS: tl.constexpr):
    r = tl.arange(0, ROWS)
    v = tl.load(x + r[:, None] * COLS + tl.arange(0, COLS)[None, :])
    tl.store(out + r, tl.sum(v, 1))
    tl.store(out + ROWS + r, tl.min(v, 1))
    tl.store(out + 2 * ROWS + r, tl.max(v.to(tl.uint32), 1).to(tl.int32))
    tl.store(out + 3 * ROWS + r, tl.xor_sum(v, 1))


@pytest.mark.parametrize("disable", ["", "warp-reductions"])
@pytest.mark.parametrize(("rows", "cols"), [(1, 1024), (16, 128), (8, 16)])
def test_warp_reductions(run_both, rows, cols, disable):
    x, out = (
        torch.randint(-(2**20), 2**20, (rows, cols), dtype=torch.int32),
        torch.zeros(4, rows, dtype=torch.int32),
    )
    run_both(reduce_integers, (1,), x, out, rows, cols, heddle_disable=disable)
    parity = x[:, 0].clone()
    for column in x.T[1:]:
        parity ^= column
    unsigned = (x.long() & 0xFFFFFFFF).amax(1).int()
    assert torch.equal(out, torch.stack([x.sum(1).int(), x.amin(1), unsigned, parity]))
    assert ("redux" in run_both.ptx) == (cols >= 32 and not disable)


@triton.jit
def add_atomically(x, total, old, n, KEEP: tl.constexpr):
    i = tl.arange(0, 1024)
    before = tl.atomic_add(total + i, tl.load(x + i), i < n, sem="relaxed")
    if KEEP:
        tl.store(old + i, before, i < n)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_vector_atomics(run_both, dtype, keep):
    instructions = {}
    for disable in ("", "vector-atomics"):
        x, total = torch.randn(2, 1024).to(dtype)
        first, old = total.clone(), torch.zeros_like(x)
        run_both(add_atomically, (1,), x, total, old, 1008, keep, heddle_disable=disable)
        assert torch.equal(total, torch.cat([(first + x)[:1008], first[1008:]]))
        assert not keep or torch.equal(old[:1008], first[:1008])
        instructions[disable] = run_both.counters["warp_instructions"]
    if run_both.target == "sm_90a" or dtype == torch.float16:
        assert instructions[""] < instructions["vector-atomics"]


@triton.jit
def streamed(a, out, K):
    at, acc = (
        tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :],
        tl.zeros((64, 64), tl.float32),
    )
    for k in tl.range(K, warp_specialize=True):
        tile = tl.load(a + k * 4096 + at, eviction_policy="evict_first")
        acc = tl.dot(tile, tile, acc)
    tl.store(out + at, acc)


@pytest.mark.parametrize("disable", ["", "cache-hints"])
def test_only_tma_takes_an_eviction_policy(run_both, disable):
    a, out = torch.randint(-2, 3, (3, 64, 64)).half(), torch.empty(64, 64)
    run_both(streamed, (1,), a, out, 3, heddle_disable=disable)
    assert torch.equal(out, (a.float() @ a.float()).sum(0))
    assert ("L2::evict_first" in run_both.ptx) == (run_both.target == "sm_90a" and not disable)


@triton.jit
def running_max(x, out, n, FIRST: tl.constexpr, FACTOR: tl.constexpr):
    i, top, iterations = tl.arange(0, 128), tl.full((128,), -9.0, tl.float32), 0
    for k in tl.range(FIRST, n, 128, loop_unroll_factor=FACTOR):
        top = tl.maximum(top, tl.load(x + k + i, k + i < n, other=-9.0))
        top = tl.maximum(top, tl.load(x + k + i, i < n - k, other=-9.0) - 1)
        iterations += 1
    tl.store(out + i, top + 100 * iterations)


@pytest.mark.parametrize("disable", ["", "peeling", "unrolling"])
@pytest.mark.parametrize(("first", "factor"), [(0, None), (5, None), (0, 3)])
@pytest.mark.parametrize("n", [-700, 0, 3, 128, 133, 1000])
def test_peeling_and_unrolling(run, n, first, factor, disable):
    x, out = torch.randint(-8, 8, (max(n, 1),)).float(), torch.empty(128)
    run(running_max, (1,), x, out, n, first, factor, heddle_disable=disable)
    iterations = len(range(first, n, 128))
    padded = torch.full((iterations + 1, 128), -9.0)
    padded.view(-1)[: max(n - first, 0)] = x[first : max(n, first)]
    assert torch.equal(out, padded.amax(0) + 100 * iterations)


@triton.jit
def divide(out, d):
    i = tl.arange(0, 128)
    wide = i.to(tl.int64) + tl.program_id(0).to(tl.int64)
    small = (d & 7).to(tl.int64) + 1
    tl.store(out + i, wide // small + (i - 64) // 3 + i % 200 + tl.where(i < 128, 1000, 0), i >= 0)


@pytest.mark.parametrize("disable", ["", "ranges"])
def test_ranges(run, disable):
    out, i = torch.zeros(128, dtype=torch.int64), torch.arange(128)
    run(divide, (1,), out, 14, heddle_disable=disable)
    assert torch.equal(out, i // 7 + (i - 64).div(3, rounding_mode="trunc") + i + 1000)
    assert ("arith.cmpi" in run.tile.partition("plan.func")[0]) == bool(disable)


@triton.jit
def sum_of_the_others(x, skipped, out, n):
    place, total = tl.load(skipped), 0.0
    for first in range(0, n, 32768):
        i = first + tl.arange(0, 32768)
        values = tl.load(x + i, i < n, other=0.0).to(tl.float32)
        total += tl.sum(tl.where(i != place, values - tl.max(values), 0.0))
    tl.store(out, total)


def test_a_tile_that_fills_the_registers_is_not_peeled(run):
    x, out = torch.randint(0, 3, (65536,)).bfloat16(), torch.empty(1)
    run(sum_of_the_others, (1,), x, torch.tensor([7]), out, len(x), num_warps=32)
    assert out == (x.double() - 2).sum() - (x[7] - 2)
    assert "scf.if" not in run.tile


@triton.jit
def small_transpose(x, out, stride):
    i = tl.arange(0, 32)
    tl.store(out + i[None, :] * stride + i[:, None], tl.load(x + i[:, None] * stride + i[None, :]))


def test_a_small_tile_is_not_loaded_again_across_its_rows(run):
    x, out = torch.randn(2, 32, 33).half()
    sectors = {}
    for disable in ("", "rematerialization"):
        run(small_transpose, (1,), x, out.fill_(torch.nan), 33, heddle_disable=disable)
        assert torch.equal(out[:, :32], x[:, :32].T)
        sectors[disable] = run.counters["global_sectors"]
    assert sectors[""] == sectors["rematerialization"]


@triton.jit
def flip_every_other(x, y, out, PARITY: tl.constexpr):
    i = tl.arange(0, 1024)
    factors = tl.where(i % 2 == PARITY, tl.full((1024,), -1, x.dtype.element_ty), tl.load(x + i))
    tl.store(out + i, factors * tl.load(y + i))


@pytest.mark.parametrize("parity", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_negative_constant_in_half_of_a_pair(run, dtype, parity):
    x, y, out = torch.randn(3, 1024).to(dtype)
    run(flip_every_other, (1,), x, y, out, parity)
    assert torch.equal(out, torch.where(torch.arange(1024) % 2 == parity, -1, x) * y)
    assert ("0x7610", "0x1054")[parity] in run.ptx
