"""The simulator's counters, and the memory that it lets a kernel reach."""

import contextlib
from collections.abc import Iterator
from typing import Any

from heddle import _memory, _native

_reachable: list[tuple[int, int]] = []


@contextlib.contextmanager
def reachable(*arrays: Any) -> Iterator[None]:
    """Lets launches in this block touch arrays that they reach only through tables of pointers.

    It holds for every thread, and for bounds checks on a GPU too.
    """
    storages = [_memory.on_gpu(array)[1:3] for array in arrays]
    _reachable.extend(storages)
    _native.set_reachable(_reachable)
    try:
        yield
    finally:
        for storage in storages:
            _reachable.remove(storage)
        _native.set_reachable(_reachable)


def counters() -> dict[str, int]:
    """Totals over every launch in this process since the last reset.

    They are those of `heddle run --stats`, and `loop_bank_conflicts`, which counts the conflicts
    inside innermost loops that hold matrix instructions.
    """
    return dict(_native.counters())


def reset_counters() -> None:
    _native.reset_counters()
