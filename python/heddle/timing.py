"""Estimates of the time that launches would take on a GPU."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from heddle import _compiler, _native
from heddle._patching import assigned

__all__ = ["Estimate", "estimate", "rates"]


class Estimate:
    """Of the launches so far in its `with` block. `print` shows what `heddle time` would."""

    def __init__(self, estimator: _native.Estimator) -> None:
        self._estimator = estimator

    @property
    def estimated_us(self) -> float:
        return self._estimator.microseconds()

    @property
    def bound_by(self) -> str:
        return str(self.stats()["bound_by"])

    @property
    def launches(self) -> list[dict[str, Any]]:
        return list(self.stats()["launches"])

    def stats(self) -> dict[str, Any]:
        """What `heddle time --stats` writes."""
        return dict(json.loads(self._estimator.json()))

    def __str__(self) -> str:
        return self._estimator.report().rstrip()


@contextlib.contextmanager
def estimate(gpu: str | os.PathLike[str] | None = None, *, run: bool = False) -> Iterator[Estimate]:
    """Estimates this thread's launches on the simulator, as if they followed one another on `gpu`.

    They leave their arrays as they are, unless `run` makes them as well.
    """
    name = os.fspath(gpu or _gpu.get())
    with contextlib.ExitStack() as stack:
        if "triton" in sys.modules:
            from heddle.triton import _timing

            stack.enter_context(_timing.activate_for(name))
        elif name:
            _native.describe_gpu(name, "")
        stack.enter_context(assigned(_gpu, name))
        runs = _native.Runs.ALL if run else _native.Runs.NONE
        yield Estimate(stack.enter_context(_estimating(runs, ranks=False)))


def rates(gpu: str | os.PathLike[str]) -> dict[str, float]:
    """The model's constants for a GPU, by the names that a file gives them."""
    return dict(_native.rates_of(os.fspath(gpu)))


# An autotuner inside an estimate ranks for the same GPU.
_gpu = ContextVar("gpu", default="")
# Each launch asks for it.
_current: ContextVar[_native.Estimator | None] = ContextVar("estimator", default=None)
_native.find_estimators_by(_current.get)


@contextlib.contextmanager
def _estimating(
    runs: _native.Runs, *, ranks: bool, resumed: _native.Estimator | None = None
) -> Iterator[_native.Estimator]:
    """This thread's launches go to a new estimator, or to one from before. `runs` are also made."""
    estimator = resumed or _native.Estimator(_gpu.get(), runs, ranks, _compiler.triton_package())
    with assigned(_current, estimator):
        yield estimator
