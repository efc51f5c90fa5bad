"""A server's launches do not wait for a compilation, or say so first."""

import inspect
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


@pytest.fixture
def fresh(monkeypatch):
    monkeypatch.setattr(_warming, "_was_warmed", False)
    monkeypatch.setattr(_warming, "_loaded", weakref.WeakSet())
    with heddle.triton.activate("sm_90a", "sim"), warnings.catch_warnings():
        warnings.filterwarnings("error", "this launch waits")
        yield


SERVER = """
import warnings, numpy as np, triton, triton.language as tl, heddle
warnings.filterwarnings("error", "this launch waits")
heddle.triton.activate("sm_90a", "cuda")

KERNEL
def multiply(pitch):
    "The second pitch suits no TMA, but Triton takes it for the same specialisation."
    arrays = np.ones((128, 272), "f2"), np.ones((256, 128), "f2"), np.zeros((128, 128), "f4")
    plain_product[(1,)](*map(heddle.triton.from_numpy, arrays), pitch, 256)
    assert (arrays[2] == 256).all()

multiply(264)
heddle._warming.wait()
try:
    multiply(259)
except heddle.CompileWarning as warning:
    print(warning)
    heddle.warm()
    multiply(259)
""".replace("KERNEL", inspect.getsource(plain_product.fn))


def test_a_launch_says_first_that_it_will_wait_unless_all_is_warm(run_python, mock_gpu):
    assert "waits while the variant 'plain_product'" in run_python(SERVER, **mock_gpu).stdout


def test_the_variable_has_variants_compiled_in_the_background(run_python, mock_gpu):
    done = run_python(SERVER, **mock_gpu, HEDDLE_BACKGROUND="1")
    assert (done.stdout, done.stderr.count("mock: launch")) == ("", 2)


def gather(x, y, n, step, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at * step, at < n), at < n)


def test_a_general_kernel_stands_in_while_triton_specialises(fresh):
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
