"""With `HEDDLE_ALIAS=1`, Triton's current target has the name that libraries expect of the device.

Some look that name up in PyTorch, as `getattr(torch, target.backend)`, and many choose their tuned
paths by it.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

import heddle

_meanings: dict[GPUTarget, GPUTarget] = {}


def reported(target: GPUTarget, on_gpu: bool) -> GPUTarget:
    if not heddle._native.environment_flag("HEDDLE_ALIAS"):
        return target
    if not on_gpu:
        alias = GPUTarget("cpu", target.arch, target.warp_size)
    elif match := re.match(r"sm_(\d+)", target.arch):
        alias = GPUTarget("cuda", int(match[1]), target.warp_size)
    else:
        alias = GPUTarget("hip", target.arch, target.warp_size)
    _take_aliases_from_others()
    _meanings[alias] = target
    return alias


def meaning_of(target: GPUTarget) -> GPUTarget:
    """Heddle's own target for an alias, while Heddle is active. Any other comes back as it is."""
    if target not in _meanings:
        return target
    ours = isinstance(triton.runtime.driver._active, heddle.triton.driver.HeddleDriver)
    return _meanings[target] if ours else target


@functools.cache
def _take_aliases_from_others() -> None:
    """From now on, the back end whose name an alias has does not claim it."""

    def without_aliases(supports: Callable[[GPUTarget], bool]) -> Any:
        return staticmethod(lambda target: supports(meaning_of(target)))

    for name, backend in triton.backends.backends.items():
        if name != "heddle":
            backend.compiler.supports_target = without_aliases(backend.compiler.supports_target)
