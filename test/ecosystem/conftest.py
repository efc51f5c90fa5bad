"""Other people's kernels and models run unchanged, under the checker, against PyTorch."""

import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves

import heddle

THOROUGH = pytest.mark.thorough

# The largest error, as a share of the reference's largest value.
TOLERANCES = {torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 2e-2}


@pytest.fixture(params=["sm_90a", *(pytest.param(t, marks=THOROUGH) for t in ("sm_80", "gfx942"))])
def target(request):
    torch.manual_seed(0)
    with heddle.triton.activate(request.param, "sim"), warnings.catch_warnings():
        warnings.simplefilter("error", heddle.KernelWarning)
        yield request.param


@pytest.fixture
def poisoned():
    """`torch.empty` gives NaNs, so that an element which no kernel writes cannot pass."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)


def _run(function, inputs, dtype=None):
    """The outputs, then the gradient of each input that asks for one, for seeded cotangents."""
    leaves = [
        x.detach()
        .to(dtype if x.is_floating_point() else None, copy=True)
        .requires_grad_(x.requires_grad)
        for x in inputs
    ]
    # Some kernels overwrite their inputs, which autograd does not allow for a leaf.
    outputs = [y for y in tree_leaves(function(*(x.clone() for x in leaves))) if y is not None]
    results = [y.detach().clone() for y in outputs]
    if wanted := [x for x in leaves if x.requires_grad]:
        generator = torch.Generator().manual_seed(1)
        outputs = [y for y in outputs if y.requires_grad]
        seeds = [torch.randn(y.shape, generator=generator).bfloat16().to(y.dtype) for y in outputs]
        results += torch.autograd.grad(outputs, wanted, seeds)
    return results


@pytest.fixture
def agree():
    """Compares a function with a reference that gets its inputs in f32, forward and backward."""

    def compare(function, reference, *inputs, tolerance=None):
        heddle.simulator.reset_counters()
        got = _run(function, inputs)
        assert heddle.simulator.counters()["launches"] > 0
        tolerance = tolerance or max(TOLERANCES.get(x.dtype, 0) for x in inputs)
        for index, (ours, theirs) in enumerate(
            zip(got, _run(reference, inputs, torch.float32), strict=True)
        ):
            torch.testing.assert_close(
                ours.to(theirs.dtype),
                theirs,
                rtol=0,
                atol=tolerance * theirs.abs().max().item(),
                msg=lambda text, index=index: f"result {index}: {text}",
            )

    return compare
