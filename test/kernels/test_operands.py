"""Operands that are clamped, ragged, described or quantised still take the fast way."""

import warnings

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle


def integers(*shape, dtype=torch.float16):
    """Products of these are exact, so results must be equal."""
    return torch.randint(-3, 4, shape).to(dtype)


def poisoned(rows, columns, pitch):
    """A view whose rows are followed by NaN."""
    whole = torch.full((rows, pitch), torch.nan).half()
    whole[:, :columns] = integers(rows, columns)
    return whole[:, :columns]


@triton.jit
def clamped(a, b, c, M, N, K, HOW: tl.constexpr, MASKS: tl.constexpr):
    behind = tl.program_id(0) - 2
    for tile in range(tl.program_id(0), tl.cdiv(M, 128), 2):
        m, n, k = tile * 128 + tl.arange(0, 128), tl.arange(0, 128), tl.arange(0, 64)
        if HOW == "where":
            rows, columns = tl.where(m < M, m, 0), tl.where(n < N, n, 0)
        else:
            rows, columns = tl.minimum(m, M - 1), tl.minimum(n, N - 1)
        acc = tl.zeros((128, 128), tl.float32)
        for k0 in range(0, K, 64):
            x = tl.load(a + rows[:, None] * K + k0 + k[None, :])
            acc = tl.dot(x, tl.load(b + columns[None, :] * K + k0 + k[:, None]), acc)
        behind += 2
        m = behind * 128 + tl.arange(0, 128)[:, None]
        tl.store(c + m * 128 + n[None, :], acc, (m < M) & (n[None, :] < N) if MASKS else None)


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("how", ["where", "minimum"])
def test_clamped_rows_take_tma_only_if_no_result_shows_them(run, how, masks):
    a, b, c = integers(300, 128), integers(100, 128), torch.full((384, 128), 77.0)
    run(clamped, (2,), a, b, c, 300, 100, 128, how, masks, num_warps=8)

    def padded(x, rows):
        return torch.cat([x, x[0 if how == "where" else -1].expand(rows - len(x), -1)]).float()

    expected = padded(a, 384) @ padded(b, 128).T
    if masks:
        expected[300:], expected[:, 100:] = 77, 77
    assert torch.equal(c, expected)
    assert (run.counters["copy_engine_bytes"] > 0) == masks


@triton.jit
def ragged_rows(a, b, c, widths, order, HOW: tl.constexpr):
    K, r, k = tl.load(widths), tl.arange(0, 64), tl.arange(0, 32)
    rows = tl.load(order + r) if HOW == "gathered" else r
    acc = tl.zeros((64, 64), tl.float32)
    for k0 in range(0, K, 32):
        if HOW == "described":
            x = tl.make_tensor_descriptor(a, [64, K], [112, 1], [64, 32]).load([0, k0])
        elif HOW == "branched":
            at = a + rows[:, None] * 112 + k0 + k[None, :]
            x = tl.load(at, k0 + k[None, :] < K, 0.0) if k0 + 32 > K else tl.load(at)
        else:
            x = tl.load(a + rows[:, None] * 112 + k0 + k[None, :], k0 + k[None, :] < K, 0.0)
        acc = tl.dot(x, tl.load(b + r[None, :] * 112 + k0 + k[:, None], k[:, None] < K - k0), acc)
    tl.store(c + r[:, None] * 64 + r[None, :], acc)


@pytest.mark.parametrize("how", ["pointers", "gathered", "described", "branched"])
def test_a_bound_from_memory_may_cut_a_vector(run_both, how):
    for width in (1, 31, 64, 67, 103):
        a, b, c = poisoned(64, width, 112), poisoned(64, width, 112), torch.full((64, 64), 77.0)
        order = torch.randperm(64) if how == "gathered" else torch.arange(64)
        run_both(ragged_rows, (1,), a, b, c, torch.tensor([width]).int(), order.int(), how)
        assert torch.equal(c, a[order].float() @ b.float().T)
    assert "ld.global.b16" not in run_both.ptx


@triton.jit
def doubled(source, target):
    at = [tl.program_id(0) * 32, tl.program_id(1) * 64]
    target.store(at, source.load(at) * 2 + 1)


