"""Loops as in production kernels: tiles placed from memory, stores, gathers and branches."""

import warnings

import pytest
import torch
import triton
import triton.language as tl
from triton import cdiv

import heddle


def integers(*shape, dtype=torch.float16):
    """Products of these are exact, so results must be equal."""
    return torch.randint(-3, 4, shape).to(dtype)


def indices(values):
    return torch.as_tensor(values, dtype=torch.int32)


def takes_the_fast_path(run):
    return run.counters["copy_engine_bytes"] > 0 and "tile.producer" in run.tile


@triton.jit
def ragged(a, b, c, starts, K, DESCRIBED: tl.constexpr):
    group, first = tl.program_id(1), tl.program_id(0) * 128
    begin = tl.load(starts + group)
    count = tl.load(starts + group + 1) - begin
    m, n = first + tl.arange(0, 128)[:, None], tl.arange(0, 256)[None, :]
    acc = tl.zeros((128, 256), tl.float32)
    for k0 in range(0, K, 32):
        k = k0 + tl.arange(0, 32)
        if DESCRIBED:
            rows = tl.make_tensor_descriptor(a + begin * K, [count, K], [K, 1], [128, 32])
            x = rows.load([first, k0])
        else:
            x = tl.load(a + (begin + m) * K + k[None, :], m < count)
        acc = tl.dot(x, tl.load(b + (group * K + k[:, None]) * 256 + n), acc)
    tl.store(c + (begin + m) * 256 + n, acc.to(tl.float16), m < count)


@pytest.mark.parametrize("described", [False, True])
def test_offsets_and_bounds_from_memory(run, described):
    """Some programs lie wholly past their group's end."""
    sizes = [130, 0, 1, 128, 77]
    a, b = integers(sum(sizes), 96), integers(len(sizes), 96, 256)
    c = torch.full((sum(sizes) + 1, 256), 77).half()
    run(ragged, (2, 5), a, b, c, indices([0, *sizes]).cumsum(0).int(), 96, described, num_warps=8)
    expected = [x.float() @ w.float() for x, w in zip(a.split(sizes), b, strict=True)]
    assert torch.equal(c[:-1].float(), torch.cat(expected))
    assert (c[-1] == 77).all()
    assert takes_the_fast_path(run)


@triton.jit
def paged(q, cache, table, out, pages, PAGE: tl.constexpr, SKIPS: tl.constexpr):
    m, d, p = tl.arange(0, 128)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, PAGE)
    acc = tl.zeros((128, 128), tl.float32)
    for i in range(pages):
        page = tl.load(table + i)
        if not SKIPS or page >= 0:
            x = tl.load(q + (i * 128 + m) * PAGE + p[None, :])
            acc = tl.dot(x, tl.load(cache + (page * PAGE + p[:, None]) * 128 + d), acc)
    tl.store(out + m * 128 + d, acc)


@pytest.mark.parametrize(("page", "skips"), [(16, False), (64, False), (64, True)])
def test_pages_and_loads_under_a_branch(run_each, page, skips):
    table = [4, -1, 0, 2, -1, -1, 4, 1] if skips else [4, 0, 2, 4, 1]
    q, cache, out = integers(len(table), 128, page), integers(5, page, 128), torch.empty(128, 128)
    run_each(paged, (1,), q, cache, indices(table), out, len(table), page, skips, num_stages=2)
    terms = [q[i].float() @ cache[at].float() for i, at in enumerate(table) if at >= 0]
    assert torch.equal(out, sum(terms))
    assert run_each.target != "sm_90a" or takes_the_fast_path(run_each)


