"""Products of every type, shape and orientation."""

import random
import re

import pytest
import torch
import triton
import triton.language as tl

import heddle

E4M3, E5M2, FNUZ = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz


@triton.jit
def tile_at(p, R: tl.constexpr, C: tl.constexpr, TRANSPOSED: tl.constexpr = False):
    r, c = tl.arange(0, R)[:, None], tl.arange(0, C)[None, :]
    return p + (r + c * R if TRANSPOSED else r * C + c)


@triton.jit
def product(
    a, b, c, steps,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    TA: tl.constexpr, TB: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    total = tl.load(tile_at(c, M, N))
    for step in range(steps):
        x = tl.load(tile_at(a + step * M * K, M, K, TA))
        y = tl.load(tile_at(b + step * K * N, K, N, TB))
        total = tl.dot(x, y, total, input_precision=PRECISION, out_dtype=total.dtype)
    tl.store(tile_at(c, M, N), total)


def small_integers(*shape, dtype):
    """Every type holds these, and every sum of their products, exactly."""
    return torch.randint(-3, 4, shape).to(dtype)


def multiply(run, a, b, c, ta=False, tb=False, precision=None, **options):
    (steps, m, k), n = a.shape, b.shape[2]
    expected = (a.double() @ b.double()).sum(0) + c.double()
    a, b = (x.mT.contiguous() if transposed else x for x, transposed in ((a, ta), (b, tb)))
    run(product, (1,), a, b, c, steps, m, n, k, ta, tb, precision, **options)
    return expected


def check_exact(run, dtype, m, n, k, *orientation, other=None, steps=3, **options):
    sums = {torch.int8: torch.int32, torch.float64: torch.float64}.get(dtype, torch.float32)
    a = small_integers(steps, m, k, dtype=dtype)
    b = small_integers(steps, k, n, dtype=other or dtype)
    c = small_integers(m, n, dtype=sums)
    expected = multiply(run, a, b, c, *orientation, **options)
    assert torch.equal(c.double(), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8, E4M3])
@pytest.mark.parametrize(("ta", "tb"), [(False, False), (False, True), (True, False), (True, True)])
def test_types_and_orientations(run_both, dtype, ta, tb):
    check_exact(run_both, dtype, 64, 64, 64, ta, tb)
    assert run_both.counters["matrix_flops"] == 3 * 2 * 64**3
    assert "cp.async" in run_both.ptx


@pytest.mark.parametrize(("dtype", "other"), [(E5M2, E5M2), (E4M3, E5M2)])
def test_float8_is_native_where_the_chip_has_it(run_all, dtype, other):
    check_exact(run_all, dtype, 64, 32, 64, False, True, other=other)
    assert (".e5m2" in run_all.ptx or "kind::f8f6f4" in run_all.ptx) == (
        run_all.target not in ("sm_80", "sm_86")
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(64, 32, 16), (2, 4, 8), (16, 128, 4)])
def test_ieee_uses_no_matrix_instruction(run_both, dtype, shape):
    m, n, k = shape
    a, b, c = (torch.randn(*s, dtype=dtype) for s in ((2, m, k), (2, k, n), (m, n)))
    expected = multiply(run_both, a, b, c, precision="ieee")
    tolerance = 64 * torch.finfo(dtype).eps
    torch.testing.assert_close(c.double(), expected, rtol=tolerance, atol=tolerance)
    assert run_both.counters["matrix_flops"] == 0


@pytest.mark.parametrize(
    ("precision", "error"), [("tf32", 4e-2), ("tf32x3", 1e-4), ("bf16x3", 1e-3), ("bf16x6", 2e-5)]
)
def test_split_precisions(run_each, precision, error):
    a, b, c = torch.randn(2, 64, 32), torch.randn(2, 32, 32), torch.randn(64, 32)
    expected = multiply(run_each, a, b, c, precision=precision)
    torch.testing.assert_close(c.double(), expected, rtol=0, atol=error)
    has_no_instruction = run_each.target == "gfx1100" and "tf32" in precision
    assert (run_each.counters["matrix_flops"] == 0) == has_no_instruction


def test_half_accumulator(run_both):
    a, b, c = (
        small_integers(*s, dtype=torch.float16) for s in ((2, 64, 32), (2, 32, 16), (64, 16))
    )
    expected = multiply(run_both, a, b, c)
    assert torch.equal(c.double(), expected)
    assert ".f16.f16.f16" in run_both.ptx


@pytest.mark.parametrize("seed", range(24))
def test_random_shapes_are_padded_to_fit(run_both, seed):
    pick = random.Random(seed).choice
    dtype = pick([torch.float16, torch.float16, torch.float32, torch.int8, E5M2])
    m, n, k = pick([1, 2, 8, 16, 64, 128]), pick([1, 4, 8, 16, 32, 128]), pick([1, 4, 16, 32, 64])
    options = {"num_warps": pick([1, 2, 4, 4, 8, 16]), "num_stages": pick([1, 2, 3, 5])}
    orientation = pick([False, True]), pick([False, True])
    check_exact(run_both, dtype, m, n, k, *orientation, steps=pick([0, 2, 7]), **options)
    assert "mma" in run_both.ptx


