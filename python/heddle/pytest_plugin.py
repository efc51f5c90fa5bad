"""Runs GPU tests through Heddle, and sums up what the simulator found and estimated.

`python -m heddle -m pytest` loads it, as does `pytest -p heddle.pytest_plugin`.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

import heddle
from heddle import _dropin, _memory

if TYPE_CHECKING:
    from heddle.triton._launcher import SimulatedLaunch

# A kernel is estimated again when its arrays have grown this many times over.
_GROWTH = 8
_KERNELS_SHOWN = 20


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    # A conftest.py may ask for the device as it is imported.
    _dropin.enter()


def pytest_configure(config: pytest.Config) -> None:
    _dropin.enter()
    if _dropin.is_simulated() and importlib.util.find_spec("triton"):
        os.environ.setdefault("HEDDLE_CHECK", "1")
        os.environ.setdefault("HEDDLE_AUTOTUNE_LIMIT", "1")
        config.pluginmanager.register(_Watcher(config), "heddle-watcher")
        config.pluginmanager.register(_Summary(), "heddle-summary")


class _Watcher:
    """Puts what each test's launches did into its reports, which may go to another process."""

    def __init__(self, config: pytest.Config) -> None:
        from heddle.triton._launcher import interceptors

        self._launches: Counter[str] = Counter()
        self._faults: list[str] = []
        self._estimates: list[tuple[str, float, str]] = []
        self._estimated_bytes: dict[str, int] = {}
        # Next to innermost. The innermost lets a kernel reach every live tensor.
        interceptors.insert(1, self._intercept)
        config.add_cleanup(lambda: interceptors.remove(self._intercept))

    def _intercept(self, launch: SimulatedLaunch, make: Callable[[], None]) -> None:
        # An autotuner's or a benchmark's launches are not the test's.
        if heddle.timing._current.get():
            return make()
        self._launches[launch.name] += 1
        try:
            make()
        except heddle.KernelFault as fault:
            self._faults.append(str(fault))
            raise
        size = sum(_memory.on_gpu(array)[2] for array in launch.arrays)
        if size > _GROWTH * self._estimated_bytes.get(launch.name, -1):
            self._estimated_bytes[launch.name] = size
            estimating = heddle.timing._estimating(heddle._native.Runs.NONE, ranks=False)
            # There is no model of AMD's chips, and a launch may have spoilt its own inputs.
            with contextlib.suppress(heddle.KernelFault), estimating as estimator:
                launch.without_hooks().make()
                if (estimate := heddle.timing.Estimate(estimator)).launches:
                    self._estimates.append((launch.name, estimate.estimated_us, estimate.bound_by))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        report.heddle = dict(self._launches), self._faults, self._estimates
        self._launches, self._faults, self._estimates = Counter(), [], []
        return report


class _Summary:
    def __init__(self) -> None:
        self._launches: Counter[str] = Counter()
        # By its place and kind, a finding's first text and the tests that had it.
        self._findings: dict[str, tuple[str, set[str]]] = {}
        self._estimates: defaultdict[str, list[tuple[float, str, str]]] = defaultdict(list)

    def _note(self, text: str, test: str) -> None:
        place_and_kind = ": ".join(text.split(": ")[:3]).partition(" at ")[0]
        self._findings.setdefault(place_and_kind, (text, set()))[1].add(test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        launches, faults, estimates = getattr(report, "heddle", ({}, [], []))
        self._launches.update(launches)
        for fault in faults:
            self._note(fault, report.nodeid)
        for kernel, microseconds, bound_by in estimates:
            self._estimates[kernel].append((microseconds, bound_by, report.nodeid))

    def pytest_warning_recorded(self, warning_message: Any, nodeid: str) -> None:
        if issubclass(warning_message.category, heddle.KernelWarning):
            place = f"{warning_message.filename}:{warning_message.lineno}"
            self._note(f"{place}: warning: {warning_message.message}", nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._launches:
            return
        write = terminalreporter.write_line
        checked = heddle._native.environment_flag("HEDDLE_CHECK")
        terminalreporter.section("Heddle")
        write(
            f"{_count(self._launches.total(), 'launch', 'launches')} of "
            f"{_count(len(self._launches), 'kernel', 'kernels')} on the simulator, "
            f"{'with' if checked else 'without'} the checker: "
            f"{_count(len(self._findings), 'finding', 'findings')}"
        )
        for text, tests in self._findings.values():
            write(f"\n{text}\n  in {min(tests)}" + f" and {len(tests) - 1} more" * (len(tests) > 1))
        rows = sorted(((*max(each), name) for name, each in self._estimates.items()), reverse=True)
        if not rows:
            return
        gpu = heddle._native.describe_gpu("", heddle._native.requested_target(""))[0]
        write(f"\nEstimates for {gpu}, of a large launch of each:")
        width = max(len(name) for *_, name in rows)
        line = f"{{:>10}}  {{:18}}  {{:>8}}  {{:{width}}}  {{}}".format
        write(line("us", "bound by", "launches", "kernel", "test"))
        shown = rows if terminalreporter.verbosity > 0 else rows[:_KERNELS_SHOWN]
        for microseconds, bound_by, test, name in shown:
            write(line(f"{microseconds:.1f}", bound_by, self._launches[name], name, test))
        if len(shown) < len(rows):
            write(f"and {len(rows) - len(shown)} more, which -v shows")


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"
