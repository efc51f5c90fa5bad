"""What Triton's benchmarks and autotuner get on the simulator: the timing model's estimates."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

import triton

import heddle


def activate_for(gpu: str) -> contextlib.AbstractContextManager[object]:
    """Compiles for the GPU that is named, or else for the active target, and on the simulator."""
    from heddle.triton.driver import HeddleDriver

    active = triton.runtime.driver._active
    own = active.get_current_device().placement.target if isinstance(active, HeddleDriver) else ""
    own = own or heddle._native.requested_target("")
    if not gpu and own.startswith("gfx"):
        # PTX may yet be launched. A kernel for AMD is refused then.
        return contextlib.nullcontext()
    _, target, multiprocessors = heddle._native.describe_gpu(gpu, "" if gpu else own)
    return heddle.triton.activate(target if gpu else own or target, "sim", sim_sms=multiprocessors)


def milliseconds_of(call: Callable[[], object]) -> float:
    """For ranking. The call's launches are not made, except those for AMD."""
    estimator = heddle.timing._estimator(heddle._native.Runs.NONE, ranks=True)
    with heddle.timing._using(estimator):
        call()
    return estimator.microseconds() / 1e3


def benchmark(
    kernel_call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
) -> float | list[float]:
    """An autotuner's `do_bench`."""
    cost = milliseconds_of(kernel_call)
    return cost if quantiles is None else [cost] * len(quantiles)


class Clock:
    """The part of `torch.cuda` that benchmarks use. Its events time the host."""

    def Event(self, enable_timing: bool = True) -> _Event:
        return _Event(self)

    def synchronize(self) -> None:
        """A simulated launch has ended when it returns."""

    def note_event(self) -> None:
        pass

    def measure(self, on_host: float) -> float:
        return on_host


class _Event:
    def __init__(self, clock: Clock) -> None:
        self._clock, self._milliseconds = clock, 0.0

    def record(self) -> None:
        self._clock.note_event()
        self._milliseconds = time.perf_counter() * 1e3

    def elapsed_time(self, end: _Event) -> float:
        return self._clock.measure(end._milliseconds - self._milliseconds)


class _BenchmarkClock(Clock):
    """For one call of `triton.testing.do_bench`, which scripts import before Heddle could wrap it.

    That times a few runs to learn how many more it can afford, and then times each of those. It is
    told that the first took very long, so it makes one more, and that one is estimated.
    """

    def __init__(self, frame: FrameType) -> None:
        self._estimator = heddle.timing._estimator(heddle._native.Runs.QUICK, ranks=True)
        self._estimator.restart(True)
        self._has_calibrated = self._has_started = False
        source, identity = heddle.timing._source, id(frame)
        outer = source.get()

        # Nothing says when `do_bench` ends, as it may by an exception, so each launch looks.
        def while_it_runs() -> Any:
            caller: FrameType | None = sys._getframe()
            while caller and (id(caller) != identity or not _is_do_bench(caller)):
                caller = caller.f_back
            if caller:
                return self._estimator
            source.set(outer)
            return outer()

        source.set(while_it_runs)

    def note_event(self) -> None:
        if self._has_calibrated and not self._has_started:
            self._has_started = True
            self._estimator.restart(False)

    def measure(self, on_host: float) -> float:
        if not self._has_calibrated:
            self._has_calibrated = True
            return 1e12
        estimate = heddle.timing.Estimate(self._estimator)
        if not estimate.launches:
            return on_host
        _say_once(estimate.stats()["gpu"])
        return estimate.estimated_us / 1e3


def _is_do_bench(frame: FrameType) -> bool:
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("triton.testing", "do_bench")


def clock_for(caller: FrameType) -> Clock:
    return _BenchmarkClock(caller) if _is_do_bench(caller) else Clock()


@functools.cache
def _say_once(gpu: str) -> None:
    what = f"an estimate for {gpu}" if gpu else "a rough estimate from counts of instructions"
    print(f"note: on the simulator, do_bench gives {what}, not a measurement", file=sys.stderr)
