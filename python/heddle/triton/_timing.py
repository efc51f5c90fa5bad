"""What Triton's benchmarks and autotuner get on the simulator, where nothing has a GPU's time."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

import heddle


def _work() -> float:
    counters = heddle.simulator.counters()
    return float(counters["warp_instructions"] + counters["shared_bank_conflicts"])


def work_of(call: Callable[[], object]) -> float:
    """Stands in for time: it needs one run, and comes out the same every time."""
    before = _work()
    call()
    return _work() - before


def count_instructions(
    kernel_call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
) -> float | list[float]:
    """An autotuner's `do_bench`."""
    cost = work_of(kernel_call)
    return cost if quantiles is None else [cost] * len(quantiles)


_milliseconds = ContextVar("milliseconds", default=lambda: time.perf_counter() * 1e3)


@contextlib.contextmanager
def clock_counts_work() -> Iterator[None]:
    """For an autotuner that brings its own `do_bench`, which most often calls Triton's."""
    token = _milliseconds.set(_work)
    try:
        yield
    finally:
        _milliseconds.reset(token)


class HostClock:
    """The part of `torch.cuda` that `triton.testing.do_bench` uses. It times the simulation."""

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self.milliseconds = 0.0

        def record(self) -> None:
            self.milliseconds = _milliseconds.get()()

        def elapsed_time(self, end: "HostClock.Event") -> float:
            # An empty grid does no work, and `do_bench` divides by this.
            return end.milliseconds - self.milliseconds or 1.0

    @staticmethod
    def synchronize() -> None:
        """A simulated launch has ended when it returns."""
