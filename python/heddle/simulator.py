"""The simulator's counters: totals over every launch in this process since the last reset."""

from heddle import _native


def counters() -> dict[str, int]:
    """The same names and meanings as in `heddle run --stats`."""
    return dict(_native.counters())


def reset_counters() -> None:
    _native.reset_counters()
