"""Faults that other compilers have shipped, each on every target."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import heddle
import heddle.triton
from heddle import _compiler, _native

pytestmark = pytest.mark.filterwarnings("ignore:.*stages do not fit")


@pytest.fixture
def active(target):
    torch.manual_seed(0)
    with heddle.triton.activate(target, "sim"):
        yield


def poisoned(*shape):
    return torch.full(shape, torch.nan)


@triton.jit
def running_total(x, out, steps):
    rows = tl.arange(0, 16)
    total = tl.zeros((16,), tl.float32)
    for step in range(steps):
        tl.store(out + step * 16 + rows, total)
        total += tl.sum(tl.load(x + (step * 16 + rows[:, None]) * 256 + tl.arange(0, 256)), 1)


def test_a_total_is_stored_before_it_is_added_to(active):
    running_total[(1,)](torch.ones(64, 256), out := poisoned(4, 16), 4)
    assert out.T.tolist() == [[0, 256, 512, 768]] * 16


@triton.jit
def prefix_sums(x, out, steps):
    for step in range(steps):
        at = step * 8 + tl.arange(0, 8)
        tl.store(out + at, tl.cumsum(tl.load(x + at), 0))


@pytest.mark.parametrize("warps", [1, 4])
def test_a_short_prefix_sum_in_a_loop(active, warps):
    prefix_sums[(1,)](torch.ones(24), out := poisoned(3, 8), 3, num_warps=warps)
    assert out.tolist() == [[1, 2, 3, 4, 5, 6, 7, 8]] * 3


@triton.jit
def extremes(greatest, least, x):
    at = tl.arange(0, 2)
    tl.atomic_max(greatest + at, tl.load(x + at))
    tl.atomic_min(least + at, tl.load(x + at))


def test_atomic_extremes_of_a_signed_zero(active):
    zeros, limit = torch.tensor([-0.0, 0.0]), torch.finfo(torch.float32).max
    cells = torch.full((2,), -limit), torch.full((2,), limit)
    extremes[(1,)](*cells, zeros)
    assert all(torch.equal(each.view(torch.int32), zeros.view(torch.int32)) for each in cells)


@triton.jit
def sums_and_product(a, b, sums, product, rows, SUM_FIRST: tl.constexpr):
    i, j, n = tl.arange(0, 64)[:, None], tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 16)
    total, acc = tl.zeros((64,), tl.float32), tl.zeros((64, 16), tl.float32)
    for row in range(0, rows, 64):
        x = tl.load(a + (row + i) * 128 + j, row + i < rows, 0.0)
        y = tl.load(b + (row + i) * 16 + n, row + i < rows, 0.0)
        if SUM_FIRST:
            total += tl.sum(x.to(tl.float32), 0)
        acc = tl.dot(tl.trans(x), y, acc)
        if not SUM_FIRST:
            total += tl.sum(x.to(tl.float32), 0)
    tl.store(sums + j, total)
    tl.store(product + j[:, None] * 16 + n, acc)


@pytest.mark.parametrize("sum_first", [False, True])
@pytest.mark.parametrize("stages", [1, 2, 4])
def test_one_tile_feeds_a_sum_and_a_product(active, stages, sum_first):
    a, b = (torch.randint(-3, 4, (5000, columns)).float() for columns in (128, 16))
    sums, product = poisoned(128), poisoned(128, 16)
    sums_and_product[(2,)](a.half(), b.half(), sums, product, 5000, sum_first, num_stages=stages)
    assert torch.equal(sums, a.sum(0)) and torch.equal(product, a.T @ b)


@triton.jit
def matmul(a, b, c, depth, stride, M: tl.constexpr, N: tl.constexpr):
    i, j, k = tl.arange(0, M)[:, None], tl.arange(0, N), tl.arange(0, 64)
    acc = tl.zeros((M, N), tl.float32)
    for first in range(0, depth, 64):
        x = tl.load(a + i * stride + (first + k), first + k < depth, 0.0)
        y = tl.load(b + (first + k)[:, None] * N + j, (first + k)[:, None] < depth, 0.0)
        acc = tl.dot(x, y, acc)
    tl.store(c + i * N + j, acc)


@pytest.mark.parametrize(("depth", "stages"), [(400, 2), (333, 3)])
def test_two_warpgroups_share_an_operand(active, depth, stages):
    """The checker reports a stage that is refilled while either may still read it."""
    a, b = torch.randint(-3, 4, (128, 400)).half(), torch.randint(-3, 4, (depth, 64)).half()
    matmul[(1,)](a, b, c := poisoned(128, 64), depth, 400, 128, 64, num_warps=8, num_stages=stages)
    assert torch.equal(c, a[:, :depth].float() @ b.float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_a_sum_of_2044_ones_in_a_kernel(active, dtype):
    a, b = torch.ones(64, 2044).to(dtype), torch.ones(2044, 16).to(dtype)
    matmul[(1,)](a, b, c := poisoned(64, 16), 2044, 2044, 64, 16)
    assert (c == 2044).all()


def product_of(m, n, k, element):
    a, b, c = (f"tensor<{rows}x{columns}x{element}>" for rows, columns in [(m, k), (k, n), (m, n)])
    return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({a}, {b}) -> {c}
      return %c : {c}
    }}"""


