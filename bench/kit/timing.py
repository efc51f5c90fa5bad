"""Times runs on the device."""

import random
import statistics
import time
from collections.abc import Callable

import torch

# More than any L2 cache holds.
FLUSH_BYTES = 256 << 20
BUDGET_MS, FEWEST_RUNS, MOST_RUNS = 30, 7, 41


def median_times(runs: list[Callable[[], object]], simulated: bool) -> list[float]:
    """Milliseconds for each, on a cold L2 cache.

    A GPU lowers its clock under load, within milliseconds. So the runs alternate, in random order.
    """
    if simulated:
        return [_on_host(run) for run in runs]
    flush = torch.empty(FLUSH_BYTES, dtype=torch.int8, device="cuda")
    order = random.Random(0)

    def timed(rounds: int) -> list[float]:
        events: list[list[tuple[torch.cuda.Event, ...]]] = [[] for _ in runs]
        for _ in range(rounds):
            for index in order.sample(range(len(runs)), len(runs)):
                begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                # Thrice, so that the host has queued the run by the time the GPU is ready for it.
                flush.zero_().zero_().zero_()
                begin.record()
                runs[index]()
                end.record()
                events[index].append((begin, end))
        torch.cuda.synchronize()
        return [statistics.median(a.elapsed_time(b) for a, b in pairs) for pairs in events]

    return timed(max(FEWEST_RUNS, min(MOST_RUNS, int(BUDGET_MS / min(timed(2))))))


def _on_host(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3
