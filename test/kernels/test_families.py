"""One kernel for each family of production kernels, under the checker."""

import pytest
import torch
from families import FAMILIES


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
@pytest.mark.parametrize("name", FAMILIES)
def test_it_is_right(runner_for, name, target):
    run = runner_for(target)
    launch = FAMILIES[name](False, "cpu")
    run(launch.kernel, launch.grid, *launch.args, **launch.constants, **launch.options)
    launch.check()


@pytest.mark.parametrize("name", FAMILIES)
def test_the_check_sees_one_wrong_element(name):
    torch.manual_seed(0)
    launch = FAMILIES[name](False, "cpu")
    with pytest.raises(AssertionError, match="Mismatched elements"):
        launch.check()

    expected = launch.reference()
    expected = expected if isinstance(expected, tuple) else (expected,)
    for output, right in zip(launch.outputs, expected, strict=True):
        output.copy_(right)
    launch.check()
    last = launch.outputs[-1].view(-1)
    last[last.abs().argmax()] *= 1.1
    with pytest.raises(AssertionError, match="Mismatched elements"):
        launch.check()
