"""Calibration on a second compiler: the CUDA C++ kernels in kernels.cu, built by nvcc."""

import math
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import heddle

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on PATH")

BUILDS = {
    "sm_80": ["-arch=sm_80"],
    "sm_120": ["-arch=sm_120", "-lineinfo"],
    "debug": ["-arch=sm_90a", "-G"],
}


@pytest.fixture(scope="module", params=BUILDS)
def launch(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("nvcc") / "kernels.ptx"
    source = Path(__file__).with_name("kernels.cu")
    subprocess.run(["nvcc", "-ptx", *BUILDS[request.param], source, "-o", path], check=True)

    def run(name, grid, block, *args, shared_bytes=0):
        heddle.ptx.Kernel(path.read_text(), name).launch(grid, block, args, shared_bytes)

    return run


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_tiled_product(launch, random):
    a, b = random.integers(-9, 10, (2, 37, 37)).astype(np.float32)
    c = np.empty_like(a)
    launch("tiledProduct", (3, 3), (16, 16), a, b, c, 37)
    np.testing.assert_array_equal(c, a @ b)


def test_scan_across_blocks(launch, random):
    values = random.integers(-99, 100, 20 * 128, np.int32)
    expected = values.cumsum()
    launch("chainedScan", 20, 128, values, *np.zeros((2, 20), np.int32), shared_bytes=16)
    np.testing.assert_array_equal(values, expected)


def test_divergent_groups(launch, random):
    values = random.integers(-99, 100, 4 * 96, np.int32)
    kept, totals = np.zeros_like(values), np.zeros(2, np.int32)
    launch("compact", 4, 96, values, kept, totals)
    expected = np.sort(values[values > 0])
    assert list(totals) == [len(expected), expected.sum()]
    np.testing.assert_array_equal(np.sort(kept[: len(expected)]), expected)


def test_recursion_and_function_pointers(launch, random):
    rows = random.integers(-99, 100, (40, 16), np.int32)
    expected = rows.copy()
    for thread, row in enumerate(expected):
        part = row[: thread % 17]
        part[:] = np.sort(part) * (np.resize([3, -1, 4, -1, 5], len(part)) if thread % 2 else 1)
    launch("sortRows", 1, 40, rows)
    np.testing.assert_array_equal(rows, expected)


def test_wide_integers(launch, random):
    pairs = random.integers(0, 2**64, (64, 2), np.uint64)
    results = np.empty((64, 4), np.uint64)
    launch("wideIntegers", 1, 64, pairs, results)
    for (a, b), actual in zip(pairs.tolist(), results.tolist(), strict=True):
        dividend, divisor = (a + 2**63) % 2**64 - 2**63, ((b | 1) + 2**31) % 2**32 - 2**31
        quotient = abs(dividend) // abs(divisor) * (1 if dividend * divisor > 0 else -1)
        bits = int(f"{a:064b}"[::-1], 2) + b.bit_count() + 64 - (a >> b % 64).bit_length()
        expected = [(a * b + a) >> 64, (a * b + a) % (b >> 7 | 1), quotient, bits]
        assert actual == [value % 2**64 for value in expected]


def test_packed_floats(launch, random):
    halves = random.normal(size=(64, 2)).astype(np.float16)
    bfloats = random.normal(size=(64, 2)).astype(ml_dtypes.bfloat16)
    results = np.empty((2, 64, 2), np.float32)
    launch("packed", 1, 64, halves, bfloats, results)
    exact = halves.astype(np.float64)
    np.testing.assert_array_equal(
        results[0], np.maximum((exact * exact + exact).astype(np.float16), -halves)
    )
    np.testing.assert_array_equal(
        results[1], ((bfloats + bfloats[:, ::-1]) * bfloats).astype(np.float32)
    )


@pytest.mark.parametrize(("name", "dtype"), [("singles", np.float32), ("doubles", np.float64)])
def test_the_math_library(launch, random, name, dtype):
    inputs = random.uniform(0.01, 8, 128).astype(dtype)
    results = np.empty((14, 128), dtype)
    launch(name, 1, 128, inputs, results)
    plain = "tan exp expm1 log2 cbrt asinh erfc cosh gamma"
    expected = [
        [math.sin(x * 2**60), math.cos(x * 2**60)]
        + [getattr(math, function)(x) for function in plain.split()]
        + [math.atan2(x, 3), math.hypot(x, 3), math.fmod(x * 2**60, 7)]
        for x in inputs.tolist()
    ]
    # Neither library rounds correctly: each may be a few units out in the last place.
    np.testing.assert_allclose(results.T, expected, rtol=8 * np.finfo(dtype).eps)


def test_printf_and_assert(launch, capfd):
    launch("report", 1, 2, 2)
    assert capfd.readouterr().out == "".join(
        f"{t}:  1.50 text 0x10000000000 z%   -1\n" for t in (0, 1)
    )
    report = r"assertion failed: threadIdx.x < limit, at .*kernels\.cu:\d+ .* lane 3\)"
    with pytest.raises(heddle.KernelFault, match=report):
        launch("report", 1, 8, 3)
