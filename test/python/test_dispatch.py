"""`kernel[grid](...)` in the binding must choose and do what Triton's own Python would."""

import random
import sys
from collections import namedtuple

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle

pytestmark = pytest.mark.triton_versions

TRITONS_RUN = triton.JITFunction.run
OFFSET = tl.constexpr(1)


@pytest.fixture(autouse=True)
def _simulator():
    with heddle.triton.activate("sm_80", "sim"):
        yield


def stays_native(launch):
    """Whether the launch is made without Triton's `run`."""
    seen = []
    sys.setprofile(lambda frame, event, _: seen.append(frame.f_code))
    try:
        launch()
    finally:
        sys.setprofile(None)
    return TRITONS_RUN.__code__ not in seen


def known(launch):
    launch(), launch()
    assert stays_native(launch)
    return launch


def put(out, value=5, SCALE: tl.constexpr = 1):
    tl.store(out + tl.program_id(0), value * SCALE + OFFSET - 1)


def test_each_launch_takes_the_kernel_that_triton_would():
    @triton.jit(do_not_specialize=["untold"], do_not_specialize_on_alignment=["loose"])
    def idle(plain, untold, loose, wide: tl.int64, CONSTANT: tl.constexpr):
        pass

    x, pair = torch.zeros(64), namedtuple("Pair", "a b")
    numbers = [0, 1, 2, 16, -16, 2**31 - 1, 2**31, -(2**31) - 16, 2**63, 2**63 + 1]
    values = [*numbers, True, 0.5, None, x, x[1:], x.half(), (1, x), (16, x[1:]), pair(1, x), ()]
    values += [tl.constexpr(3), tl.constexpr(4), triton.reinterpret(x, tl.int32), triton.jit(put)]
    values += [TensorDescriptor.from_tensor(x.half(), [size]) for size in (8, 16)]
    choices = {
        "plain": values,
        "untold": [1, 16, 2**31, x, x[1:], (1,), (2,)],
        "loose": [1, 2, 16, x, x[1:]],
        "wide": [1, 2, 16],
        "CONSTANT": [1, 2, 2**70, 0.5, "a", "b", None, (1, 2), (1, 3), tl.float16, tl.float32],
        "num_warps": [1, 2],
    }
    usual = {name: each[-1] if name != "plain" else 2 for name, each in choices.items()}
    launches = [usual | {name: value} for name, each in choices.items() for value in each] * 4
    random.Random(0).shuffle(launches)
    for keywords in launches:
        taken = idle[(1,)](**keywords)
        assert taken is TRITONS_RUN(idle, grid=(1,), warmup=True, **keywords), keywords
    assert all(stays_native(lambda each=each: idle[(1,)](**each)) for each in launches)


def test_arguments_bind_in_every_form():
    kernel, out = triton.jit(put), torch.zeros(2, dtype=torch.int32)
    forms = [
        (lambda: kernel[(1,)](out), [5, 0]),
        (lambda: kernel[[2, 1]](out, 7, 3), [21, 21]),
        (lambda: kernel[(1,)](SCALE=2, value=3, out=out[1:]), [0, 6]),
        (lambda: kernel[lambda meta: (meta["SCALE"],)](out, SCALE=2), [10, 10]),
        (lambda: kernel.run(out, grid=(1,), value=9, warmup=False), [9, 0]),
    ]
    for launch, expected in forms:
        known(launch)
        out.zero_()
        launch()
        assert out.tolist() == expected
    out.zero_()
    kernel.run(out, grid=(1,), value=9, warmup=True)
    assert not out.any()


def test_errors_are_tritons():
    kernel, out = triton.jit(put), torch.zeros(1)
    known(lambda: kernel[(1,)](out, 2))
    for error, launch in [
        (TypeError, lambda: kernel[(1,)]()),
        (TypeError, lambda: kernel[(1,)](out, 2, value=2)),
        (TypeError, lambda: kernel[(1,)](out, "two")),
        (TypeError, lambda: kernel[(1,)](out, 2, grid=(1,), warmup=False)),
        (TypeError, lambda: kernel[1](out, 2)),
        (IndexError, lambda: kernel[()](out, 2)),
        (KeyError, lambda: kernel[(1,)](out, 2, unheard_of=1)),
        (OverflowError, lambda: kernel[(1,)](out, 2**64)),
        (ZeroDivisionError, lambda: kernel[lambda meta: 1 / 0](out, 2)),
    ]:
        with pytest.raises(error):
            launch()


def test_a_changed_global_is_noticed(monkeypatch):
    kernel = triton.jit(put)
    launch = known(lambda: kernel[(1,)](torch.zeros(1)))
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(1))
    assert stays_native(launch)
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(2))
    with pytest.raises(RuntimeError, match="OFFSET has changed"):
        launch()


def test_hooks_and_knobs_that_come_later_are_heeded(monkeypatch):
    kernel, knobs, calls = triton.jit(put), triton.knobs.runtime, []
    launch = known(lambda: kernel[(1,)](torch.zeros(1)))
    first = launch()
    for hooks in (
        knobs.launch_enter_hook.calls,
        knobs.launch_exit_hook.calls,
        kernel.pre_run_hooks,
    ):
        hooks.append(lambda *_, **__: calls.append("hook"))
        launch()
        hooks.pop()
    assert calls == ["hook"] * 3
    with monkeypatch.context() as patch:
        patch.setattr(knobs, "debug", True)
        assert launch().metadata.debug
    with monkeypatch.context() as patch:
        patch.setattr(first, "_run", lambda *_: calls.append("launcher"))
        launch(), launch()
        patch.setitem(vars(kernel), "run", lambda *_, grid, warmup: calls.append(grid))
        launch()
    assert calls[3:] == ["launcher", "launcher", (1,)]
    assert launch() is first
    for cache, *_ in kernel.device_caches.values():
        cache.clear()
    assert launch() is not first


def test_autotuners_and_heuristics_end_in_the_binding():
    guessed = triton.heuristics({"value": lambda given: given["SCALE"] + 1})(triton.jit(put))
    tuned = triton.autotune([triton.Config({"SCALE": 3}, warps) for warps in (1, 2)], [])(guessed)
    out = torch.zeros(1)
    known(lambda: tuned[(1,)](out))
    assert out.item() == 12
