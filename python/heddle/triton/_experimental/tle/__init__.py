"""TLE, FlagTree's extensions of Triton's language, for stock Triton with Heddle as its back end."""

import triton
from triton.backends import backends

from heddle.triton.driver import HeddleDriver, active_driver

# Libraries choose their TLE kernels if this import succeeds, and stock Triton cannot compile those.
if not (active_driver() or HeddleDriver.is_active()) and (
    triton.runtime.driver._active or any(each.driver.is_active() for each in backends.values())
):
    raise ModuleNotFoundError(
        "triton.experimental.tle needs Heddle as Triton's back end: call heddle.triton.activate() "
        "before this import, or run the script with `python -m heddle`",
        name=__name__,
    )

from . import language
from .language import dsa, gpu, load

__all__ = ["dsa", "gpu", "language", "load"]
