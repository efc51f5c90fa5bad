"""Calibration on stock Triton's code for the types and operations that the workloads lack."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from stock import run_stock
from triton.language.extra import libdevice

import heddle


@pytest.fixture(autouse=True)
def _seed(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("HEDDLE_SUPPRESS", "tcgen05-fence")


@triton.jit
def load_tile(pointer, ROWS: tl.constexpr, COLUMNS: tl.constexpr, BY_COLUMNS: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return tl.load(pointer + (rows + columns * ROWS if BY_COLUMNS else rows * COLUMNS + columns))


@triton.jit
def dot(a, b, c, N: tl.constexpr, K: tl.constexpr, TURN_A: tl.constexpr, TURN_B: tl.constexpr):
    left, right = load_tile(a, 64, K, TURN_A), load_tile(b, K, N, TURN_B)
    offsets = tl.arange(0, 64)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + offsets, tl.dot(left, right, out_dtype=c.dtype.element_ty))


def check_dot(target, dtype, result, n, k, turn_a, turn_b):
    """Small integers make every type exact."""
    a, b = torch.randint(-3, 4, (64, k)), torch.randint(-3, 4, (k, n))
    c = torch.empty(64, n, dtype=result)
    args = [(x.T if turn else x).contiguous().to(dtype) for x, turn in ((a, turn_a), (b, turn_b))]
    constants = {"N": n, "K": k, "TURN_A": turn_a, "TURN_B": turn_b}
    ptx = run_stock(dot, target, [*args, c], constants)
    wide = {"sm_90a": "wgmma", "sm_100": "tcgen05.mma"} if dtype != torch.float64 else {}
    assert wide.get(target, "mma.sync") in ptx
    assert torch.equal(c.long(), a @ b)


@pytest.mark.parametrize(("turn_a", "turn_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("side", [16, 32, 64])
@pytest.mark.parametrize("target", ["sm_90a", "sm_100"])
def test_dot_with_each_swizzle_and_transposition(target, side, turn_a, turn_b):
    check_dot(target, torch.float16, torch.float32, side, side, turn_a, turn_b)


@pytest.mark.parametrize(("k", "turn_a", "turn_b"), [(32, 0, 1), (64, 1, 0)])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        (torch.float16, torch.float16),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float32),
        (torch.int8, torch.int32),
        (torch.float8_e4m3fn, torch.float32),
        (torch.float8_e5m2, torch.float32),
        (torch.float64, torch.float64),
    ],
    ids=str,
)
@pytest.mark.parametrize("target", ["sm_89", "sm_90a", "sm_100"])
def test_dot_of_each_type(target, dtype, result, k, turn_a, turn_b):
    if (target, dtype) == ("sm_89", torch.float64):
        target = "sm_80"  # The earlier chip is the one with f64 matrix instructions.
    check_dot(target, dtype, result, 32, k, turn_a, turn_b)


@triton.jit
def move_box(source, result, seen, SIDE: tl.constexpr):
    loader = tl.make_tensor_descriptor(source, [3, 20, 48], [20 * 48, 48, 1], [2, 16, SIDE])
    storer = tl.make_tensor_descriptor(result, [3, 20, 48], [20 * 48, 48, 1], [2, 16, SIDE])
    box = loader.load([2, -3, 32])
    tl.store(seen + tl.arange(0, 32 * SIDE), box.reshape(32 * SIDE))
    storer.store([1, 8, 32], box)


@pytest.mark.parametrize("side", [8, 16, 32, 64])
def test_boxes_that_cross_the_edges_with_each_swizzle(side):
    source = torch.randn(3, 20, 48).half()
    result, seen = torch.ones_like(source), torch.empty(2, 16, side).half()
    ptx = run_stock(move_box, "sm_90a", [source, result, seen], {"SIDE": side})
    assert "cp.async.bulk.tensor.3d" in ptx
    box = torch.nn.functional.pad(source, (0, 64, 3, 0, 0, 1))[2:, :16, 32 : 32 + side]
    assert torch.equal(seen, box)
    expected = torch.ones_like(source)
    expected[1:, 8:, 32 : 32 + side] = box[:, :12, :16]
    assert torch.equal(result, expected)


@triton.jit
def convert(source, result, N: tl.constexpr):
    offsets = tl.arange(0, N)
    tl.store(result + offsets, tl.load(source + offsets).to(result.dtype.element_ty))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("wide", [torch.float32, torch.float16], ids=str)
def test_eight_bit_floats_both_ways(wide, name):
    reference = getattr(ml_dtypes, name)
    largest = float(ml_dtypes.finfo(reference).max)
    values = (torch.randn(1024) * 2.0 ** torch.randint(-18, 15, (1024,))).to(wide)
    narrow = torch.empty(1024, dtype=getattr(torch, name))
    run_stock(convert, "sm_90a", [values, narrow], {"N": 1024})
    expected = values.numpy().clip(-largest, largest).astype(reference)
    np.testing.assert_array_equal(narrow.view(torch.uint8), expected.view(np.uint8))
    run_stock(convert, "sm_90a", [narrow, values], {"N": 1024})
    np.testing.assert_array_equal(values, expected.astype(np.float32))


@triton.jit
def mathematics(source, result):
    offsets = tl.arange(0, 128)
    x = tl.load(source + offsets)
    values = (
        tl.exp(x),
        tl.log(x),
        tl.sqrt(x),
        tl.sin(x),
        tl.erf(x),
        tl.sigmoid(x),
        libdevice.tanh(x),
        libdevice.pow(x, x),
        libdevice.atan(x),
        libdevice.log1p(x),
    )
    for row in tl.static_range(10):
        tl.store(result + row * 128 + offsets, values[row])


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-15)], ids=str
)
def test_mathematics(dtype, tolerance):
    x = torch.rand(128, dtype=dtype) * 8
    result = torch.empty(10, 128, dtype=dtype)
    run_stock(mathematics, "sm_80", [x, result], {})
    x = x.double()
    expected = [
        x.exp(),
        x.log(),
        x.sqrt(),
        x.sin(),
        x.erf(),
        x.sigmoid(),
        x.tanh(),
        x**x,
        x.atan(),
        x.log1p(),
    ]
    torch.testing.assert_close(result.double(), torch.stack(expected), rtol=tolerance, atol=0)


@triton.jit
def accumulate(source, result):
    offsets = tl.arange(0, 1024)
    tl.atomic_add(result + offsets, tl.load(source + offsets), sem="relaxed")
    tl.atomic_add(result + 1024 + offsets % 8, tl.load(source + offsets) > 0)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.float32, torch.float64, torch.int64], ids=str
)
@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_atomic_sums(target, dtype):
    source = torch.randint(-9, 10, (1024,)).to(dtype)
    result = torch.ones(1032, dtype=dtype)
    run_stock(accumulate, target, [source, result], {})
    assert torch.equal(result, 1 + torch.cat([source, (source > 0).view(-1, 8).sum(0).to(dtype)]))


@triton.jit
def sort(values):
    offsets = tl.arange(0, 512)
    x = tl.load(values + offsets)
    tl.device_assert(x != 13, "unlucky")
    tl.store(values + offsets, tl.sort(x))


def test_sort_with_an_assertion():
    values = torch.randperm(512, dtype=torch.int32) * 2
    run_stock(sort, "sm_90a", [values], {}, debug=True)
    assert torch.equal(values, torch.arange(512, dtype=torch.int32) * 2)
    values[300] = 13
    with pytest.raises(
        heddle.KernelFault, match=r"assertion failed: unlucky, at .*operations\.py:\d+"
    ):
        run_stock(sort, "sm_90a", [values], {}, debug=True)


@triton.jit
def sum_half_products(x, y, out, count):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros([64, 64], tl.float32)
    for step in range(count):
        left, right = tl.load(x + step * 4096 + tile), tl.load(y + step * 4096 + tile)
        total += tl.dot(left, right, out_dtype=tl.float16)
    tl.store(out + tile, total)


def test_an_f16_accumulator_may_be_unpacked_before_its_wait():
    (x, y), out = torch.randint(-3, 4, (2, 4, 64, 64)).half(), torch.zeros(64, 64)
    ptx = run_stock(sum_half_products, "sm_90a", [x, y, out, 4], {})
    assert torch.equal(out, (x.float() @ y.float()).sum(0))
    assert "{%rs" in ptx.split("wgmma.commit_group")[1].split("wgmma.wait_group")[0]
