"""Which accesses take TMA, and that the far side of each condition stays right.

Tiles this small get TMA only with a producer, so most of these loops ask for one.
"""

import kernels
import pytest
import torch
import triton
import triton.language as tl
from launch import poisoned
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

TILE = {"BM": 64, "BN": 64, "BK": 32}


def integers(*shape, dtype=torch.float16):
    """Products of these are exact, so results must be equal."""
    return torch.randint(-3, 4, shape).to(dtype)


def engine_bytes(run):
    return run.counters["copy_engine_bytes"]


@triton.jit
def strided(
    a,
    b,
    c,
    M,
    N,
    K,
    am,
    ak,
    bk,
    bn,
    cm,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    FILL: tl.constexpr = 0,
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for k0 in tl.range(0, K, BK, warp_specialize=True):
        k = k0 + tl.arange(0, BK)
        x = tl.load(a + m * am + k[None, :] * ak, (m < M) & (k[None, :] < K), other=FILL)
        y = tl.load(b + k[:, None] * bk + n * bn, (k[:, None] < K) & (n < N), other=FILL)
        acc = tl.dot(x, y.to(x.dtype), acc, out_dtype=acc.dtype)
    tl.store(c + m * cm + n, acc, (m < M) & (n < N))


def multiply(run, a, b, dtype=torch.float16, **options):
    (m, k), n = a.shape, b.shape[1]
    options = TILE | options
    padded = torch.full((m + 1, cdiv(n + 1, 16) * 16), 77, dtype=dtype)
    grid = (cdiv(m, options["BM"]), cdiv(n, options["BN"]))
    run(strided, grid, a, b, padded, m, n, k, *a.stride(), *b.stride(), padded.stride(0), **options)
    assert (padded[m:] == 77).all() and (padded[:, n:] == 77).all()
    return padded[:m, :n].double()


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize(("bk", "warps"), [(16, 4), (32, 8), (128, 4), (64, 8)])
def test_every_orientation_and_swizzle(run, transposed, bk, warps):
    a, b = integers(80, 272), integers(272, 144)
    a, b = (
        x.T.contiguous().T if name in transposed else x
        for name, x in zip("ab", (a, b), strict=True)
    )
    assert torch.equal(multiply(run, a, b, BK=bk, num_warps=warps), a.double() @ b.double())
    assert engine_bytes(run) >= a.nbytes + b.nbytes


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        (torch.float32, torch.float32, torch.float32),
        (torch.bfloat16, torch.bfloat16, torch.float32),
        (torch.int8, torch.int8, torch.int32),
        (torch.float16, torch.int8, torch.float16),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_element_types(run, left, right, result, transposed):
    a, b = integers(80, 208, dtype=left), integers(208, 96, dtype=right)
    b = b.T.contiguous().T if transposed else b
    assert torch.equal(multiply(run, a, b, result, BK=64), a.double() @ b.double())
    assert engine_bytes(run) >= a.nbytes + b.nbytes


def test_extents_need_no_alignment(run):
    a, b = integers(67, 112)[:, :101], integers(101, 80)[:, :72]
    assert torch.equal(multiply(run, a, b), a.double() @ b.double())
    assert engine_bytes(run) > 0


@pytest.mark.parametrize("stages", [1, 3])
def test_without_a_producer_tma_serves_what_vectors_cannot(run, stages):
    options = {"BK": 64, "heddle_disable": "specialized-warps", "num_stages": stages}
    for pitch in (272, 280):
        a, b = integers(80, pitch)[:, :265], integers(265, 144)
        assert torch.equal(multiply(run, a, b, **options), a.double() @ b.double())
        assert (engine_bytes(run) > 0) == (pitch == 280)


def test_one_compilation_serves_both_sides_of_its_conditions(run):
    # Triton promises nothing of a stride of 104 or 101, so only the launch can tell them apart.
    b = integers(101, 64)
    for stride, qualifies in ((104, True), (101, False), (104, True)):
        a = integers(67, stride)[:, :101]
        assert torch.equal(multiply(run, a, b), a.double() @ b.double())
        assert (engine_bytes(run) > 0) == qualifies


def test_a_stride_of_zero(run):
    a, b = integers(1, 64).expand(80, 64), integers(64, 64)
    assert torch.equal(multiply(run, a, b), a.double() @ b.double())


def test_a_negative_stride(run):
    a, b, c = integers(80, 64), integers(64, 64), torch.zeros(80, 64).half()
    run(strided, (2, 1), a[-1], b, c, 80, 64, 64, -64, 1, 64, 1, 64, **TILE)
    assert torch.equal(c.double(), a.flip(0).double() @ b.double())
    assert engine_bytes(run) == 0


def test_an_empty_sum_and_an_empty_grid(run):
    a, c = integers(64, 64), poisoned(64, 64, like=integers(1))
    run(strided, (0, 1), a, a, c, 64, 64, 64, 64, 1, 64, 1, 64, **TILE)
    assert c.isnan().all()
    run(strided, (1, 1), a, a, c, 64, 64, 0, 64, 1, 64, 1, 64, **TILE)
    assert (c == 0).all()


def test_a_fill_other_than_zero(run):
    a, b = integers(64, 80), integers(80, 64)
    assert torch.equal(multiply(run, a, b, FILL=2), a.double() @ b.double() + 16 * 4)
    assert engine_bytes(run) == 0


@triton.jit
def shifted_rows(a, b, c, first, M, K, MODE: tl.constexpr):
    m = first + tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    n = tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for k0 in tl.range(0, K, 32, warp_specialize=True):
        k = k0 + tl.arange(0, 32)
        if MODE == "below":
            x = tl.load(a + m * K + k[None, :], m < M)
        elif MODE == "within":
            x = tl.load(a + m * K + k[None, :], (m >= 0) & (m < M))
        else:
            x = tl.load(a + ((m - first) % M) * K + k[None, :])
        acc = tl.dot(x, tl.load(b + k[:, None] * 64 + n), acc)
    tl.store(c + (m - first) * 64 + n, acc)


@pytest.mark.parametrize(("mode", "first"), [("below", 16), ("below", -16), ("within", -16)])
def test_rows_before_the_base(run, mode, first):
    whole, b, c = integers(160, 96), integers(96, 64), torch.empty(128, 64)
    run(shifted_rows, (2,), whole[16:], b, c, first, 96, 96, mode)
    rows = torch.arange(128) + first
    kept = (rows < 96) & ((rows >= 0) | (mode == "below"))
    assert torch.equal(c, (whole[rows + 16] * kept[:, None]).float() @ b.float())
    assert engine_bytes(run) > b.nbytes * 2


@triton.jit
def repeated_rows(a, b, c, M, K):
    m = tl.program_id(0) * 64 + tl.arange(0, 64)
    n = tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for k0 in tl.range(0, K, 32, warp_specialize=True):
        k = k0 + tl.arange(0, 32)
        x = tl.load(a + (m % M)[:, None] * K + k[None, :])
        acc = tl.dot(x, tl.load(b + k[:, None] * 64 + n), acc)
    tl.store(c + m[:, None] * 64 + n, acc)


@pytest.mark.parametrize(("rows", "qualifies"), [(128, True), (80, False)])
def test_a_wrap_that_matters(run, rows, qualifies):
    a, b, c = integers(rows, 96), integers(96, 64), torch.empty(320, 64)
    run(repeated_rows, (5,), a, b, c, rows, 96)
    assert torch.equal(c, a[torch.arange(320) % rows].float() @ b.float())
    assert (engine_bytes(run) > 0) == qualifies


@triton.jit
def running_sums(a, b, c, M, iterations):
    n, acc = tl.arange(0, 64)[None, :], tl.zeros((64, 64), tl.float32)
    for t in range(iterations):
        m = (iterations - 1 - t) * 64 + tl.arange(0, 64)
        x = tl.load(a + (m % M)[:, None] * 64 + n)
        acc = tl.dot(x, tl.load(b + tl.arange(0, 64)[:, None] * 64 + n), acc)
        tl.store(c + m[:, None] * 64 + n, acc, m[:, None] < M)


def test_wrapped_rows_that_a_later_iteration_stores(run):
    a, b, c = integers(80, 64), integers(64, 64), torch.empty(80, 64)
    run(running_sums, (1,), a, b, c, 80, 2)
    products = a[torch.arange(128) % 80].float() @ b.float()
    assert torch.equal(c, torch.cat([products[:64] + products[64:], products[64:80]]))


@triton.jit
def wrapping_offsets(a, b, c, big, K):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for k0 in tl.range(0, K, 64, warp_specialize=True):
        at = (tl.program_id(0) * big + k0 + i[:, None]) * 64 + i[None, :]
        acc = tl.dot(tl.load(a + at), tl.load(b + at), acc)
    tl.store(c + (tl.program_id(0) * 64 + i[:, None]) * 64 + i[None, :], acc)


@pytest.mark.parametrize("big", [64, 64 + (1 << 26)])
def test_offsets_wrap_in_32_bits(run, big):
    (a, b), c = integers(2, 3, 64, 64), torch.empty(2, 64, 64)
    run(wrapping_offsets, (2,), a, b, c, big, 128)
    products = a.float() @ b.float()
    assert torch.equal(c, products[:2] + products[1:])
    assert engine_bytes(run) > 0


@triton.jit
def straddling(a, b, c, first, steps):
    i, acc = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for _ in tl.range(steps, warp_specialize=True):
        rows = first + i[:, None]
        x = tl.load(a + (2**31 - 32) * 64 + rows.to(tl.int64) * 64 + i[None, :], rows < 0)
        acc = tl.dot(x, tl.load(b + i[:, None] * 64 + i[None, :]), acc)
    tl.store(c + i[:, None] * 64 + i[None, :], acc)


def test_an_index_that_wraps_inside_the_tile(run):
    """Rows count up from just below 2^31, and the mask shows those that have wrapped."""
    (a, b), c = integers(2, 64, 64), torch.empty(64, 64)
    run(straddling, (1,), a[32:], b, c, 2**31 - 32, 2)
    assert torch.equal(c[32:], 2 * a[:32].float() @ b.float()) and not c[:32].any()
    assert "tile.tma_load" in run.tile


@triton.jit
def batched(a, b, c, H, M, K, a_batch, a_head, b_head, REVERSED: tl.constexpr):
    batch, head = tl.program_id(1) // H, tl.program_id(1) % H
    row = tl.num_programs(0) - 1 - tl.program_id(0) if REVERSED else tl.program_id(0)
    m, n, k = row * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :], tl.arange(0, 32)
    a += batch.to(tl.int64) * a_batch + head * a_head
    b += head * b_head
    acc = tl.zeros((64, 64), tl.float32)
    for _ in tl.range(K // 32, warp_specialize=True):
        acc = tl.dot(tl.load(a + m * K + k[None, :], m < M), tl.load(b + k[:, None] * 64 + n), acc)
        a += 32
        b += 32 * 64
    tl.store(c + (tl.program_id(1) * M + m) * 64 + n, acc.to(tl.float16), m < M)


@pytest.mark.parametrize("reversed_rows", [False, True])
def test_batches(run, monkeypatch, reversed_rows):
    monkeypatch.setenv("HEDDLE_SIM_SMS", "2")
    a, b = integers(3, 3, 144, 96), integers(3, 96, 64)
    c = poisoned(3, 3, 144, 64, like=a)
    run(batched, (3, 9), a, b, c, 3, 144, 96, a.stride(0), a.stride(1), b.stride(0), reversed_rows)
    assert torch.equal(c.float(), a.float() @ b.float())
    assert engine_bytes(run) >= a.nbytes + c.nbytes


@triton.jit
def chain(x, y, w, steps, SPECIALIZE: tl.constexpr = False):
    """Each step reads a tile of `x` and writes one of `y`."""
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    weights = tl.load(w + at)
    for step in tl.range(steps, warp_specialize=SPECIALIZE):
        tile = tl.dot(tl.load(x + step * 4096 + at), weights)
        tl.store(y + step * 4096 + at, tile.to(tl.float16))


@pytest.mark.parametrize("specialize", [False, True])
def test_a_program_sees_its_own_stores(run, specialize):
    x, w = integers(6, 64, 64), torch.eye(64).half().roll(1, 0)
    y = torch.empty(5, 64, 64).half()
    run(chain, (1,), x, y, w, 5, specialize)
    assert torch.equal(y, x[:5] @ w)
    assert (engine_bytes(run) > 0) == ("tile.producer" in run.tile)
    assert ("single_warp" in run.tile) != specialize

    expected = torch.stack([x[0].roll(-step, 1) for step in range(6)])
    run(chain, (1,), x, x[1:], w, 5, specialize)
    assert torch.equal(x, expected)
    assert engine_bytes(run) == 0


@triton.jit
def accumulate_and_reread(a, c, out, K):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    acc = tl.load(c + at).to(tl.float32)
    for k in tl.range(K, warp_specialize=True):
        tile = tl.load(a + k * 4096 + at)
        acc = tl.dot(tile, tile, acc)
    tl.store(c + at, acc.to(tl.float16))
    tl.store(out + tl.arange(0, 64), tl.load(c + tl.arange(0, 64) * 65))


def test_a_store_that_is_read_back(run):
    a, c, out = integers(3, 64, 64), integers(64, 64), torch.empty(64).half()
    expected = c + (a.float() @ a.float()).sum(0)
    run(accumulate_and_reread, (1,), a, c, out, 3)
    assert torch.equal(c.float(), expected) and torch.equal(out.float(), expected.diagonal())
    assert engine_bytes(run) == a.nbytes + c.nbytes


@triton.jit
def described(a, b, c, lengths, M: tl.constexpr):
    """Descriptors from the host, with a trip count and an early exit that come from memory."""
    batch = tl.program_id(0)
    length = tl.load(lengths + batch)
    if length < 0:
        return
    acc = tl.zeros((M, 64), tl.float32)
    for k in tl.range(0, length, 32, warp_specialize=True):
        acc = tl.dot(a.load([batch, -8, k]).reshape(M, 32), b.load([k, 0]), acc)
    c.store([batch, 0, 0], acc.to(tl.float16).reshape(1, M, 64))


@pytest.mark.triton_versions
@pytest.mark.parametrize("padding", ["zero", "nan"])
def test_host_descriptors(run, padding):
    a, b, c = integers(3, 100, 160), integers(160, 64), torch.full((3, 120, 64), 77).half()
    descriptors = (
        TensorDescriptor.from_tensor(a, [1, 128, 32], padding),
        TensorDescriptor.from_tensor(b, [32, 64]),
        TensorDescriptor.from_tensor(c, [1, 128, 64]),
    )
    run(
        described,
        (3,),
        *descriptors,
        torch.tensor([160, -1, 32], dtype=torch.int32),
        128,
        num_warps=8,
    )
    expected = torch.full_like(c, 0 if padding == "zero" else float("nan"))
    expected[0, 8:108], expected[1], expected[2, 8:108] = a[0] @ b, 77, a[2, :, :32] @ b[:32]
    torch.testing.assert_close(c, expected, rtol=0, atol=0, equal_nan=True)
    assert (engine_bytes(run) > 0) == ("tile.producer" in run.tile) == (padding == "zero")


@triton.jit
def gathered(a, rows, b, c, K):
    m, n = tl.arange(0, 128), tl.arange(0, 128)[None, :]
    picked, acc = tl.load(rows + m)[:, None], tl.zeros((128, 128), tl.float32)
    for k0 in range(0, K, 64):
        k = k0 + tl.arange(0, 64)
        acc = tl.dot(tl.load(a + picked * K + k[None, :]), tl.load(b + k[:, None] * 128 + n), acc)
    tl.store(c + m[:, None] * 128 + n, acc)


@pytest.mark.parametrize("disable", ["", "specialized-warps"])
def test_a_gather_beside_the_engine(run, monkeypatch, capfd, disable):
    monkeypatch.setenv("HEDDLE_EXPLAIN", "1")
    a, b, c = integers(50, 320), integers(320, 128), torch.empty(128, 128)
    rows = torch.randint(50, (128,), dtype=torch.int32)
    run(gathered, (1,), a, rows, b, c, 320, heddle_disable=disable)
    assert torch.equal(c, a[rows].float() @ b.float())
    assert engine_bytes(run) == (0 if disable else b.nbytes)
    assert "cp.async.cg" in run.ptx
    assert "misses TMA: its addresses are not a base plus strides" in capfd.readouterr().err


def test_a_store_in_rounds(run):
    a, b = integers(144, 320), integers(320, 400)
    c = poisoned(144, 400, like=a)
    run(kernels.matmul, (4,), a, b, c, 144, 400, 320, 128, 256, 64, num_warps=8, num_stages=4)
    assert torch.equal(c.float(), a.float() @ b.float())
    assert run.tile.count("tile.tma_store") == 2
    assert "stages = 4" in run.tile


def test_a_store_does_not_cost_a_resident_block(run):
    (a, b), c = integers(2, 256, 256), poisoned(256, 256, like=integers(1))
    run(kernels.matmul, (4,), a, b, c, 256, 256, 256, 128, 128, 32, num_warps=4, num_stages=7)
    assert torch.equal(c.float(), a.float() @ b.float())
    assert "tile.tma_store" not in run.tile
    assert "blocks = 2" in run.tile
