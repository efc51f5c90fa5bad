"""Addresses, masks, atomics, descriptors, and the order of a program's own accesses."""

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle


@triton.jit
def copy(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n, other=7), i <= n)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.int64])
def test_vectors_are_as_wide_as_the_mask_allows(run, dtype):
    x, y = torch.randint(100, (3008,)).to(dtype), torch.zeros(3010, dtype=dtype)
    run(copy, (2,), x, y, 3008, 2048)
    assert y.tolist() == [*x.tolist(), 7, 0]
    assert ("ld.global.v2.b64" if dtype == torch.int64 else "ld.global.v4.b32") in run.ptx
    assert "st.global.v" not in run.ptx


@triton.jit
def wrapping(x, y, start, stride, back, T: tl.constexpr):
    r, c = tl.arange(0, T)[:, None], tl.arange(0, T)[None, :]
    offsets = start + r * stride + c
    tl.store(y + r * T + c, tl.load(x + back + offsets, r % 2 == 0, other=-1))


def test_a_raised_access_wraps_at_32_bits(run_either):
    """Each two rows add 2**32 + 32, and the start and its correction cancel only in 64 bits."""
    x, y = torch.arange(256), torch.zeros(16, 16, dtype=torch.int64)
    run_either(wrapping, (1,), x, y, -(2**31), -(2**31) + 16, 2**31 + 0 * 2**40, 16)
    assert torch.equal(y[::2], x.view(16, 16)[::2])
    assert (y[1::2] == -1).all()
    assert "tile.addptr" not in run_either.tile.split("tile.block")[-1]