def test_a_sum_of_2044_ones_in_a_tensor_program(target):
    program = heddle.compile(product_of(40, 24, 2044, "f16"), target, "sim")
    assert (program(np.ones((40, 2044), "f2"), np.ones((2044, 24), "f2")) == 2044).all()


def test_a_large_f32_product_fits_in_shared_memory(target):
    compilation = _native.compile(_compiler.make_job(product_of(4096, 4096, 4096, "f32"), target))
    assert 0 < compilation.shared_bytes <= _native.Chip(target).shared_bytes
    assert compilation.warnings == ""


@triton.jit
def convert(x, y):
    at = tl.arange(0, 2)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty))


def test_8_bit_floats_round_once_and_keep_infinities(active):
    narrow = torch.zeros(2, dtype=torch.float8_e4m3fn)
    convert[(1,)](torch.tensor([1.0625001, -1.0625001]), narrow)
    assert narrow.float().tolist() == [1.125, -1.125]
    infinities = torch.tensor([torch.inf, -torch.inf])
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        convert[(1,)](infinities.to(torch.float8_e5m2), wide := torch.zeros(2, dtype=dtype))
        assert wide.tolist() == infinities.tolist()


def test_8_bit_floats_in_a_tensor_program(target):
    source = """func.func @main(%x: tensor<1xf32>, %y: tensor<1xf8E5M2>)
        -> (tensor<1xf8E4M3FN>, tensor<1xf32>) {
      %narrow = stablehlo.convert %x : (tensor<1xf32>) -> tensor<1xf8E4M3FN>
      %wide = stablehlo.convert %y : (tensor<1xf8E5M2>) -> tensor<1xf32>
      return %narrow, %wide : tensor<1xf8E4M3FN>, tensor<1xf32>
    }"""
    inputs = torch.tensor([1.0625001]), torch.tensor([torch.inf]).to(torch.float8_e5m2)
    results = heddle.compile(source, target, "sim")(*inputs)
    assert [each.float().item() for each in results] == [1.125, torch.inf]


@triton.jit
def argmax(x, out):
    tl.store(out, tl.argmax(tl.load(x + tl.arange(0, 128)), 0))


@pytest.mark.parametrize("warps", [2, 4])
def test_an_argmax_whose_winner_is_in_another_warp(active, warps):
    x = torch.rand(128)
    x[98] = x[120] = 2
    # At an odd address, each lane loads single elements.
    argmax[(1,)](torch.cat([x[:1], x])[1:], out := torch.tensor([-1]), num_warps=warps)
    assert out.item() == 98


def test_padding_adds_nothing_to_a_dynamic_softmax(target):
    source = """func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
      %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>)
          -> tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }"""
    program = heddle.compile(source, target, "sim")
    for columns in (1, 37, 1500):
        x = -200 - torch.rand(3, columns)
        torch.testing.assert_close(program(x), x.softmax(1), rtol=1e-5, atol=0)


@triton.jit
def fill(x, first, value):
    tl.store(x + (first + tl.arange(0, 128)), value)


def test_an_offset_that_overflowed_is_named(active):
    # Only the pages that are touched take memory.
    x = torch.empty(2**31 + 64, dtype=torch.int8)
    with pytest.raises(
        heddle.KernelFault, match=r"32-bit offset overflowed .* element 21474836\d\d"
    ):
        fill[(1,)](x, 2**31 - 64, 7)


@triton.jit
def masked_copy(x, y, stride, count):
    at = tl.program_id(0) * stride + tl.arange(0, 16)
    tl.store(y + at, tl.load(x + at, at < count), at < count)


def test_an_offset_that_overflowed_past_its_mask_is_named(active):
    with pytest.raises(heddle.KernelFault, match="32-bit offset may have overflowed"):
        masked_copy[(3,)](torch.ones(16), torch.ones(16), 2**30, 16)
