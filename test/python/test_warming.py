"""A server's launches do not wait for a compilation, or say so first."""

import threading
import warnings
import weakref

import pytest
import torch
import triton
import triton.language as tl
from test_triton_launches import plain_product

import heddle
from heddle import _warming

pytestmark = pytest.mark.triton_versions


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(_warming, "_was_warmed", False)
    monkeypatch.setattr(_warming, "_loaded", weakref.WeakSet())
    with heddle.triton.activate("sm_90a", "sim"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this launch takes a slower variant")
        warnings.filterwarnings("error", "this launch waits")
        yield


def multiplier():
    """The second pitch suits no TMA, but Triton takes it for the same specialisation."""
    kernel = triton.jit(plain_product.fn)
    a, b = torch.ones(128, 272).half(), torch.ones(256, 128).half()

    def multiply(pitch):
        kernel[(1,)](a, b, c := torch.zeros(128, 128), pitch, 256)
        return bool((c == 256).all())

    assert multiply(264)
    return lambda: multiply(259)


def test_a_launch_says_first_that_it_will_wait_unless_all_is_warm():
    multiply_ragged = multiplier()
    with pytest.raises(heddle.CompileWarning, match=r"the variant 'plain_product'.*heddle\.warm"):
        multiply_ragged()
    heddle.warm()
    assert multiply_ragged()


def test_the_variable_has_variants_compiled_in_the_background(monkeypatch):
    monkeypatch.setenv("HEDDLE_BACKGROUND", "1")
    multiply_ragged = multiplier()
    _warming.wait()
    assert multiply_ragged()


def gather(x, y, n, step, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at * step, at < n), at < n)


def test_a_general_kernel_stands_in_while_triton_specialises():
    kernel, x = triton.jit(gather), torch.arange(100.0)

    def launch(start, n, step, block=32):
        compiled = kernel[(1,)](x[start:], y := torch.zeros(n), n, step, block)
        assert torch.equal(y, x[start::step][:n])
        return compiled

    first = launch(0, 32, 1)
    heddle.warm()
    _warming.in_background((gate := threading.Event()).wait)
    try:
        [general] = {launch(*case) for case in [(1, 7, 3), (0, 1, 2), (0, 7, 1)] * 3}
        assert general is not first and not general.src.attrs
    finally:
        gate.set()
    _warming.wait()
    assert len({general, launch(1, 7, 3), launch(0, 1, 2), launch(0, 7, 1)}) == 4
    with pytest.raises(heddle.CompileWarning, match="waits while 'gather' is compiled"):
        launch(0, 32, 1, block=64)