@triton.jit
def straddle(x, y, start, back, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(y + i, tl.load(x + back + (start + i), i >= T // 2, other=-1))


def test_a_tile_may_straddle_the_wrap(run_either):
    x, y = torch.arange(512), torch.zeros(1024, dtype=torch.int64)
    run_either(straddle, (1,), x, y, 2**31 - 512, 2**31, 1024)
    assert y.tolist() == [-1] * 512 + x.tolist()


@triton.jit
def remainders(x, y, n, OFFSET: tl.constexpr, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(y + i, tl.load(x + (tl.program_id(0) * T + i + OFFSET) % n))


@pytest.mark.parametrize("offset", [0, -512])
def test_a_remainder_is_vectorised_only_if_it_cannot_be_negative(run, offset):
    x, y = torch.randn(160), torch.full((1024,), torch.nan)
    run(remainders, (1,), x[80:], y, 48, offset, 1024)
    assert torch.equal(y, x[80 + torch.fmod(torch.arange(1024) + offset, 48)])
    assert ("ld.global.v4" in run.ptx) == (offset == 0)


@triton.jit
def reverse_twice(x, alias, y, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(x + i, tl.load(x + T - 1 - i) + 1)
    tl.store(y + i, tl.load(alias + T - 1 - i))


def test_a_program_sees_its_own_stores(run_either):
    x, y = torch.arange(1024), torch.zeros(1024, dtype=torch.int64)
    run_either(reverse_twice, (1,), x, x, y, 1024, num_warps=8)
    assert torch.equal(y, torch.arange(1024) + 1)


@triton.jit
def count_up(counter, seen, steps):
    for step in range(steps):
        value = tl.load(counter)
        tl.store(counter, value + 1)
        tl.store(seen + step * 128 + tl.arange(0, 128), value)


def test_every_warp_reads_a_scalar_before_one_overwrites_it(run_either):
    counter, seen = torch.zeros(1, dtype=torch.int32), torch.full((5, 128), -1)
    run_either(count_up, (1,), counter, seen, 5)
    assert torch.equal(seen, torch.arange(5)[:, None].expand(5, 128))


@triton.jit
def update(cells, x, old, OP: tl.constexpr, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(old + i, OP(cells + i, tl.load(x + i), i % 3 != 0), i % 3 != 0)


ATOMICS = {
    "add": (torch.add, ["int32", "int64", "float16", "bfloat16", "float32", "float64"]),
    "max": (torch.maximum, ["int32", "int64", "float32"]),
    "min": (torch.minimum, ["int32", "float64"]),
    "and": (torch.bitwise_and, ["int32"]),
    "or": (torch.bitwise_or, ["int64"]),
    "xor": (torch.bitwise_xor, ["int32"]),
    "xchg": (lambda _, x: x, ["int32", "float32"]),
}


@pytest.mark.parametrize(("name", "dtype"), [(n, t) for n, (_, ts) in ATOMICS.items() for t in ts])
def test_atomic(run_each, name, dtype):
    cells, x, old = torch.randint(-50, 50, (3, 64)).to(getattr(torch, dtype))
    active, before, unwritten = torch.arange(64) % 3 != 0, cells.clone(), old.clone()
    run_each(update, (1,), cells, x, old, getattr(tl, f"atomic_{name}"), 64)
    assert torch.equal(cells, torch.where(active, ATOMICS[name][0](before, x), before))
    assert torch.equal(old, torch.where(active, before, unwritten))


@triton.jit
def tally(cells):
    i = tl.arange(0, 8)
    tl.atomic_add(cells + i, (i + 1).to(cells.dtype.element_ty), i < 5, sem="relaxed")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_blocks_add_to_the_same_half_words(run_each, dtype):
    cells = torch.zeros(5, dtype=dtype)
    run_each(tally, (9,), cells)
    assert cells.tolist() == [9, 18, 27, 36, 45]


@triton.jit
def update_window(cells, x, OP: tl.constexpr):
    i = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(x + tl.program_id(0) * 128 + i)
    if OP == "amax":
        cells.atomic_max([0, 0], tile)
    else:
        cells.atomic_min([0, 0], tile)


@pytest.mark.triton_versions
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["amax", "amin"])
def test_blocks_keep_the_extremes_of_half_words(run_each, name, dtype):
    x = torch.randn(6, 8, 16).to(dtype)
    cells = x[5].clone()
    run_each(update_window, (5,), TensorDescriptor.from_tensor(cells, [8, 16]), x, name)
    assert torch.equal(cells, getattr(x, name)(0))


@triton.jit
def locked_add(lock, total, T: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    i = tl.arange(0, T)
    tl.store(total + i, tl.load(total + i) + i)
    tl.atomic_xchg(lock, 0)


def test_a_lock_covers_every_warp(run_either):
    lock, total = torch.zeros(1, dtype=torch.int32), torch.zeros(256, dtype=torch.int64)
    run_either(locked_add, (40,), lock, total, 256)
    assert torch.equal(total, torch.arange(256) * 40)


@triton.jit
def window(source, sums, out, row, column):
    tile = source.load([row, column])
    tl.store(out + tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :], tile)
    sums.atomic_add([row, column], tile)


@pytest.mark.triton_versions
@pytest.mark.parametrize(("padding", "fill"), [("zero", 0.0), ("nan", torch.nan)])
@pytest.mark.parametrize(("row", "column"), [(-3, -4), (6, 8)])
def test_host_descriptors(run_either, padding, fill, row, column):
    x, sums, out = torch.randn(10, 20)[:, :19], torch.ones(10, 20), torch.full((8, 16), 9.0)
    source = TensorDescriptor.from_tensor(x, [8, 16], padding=padding)
    run_either(
        window, (1,), source, TensorDescriptor.from_tensor(sums[:, :19], [8, 16]), out, row, column
    )
    padded = torch.nn.functional.pad(x, (16, 16, 8, 8), value=fill)
    expected = padded[8 + row : 16 + row, 16 + column : 32 + column]
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)
    touched = slice(max(row, 0), row + 8), slice(max(column, 0), min(column + 16, 19))
    sums[touched] -= 1 + x[touched] - 1
    torch.testing.assert_close(sums, torch.ones(10, 20))


@triton.jit
def hinted(x, y, T: tl.constexpr):
    i = tl.arange(0, T)
    v = tl.load(x + i, cache_modifier=".cg") + tl.load(x + i, eviction_policy="evict_last")
    tl.store(y + i, v + tl.load(x + i, volatile=True), cache_modifier=".cs")


@pytest.mark.triton_versions
def test_cache_hints(run):
    x, y = torch.arange(512), torch.zeros(512, dtype=torch.int64)
    run(hinted, (1,), x, y, 512)
    assert torch.equal(y, 3 * x)
    for word in ("ld.global.cg", "L1::evict_last", "ld.volatile", "st.global.cs"):
        assert word in run.ptx


@triton.jit
def streamed_sum(x, y, n, T: tl.constexpr):
    total, i = tl.zeros((T,), tl.float32), tl.arange(0, T)
    for _ in tl.range(0, n, T, num_stages=3):
        total += tl.load(x + i, i < n, other=0.0)
        i += T
    tl.store(y, tl.sum(total))


def test_a_loop_that_asks_for_stages_gets_a_ring_without_a_product(run):
    x, y = torch.randint(9, (4000,)).float(), torch.zeros(1)
    run(streamed_sum, (1,), x, y, 4000, 512)
    assert y == x.sum()
    assert "cp.async.wait_group 2" in run.ptx


def test_an_access_out_of_bounds_names_its_line(run_either):
    with pytest.raises(heddle.KernelFault, match=r"test_memory.py:\d+:\d+: error"):
        run_either(copy, (1,), torch.zeros(100), torch.zeros(256), 200, 256)
