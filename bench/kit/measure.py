"""Checks and times one workload's contenders.

Many workloads compile at once, each in a process of its own, and take turns at the device.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import launch_sets
import torch
from contenders import HEDDLE, LIBRARY, WITHOUT, Compiled, Machine, Run, library_for
from isolation import Failure, alone, limit, stream_isolated
from launch import tensor_of
from timing import median_times

REPEATS = 4


@dataclass(frozen=True)
class Job:
    machine: Machine
    workload: str
    timeout: float
    lock: str


@dataclass(frozen=True)
class Cell:
    ms: float
    # Whether every run gave the same bits.
    repeats: bool = True
    note: str = ""
    resources: dict[str, int] = field(default_factory=dict)


Cells = dict[str, Cell | Failure]


def measure(job: Job, contenders: list[str]) -> Cells:
    """A contender that fails ends its process, and the others start again without it."""
    cells: Cells = {}
    while left := [name for name in contenders if name not in cells]:
        blamed = left
        for message in stream_isolated(partial(_measure, job, left)):
            if isinstance(message, dict):
                return cells | message
            if isinstance(message, Failure):
                cells |= dict.fromkeys(blamed, message)
            else:
                blamed = [message]
    return cells


class Problem:
    """A launch that can run many times from the same state."""

    def __init__(self, name: str, large: bool, device: str) -> None:
        made = launch_sets.make(name, large, device)
        self.launch = replace(made, reference=functools.cache(made.reference))
        arguments = map(tensor_of, [*made.args, *made.constants.values()])
        storages = [each.untyped_storage() for each in arguments if isinstance(each, torch.Tensor)]
        self.memory = [torch.empty(0, dtype=torch.uint8, device=s.device).set_(s) for s in storages]
        self.initial = [each.clone() for each in self.memory]

    def run_afresh(self, run: Run) -> None:
        for memory, initial in zip(self.memory, self.initial, strict=True):
            memory.copy_(initial)
        run()

    def check(self, run: Run, repeats: int = 0) -> bool:
        """Returns whether all runs gave the same bits. Each that differs is checked too."""
        self.run_afresh(run)
        self.launch.check()
        first, same = [each.clone() for each in self.memory], True
        for _ in range(repeats):
            self.run_afresh(run)
            if not all(map(torch.equal, first, self.memory)):
                self.launch.check()
                same = False
        return same


def _measure(job: Job, contenders: list[str]) -> Iterator[str | Cells]:
    """Yields each contender's name before it works on that, and at last the results."""
    simulated, device = job.machine.simulated, job.machine.device
    if not simulated:
        torch.cuda.current_stream().synchronize()
    # Only the small sizes have ragged edges, and only the large ones fill a GPU.
    sizes, repeats = ([False], 0) if simulated else ([False, True], REPEATS)
    with alone(job.lock), limit(job.timeout):
        problems = [Problem(job.workload, large, device) for large in sizes]
    entries: dict[str, list[Compiled]] = {}
    for name in contenders:
        if name == LIBRARY:
            continue
        yield name
        with limit(job.timeout):
            compiled = [Compiled(job.machine, name, problem.launch) for problem in problems]
        default = entries.get(HEDDLE) if name.startswith(WITHOUT) else None
        if not default or default[-1].kernel.asm["llir"] != compiled[-1].kernel.asm["llir"]:
            entries[name] = compiled

    cells: dict[str, Cell] = {}
    with alone(job.lock):
        for name, compiled in entries.items():
            yield name
            with limit(job.timeout):
                checks = zip(problems, compiled, strict=True)
                same = [problem.check(each.run, repeats) for problem, each in checks]
            cells[name] = Cell(0, all(same), resources=compiled[-1].resources())
        runs: list[Run] = [compiled[-1].run for compiled in entries.values()]
        if LIBRARY in contenders:
            yield LIBRARY
            with limit(job.timeout):
                if library := library_for(problems[-1].launch):
                    cells[LIBRARY] = Cell(0, note="PyTorch on the CPU" if simulated else library[0])
                    runs.append(library[1])
                    runs[-1]()
        yield contenders[0]
        with limit(job.timeout):
            times = median_times(runs, simulated)
    yield {name: replace(cells[name], ms=ms) for name, ms in zip(cells, times, strict=True)}
