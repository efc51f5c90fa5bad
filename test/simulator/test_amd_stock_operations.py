"""Calibration on stock Triton's AMD code for chips, types and operations that workloads lack."""

import re

import pytest
import torch
import triton
import triton.language as tl
from amd_rig import LANES
from stock import run_stock
from triton.language.extra import libdevice

pytestmark = pytest.mark.filterwarnings("error::heddle.KernelWarning")


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("HEDDLE_CHECK", "1")


@triton.jit
def dot(a, b, c, K: tl.constexpr, PRECISION: tl.constexpr):
    side, depth = tl.arange(0, 32), tl.arange(0, K)
    left = tl.load(a + side[:, None] * K + depth[None, :])
    right = tl.load(b + depth[:, None] * 32 + side[None, :])
    result = tl.dot(left, right, input_precision=PRECISION, out_dtype=c.dtype.element_ty)
    tl.store(c + side[:, None] * 32 + side[None, :], result)


F16, BF16, F32, F64, I8 = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8
FP8, BF8 = torch.float8_e4m3fn, torch.float8_e5m2
FP8_FNUZ, BF8_FNUZ = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz


@pytest.mark.parametrize(
    ("target", "dtype", "k", "instruction"),
    [
        ("gfx90a", F16, 32, "mfma.f32.16x16x16f16"),
        ("gfx90a", BF16, 32, "mfma.f32.16x16x16bf16.1k"),
        ("gfx90a", I8, 32, "mfma.i32.32x32x8i8"),
        ("gfx90a", F64, 16, "mfma.f64.16x16x4f64"),
        ("gfx942", F32, 16, "mfma.f32.16x16x4f32"),
        ("gfx942", F32, 16, "mfma.f32.32x32x2f32"),
        ("gfx942", F32, 16, "mfma.f32.32x32x4.xf32"),
        ("gfx942", I8, 64, "mfma.i32.16x16x32.i8"),
        ("gfx942", FP8_FNUZ, 32, "mfma.f32.32x32x16.fp8.fp8"),
        ("gfx942", BF8_FNUZ, 32, "mfma.f32.16x16x32.bf8.bf8"),
        ("gfx950", BF16, 64, "mfma.f32.16x16x32.bf16"),
        ("gfx950", I8, 64, "mfma.i32.32x32x32.i8"),
        ("gfx950", FP8, 32, "mfma.f32.16x16x32.fp8.fp8"),
        ("gfx950", BF8, 128, "mfma.scale.f32.32x32x64.f8f6f4"),
        ("gfx1100", BF16, 32, "wmma.f32.16x16x16.bf16"),
        ("gfx1100", I8, 32, "wmma.i32.16x16x16.iu8"),
        ("gfx1201", F16, 32, "wmma.f32.16x16x16.f16"),
        ("gfx1201", I8, 32, "wmma.i32.16x16x16.iu8"),
        ("gfx1201", FP8, 32, "wmma.f32.16x16x16.fp8.fp8"),
    ],
)
def test_dot(target, dtype, k, instruction):
    """Small integers make every type exact."""
    a, b = torch.randint(-3, 4, (32, k)), torch.randint(-3, 4, (k, 32))
    c = torch.full((32, 32), 77, dtype={I8: torch.int32, F64: F64}.get(dtype, F32))
    constants = {"K": k, "PRECISION": "tf32" if "xf32" in instruction else "ieee"}
    side = int(re.search(r"\.(\d+)x", instruction)[1])
    args = [a.to(dtype), b.to(dtype), c]
    assert instruction in run_stock(dot, target, args, constants, matrix_instr_nonkdim=side)
    assert torch.equal(c.long(), a @ b)


@triton.jit
def convert(x, y):
    offsets = tl.arange(0, 1024)
    tl.store(y + offsets, tl.load(x + offsets).to(y.dtype.element_ty))


