"""Calibration on stock Triton's block-scaled dots, against a reference in NumPy."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from stock import run_stock

FORMATS = {
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m1": ml_dtypes.float4_e2m1fn,
}
SIDE, DEPTH = 128, 256


@triton.jit
def load_rows(pointer, WIDTH: tl.constexpr):
    return tl.load(pointer + tl.arange(0, 128)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :])


@triton.jit
def scaled_dot(a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, BLOCKS: tl.constexpr):
    left = load_rows(a, 128 if A == "e2m1" else 256)
    right = load_rows(b, 128 if B == "e2m1" else 256)
    result = tl.dot_scaled(
        left, load_rows(a_scales, BLOCKS), A, right.T, load_rows(b_scales, BLOCKS), B
    )
    tl.store(c + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], result)


def make_operand(random, name, block):
    """Its bytes, its scales and its values, which are so short that every sum is exact."""
    values = random.choice([-6, -3, -1.5, -0.5, 0, 1, 2, 4], (SIDE, DEPTH))
    data = values.astype(FORMATS[name]).view(np.uint8)
    if name == "e2m1":
        data = data[:, ::2] | data[:, 1::2] << 4
    if block == 16:
        factors = random.choice([0.5, 1, 1.5, 3], (SIDE, DEPTH // block))
        scales = torch.tensor(factors).to(torch.float8_e4m3fn)
    else:
        exponents = random.integers(-1, 3, (SIDE, DEPTH // block))
        factors, scales = 2.0**exponents, torch.tensor(exponents + 127, dtype=torch.uint8)
    return torch.tensor(data), scales, values * factors.repeat(block, 1)


@pytest.mark.parametrize(
    ("target", "a", "b", "block", "instruction", "options"),
    [
        ("sm_100", "e4m3", "e5m2", 32, "kind::mxf8f6f4.block_scale", {}),
        ("sm_100", "e4m3", "e2m1", 32, "kind::mxf8f6f4.block_scale", {}),
        ("sm_100", "e2m1", "e2m1", 32, "kind::mxf4.block_scale", {}),
        ("sm_100", "e2m1", "e2m1", 16, "kind::mxf4nvf4.block_scale.block16", {}),
        ("sm_120", "e4m3", "e4m3", 32, "kind::mxf8f6f4.block_scale", {}),
        ("sm_120", "e2m1", "e2m1", 32, "scale_vec::2X", {}),
        ("sm_120", "e2m1", "e2m1", 16, "scale_vec::4X", {}),
        ("gfx950", "e4m3", "e5m2", 32, "mfma.scale.f32.32x32x64", {"matrix_instr_nonkdim": 32}),
        ("gfx950", "e2m1", "e2m1", 32, "mfma.scale.f32.32x32x64", {"matrix_instr_nonkdim": 32}),
        ("gfx950", "e4m3", "e2m1", 32, "mfma.scale.f32.16x16x128", {"matrix_instr_nonkdim": 16}),
    ],
)
@pytest.mark.filterwarnings("error::heddle.KernelWarning")
def test_scaled_dot(target, a, b, block, instruction, options, monkeypatch):
    monkeypatch.setenv("HEDDLE_SUPPRESS", "tcgen05-fence")
    random = np.random.default_rng(0)
    *left, left_values = make_operand(random, a, block)
    *right, right_values = make_operand(random, b, block)
    c = torch.empty(SIDE, SIDE)
    constants = {"A": a, "B": b, "BLOCKS": DEPTH // block}
    code = run_stock(scaled_dot, target, [*left, *right, c], constants, num_warps=8, **options)
    assert instruction in code
    np.testing.assert_array_equal(c, left_values @ right_values.T)
