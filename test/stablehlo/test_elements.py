"""StableHLO's and CHLO's elementwise ops, at the inputs that the public files leave out."""

import itertools

import numpy as np
import pytest
import scipy.special
import torch
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from programs import check

INF, NAN = np.inf, np.nan
BINARY = "%r = stablehlo.{} %a, %b : $r"
CONVERT = "%r = stablehlo.convert %a : ($a) -> $r"


def pairs(values, dtype):
    return list(np.array(list(itertools.product(values, values)), object).T.astype(dtype))


def edges(dtype):
    info = np.iinfo(dtype)
    values = {info.min, info.max, -7, -2, -1, 0, 1, 2, 3, 7, info.bits - 1, info.bits}
    return sorted(value for value in values if value >= info.min)


def quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


INTEGER_OPS = {
    "divide": lambda x, y, bits: quotient(x, y) if y else -1,
    "remainder": lambda x, y, bits: x - quotient(x, y) * y if y else x,
    "power": lambda x, y, bits: pow(x, abs(y), 2**bits) if y >= 0 or abs(x) == 1 else 0,
    "shift_left": lambda x, y, bits: x << y if 0 <= y < bits else 0,
    "shift_right_logical": lambda x, y, bits: x % 2**bits >> y if 0 <= y < bits else 0,
}


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("op", INTEGER_OPS)
def test_integer_ops_are_total(op, dtype):
    a, b = pairs(edges(dtype), dtype)
    bits = np.iinfo(dtype).bits
    exact = [INTEGER_OPS[op](x, y, bits) % 2**bits for x, y in np.stack([a, b], 1).tolist()]
    check(BINARY.format(op), [a, b], np.array(exact, np.uint64).astype(dtype))


@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_a_float_saturates_to_an_integer(source, dtype):
    with np.errstate(over="ignore"):
        x = np.array([NAN, INF, -INF, -0.9, 2.9, -200, 300, 2.0**31, -(2.0**63), 1e30], source)
    info = np.iinfo(dtype)
    expected = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()]
    check(CONVERT, [x], np.array(expected, dtype))


@pytest.mark.parametrize("dtype", [float8_e4m3fn, float8_e5m2])
def test_8_bit_floats(dtype):
    every = np.arange(256, dtype=np.uint8).view(dtype)
    wide = every.astype(np.float32)
    check(CONVERT, [every], wide)
    with np.errstate(all="ignore"):
        between = np.concatenate([(wide + np.roll(wide, 1)) / 2, [464, 465, 61439, 61440, -1e9]])
        check(CONVERT, [between.astype(np.float32)], between.astype(dtype))
        for op, function in {"multiply": np.multiply, "maximum": np.maximum}.items():
            expected = function(wide, np.roll(wide, 77)).astype(dtype)
            check(BINARY.format(op), [every, np.roll(every, 77)], expected)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_the_total_order(dtype):
    a, b = pairs([-NAN, -INF, -1.0, -0.0, 0.0, 2.0, INF, NAN], dtype)
    line = "%r = stablehlo.compare LT, %a, %b, TOTALORDER : ($a, $b) -> $r"
    check(line, [a, b], np.less(*pairs(range(8), int)))


def test_reduce_precision_rounds_as_a_conversion_does(rng):
    x = np.append(rng.standard_normal(200) * 100, [NAN, INF, 7e4, 1 + 2**-11]).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    check("%r = stablehlo.reduce_precision %a, format = e5m10 : $a", [x], expected)


def test_bitcasts_between_widths(rng):
    x = rng.standard_normal((3, 5)).astype(np.float32)
    parts = x.view(np.uint8).reshape(3, 5, 4)
    line = "%r = stablehlo.bitcast_convert %a : ($a) -> $r"
    check(line, [x], parts)
    check(line, [parts], x)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-12)])
@pytest.mark.parametrize(
    "op", ["acos", "asinh", "atanh", "cosh", "digamma", "erf", "erf_inv", "erfc", "lgamma"]
)
def test_special_functions(rng, op, dtype, rtol):
    special = [0, 1, -1, 2, -3, 1e-20, 0.9999999, 40.5, INF, NAN]
    x = np.concatenate([rng.uniform(-1, 1, 100), rng.uniform(-9, 9, 100), special]).astype(dtype)
    expected = getattr(torch, op.replace("_", ""))(torch.from_numpy(x).double()).numpy()
    if op == "digamma":
        expected[x == 0] = NAN
    check(f"%r = chlo.{op} %a : $a -> $r", [x], expected.astype(dtype), rtol, 1e-14)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_series(rng, dtype, rtol):
    n, x = rng.integers(0, 7, 200).astype(dtype), np.exp(rng.uniform(-3, 5, 200)).astype(dtype)
    wide_n, wide_x = n.astype(float), x.astype(float)
    for line, inputs, expected in [
        ("bessel_i1e %a : $a", [-x], scipy.special.i1e(-wide_x)),
        ("zeta %a, %b : $a, $b", [n + 1, x], scipy.special.zeta(wide_n + 1, wide_x)),
        ("polygamma %a, %b : $a, $b", [n, x], scipy.special.polygamma(wide_n, wide_x)),
    ]:
        check(f"%r = chlo.{line} -> $r", inputs, expected.astype(dtype), rtol)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_the_upper_half_of_a_product(dtype):
    a, b = pairs(edges(dtype), dtype)
    expected = (a.astype(object) * b.astype(object)) >> np.iinfo(dtype).bits
    check("%r = chlo.mulhi %a, %b : $a, $b -> $r", [a, b], expected.astype(dtype))


def test_next_after():
    a, b = pairs([-INF, -1.0, -0.0, 0.0, 1e-45, 3.0, INF, NAN], np.float32)
    with np.errstate(all="ignore"):
        check("%r = chlo.next_after %a, %b : $a, $b -> $r", [a, b], np.nextafter(a, b))
