"""A block gets more warps than it asked for where its accumulators would spill."""

import re

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def two_sums(a, b, out, steps, M: tl.constexpr, N: tl.constexpr, ASSEMBLY: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, 32)
    first, second = tl.zeros([M, N], tl.float32), tl.zeros([M, N], tl.float32)
    for step in range(steps):
        x = tl.load(a + (step * M + m) * 32 + k[None, :])
        first = tl.dot(x, tl.load(b + (2 * step * 32 + k[:, None]) * N + n), first)
        second = tl.dot(x, tl.load(b + ((2 * step + 1) * 32 + k[:, None]) * N + n), second)
    if ASSEMBLY:
        first += tl.inline_asm_elementwise("mov.u32 $0, %tid.y;", "=r", [], tl.int32, True, 1)
    tl.store(out + m * N + n, first - second)


@pytest.mark.parametrize(
    ("target", "rows", "asked", "options", "assembly", "warps"),
    [
        ("sm_90a", 128, 4, {}, False, 8),
        ("sm_80", 128, 2, {}, False, 8),
        ("sm_120", 64, 2, {}, False, 4),
        ("sm_80", 64, 4, {}, False, 4),
        ("sm_80", 64, 2, {}, True, 2),
        ("sm_80", 64, 2, {"maxnreg": 255}, False, 2),
        ("sm_80", 64, 2, {"heddle_disable": "extra-warps"}, False, 2),
    ],
)
def test_accumulators_are_shared_until_they_fit(
    runner_for, target, rows, asked, options, assembly, warps
):
    run = runner_for(target)
    a = torch.randint(-3, 4, (3, rows, 32)).half()
    b = torch.randint(-3, 4, (3, 2, 32, 128)).half()
    out = torch.full((rows, 128), torch.nan)
    run(two_sums, (1,), a, b, out, 3, rows, 128, assembly, num_warps=asked, **options)
    assert torch.equal(out, (a.float() @ (b[:, 0] - b[:, 1]).float()).sum(0))
    assert max(map(int, re.findall(r"tile.num_warps = (\d+)", run.tile))) == warps
