import warnings

import pytest

import heddle


@pytest.fixture(params=heddle.targets())
def target(request):
    """Each in turn. A warning of the checker's fails the test."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.KernelWarning)
        yield request.param
