"""Conversions between floats: every 8-bit type, and both roundings."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl

CODES = np.arange(256, dtype=np.uint8)
# Each type's value for each byte. e4b15 is e4m3 with another bias, and no NaN.
FLOAT8 = {
    "fp8e4nv": CODES.view(ml_dtypes.float8_e4m3fn).astype(np.float64),
    "fp8e5": CODES.view(ml_dtypes.float8_e5m2).astype(np.float64),
    "fp8e4b8": CODES.view(ml_dtypes.float8_e4m3fnuz).astype(np.float64),
    "fp8e5b16": CODES.view(ml_dtypes.float8_e5m2fnuz).astype(np.float64),
}
FLOAT8["fp8e4b15"] = FLOAT8["fp8e4nv"] / 256
FLOAT8["fp8e4b15"][[0x7F, 0xFF]] = 1.875, -1.875


def as_float8(codes, name):
    return triton.reinterpret(codes, tl.dtype(name))


@triton.jit
def convert(x, y, ROUNDING: tl.constexpr, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(y + i, tl.load(x + i).to(y.dtype.element_ty, fp_downcast_rounding=ROUNDING))


@pytest.mark.parametrize("wide", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", FLOAT8)
def test_every_float8_widens_exactly(run_each, name, wide):
    y = torch.full((256,), 77, dtype=wide)
    run_each(convert, (1,), as_float8(torch.from_numpy(CODES), name), y, None, 256)
    np.testing.assert_array_equal(y.double().numpy(), FLOAT8[name])


def round_to(table, x, rounding):
    """The nearest of the table's values, or the next toward zero. A tie goes to an even code."""
    steps = table[:128][np.isfinite(table[:128])]
    size = np.minimum(np.abs(x), steps[-1])
    code = np.searchsorted(steps, size, side="right") - 1
    if rounding == "rtne":
        middle = (steps[code] + steps[np.minimum(code + 1, len(steps) - 1)]) / 2
        is_inexact = size > steps[code]
        code = code + (is_inexact & ((size > middle) | ((size == middle) & (code % 2 == 1))))
    return np.copysign(steps[code], x)


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
@pytest.mark.parametrize("name", FLOAT8)
def test_float8_rounds_once_and_saturates(run_each, name, rounding, wide):
    table = (
        np.where(np.abs(FLOAT8[name]) == 1.875, np.nan, FLOAT8[name])
        if name == "fp8e4b15"
        else FLOAT8[name]
    )
    steps = table[:128][np.isfinite(table[:128])].astype(wide)
    edges = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2, [1e9, np.inf]], dtype=wide)
    x = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf)])
    x = np.resize(np.concatenate([x, -x]), 2048)
    x[-1] = np.nan
    y = torch.full((2048,), 0x55, dtype=torch.uint8)
    run_each(convert, (1,), torch.from_numpy(x), as_float8(y, name), rounding, 2048)
    expected = np.append(round_to(table, x[:-1], rounding), np.nan)
    np.testing.assert_array_equal(table[y.numpy()], expected)


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        (torch.float32, torch.float16),
        (torch.float32, torch.bfloat16),
        (torch.float64, torch.float32),
        (torch.float64, torch.float16),
    ],
)
def test_rounding_toward_zero(run_either, wide, narrow):
    x = torch.randn(512, dtype=wide) * 2.0 ** torch.randint(-30, 30, (512,))
    x[:3] = torch.tensor([torch.finfo(wide).max, -torch.inf, -0.0], dtype=wide)
    y, nearest = torch.full((512,), torch.nan, dtype=narrow), x.to(narrow)
    run_either(convert, (1,), x, y, "rtz", 512)
    bits = nearest.view(torch.int16 if narrow.itemsize == 2 else torch.int32)
    assert torch.equal(y.view(bits.dtype), bits - (nearest.to(wide).abs() > x.abs()).to(bits.dtype))


@triton.jit
def on_float8(x, magnitudes, squares):
    i = tl.arange(0, 256)
    value = tl.load(x + i)
    tl.store(magnitudes + i, tl.abs(value))
    tl.store(squares + i, value * value)


@pytest.mark.parametrize("name", ["fp8e4nv", "fp8e4b8", "fp8e5b16"])
def test_arithmetic_on_float8_rounds_its_result(run, name):
    table, results = FLOAT8[name], torch.full((2, 256), 0x55, dtype=torch.uint8)
    run(on_float8, (1,), *(as_float8(each, name) for each in (torch.from_numpy(CODES), *results)))
    magnitudes, squares = table[results.numpy()]
    np.testing.assert_array_equal(magnitudes, np.abs(table))
    real = np.isfinite(table)
    np.testing.assert_array_equal(squares[real], round_to(table, table[real] ** 2, "rtne"))


@triton.jit
def product(a, b, c):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    tl.store(c + square, tl.dot(tl.load(a + square), tl.load(b + square)))


@pytest.mark.parametrize("name", ["fp8e4b8", "fp8e5b16", "fp8e4b15"])
def test_products_of_the_other_float8s(run_each, name):
    a, b = torch.randint(0x30, 0x48, (2, 64, 64), dtype=torch.uint8)
    c = torch.full((64, 64), torch.nan)
    run_each(product, (1,), as_float8(a, name), as_float8(b, name), c)
    np.testing.assert_allclose(c, FLOAT8[name][a.numpy()] @ FLOAT8[name][b.numpy()], rtol=1e-6)
