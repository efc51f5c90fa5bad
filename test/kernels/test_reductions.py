"""Reductions, scans and shape ops, in whatever layouts random shapes and warp counts give."""

import itertools
import math
import random

import pytest
import torch
import triton
import triton.language as tl

SEEDS = range(16)


@triton.jit
def flat(p, SHAPE: tl.constexpr, SIZE: tl.constexpr):
    return p + tl.reshape(tl.arange(0, SIZE), SHAPE)


def draw(seed, run):
    """A tile of small integers, an axis and a warp count."""
    pick = random.Random(seed).choice
    shape = pick([(8,), (2048,), (4, 4), (2, 512), (128, 8), (64, 64), (4, 16, 32), (32, 2, 8)])
    dtype = pick([torch.int32, torch.int64, torch.float32, torch.float64])
    axis, warps = pick(range(len(shape))), pick([1, 2, 4, 8, 16 if run.is_amd else 32])
    return torch.randint(-50, 50, shape).to(dtype), axis, warps


@triton.jit
def statistics(x, sums, tops, places, SHAPE: tl.constexpr, SIZE: tl.constexpr, AXIS: tl.constexpr):
    v = tl.load(flat(x, SHAPE, SIZE))
    top, place = tl.max(v, AXIS, return_indices=True, keep_dims=True)
    total = tl.sum(v, AXIS, keep_dims=True)
    tl.store(flat(sums, total.shape, total.numel), total)
    tl.store(flat(tops, SHAPE, SIZE), top - v)
    tl.store(flat(places, total.shape, total.numel), place)


@pytest.mark.parametrize("seed", SEEDS)
def test_reduce(run_either, seed):
    x, axis, warps = draw(seed, run_either)
    sums, tops = torch.full_like(x.sum(axis), -999, dtype=x.dtype), torch.full_like(x, -1)
    places = torch.full(sums.shape, -1)
    shape = tuple(map(tl.constexpr, x.shape))
    run_either(statistics, (1,), x, sums, tops, places, shape, x.numel(), axis, num_warps=warps)
    assert torch.equal(sums, x.sum(axis).to(x.dtype))
    assert torch.equal(tops, x.amax(axis, keepdim=True) - x)
    assert torch.equal(places, x.argmax(axis))


@triton.jit
def compose(a1, b1, a2, b2):
    """The map x -> a * x + b, applied twice. The order matters."""
    return a1 * a2, b1 * a2 + b2


@triton.jit
def scans(
    a, b, sums, SHAPE: tl.constexpr, SIZE: tl.constexpr, AXIS: tl.constexpr, BACK: tl.constexpr
):
    x, y = tl.load(flat(a, SHAPE, SIZE)), tl.load(flat(b, SHAPE, SIZE))
    tl.store(flat(sums, SHAPE, SIZE), tl.cumsum(y, AXIS, reverse=BACK))
    _, y = tl.associative_scan((x, y), AXIS, compose, reverse=BACK)
    tl.store(flat(b, SHAPE, SIZE), y)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_scan(run_either, seed, reverse):
    b, axis, warps = draw(seed, run_either)
    a = (torch.randint(2, b.shape) * 2 - 1).to(b.dtype)
    totals, states = b.movedim(axis, 0).clone(), b.movedim(axis, 0).clone()
    order = range(len(states))[:: -1 if reverse else 1]
    for before, at in itertools.pairwise(order):
        totals[at] += totals[before]
        states[at] += states[before] * a.movedim(axis, 0)[at]
    sums, shape = torch.full_like(b, -9999), tuple(map(tl.constexpr, b.shape))
    run_either(scans, (1,), a, b, sums, shape, b.numel(), axis, reverse, num_warps=warps)
    assert torch.equal(sums, totals.movedim(0, axis))
    assert torch.equal(b, states.movedim(0, axis))


@triton.jit
def after_product(a, b, rows, columns, S: tl.constexpr):
    square: tl.constexpr = (S, S)
    c = tl.dot(tl.load(flat(a, square, S * S)), tl.load(flat(b, square, S * S)))
    tl.store(flat(rows, square, S * S), tl.cumsum(c, 1) - tl.max(c, 0)[None, :])
    tl.store(flat(columns, square, S * S), tl.cumsum(c, 0, reverse=True) + tl.sum(c, 1)[None, :])


@pytest.mark.parametrize(("size", "warps"), [(16, 4), (64, 4), (64, 8)])
def test_in_matrix_layouts(run_each, size, warps):
    a, b = torch.randint(-3, 4, (2, size, size)).half()
    rows, columns = torch.full((2, size, size), torch.nan)
    run_each(after_product, (1,), a, b, rows, columns, size, num_warps=warps)
    c = a.float() @ b.float()
    assert torch.equal(rows, c.cumsum(1) - c.amax(0))
    assert torch.equal(columns, c.flip(0).cumsum(0).flip(0) + c.sum(1))


@triton.jit
def permute(x, y, SHAPE: tl.constexpr, SIZE: tl.constexpr, ORDER: tl.constexpr):
    v = tl.permute(tl.reshape(tl.load(x + tl.arange(0, SIZE)), SHAPE), ORDER)
    tl.store(y + tl.arange(0, SIZE), tl.reshape(v, (SIZE,)))


@pytest.mark.parametrize("seed", range(40))
def test_any_conversion(run_either, seed):
    rng = random.Random(seed)
    shape = [rng.choice([2, 2, 4, 8, 16]) for _ in range(rng.choice([2, 3, 4]))]
    order = rng.sample(range(len(shape)), len(shape))
    dtype = rng.choice([torch.bool, torch.int8, torch.float16, torch.float32, torch.int64])
    x = torch.randint(2 if dtype == torch.bool else 120, shape).to(dtype)
    expected = x.permute(order).flatten()
    y = (expected == 0).to(dtype)
    constants = [tuple(map(tl.constexpr, values)) for values in (shape, order)]
    warps = rng.choice([1, 1, 2, 4, 8])
    run_either(permute, (1,), x, y, constants[0], math.prod(shape), constants[1], num_warps=warps)
    assert torch.equal(y, expected)


@triton.jit
def rearrange(x, indices, swapped, gathered, ordered, R: tl.constexpr, C: tl.constexpr):
    v = tl.load(flat(x, (R, C), R * C))
    even, odd = tl.split(tl.reshape(v, (R, C // 2, 2)))
    tl.store(flat(swapped, (R, C), R * C), tl.interleave(odd, even))
    picks = tl.load(flat(indices, (2 * R, C), 2 * R * C))
    tl.store(flat(gathered, (2 * R, C), 2 * R * C), tl.gather(v, picks, 0))
    tl.store(flat(ordered, (R, C), R * C), tl.sort(v))


@pytest.mark.parametrize(("rows", "cols"), [(2, 4), (32, 16)])
def test_split_join_gather_and_sort(run_either, rows, cols):
    x, indices = torch.randn(rows, cols), torch.randint(rows, (2 * rows, cols))
    swapped, ordered = torch.full((2, rows, cols), torch.nan)
    gathered = torch.full(indices.shape, torch.nan)
    run_either(rearrange, (1,), x, indices, swapped, gathered, ordered, rows, cols)
    assert torch.equal(swapped, x.view(rows, -1, 2).flip(2).view(rows, cols))
    assert torch.equal(gathered, x.gather(0, indices))
    assert torch.equal(ordered, x.sort().values)
