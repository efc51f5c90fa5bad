"""Writes small programs around a few lines of MLIR, and runs them."""

import re

import numpy as np
from cases import DTYPES
from ml_dtypes import float8_e4m3fn, float8_e5m2

import heddle

NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
NAMES |= {np.dtype(float8_e4m3fn): "f8E4M3FN", np.dtype(float8_e5m2): "f8E5M2"}


def type_of(array, dynamic=False):
    extents = ["?" if dynamic else str(extent) for extent in array.shape]
    return f"tensor<{'x'.join([*extents, NAMES[array.dtype]])}>"


def run(text, *inputs, target="sm_90a"):
    return heddle.compile(text, target, "sim")(*inputs)


def wrap(body, inputs, expected, dynamic=False):
    """A function of %a, %b... that returns %r. $a, $b... and $r stand for their types."""
    types = {name: type_of(x, dynamic) for name, x in zip("abcdef", inputs, strict=False)}
    parameters = ", ".join(f"%{name}: {type_}" for name, type_ in types.items())
    types["r"] = type_of(expected, dynamic)
    text = f"func.func @main({parameters}) -> $r {{\n{body}\nreturn %r : $r\n}}"
    return re.sub(r"\$([a-fr])", lambda name: types[name[1]], text)


def check(body, inputs, expected, rtol=0.0, atol=0.0, dynamic=False):
    expected = np.asarray(expected)
    actual = run(wrap(body, inputs, expected, dynamic), *inputs)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def whole(rng, *shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return rng.integers(-4, 5, shape).astype(dtype)
