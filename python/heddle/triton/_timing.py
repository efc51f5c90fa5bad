"""What Triton's benchmarks and autotuner get on the simulator, where nothing has a GPU's time."""

import time
from collections.abc import Callable, Sequence

import heddle


def count_instructions(
    kernel_call: Callable[[], object], *, quantiles: Sequence[float] | None = None, **_: object
) -> float | list[float]:
    """Ranks an autotuner's configurations by one run each, the same way every time."""

    def work() -> int:
        counters = heddle.simulator.counters()
        return counters["warp_instructions"] + counters["shared_bank_conflicts"]

    before = work()
    kernel_call()
    cost = float(work() - before)
    return cost if quantiles is None else [cost] * len(quantiles)


class HostClock:
    """The part of `torch.cuda` that `triton.testing.do_bench` uses. It times the simulation."""

    class Event:
        def __init__(self, enable_timing: bool = True) -> None:
            self.seconds = 0.0

        def record(self) -> None:
            self.seconds = time.perf_counter()

        def elapsed_time(self, end: "HostClock.Event") -> float:
            return (end.seconds - self.seconds) * 1e3

    @staticmethod
    def synchronize() -> None:
        """A simulated launch has ended when it returns."""
