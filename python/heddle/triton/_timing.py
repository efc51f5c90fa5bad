"""What Triton's benchmarks and autotuner get on the simulator: the timing model's estimates."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import triton

import heddle
from heddle._compiler import timed_as
from heddle.triton.driver import HeddleDriver, active_driver


def activate_for(gpu: str) -> contextlib.AbstractContextManager[object]:
    """Compiles for the GPU that is named, or else for the active target, and on the simulator."""
    active = active_driver()
    own = active.placement.target if active else ""
    own = own or heddle._native.requested_target("")
    if not gpu and own != timed_as(own):
        # The model does not cover this target, but the block may still launch PTX.
        return contextlib.nullcontext()
    _, target, multiprocessors = heddle._native.describe_gpu(gpu, "" if gpu else own)
    return heddle.triton.activate(target if gpu else own or target, "sim", sim_sms=multiprocessors)


def milliseconds_of(call: Callable[[], object]) -> float:
    """For ranking. The call's launches are not made, except those for AMD."""
    with heddle.timing._estimating(heddle._native.Runs.NONE, ranks=True) as estimator:
        call()
    return estimator.microseconds() / 1e3


def benchmark(
    kernel_call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
) -> float | list[float]:
    """An autotuner's `do_bench`."""
    cost = milliseconds_of(kernel_call)
    return cost if quantiles is None else [cost] * len(quantiles)


@contextlib.contextmanager
def benchmarking() -> Iterator[Callable[[], float]]:
    """Estimates the block's work, and does only what is quick. Yields a reader of microseconds."""
    with heddle.timing._estimating(heddle._native.Runs.QUICK, ranks=True) as estimator:
        if not heddle.simulator._is_cuda:
            yield estimator.microseconds
            return
        from heddle._cuda.roofline import Roofline

        with Roofline(estimator) as ops:
            yield lambda: estimator.microseconds() + ops.microseconds


def do_bench(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Wraps each timer of `triton.testing`. An estimate needs only one call of what is timed."""
    driver = triton.runtime.driver.active
    if not isinstance(driver, HeddleDriver) or driver.runs_on_gpu:
        return stock(*args, **kwargs)
    given = inspect.signature(stock).bind(*args, **kwargs)
    given.apply_defaults()
    call, mode = given.arguments["fn"], given.arguments["return_mode"]
    if mode not in ("min", "max", "mean", "median", "all"):
        raise AssertionError(f"there is no return_mode {mode!r}")
    for tensor in given.arguments["grad_to_none"] or ():
        tensor.grad = None
    with benchmarking() as microseconds:
        call()
    if milliseconds := microseconds() / 1e3:
        target = timed_as(driver.placement.target)
        _say_once(target and heddle._native.describe_gpu(heddle.timing._gpu.get(), target)[0])
    else:
        start = time.perf_counter()
        call()
        milliseconds = (time.perf_counter() - start) * 1e3
    if (quantiles := given.arguments["quantiles"]) is not None:
        return milliseconds if len(quantiles) == 1 else [milliseconds] * len(quantiles)
    return [milliseconds] if mode == "all" else milliseconds


class HostClock:
    """The part of `torch.cuda` that benchmarks use. Its events time the host."""

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self._milliseconds = 0.0

        def record(self) -> None:
            self._milliseconds = time.perf_counter() * 1e3

        def elapsed_time(self, end: HostClock.Event) -> float:
            return end._milliseconds - self._milliseconds

    def synchronize(self) -> None:
        """A simulated launch has ended when it returns."""


@functools.cache
def _say_once(gpu: str) -> None:
    what = f"an estimate for {gpu}" if gpu else "a rough estimate from counts of instructions"
    print(
        f"note: on the simulator, do_bench gives {what}, not a measurement, "
        "and work that is large is not done",
        file=sys.stderr,
    )
