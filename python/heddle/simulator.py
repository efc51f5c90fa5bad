"""The simulator's counters: totals over every launch in this process since the last reset."""

from heddle import _native


def counters() -> dict[str, int]:
    """Those of `heddle run --stats`, and `loop_bank_conflicts`.

    That one counts the conflicts inside innermost loops that hold matrix instructions.
    """
    return dict(_native.counters())


def reset_counters() -> None:
    _native.reset_counters()
