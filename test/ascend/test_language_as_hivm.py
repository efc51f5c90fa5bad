"""What Triton can say, beyond the workloads."""

import hivm
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

import heddle

with heddle.triton.activate("ascend910b"):
    import triton.experimental.tle.language as tle

thorough = pytest.mark.thorough


def poison(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan if dtype.is_floating_point else -77, dtype=dtype)


@triton.jit
def apply_each(x, y, out, n, FUNCTION: tl.constexpr):
    i = tl.arange(0, 128)
    results = FUNCTION(tl.load(x + i, i < n, other=1), tl.load(y + i, i < n, other=1))
    for k in tl.static_range(len(results)):
        tl.store(out + k * n + i, results[k].to(out.dtype.element_ty), i < n)


@triton.jit
def float_ops(x, y):
    wide = x.to(tl.float32)
    own = (x + y, -x, tl.maximum(x, y), tl.where(x < y, x, 2), x != y, tl.abs(x), tl.floor(wide))
    rest = (tl.erf(wide), tl.exp2(wide), tl.log2(tl.abs(wide)), tl.sin(wide), tl.sigmoid(wide))
    return own + rest


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.bfloat16, marks=thorough)], ids=str
)
def test_floats(launch, dtype):
    x, y = (3 * torch.randn(2, 101)).to(dtype)
    x[3], y[4] = torch.nan, torch.nan
    out, wide = poison(12, 101), x.float()
    launch(apply_each, (1,), x, y, out, 101, FUNCTION=float_ops)
    expected = [x + y, -x, x.fmax(y), x.where(x < y, 2), x != y, x.abs(), wide.floor(), wide.erf()]
    expected += [wide.exp2(), wide.abs().log2(), wide.sin(), wide.sigmoid()]
    assert_close(out, torch.stack([each.float() for each in expected]), equal_nan=True)


@triton.jit
def integer_ops(x, y):
    own = (x * y, x // y, x % y, x >> 2, 9 - (x ^ y), tl.minimum(x, y), x <= y, (x > 0) & ~(y > 0))
    casts = (x.to(tl.uint8) < y.to(tl.uint8), x.to(tl.int8), x.to(tl.uint16), x.to(tl.float32))
    return own + casts


@thorough
@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32, torch.int64], ids=str)
def test_integers(launch, dtype):
    x, y = torch.randint(-(1 << 23), 1 << 23, (2, 101)).to(dtype)
    y |= 2
    y &= ~1
    out = poison(12, 101, dtype=torch.int64)
    launch(apply_each, (1,), x, y, out, 101, FUNCTION=integer_ops)
    expected = [
        x * y,
        x.div(y, rounding_mode="trunc"),
        x.fmod(y),
        x >> 2,
        9 - (x ^ y),
        x.minimum(y),
    ]
    expected += [x <= y, (x > 0) & (y <= 0), x.byte() < y.byte(), x.char(), x.long() & 65535, x]
    assert_close(out, torch.stack([each.long() for each in expected]))


@triton.jit
def gather_rows(table, picks, out, rows, width):
    r, c = tl.arange(0, 16), tl.arange(0, 64)
    pick = tl.load(picks + r, r < rows, other=-1)
    inside = (pick >= 0)[:, None] & (c < width)[None, :]
    tile = tl.load(table + pick[:, None] * width + c[None, :], inside, other=5.0)
    tl.store(out + r[:, None] * 64 + c[None, :], tile)


def test_a_gather_copies_whole_rows(launch):
    table, out = torch.randn(9, 50), poison(16, 64)
    picks = torch.tensor([8, 0, -1, 3, 8], dtype=torch.int32)
    text = launch(gather_rows, (1,), table, picks, out, 5, 50)
    expected = torch.full((16, 64), 5.0)
    expected[[0, 1, 3, 4], :50] = table[[8, 0, 3, 8]]
    assert_close(out, expected)
    assert text.count("ExtractedLoadOrStore") == 1


@triton.jit
def odd_accesses(x, out, n):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(x + i - 3, (i >= 3) & (i - 3 < n), other=-1.0))
    tl.store(out + 64 + i, tl.load(x + n - 1 - i, i < n, other=i.to(tl.float32)))
    tl.store(out + 128 + i, tl.load(x + i % n))
    tl.store(out + 192 + i, tl.load(x + 2 * i, 2 * i < n), i % 3 == 0)
    tl.store(out + 256 + i, tl.load(x + i, (i != 5) & (i < n)) + tl.load(x + 1), i > 2)