@triton.jit
def twice_gathered(a, outer, inner, b, scales, c, K):
    m, n = tl.arange(0, 128), tl.arange(0, 128)[None, :]
    acc = tl.zeros((128, 128), tl.float32)
    for i in range(K // 32):
        k = tl.arange(0, 32)
        rows = tl.load(inner + tl.load(outer + i * 32 + k))
        x = tl.load(a + m[:, None] * K + i * 32 + k[None, :])
        acc += tl.dot(x, tl.load(b + rows[:, None] * 128 + n)) * tl.load(scales + i * 128 + n)
    tl.store(c + m[:, None] * 128 + n, acc)


@pytest.mark.parametrize("depth", [0, 32, 224])
def test_a_chain_of_gathers_beside_scales(run_each, depth):
    a, b, c = integers(128, depth), integers(50, 128), torch.empty(128, 128)
    outer, inner = torch.randint(40, (depth,)).int(), torch.randint(50, (40,)).int()
    scales = integers(depth // 32, 128, dtype=torch.float32)
    run_each(twice_gathered, (1,), a, outer, inner, b, scales, c, depth, num_warps=8)
    assert torch.equal(c, a.float() @ (b[inner[outer]] * scales.repeat_interleave(32, 0)))
    if depth and run_each.target == "sm_90a":
        assert takes_the_fast_path(run_each)
        assert "cp.async.mbarrier.arrive" in run_each.ptx


@triton.jit
def gathered_accumulator(a, rows, table, c, steps):
    m, n, k = tl.arange(0, 128), tl.arange(0, 32)[None, :], tl.arange(0, 32)
    x, y = tl.load(a + m[:, None] * 32 + k[None, :]), tl.load(a + k[:, None] * 32 + n)
    acc = tl.zeros((128, 32), tl.float32)
    for i in range(steps):
        acc += tl.dot(x, y, tl.load(table + tl.load(rows + i * 128 + m)[:, None] * 32 + n))
    tl.store(c + m[:, None] * 32 + n, acc)


def test_the_indices_of_a_ring_stay_in_registers(run_both):
    a, table, c = integers(128, 32), integers(9, 32, dtype=torch.float32), torch.empty(128, 32)
    rows = torch.randint(9, (4, 128))
    run_both(gathered_accumulator, (1,), a, rows, table, c, 4)
    assert torch.equal(c, 4 * a.float() @ a[:32].float() + table[rows].sum(0))


@triton.jit
def steps_of(x, y, w, steps):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    weights = tl.load(w + at)
    for step in range(steps):
        tl.store(y + step * 4096 + at, tl.dot(tl.load(x + step * 4096 + at), weights))


def test_loads_pass_stores_only_if_the_arrays_are_apart(run_each):
    x, w = integers(6, 64, 64), torch.eye(64).half().roll(1, 0)
    y = torch.empty(5, 64, 64).half()
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.CompileWarning)
        run_each(steps_of, (1,), x, y, w, 5, num_stages=2)
    assert torch.equal(y, x[:5].roll(-1, 2))
    assert "steps_of_apart" in run_each.tile

    expected = torch.stack([x[0].roll(-step, 1) for step in range(6)])
    with pytest.warns(heddle.CompileWarning, match="slower variant"):
        run_each(steps_of, (1,), x, x[1:], w, 5, num_stages=2)
    assert torch.equal(x, expected)


@triton.jit
def read_then_clear(source, cleared, out, N: tl.constexpr):
    i = tl.arange(0, N)
    value = tl.load(source + (N - 1 - i))
    tl.store(cleared + i, 0)
    tl.store(out + i, value)


@triton.jit
def store_twice(first, second, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(first + (N - 1 - i), 1)
    tl.store(second + i, 2)


def test_two_parameters_may_be_one_array(run_each):
    x, out = torch.arange(1, 1025), torch.empty(1024, dtype=torch.int64)
    run_each(read_then_clear, (1,), x, x, out, 1024)
    assert torch.equal(out, torch.arange(1024, 0, -1)) and not x.any()
    run_each(store_twice, (1,), x, x, 1024)
    assert (x == 2).all()


@triton.jit
def nibbles(x, packed, scales, c, K, M: tl.constexpr):
    m, n = tl.arange(0, M)[:, None], tl.arange(0, 128)[None, :]
    acc = tl.zeros((M, 128), tl.float32)
    for k0 in range(0, K, 64):
        k = k0 + tl.arange(0, 64)[:, None]
        w = (tl.load(packed + k // 8 * 128 + n) >> (k % 8 * 4) & 15) - 8
        w = w.to(tl.float16) * tl.load(scales + k // 64 * 128 + n)
        acc = tl.dot(tl.load(x + m * K + k0 + tl.arange(0, 64)[None, :]), w, acc)
    tl.store(c + m * 128 + n, acc)


@pytest.mark.parametrize("rows", [16, 128])
@pytest.mark.parametrize("disable", ["", "repeated-loads", "swapped-operands"])
def test_an_operand_that_is_decoded_on_the_way(run_either, capfd, monkeypatch, rows, disable):
    monkeypatch.setenv("HEDDLE_EXPLAIN", "1")
    x, w, scales = integers(rows, 192), torch.randint(16, (24, 8, 128)), integers(3, 128)
    packed = (w << 4 * torch.arange(8)[:, None]).sum(1).int()
    c = torch.empty(rows, 128)
    run_either(nibbles, (1,), x, packed, scales, c, 192, rows, heddle_disable=disable, num_stages=2)
    assert torch.equal(
        c, x.float() @ ((w.view(192, 128) - 8) * scales.repeat_interleave(64, 0)).float()
    )
    assert ("reads each address" in capfd.readouterr().err) == (disable != "repeated-loads")


@triton.jit
def logits(a, b, c, N, K, stride):
    m, n = tl.arange(0, 128)[:, None], tl.program_id(0) * 128 + tl.arange(0, 128)[None, :]
    acc = tl.zeros((128, 128), tl.float32)
    for k0 in range(0, K, 64):
        k = k0 + tl.arange(0, 64)
        y = tl.load(b + n * stride + k[:, None], n < N)
        acc = tl.dot(tl.load(a + m * stride + k[None, :]), y, acc)
    tl.store(c + m * N + n, acc.to(tl.float16), n < N)


def test_a_ragged_store_leaves_the_loads_their_tma(run):
    a, b, c = integers(128, 192), integers(257, 192), torch.empty(128, 257).half()
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.CompileWarning)
        run(logits, (cdiv(257, 128),), a, b, c, 257, 192, 192)
    assert torch.equal(c.float(), a.float() @ b.float().T)
    assert takes_the_fast_path(run)


def test_a_launch_that_misses_tma_says_why_once(run):
    a, b, c = integers(128, 131), integers(128, 131), torch.empty(128, 128).half()
    with pytest.warns(heddle.CompileWarning, match="multiples? of 16 bytes") as caught:
        for _ in range(3):
            logits[(1,)](a, b, c, 128, 128, 131)
    assert len(caught) == 1
    assert torch.equal(c.float(), a[:, :128].float() @ b[:, :128].float().T)


@triton.jit
def take_and_reset(a, counts, cleared, c):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for step in tl.range(tl.load(counts + tl.program_id(0)), warp_specialize=True):
        tile = tl.load(a + step * 4096 + at)
        acc = tl.dot(tile, tile, acc)
    tl.store(cleared + tl.program_id(0), 9)
    tl.store(c + tl.program_id(0) * 4096 + at, acc)


def test_a_store_waits_for_the_producers_own_loads(run):
    """With no iteration, no stage shows that the producer has read the count."""
    a, counts, c = integers(2, 64, 64), indices([0, 2]), torch.empty(2, 64, 64)
    run(take_and_reset, (2,), a, counts, counts, c)
    assert not c[0].any() and torch.equal(c[1], (a.float() @ a.float()).sum(0))
    assert counts.tolist() == [9, 9] and takes_the_fast_path(run)


@triton.jit
def through_two_tiles(q, k, v, out, steps):
    m, n, d = tl.arange(0, 16)[:, None], tl.arange(0, 64), tl.arange(0, 512)
    queries, acc = tl.load(q + m * 512 + d[None, :]), tl.zeros((16, 512), tl.float32)
    for step in range(steps):
        scores = tl.dot(queries, tl.load(k + (step * 64 + n[None, :]) * 512 + d[:, None]))
        values = tl.load(v + (step * 64 + n[:, None]) * 512 + d[None, :])
        acc = tl.dot(scores.to(tl.float16), values, acc)
    tl.store(out + m * 512 + d[None, :], acc)


def test_tiles_that_fit_only_in_turn_share_memory(runner_for):
    run = runner_for("sm_86")
    q, (k, v), out = integers(16, 512), integers(2, 128, 512), torch.empty(16, 512)
    run(through_two_tiles, (1,), q, k, v, out, 2, num_warps=8, num_stages=1)
    assert torch.equal(out, q.float() @ k.float().T @ v.float())
    assert run.shared_bytes < k.nbytes


@triton.jit
def history(x, out, starts, length):
    r, first = tl.arange(0, 64), tl.load(starts + tl.program_id(0))
    state = tl.zeros((64, 64), tl.float32)
    for step in range(0, length, 64):
        at = (first + step + r[:, None]) * 64 + r[None, :]
        state = tl.dot(
            tl.load(x + at), tl.where(r[:, None] == r[None, :], 1, 0).to(tl.float16), state
        )
        tl.store(out + at, state.to(tl.float16))


@pytest.mark.filterwarnings("ignore::heddle.CompileWarning")
@pytest.mark.parametrize("gap", [64, 192, 256, -64, -256])
def test_views_that_keep_their_distance_are_apart(run, gap):
    memory = integers(1024, 64)
    expected, state = memory.clone(), torch.zeros(64, 64)
    for row in range(400, 656, 64):
        state += expected[row : row + 64]
        expected[row + gap : row + gap + 64] = state
    run(history, (1,), memory[300:], memory[300 + gap :], indices([100]), 256)
    assert torch.equal(memory, expected)
    assert ("func.func @history_apart" in run.tile) == (abs(gap) >= 256)


@triton.jit
def triangle(x, counts, work, AXIS: tl.constexpr):
    r, steps = tl.arange(0, 64), tl.program_id(AXIS) + 1
    acc = tl.zeros((64, 64), tl.float32)
    for step in tl.range(steps, warp_specialize=True):
        tile = tl.load(x + step * 4096 + r[:, None] * 64 + r[None, :])
        acc = tl.dot(tile, tile, acc)
    at = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(2)
    tl.atomic_add(counts + at + tl.program_id(2), 1, sem="relaxed")
    tl.store(work + at + tl.program_id(2), tl.max(acc))


@pytest.mark.parametrize("axis", range(3))
def test_uneven_programs_each_run_once(axis):
    x = torch.eye(64).half().repeat(9, 1)
    for sms, grid in [
        (1, (5, 3, 2)),
        (2, (9, 7, 1)),
        (3, (4, 5, 6)),
        (3, (1, 1, 2)),
        (5, (7, 7, 3)),
    ]:
        counts, work = torch.zeros(grid, dtype=torch.int32), torch.zeros(grid)
        with heddle.triton.activate("sm_90a", "sim", sim_sms=sms):
            kernel = triangle[grid](x, counts, work, axis)
        assert "long programs together with short" in kernel.metadata.explanation
        assert (counts == 1).all()
        assert (work.movedim(axis, 2) == torch.arange(grid[axis]) + 1).all()


def test_causal_work_is_shared_evenly():
    """Dealt back and forth, these would leave one block with half as much again as its share."""
    x, grid = torch.zeros(128 * 64, 64).half(), (128, 16, 1)
    with heddle.timing.estimate("h100-sxm") as uneven:
        triangle[grid](x, torch.zeros(grid, dtype=torch.int32), torch.zeros(grid), 0)
    with heddle.timing.estimate("h100-sxm") as by_hardware:
        triangle[grid](
            x,
            torch.zeros(grid, dtype=torch.int32),
            torch.zeros(grid),
            0,
            heddle_disable="persistent-blocks",
        )
    assert uneven.estimated_us < 1.05 * by_hardware.estimated_us
