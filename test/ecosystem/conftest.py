"""Other people's kernels and models run unchanged, under the checker, against PyTorch."""

import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves

import heddle

THOROUGH = pytest.mark.thorough

# In units of each type's rounding. A narrow result has been rounded a few times, and an f32 one
# after each step of long sums. tf32 truncates both operands to 11 bits.
TOLERANCES = {
    torch.float32: 32 * 2**-24,
    "tf32": 4 * 2**-10,
    torch.float16: 3 * 2**-11,
    torch.bfloat16: 3 * 2**-8,
}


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

    def compare(function, reference, *inputs, tf32=False):
        heddle.simulator.reset_counters()
        got = _run(function, inputs)
        assert heddle.simulator.counters()["launches"] > 0
        kinds = ["tf32" if tf32 and x.dtype == torch.float32 else x.dtype for x in inputs]
        tolerance = max(TOLERANCES.get(kind, 0) for kind in kinds)
        for index, (ours, theirs) in enumerate(
            zip(got, _run(reference, inputs, torch.float32), strict=True)
        ):
            assert ours.shape == theirs.shape
            error = (ours.double() - theirs.double()).flatten()
            # In a handful of sums, all may have cancelled.
            allowed = tolerance * (2 if len(error) < 16 else 1)
            # The first norm finds one wrong element, and the second a fault in the small ones.
            for order in (torch.inf, 2):
                size = theirs.double().flatten().norm(order)
                assert error.norm(order) <= allowed * size, f"result {index}, norm {order}"

    return compare