def test_shifted_reversed_wrapped_and_strided_accesses(launch):
    x, out, i = torch.randn(41), poison(5, 64), torch.arange(64)
    launch(odd_accesses, (1,), x, out, 41)
    expected = poison(5, 64)
    expected[0] = torch.nn.functional.pad(x, (3, 20), value=-1)
    expected[1] = torch.cat([x.flip(0), i[41:]])
    expected[2] = x[i % 41]
    expected[3, ::3] = torch.nn.functional.pad(x[::2], (0, 43))[::3]
    expected[4, 3:] = (torch.nn.functional.pad(x, (0, 23)) * (i != 5) + x[1])[3:]
    assert_close(out, expected, equal_nan=True)


@triton.jit
def reductions(x, out):
    r, c = tl.arange(0, 16), tl.arange(0, 16)
    at = r[:, None] * 16 + c[None, :]
    tile = tl.load(x + at)
    tl.store(out + at, tl.cumsum(tile, 0) + tl.cumsum(tile, 1, reverse=True))
    even, odd = tl.split(tl.reshape(tile, 16, 8, 2))
    tl.store(out + 256 + at, tl.reshape(tl.join(odd, even), 16, 16))
    tl.store(out + 512 + r, tl.argmax(tile, 1) + tl.min(tile, 0))


@thorough
def test_scans_pairs_and_a_reduction_with_two_results(launch):
    x, out = torch.randn(16, 16), poison(33, 16)
    launch(reductions, (1,), x, out)
    assert_close(out[:16], x.cumsum(0) + x.flip(1).cumsum(1).flip(1))
    assert_close(out[16:32], x.view(16, 8, 2).flip(2).view(16, 16))
    assert_close(out[32], x.argmax(1) + x.amin(0))


@triton.jit
def three_dimensions(x, out):
    at = tl.reshape(tl.arange(0, 64), 4, 4, 4)
    tile = tl.load(x + at)
    tl.store(out + at, tl.cumsum(tile, 1) + tl.sum(tile, 2, keep_dims=True))
    i = tl.arange(0, 4)
    tl.store(out + i, 0.0, i >= 4)


@thorough
def test_three_dimensions_and_an_empty_store(launch):
    x, out = torch.randn(4, 4, 4), poison(4, 4, 4)
    launch(three_dimensions, (1,), x, out)
    assert_close(out, x.cumsum(1) + x.sum(2, keepdim=True))


@triton.jit
def product(a, b, out, depth):
    i = tl.arange(0, 32)
    at = i[:, None] * 32 + i[None, :]
    sums = tl.zeros((32, 32), out.dtype.element_ty)
    for k in range(depth):
        sums = tl.dot(tl.load(a + k * 1024 + at), tl.load(b + at), sums, out_dtype=sums.dtype)
    tl.store(out + at, sums)


@pytest.mark.parametrize("depth", [0, pytest.param(3, marks=thorough)])
def test_a_sum_stays_in_the_cube_even_if_it_may_be_empty(launch, depth):
    a, b = torch.randint(-128, 128, (3, 32, 32)), torch.randint(-128, 128, (32, 32))
    out = poison(32, 32, dtype=torch.int32)
    text = launch(product, (1,), a[:depth].char(), b.char(), out, depth)
    assert_close(out, (a[:depth] @ b).sum(0).int())
    assert "vadd" not in text


@triton.jit
def odd_operands(a, picks, b, out, step):
    i = tl.arange(0, 32)
    gathered = tl.load(a + tl.load(picks + i)[:, None] * 32 + i[None, :])
    strided = tl.load(b + i[:, None] * 64 + i[None, :] * step)
    tl.store(out + i[:, None] * 32 + i[None, :], tl.dot(gathered, strided))


@thorough
def test_operands_that_the_cube_cannot_fetch_pass_through_a_vector_core(launch):
    a, b, picks = torch.randn(32, 32).half(), torch.randn(32, 64).half(), torch.randperm(32).int()
    out, stores = poison(32, 32), []
    for step in (1, 2):
        planned = hivm.through_every_stage(launch(odd_operands, (1,), a, picks, b, out, step))
        assert_close(out, a[picks].float() @ b[:, : 32 * step : step].float())
        stores.append(planned.count("call @store_ubuf_to_gm"))
    assert 0 < stores[0] < stores[1]


@triton.jit
def add_in_buffers(x, y, out, n):
    first = tl.program_id(0) * 256
    at, size = first + tl.arange(0, 256), tl.minimum(256, n - first)
    a = tle.dsa.alloc([256], tl.float32, tle.dsa.ascend.UB)
    b = tle.dsa.alloc([256], tl.float32, tle.dsa.ascend.UB)
    tle.dsa.copy(x + at, a, [size])
    tle.dsa.copy(y + at, b, [size])
    tle.dsa.add(a, b, b)
    tle.dsa.copy(b, out + at, [size])


