"""`tl.dot_scaled`, against the microscaling formats as ml_dtypes decodes them."""

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl

FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
}
M, N, K = 64, 32, 128


@triton.jit
def load(pointer, SHAPE: tl.constexpr):
    return tl.load(pointer + tl.arange(0, SHAPE[0])[:, None] * SHAPE[1] + tl.arange(0, SHAPE[1]))


@triton.jit
def scaled(
    a, a_scales, b, b_scales, c, SHAPES: tl.constexpr, KINDS: tl.constexpr, ALONG_K: tl.constexpr
):
    if a_scales is not None:
        a_scales = load(a_scales, SHAPES[1])
    if b_scales is not None:
        b_scales = load(b_scales, SHAPES[3])
    x, y, sums = load(a, SHAPES[0]), load(b, SHAPES[2]), load(c, SHAPES[4])
    sums = tl.dot_scaled(
        x, a_scales, KINDS[0], y, b_scales, KINDS[1], sums, lhs_k_pack=ALONG_K, rhs_k_pack=ALONG_K
    )
    tl.store(c + tl.arange(0, sums.numel), sums.reshape(sums.numel))


def make_factor(random, rows, kind, along_k, group, depth=K):
    """With K last: the stored elements, their scales, and the numbers that they stand for."""
    values = random.uniform(-6, 6, (rows, depth)).astype(FORMATS[kind])
    stored = values.view(f"u{values.itemsize}")
    if kind == "e2m1":
        stored = (
            stored[:, ::2] | stored[:, 1::2] << 4 if along_k else stored[::2] | stored[1::2] << 4
        )
    if values.itemsize == 2:
        return stored, None, values.astype(np.float64)
    if group == 32:
        factors = random.integers(124, 131, (rows, depth // group), np.uint8)
        factors[3, 1] = 255
        scales, factors = torch.from_numpy(factors), factors.view(ml_dtypes.float8_e8m0fnu)
    else:
        scales = torch.from_numpy(random.uniform(0.1, 4, (rows, depth // group))).to(
            torch.float8_e4m3fn
        )
        factors = scales.double().numpy()
    return stored, scales, values.astype(np.float64) * factors.astype(np.float64).repeat(group, 1)


@pytest.mark.parametrize(
    ("kinds", "along_k", "group"),
    [
        (("e2m1", "bf16"), True, 32),
        (("fp16", "e2m1"), True, 32),
        (("e4m3", "e5m2"), True, 32),
        (("e2m1", "e2m1"), False, 32),
        (("e2m1", "e2m1"), True, 16),
    ],
)
def test_scaled_product(run_both, kinds, along_k, group):
    random = np.random.default_rng(0)
    a, a_scales, x = make_factor(random, M, kinds[0], along_k, group)
    b, b_scales, y = make_factor(random, N, kinds[1], along_k, group)
    c = torch.randn(M, N)
    expected = x @ y.T + c.numpy()
    arrays = [torch.from_numpy(a), a_scales, torch.from_numpy(b.T.copy()), b_scales, c]
    shapes = tuple(() if each is None else tuple(each.shape) for each in arrays)
    run_both(scaled, (1,), *arrays, shapes, kinds, along_k)
    np.testing.assert_allclose(c, expected, rtol=1e-5, atol=1e-2)
    assert run_both.counters["matrix_flops"] >= 2 * M * N * K


@triton.jit
def scaled_loop(
    a, a_scales, b, b_scales, c, steps, M: tl.constexpr,
    N: tl.constexpr, BYTES: tl.constexpr, GROUPS: tl.constexpr, KINDS: tl.constexpr,
):  # fmt: skip
    m, n, g = tl.arange(0, M)[:, None], tl.arange(0, N)[:, None], tl.arange(0, GROUPS)[None, :]
    sums = tl.zeros((M, N), tl.float32)
    for step in range(steps):
        x = tl.load(a + (m * steps + step) * BYTES[0] + tl.arange(0, BYTES[0]))
        y = tl.load(b + (n * steps + step) * BYTES[1] + tl.arange(0, BYTES[1]))
        x_scales = None if a_scales is None else tl.load(a_scales + (m * steps + step) * GROUPS + g)
        y_scales = tl.load(b_scales + (n * steps + step) * GROUPS + g)
        sums = tl.dot_scaled(x, x_scales, KINDS[0], y.T, y_scales, KINDS[1], sums)
    tl.store(c + m * N + n.T, sums)


@pytest.mark.parametrize("target", ["sm_100", "sm_120", "gfx950"])
@pytest.mark.parametrize(
    ("kinds", "group", "shape", "warps"),
    [
        (("e4m3", "e4m3"), 32, (128, 256, 128), 4),
        (("e5m2", "e4m3"), 32, (256, 32, 64), 8),
        (("e4m3", "e5m2"), 32, (128, 16, 32), 4),
        (("e2m1", "e2m1"), 32, (128, 128, 256), 8),
        (("e2m1", "e2m1"), 32, (128, 64, 64), 4),
        (("e2m1", "e2m1"), 16, (128, 256, 128), 8),
        (("e4m3", "e2m1"), 32, (128, 128, 128), 4),
        (("e2m1", "e5m2"), 32, (128, 32, 64), 4),
        ((None, "e2m1"), 32, (128, 64, 128), 4),
    ],
)
def test_the_chip_applies_the_scales(runner_for, target, kinds, group, shape, warps):
    run, random, (m, n, k), steps = runner_for(target), np.random.default_rng(0), shape, 3
    a, a_scales, x = make_factor(random, m, kinds[0] or "e4m3", True, group, steps * k)
    b, b_scales, y = make_factor(random, n, kinds[1], True, group, steps * k)
    if not kinds[0]:
        a_scales, x, kinds = None, a.view(FORMATS["e4m3"]).astype(np.float64), ("e4m3", kinds[1])
    c, widths = torch.full((m, n), torch.nan), (a.shape[1] // steps, b.shape[1] // steps)
    arrays = [torch.from_numpy(a), a_scales, torch.from_numpy(b), b_scales, c]
    run(
        scaled_loop,
        (1,),
        *arrays,
        steps,
        m,
        n,
        widths,
        k // group,
        kinds,
        num_warps=warps,
        num_stages=2,
    )
    np.testing.assert_allclose(c, x @ y.T, rtol=1e-5, atol=1e-2)
    if run.is_amd:
        assert ("mfma.scale" in run.llvm) == (group == 32)
    else:
        assert ".block_scale" in run.ptx
