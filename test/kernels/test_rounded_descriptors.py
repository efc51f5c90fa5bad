"""A host descriptor's `round_f32_to_tf32`."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle


def describe(x, rounds):
    return TensorDescriptor.from_tensor(x, [32, 32], round_f32_to_tf32=rounds)


def to_tf32(x):
    """Eleven significant bits, with ties to even."""
    fraction, exponent = np.frexp(x.double().numpy())
    return torch.from_numpy(np.ldexp(np.rint(fraction * 2048), exponent - 11)).float()


@triton.jit(noinline=True)
def put(source, out):
    i = tl.arange(0, 32)
    tl.store(out + i[:, None] * 32 + i, source.load([0, 0]))


@triton.jit
def copy_both(one, first, sources, other):
    put(first, one)
    i = tl.arange(0, 32)
    tl.store(other + i[:, None] * 32 + i, sources[1].load([0, 0]))


def test_each_descriptor_rounds_as_it_says_at_each_launch(run_either):
    x = torch.randn(32, 32)
    x[0, :6] = torch.tensor([1 + 2**-11, 1 + 3 * 2**-11, -torch.inf, torch.nan, 3.4028e38, -0.0])
    for flags in [(False, False), (True, False), (False, True), (True, True), (False, False)]:
        out = torch.zeros(2, 32, 32)
        first, second = (describe(x, flag) for flag in flags)
        run_either(copy_both, (1,), out[0], first, (7, second), out[1])
        for result, flag in zip(out, flags, strict=True):
            np.testing.assert_array_equal(result, to_tf32(x) if flag else x)


@triton.jit
def copy_either(out, first, second, which):
    source = second
    if which:
        source = first
    i = tl.arange(0, 32)
    tl.store(out + i[:, None] * 32 + i, source.load([0, 0]))


def test_descriptors_that_meet_must_agree(run):
    x, out = torch.randn(2, 32, 32), torch.zeros(32, 32)
    run(copy_either, (1,), out, describe(x[0], True), describe(x[1], True), 0)
    assert torch.equal(out, to_tf32(x[1]))
    with pytest.raises(heddle.CompileError, match=r"descriptors.py:\d+:\d+: error: only some"):
        run(copy_either, (1,), out, describe(x[0], True), describe(x[1], False), 0)
