"""An fp8 `wgmma` keeps 13 fraction bits of its sums, which `max_num_imprecise_acc` limits."""

import re

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

TYPES = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


@triton.jit
def product(a, b, c, K, BK: tl.constexpr, LIMIT: tl.constexpr):
    """`LIMIT` is the argument of that name, or "add" for an addition in the source."""
    i, p = tl.arange(0, 64), tl.program_id(0)
    at = (p * 64 + i[:, None]) * 64 + i[None, :]
    acc = tl.load(c + at)
    for k0 in range(0, K, BK):
        k = k0 + tl.arange(0, BK)
        x = tl.load(a + (p * 64 + i[:, None]) * K + k[None, :])
        y = tl.load(b + (p * 64 + i[None, :]) * K + k[:, None])
        if LIMIT == "add":
            acc += tl.dot(x, y)
        else:
            acc = tl.dot(x, y, acc, max_num_imprecise_acc=LIMIT)
    tl.store(c + at, acc)


@pytest.mark.parametrize("name", TYPES)
def test_the_simulator_gives_the_bits_of_an_h100(run, root, name):
    """The file has operands, accumulators and the results from an H100 SXM, as 8 by 8 corners."""
    saved = np.load(root / "test/inputs/fp8_wgmma_h100.npz")
    a, b = (torch.tensor(saved[f"{name}_{x}"]).repeat(1, 8, 1).view(TYPES[name]) for x in "ab")
    c = torch.tensor(saved[f"{name}_c"]).repeat(1, 8, 8)
    run(product, (len(c),), a, b, c, 32, 32, None)
    assert torch.equal(c, torch.tensor(saved[f"{name}_d"]).repeat(1, 8, 8))


@pytest.mark.parametrize(
    ("limit", "is_fp8", "is_exact"),
    [
        (None, True, False),
        ("add", True, True),
        (128, True, True),
        (64, False, True),
        (0, False, True),
    ],
)
def test_the_additions_that_the_source_asks_for_stay(run, limit, is_fp8, is_exact):
    """Beside 2^20, a short sum loses each term of 1."""
    ones, c = torch.ones(64, 512).to(TYPES["e4m3"]), torch.full((64, 64), 2.0**20)
    run(product, (1,), ones, ones, c, 512, 128, limit)
    assert (c == 2**20 + (512 if is_exact else 0)).all()
    assert bool(re.search(r"wgmma\S*e4m3", run.ptx)) == is_fp8