def test_stages_that_do_not_fit_are_dropped_with_a_warning(run_both):
    with pytest.warns(match=r"9 stages do not fit.*using [57]"):
        check_exact(run_both, torch.float16, 128, 128, 64, steps=11, num_stages=9)


@triton.jit
def batched(a, b, c, B: tl.constexpr, S: tl.constexpr):
    at = tl.arange(0, B)[:, None, None] * S * S + tile_at(0, S, S)[None, :, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@pytest.mark.parametrize(("batch", "size"), [(2, 32), (8, 16)])
def test_batched(run_each, batch, size):
    a, b = small_integers(2, batch, size, size, dtype=torch.float16)
    c = torch.full((batch, size, size), torch.nan)
    run_each(batched, (1,), a, b, c, batch, size)
    assert torch.equal(c, a.float() @ b.float())


@triton.jit
def chain(a, b, c, out, S: tl.constexpr):
    x = tl.load(tile_at(a, S, S))
    first = tl.dot(x, tl.load(tile_at(b, S, S))) > 0
    tl.store(
        tile_at(out, S, S), tl.dot(first.to(tl.float32).to(x.dtype), tl.load(tile_at(c, S, S)))
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int8])
def test_a_product_that_feeds_another_stays_in_registers(run_both, dtype):
    a, b, c = small_integers(3, 64, 64, dtype=dtype)
    out = torch.full((64, 64), torch.nan)
    run_both(chain, (1,), a, b, c, out, 64)
    assert torch.equal(out, (a.float() @ b.float() > 0).float() @ c.float())
    assert run_both.tile.count("tile.shared_store") == 3


@triton.jit
def gram_and_sums(a, gram, sums, rows, T: tl.constexpr):
    product, total = tl.zeros((T, T), tl.float32), tl.zeros((T,), tl.float32)
    for first in range(0, rows, T):
        inside = (first + tl.arange(0, T))[:, None] < rows
        x = tl.load(tile_at(a + first * T, T, T), inside, other=0.0)
        product += tl.dot(tl.trans(x), x)
        total += tl.sum(x.to(tl.float32), 0)
    tl.store(tile_at(gram, T, T), product)
    tl.store(sums + tl.arange(0, T), total)


@pytest.mark.parametrize("stages", [1, 2, 4])
def test_one_load_with_several_users(run_each, stages):
    a = small_integers(500, 64, dtype=torch.float16)
    gram, sums = torch.full((64, 64), torch.nan), torch.full((64,), torch.nan)
    run_each(gram_and_sums, (1,), a, gram, sums, 500, 64, num_stages=stages)
    assert torch.equal(gram, a.float().T @ a.float())
    assert torch.equal(sums, a.float().sum(0))


@triton.jit
def paged(a, pages, table, scales, c, steps, T: tl.constexpr):
    total = tl.zeros((T, T), tl.float32)
    for step in range(steps):
        rows = tl.load(table + step * T + tl.arange(0, T))
        w = tl.load(pages + rows[:, None] * T + tl.arange(0, T)[None, :])
        w = w.to(tl.float16) * tl.load(scales + step)
        total = tl.dot(tl.load(tile_at(a + step * T * T, T, T)), w, total)
    tl.store(tile_at(c, T, T), total)


@pytest.mark.parametrize("steps", [2, 5])
def test_gathered_and_dequantised_operand_runs_ahead(run_both, steps):
    a, pages = (
        small_integers(steps, 64, 64, dtype=torch.float16),
        small_integers(99, 64, dtype=torch.int8),
    )
    table, scales = torch.randint(99, (steps, 64)), small_integers(steps, dtype=torch.float16)
    c = torch.full((64, 64), torch.nan)
    run_both(paged, (1,), a, pages, table, scales, c, steps, 64, num_stages=4)
    assert torch.equal(c, (a.float() @ (pages[table].float() * scales[:, None, None])).sum(0))
    assert "xi8, #shared" in run_both.tile


@triton.jit
def powers(a, chain, steps, T: tl.constexpr):
    x = tl.load(tile_at(a, T, T))
    for step in range(steps):
        y = tl.dot(x, tl.load(tile_at(chain + step * T * T, T, T)))
        tl.store(tile_at(chain + (step + 1) * T * T, T, T), y)


def test_nothing_is_prefetched_across_a_store(run_each):
    a = torch.eye(64)[torch.randperm(64)].half()
    chain = torch.full((5, 64, 64), torch.nan).half()
    chain[0] = small_integers(64, 64, dtype=torch.float16)
    run_each(powers, (1,), a, chain, 4, 64)
    assert torch.equal(chain[4].float(), torch.matrix_power(a.float(), 4) @ chain[0].float())