@pytest.mark.parametrize("wide", [F32, F16])
@pytest.mark.parametrize(
    ("target", "narrow"),
    [
        ("gfx942", FP8_FNUZ),
        ("gfx942", BF8_FNUZ),
        ("gfx950", FP8),
        ("gfx950", BF8),
        ("gfx1201", FP8),
    ],
)
def test_eight_bit_floats(target, narrow, wide):
    x = (torch.randn(1024) * 2.0 ** torch.randint(-18, 6, (1024,))).to(wide)
    y, back = torch.zeros(1024, dtype=narrow), torch.zeros_like(x)
    x[:2] = torch.tensor([65000, -65000])
    run_stock(convert, target, [x, y], {})
    largest = torch.finfo(narrow).max
    assert torch.equal(y.float(), x.clamp(-largest, largest).to(narrow).float())
    run_stock(convert, target, [y, back], {})
    assert torch.equal(back, y.to(wide))


@triton.jit
def functions(x, y):
    offsets = tl.arange(0, 256)
    v = tl.load(x + offsets)
    results = (
        tl.exp(v), tl.log(v), tl.sin(v), tl.cos(v), tl.erf(v), tl.sqrt(v), tl.rsqrt(v), tl.floor(v),
        libdevice.tanh(v), libdevice.pow(v, v), libdevice.atan(v), libdevice.log1p(v), 1 / v,
        v % 0.75, tl.sin(v * 2.0**100),
    )  # fmt: skip
    for i in tl.static_range(len(results)):
        tl.store(y + i * 256 + offsets, results[i])


@pytest.mark.parametrize(("dtype", "tolerance"), [(F32, 2e-6), (F64, 1e-14)])
def test_the_math_library(dtype, tolerance):
    x, y = torch.rand(256, dtype=dtype) * 9 + 0.01, torch.full((15, 256), torch.nan, dtype=dtype)
    run_stock(functions, "gfx942", [x, y], {})
    v = x.double()
    expected = [v.exp(), v.log(), v.sin(), v.cos(), v.erf(), v.sqrt(), v.rsqrt(), v.floor()]
    expected += [v.tanh(), v**v, v.atan(), v.log1p(), 1 / v, v % 0.75, (v * 2.0**100).sin()]
    torch.testing.assert_close(y.double(), torch.stack(expected), rtol=tolerance, atol=tolerance)


@triton.jit
def between_lanes(x, sums, places, scans, flipped, noise):
    offsets = tl.arange(0, 8)[:, None] * 64 + tl.arange(0, 64)[None, :]
    v = tl.load(x + offsets)
    tl.store(sums + tl.arange(0, 64), tl.sum(v, 0))
    tl.store(places + tl.arange(0, 8), tl.argmax(v, 1))
    tl.store(scans + offsets, tl.cumsum(v, 1))
    tl.store(flipped + offsets, tl.flip(v, 1))
    tl.store(noise + offsets, tl.umulhi(v.to(tl.uint64) << 40, v.to(tl.uint64) << 33))


@pytest.mark.parametrize("target", LANES)
def test_reductions_scans_and_flips(target):
    x = torch.randperm(512).reshape(8, 64)
    outputs = [torch.full(shape, -1) for shape in [(64,), (8,), (8, 64), (8, 64), (8, 64)]]
    run_stock(between_lanes, target, [x, *outputs], {})
    expected = [x.sum(0), x.argmax(1), x.cumsum(1), x.flip(1), x * x * 512]
    assert all(map(torch.equal, outputs, expected))


@triton.jit
def scatter_add(x, totals, largest):
    offsets = tl.arange(0, 512)
    v = tl.load(x + offsets)
    tl.atomic_add(totals + offsets % 16, v)
    tl.atomic_max(largest + offsets % 16, v.to(tl.float32))


@pytest.mark.parametrize(("target", "dtype"), [("gfx942", F16), ("gfx950", BF16), ("gfx1201", F32)])
def test_atomics(target, dtype):
    x = torch.randint(-5, 6, (32, 16)).to(dtype)
    totals, largest = torch.zeros(16, dtype=dtype), torch.full((16,), -9.0)
    run_stock(scatter_add, target, [x, totals, largest], {})
    assert torch.equal(totals, x.sum(0))
    assert torch.equal(largest, x.float().amax(0))