def test_dsa_buffers_and_copies(launch):
    x, y, out = torch.randn(601), torch.randn(601), poison(601)
    launch(add_in_buffers, (3,), x, y, out, 601)
    assert_close(out, x + y)


@triton.jit
def product_in_buffers(a, b, out, depth, HALVES: tl.constexpr):
    i = tl.arange(0, 32)
    x = tle.dsa.alloc([32, 32], tl.float16, tle.dsa.ascend.L1)
    y = tle.dsa.alloc([64, 32], tl.float16, tle.dsa.ascend.L1)
    half = tle.dsa.subview(y, [depth % 64 if HALVES else 0, 0], [32, 32], [1, 1])
    sums = tl.zeros((32, 32), tl.float32)
    for k in range(0, depth, 32):
        tle.dsa.copy(a + i[:, None] * depth + k + i[None, :], x, [32, 32])
        tle.dsa.copy(b + (k + i[:, None]) * 32 + i[None, :], half, [32, 32])
        sums = tl.dot(tle.dsa.to_tensor(x), tle.dsa.to_tensor(half), sums)
    tl.store(out + i[:, None] * 32 + i[None, :], sums)


@thorough
@pytest.mark.parametrize("halves", [False, True])
def test_dsa_buffers_feed_the_cube(launch, halves):
    a, b, out = torch.randn(32, 96).half(), torch.randn(96, 32).half(), poison(32, 32)
    text = launch(product_in_buffers, (1,), a, b, out, 96, HALVES=halves)
    assert_close(out, a.float() @ b.float())
    assert ("hivm.hir.copy" in text) == halves


@triton.jit
def product_in_halves(a, b, out):
    i, j = tl.arange(0, 32), tl.arange(0, 16)
    at = i[:, None] * 32 + i[None, :]
    sums = tl.dot(tl.load(a + at), tl.load(b + at))
    for half in tle.dsa.parallel(0, 2):
        part = tle.dsa.extract_slice(sums, [16 * half, 0], [16, 32], [1, 1])
        tl.store(out + (16 * half + j[:, None]) * 32 + i[None, :], part + half)


@thorough
def test_a_slice_of_an_accumulator(launch):
    (a, b), out = torch.randn(2, 32, 32).half(), poison(32, 32)
    launch(product_in_halves, (1,), a, b, out)
    assert_close(out, a.float() @ b.float() + torch.arange(32)[:, None] // 16)


@triton.jit
def double_rows(x, out, first):
    at = tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :]
    tile = tl.load(x + at)
    part = tle.dsa.extract_slice(tile, [first, 0], [4, 32], [1, 1])
    tile = tle.dsa.insert_slice(tile, 2 * part, [first, 0], [4, 32], [1, 1])
    tl.store(out + at, tile + tle.dsa.extract_element(tile, [first, 3]))


def test_dsa_views_become_copies_within_the_unified_buffer(launch):
    x, out = torch.randn(16, 32), poison(16, 32)
    text = launch(double_rows, (1,), x, out, 5)
    x[5:9] *= 2
    assert_close(out, x + x[5, 3])
    assert "hivm.hir.copy" in text


@triton.jit
def refused(x, y, CASE: tl.constexpr):
    i = tl.arange(0, 65536 if CASE == "unified buffer" else 256)
    value = tl.load(x + i)
    if CASE == "f64":
        value = value.to(tl.float64) * 0.1
    elif CASE == "atomics":
        value = tl.atomic_add(y + i, value)
    elif CASE == "one array":
        value = tl.load(tl.where(value > 0, x, y))
    elif CASE == "L0C":
        square = value[:, None].to(tl.float16) + tl.zeros((256, 16), tl.float16)
        value = tl.sum(tl.dot(square, tl.trans(square)), 0)
    elif CASE == "cannot be said":
        tl.device_print("value", value)
    tl.store(y + i, value)


@pytest.mark.parametrize(
    "case", ["unified buffer", "f64", "atomics", "one array", "L0C", "cannot be said"]
)
def test_refusals_name_their_line(compile_kernel, case):
    with pytest.raises(heddle.CompileError, match=rf"as_hivm\.py:\d+:\d+: error: .*{case}"):
        compile_kernel(refused, torch.empty(1), torch.empty(1), CASE=case)


def test_a_launch_is_refused():
    with heddle.triton.activate("ascend910b"), pytest.raises(heddle.CompileError, match="runtime"):
        refused[1,](torch.empty(256), torch.empty(256), CASE="")