@triton.jit
def persistent(a, b, c, tiles, steps, T: tl.constexpr):
    for tile in range(tiles):
        total = tl.zeros((T, T), tl.float32)
        pa, pb = tile_at(a + tile * steps * T * T, T, T), tile_at(b, T, T)
        for _ in range(steps):
            total = tl.dot(tl.load(pa), tl.load(pb), total)
            pa += T * T
            pb += T * T
        tl.store(tile_at(c + tile * T * T, T, T), total.to(tl.float16))


@pytest.mark.parametrize("warps", [4, 8])
def test_a_ring_inside_another_loop(run_both, warps):
    a, b = (
        small_integers(3, 4, 64, 64, dtype=torch.float16),
        small_integers(4, 64, 64, dtype=torch.float16),
    )
    c = torch.full((3, 64, 64), torch.nan).half()
    run_both(persistent, (1,), a, b, c, 3, 4, 64, num_warps=warps)
    assert torch.equal(c.float(), (a.float() @ b.float()).sum(1))
    assert "cp.async" in run_both.ptx


@triton.jit
def wrapping_edges(a, b, c, N, K, T: tl.constexpr):
    """The columns wrap along B's contiguous dimension, as in Triton's tutorial."""
    i = tl.arange(0, T)
    columns = tl.program_id(0) % tl.cdiv(N, T) * T + i
    pa, pb = a + (i[:, None] * K + i[None, :]), b + (i[:, None] * N + (columns % N)[None, :])
    total = tl.zeros((T, T), tl.float32)
    for k in range(0, K, T):
        x, y = tl.load(pa, i[None, :] < K - k, 0.0), tl.load(pb, i[:, None] < K - k, 0.0)
        total = tl.dot(x, y, total)
        pa += T
        pb += T * N
    tl.store(c + i[:, None] * N + columns[None, :], total, columns[None, :] < N)


def test_wrapped_columns_still_run_ahead(run_both):
    a, b = (
        small_integers(64, 208, dtype=torch.float16),
        small_integers(208, 80, dtype=torch.float16),
    )
    c = torch.full((64, 80), torch.nan)
    run_both(wrapping_edges, (2,), a, b, c, 80, 208, 64)
    assert torch.equal(c, a.float() @ b.float())
    assert "tile.load" not in run_both.tile


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8, E4M3, E5M2, FNUZ],
)
def test_amd_multiplies_each_type_on_its_matrix_instructions(run_amd, dtype):
    for orientation in [(False, False), (True, True)]:
        check_exact(run_amd, dtype, 64, 32, 64, *orientation, precision="ieee", num_stages=2)
    on_matrices = run_amd.target.startswith("gfx9") or dtype.itemsize < 4
    assert run_amd.counters["matrix_flops"] == on_matrices * 3 * 2 * 64 * 32 * 64
    native = {"gfx942": [FNUZ], "gfx950": [E4M3, E5M2], "gfx1201": [E4M3, E5M2]}
    instructions = " ".join(line for line in run_amd.code.lines if re.match("v_(mf|wm)ma", line))
    assert bool(re.search("[fb]p?8", instructions)) == (dtype in native.get(run_amd.target, []))


@pytest.mark.parametrize("seed", range(8))
def test_amd_pads_random_shapes(run_amd, seed):
    pick = random.Random(f"{run_amd.target} {seed}").choice
    dtype = pick([torch.float16, torch.float16, torch.float32, torch.int8, E5M2])
    m, n, k = pick([1, 2, 8, 16, 64, 128]), pick([1, 4, 8, 16, 32, 128]), pick([1, 4, 16, 32])
    options = {"num_warps": pick([1, 2, 4, 8, 16]), "num_stages": pick([1, 2, 3])}
    orientation = pick([False, True]), pick([False, True])
    check_exact(run_amd, dtype, m, n, k, *orientation, steps=pick([0, 2, 7]), **options)


def test_only_gfx90a_flushes_subnormal_factors(run_cdna, runner_for):
    a, b = torch.full((1, 32, 32), 2.0**-15).half(), torch.ones(1, 32, 32).half()
    multiply(run_cdna, a, b, kept := torch.zeros(32, 32))
    multiply(runner_for("gfx90a"), a, b, flushed := torch.zeros(32, 32))
    assert (kept == 2.0**-10).all() and not flushed.any()


@pytest.mark.parametrize(
    ("target", "dtype", "shape", "options"),
    [
        ("gfx942", torch.float32, (64, 128, 128), {"precision": "ieee", "num_warps": 2}),
        ("gfx942", E4M3, (128, 256, 128), {"num_warps": 8}),
        ("gfx1201", torch.float16, (128, 256, 128), {"num_warps": 16}),
        ("sm_86", torch.float16, (128, 128, 256), {"num_warps": 16}),
    ],
)
def test_operands_that_shared_memory_cannot_hold(runner_for, target, dtype, shape, options):
    with pytest.warns(heddle.CompileWarning, match="keeping them in registers"):
        check_exact(runner_for(target), dtype, *shape, steps=2, **options)


def test_no_ring_where_widened_operands_leave_no_room(runner_for):
    run = runner_for("sm_86")
    check_exact(run, FNUZ, 128, 256, 128, steps=2, num_warps=8)
    assert "cp.async" not in run.ptx
