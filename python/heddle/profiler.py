"""Where a kernel spends its instructions, its memory traffic and its time."""

import contextlib
import json
import linecache
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from heddle import _native

__all__ = ["Profile", "profile", "trace"]


class Profile:
    """It is filled when its `with` block ends. `print` shows its table."""

    def __init__(self) -> None:
        #: For each compiled kernel: `name`, `target`, `launches`, `total` and `lines`.
        self.kernels: list[dict[str, Any]] = []
        self._table = self._page = ""

    def __str__(self) -> str:
        return self._table.rstrip()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a page of HTML that needs no other file."""
        if not self._page:
            raise RuntimeError("a profile can be saved only after its `with` block")
        Path(path).write_text(self._page, encoding="utf-8")

    def _collect(self) -> None:
        # The cells of a notebook are in this cache, and in no file.
        self._table, self._page, data = _native.take_profile(
            lambda path: "".join(linecache.getlines(path))
        )
        self.kernels = json.loads(data)["kernels"]


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Counts the work of each source line, for the launches on the simulator inside the block."""
    result = Profile()
    with _recording(_native.Probes.LAYOUTS, result._collect):
        yield result


@contextlib.contextmanager
def trace(path: str | os.PathLike[str], loops: bool = False) -> Iterator[None]:
    """Times Proton's scopes, and with `loops` the steps of loops, into a trace for Chrome."""
    probes = _native.Probes.LOOPS if loops else _native.Probes.SCOPES
    with _recording(probes, lambda: _save_trace(path, *_native.take_trace())):
        yield


def _save_trace(path: str | os.PathLike[str], events: str, notes: str) -> None:
    Path(path).write_text(events, encoding="utf-8")
    sys.stderr.write(notes)


@contextlib.contextmanager
def _recording(probes: _native.Probes, finish: Callable[[], None]) -> Iterator[None]:
    if _native.probes() != _native.Probes.NONE:
        raise RuntimeError("a profile or a trace is already being recorded")
    with contextlib.ExitStack() as stack:
        _native.choose_probes(probes)
        stack.callback(_native.choose_probes, _native.Probes.NONE)
        if "triton" in sys.modules:
            from heddle.triton import _probes

            device = "sim" if probes == _native.Probes.LAYOUTS else "auto"
            stack.enter_context(_probes.reactivate(device))
        stack.callback(finish)
        yield


def _report_for_environment() -> None:
    """Called by the binding, at exit. A child process that launched nothing writes nothing."""
    if page := os.environ.get("HEDDLE_PROFILE"):
        result = Profile()
        result._collect()
        print(result, file=sys.stderr)
        if result.kernels:
            result.save(page)
    else:
        events, notes = _native.take_trace()
        if notes:
            _save_trace(os.environ["HEDDLE_TRACE"], events, notes)