@pytest.mark.parametrize(("width", "padding"), [(120, "zero"), (117, "zero"), (120, "nan")])
def test_a_host_descriptor_moves_vectors_where_its_launch_allows(run_each, width, padding):
    x, y = poisoned(50, width, 128), torch.full((64, 128), 77.0).half()
    source = TensorDescriptor(x, list(x.shape), list(x.stride()), [32, 64], padding=padding)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", heddle.CompileWarning)
        run_each(doubled, (2, 2), source, TensorDescriptor.from_tensor(y, [32, 64]))
    expected = torch.full((64, 128), torch.nan if padding == "nan" else 1.0).half()
    expected[:50, :width] = x * 2 + 1
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)
    is_plain = (width, padding) == (120, "zero")
    assert ("vector = 8" in run_each.tile) == is_plain
    assert not (is_plain and caught)


@triton.jit
def fields(words, scales, out, BITS: tl.constexpr):
    i = tl.arange(0, 1024)
    weights = ((tl.load(words + i) >> (i % 3 * 4)) & (2**BITS - 1)).to(out.dtype.element_ty)
    scale = tl.load(scales + i)
    tl.store(out + i, tl.fma(weights, scale, scale))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("bits", [4, 7, 8, 10, 11])
def test_bit_fields_become_half_floats(run_each, bits, dtype):
    words = torch.randint(-(2**31), 2**31, (1024,)).int()
    scales, out = torch.randn(1024).to(dtype), torch.full((1024,), 77.0, dtype=dtype)
    run_each(fields, (1,), words, scales, out, bits)
    weights = ((words >> (torch.arange(1024) % 3 * 4)) & (2**bits - 1)).to(dtype).double()
    assert torch.equal(out, ((weights + 1) * scales.double()).to(dtype))


@triton.jit
def masked_scores(q, k, out, first, length, window, keys):
    r = tl.arange(0, 64)
    queries, total = tl.load(q + r[:, None] * 64 + r[None, :]), tl.zeros((64, 64), tl.float32)
    for k0 in range(0, keys, 64):
        scores = tl.dot(queries, tl.load(k + (k0 + r[None, :]) * 64 + r[:, None]))
        row, column = first + 100 + r[:, None], first + k0 + r[None, :]
        total += tl.where((column < length) & (row - column < window), scores, -1.0)
    tl.store(out + r[:, None] * 64 + r[None, :], total)


@pytest.mark.parametrize("first", [3, -130, 2**31 - 150])
def test_a_mask_is_skipped_only_where_it_hides_nothing(run_either, first):
    """The indices may wrap, and the ends of a thread's range then say nothing of its middle."""
    q, k, out = integers(64, 64), integers(256, 64), torch.full((64, 64), 77.0)
    row = (first + 100 + torch.arange(64)[:, None]).int()
    column = (first + torch.arange(256)).int()
    cost = []
    for length, window in [(2**31 - 1, 999), (first + 77, 999), (first + 149, 70), (-(2**31), 9)]:
        run_either(masked_scores, (1,), q, k, out, first, length, window, 256)
        shown = (column < length) & (row - column < window)
        expected = torch.where(shown, q.float() @ k.float().T, -1.0)
        assert torch.equal(out, expected.view(64, 4, 64).sum(1))
        cost.append(run_either.counters["warp_instructions"])
    assert cost[0] < cost[-1]


@triton.jit
def skinny(x, w, v, y, K, TWICE: tl.constexpr):
    m, n, k = tl.arange(0, 16), tl.arange(0, 64), tl.arange(0, 128)
    acc = tl.zeros((16, 64), tl.float32)
    for k0 in range(0, K, 128):
        a = tl.load(x + m[:, None] * K + k0 + k[None, :])
        part = tl.dot(a, tl.load(w + n[None, :] * K + k0 + k[:, None]))
        if TWICE:
            signs = tl.where(part > tl.max(part, 1)[:, None] / 2, 1.0, -1.0).to(tl.float16)
            part = tl.dot(signs, tl.load(v + n[:, None] * K + k0 + n[None, :]))
        acc += part
    tl.store(y + m[:, None] * 64 + n[None, :], acc)


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("depth", [0, 128, 640])
def test_two_stages_take_the_memory_that_they_take_under_triton(run_both, twice, depth):
    x, w, v = integers(16, depth), integers(64, depth), integers(64, depth)
    y, expected = torch.full((16, 64), 77.0), torch.zeros(16, 64)
    run_both(skinny, (1,), x, w, v, y, depth, twice, num_stages=2)
    for k0 in range(0, depth, 128):
        part = x[:, k0 : k0 + 128].float() @ w[:, k0 : k0 + 128].float().T
        if twice:
            signs = torch.where(part > part.amax(1, keepdim=True) / 2, 1.0, -1.0)
            part = signs @ v[:, k0 : k0 + 64].float()
        expected += part
    assert torch.equal(y, expected)
    assert run_both.shared_bytes < 2 * (16 + 64) * 128 * 2
