"""Sessions of Proton, Triton's profiler, with estimates in place of what a GPU would report.

A session is a benchmark: from its start to its end, work that is large is not done.
"""

from __future__ import annotations

import contextlib
import functools
import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Number
from pathlib import Path
from typing import Any

import triton

import heddle
from heddle._patching import Patches
from heddle.errors import CompileError
from heddle.triton import _launcher, _timing


@dataclass
class _Node:
    metrics: Counter[str] = field(default_factory=Counter)
    children: dict[str, _Node] = field(default_factory=dict)

    def child(self, name: str) -> _Node:
        return self.children.setdefault(name, _Node())

    def names(self) -> set[str]:
        return set(self.metrics).union(*(each.names() for each in self.children.values()))

    def as_hatchet(self, name: str) -> dict[str, Any]:
        return {
            "frame": {"name": name, "type": "function"},
            "metrics": dict(self.metrics),
            "children": [child.as_hatchet(each) for each, child in self.children.items()],
        }


class _Session:
    def __init__(self, name: str, has_hook: bool) -> None:
        self.is_active = True
        self._file, self._scopes, self._counted = Path(f"{name}.hatchet"), [_Node()], 0.0
        # A loop's launch is estimated once. Its estimator then knows whether to make it again.
        self._known: dict[tuple[Any, ...], tuple[heddle._native.Estimator, float]] = {}
        self._undo = contextlib.ExitStack()
        self._elapsed = self._undo.enter_context(_timing.benchmarking())
        self._estimator = heddle.timing._current.get()
        _launcher.interceptors.append(self._intercept)
        self._undo.callback(_launcher.interceptors.remove, self._intercept)
        if has_hook:
            # Triton makes a launch's metadata only for a hook.
            hooks = triton.knobs.runtime.launch_enter_hook
            hooks.add(hook := lambda metadata: None)
            self._undo.callback(hooks.remove, hook)

    def _add(self, name: str, microseconds: float, metrics: dict[str, Any]) -> None:
        if self.is_active:
            totals = {"count": 1, "time (ns)": round(microseconds * 1e3)}
            self._scopes[-1].child(name).metrics.update(_numbers(metrics) | totals)

    def count_ops(self) -> None:
        """Adds the time of PyTorch's own ops since the last call."""
        before, self._counted = self._counted, self._elapsed()
        if self._counted > before:
            self._add("PyTorch's ops, estimated", self._counted - before, {})

    def _intercept(self, launch: _launcher.SimulatedLaunch, make: Callable[[], None]) -> None:
        if heddle.timing._current.get() is not self._estimator:
            return make()
        known = self._known.get(likeness := launch.likeness)
        quick = heddle._native.Runs.QUICK
        resumed = known[0] if known else None
        with heddle.timing._estimating(quick, ranks=True, resumed=resumed) as estimator:
            make()
        if not known:
            known = self._known[likeness] = estimator, estimator.microseconds()
            estimator.restart(True)
        metadata = launch.metadata if self.is_active else {}
        metadata.pop("stream", None)
        self._add(f"{metadata.get('name', launch.name)}, estimated", known[1], metadata)

    def enter(self, name: str, metrics: dict[str, Any]) -> None:
        self.count_ops()
        self._scopes.append(self._scopes[-1].child(name) if self.is_active else self._scopes[-1])
        if self.is_active:
            self._scopes[-1].metrics.update(_numbers(metrics))

    def leave(self) -> None:
        self.count_ops()
        del self._scopes[max(1, len(self._scopes) - 1) :]

    def finish(self) -> None:
        self.count_ops()
        self._undo.close()
        # The viewer takes the metrics that add up from the root.
        root = self._scopes[0]
        root.metrics = Counter(dict.fromkeys(root.names(), 0))
        self._file.write_text(json.dumps([root.as_hatchet("ROOT"), {}]), encoding="utf-8")


def _numbers(metrics: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in metrics.items() if isinstance(value, Number)}


_sessions: list[_Session] = []


def _start(name: str | None = None, *, data: str = "tree", hook: object = None, **_: object) -> int:
    if _sessions or data != "tree":
        raise CompileError(
            "error: on the simulator, Proton has one session at a time, and only data='tree'; "
            "heddle.profiler.trace makes traces"
        )
    _sessions.append(_Session(name or "proton", hook is not None))
    return 0


def _switch(is_active: bool, *_: object, **__: object) -> None:
    for session in _sessions:
        session.count_ops()
        session.is_active = is_active


def _finalize(*_: object, **__: object) -> None:
    while _sessions:
        _sessions.pop().finish()


def _enter_scope(name: str, *, metrics: dict[str, Any] | None = None) -> None:
    for session in _sessions:
        session.enter(name, metrics or {})


def _exit_scope(*_: object, **__: object) -> None:
    for session in _sessions:
        session.leave()


def install(patches: Patches) -> None:
    def replace() -> None:
        proton = sys.modules["triton.profiler"]
        patches.replace(proton, "start", _start)
        patches.replace(proton, "activate", functools.partial(_switch, True))
        patches.replace(proton, "deactivate", functools.partial(_switch, False))
        patches.replace(proton, "finalize", _finalize)
        patches.replace(proton, "enter_scope", _enter_scope)
        patches.replace(proton, "exit_scope", _exit_scope)
        patches.replace(
            proton.scope, "_enter_scope", lambda self: _enter_scope(self.name, metrics=self.metrics)
        )
        patches.replace(proton.scope, "_exit_scope", _exit_scope)
        patches.callback(_finalize)

    patches.after_import("triton.profiler", replace)
