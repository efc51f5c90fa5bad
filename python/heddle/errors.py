"""What Heddle raises. A message is lines of `file:line:col: error: ...` where a place is known."""

import re
import warnings
from typing import Any


class CompileError(RuntimeError):
    """The program, an option or the device was refused, and nothing ran."""


class InternalError(CompileError):
    """A bug in Heddle."""


class KernelFault(RuntimeError):
    """A launch failed: a wrong argument, a bad access, an assertion, a deadlock or a race."""


class CompileWarning(UserWarning):
    """The kernel was compiled, but not quite as asked."""


class KernelWarning(UserWarning):
    """The checker found something that working kernels also do, on purpose or by habit."""


# Lets Python show a warning once, however often its kernel is launched.
_shown: dict[Any, Any] = {}


def _warn(report: bytes, category: type[Warning], registry: dict[Any, Any] | None = None) -> None:
    text = report.decode(errors="replace").rstrip()
    file, line, message = re.split(r":(\d+):\d+: warning: ", text, maxsplit=1)
    warnings.warn_explicit(message, category, file, int(line), registry=registry)


def _warn_of_variant(report: bytes) -> None:
    """Called by the binding, once for each reason that a kernel takes a slower variant."""
    _warn(report, CompileWarning)


def _warn_of_stall(location: str, variant: str) -> None:
    """Called by the binding, before a launch other than the first compiles a variant."""
    report = (
        f"{location or '<source>:1:1'}: warning: this launch waits while the variant '{variant}' "
        "is compiled; heddle.warm() compiles every variant ahead"
    )
    _warn(report.encode(), CompileWarning)


def _warn_of_kernel(report: bytes) -> None:
    """Called by the binding, after a launch."""
    try:
        _warn(report, KernelWarning, _shown)
    except KernelWarning:
        # A filter made it an error, which every launch must raise.
        _shown.clear()
        raise
