"""The simulator's counters, the memory that it lets a kernel reach, and its place in PyTorch."""

import contextlib
from collections.abc import Iterator
from typing import Any

from heddle import _memory, _native

# An address, a number of bytes, and a name for reports.
_Region = tuple[int, int, str]
_reachable: list[list[_Region]] = []
# Whether `as_cuda` is in force.
_is_cuda = False


def as_cuda(target: str | None = None) -> contextlib.AbstractContextManager[None]:
    """In this block PyTorch's `cuda` device is the simulated chip, as under `python -m heddle`."""
    from heddle import _cuda

    return _cuda.simulated(target)


def reachable(*arrays: Any) -> contextlib.AbstractContextManager[None]:
    """Lets launches in this block touch arrays that they reach only through tables of pointers.

    It holds for every thread, and for bounds checks on a GPU too.
    """
    name = "an array marked as reachable"
    return _reaching([(*_memory.on_gpu(array)[1:3], name) for array in arrays])


@contextlib.contextmanager
def _reaching(regions: list[_Region]) -> Iterator[None]:
    _reachable.append(regions)
    _native.set_reachable([region for each in _reachable for region in each])
    try:
        yield
    finally:
        _reachable.remove(regions)
        _native.set_reachable([region for each in _reachable for region in each])


def counters() -> dict[str, int]:
    """Totals over every launch in this process since the last reset.

    They are those of `heddle run --stats`, and `loop_bank_conflicts`, which counts the conflicts
    inside innermost loops that hold matrix instructions.
    """
    return dict(_native.counters())


def reset_counters() -> None:
    _native.reset_counters()
