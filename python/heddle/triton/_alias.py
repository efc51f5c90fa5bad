"""Gives Triton's current target the name that libraries expect of the device.

Some look that name up in PyTorch, as `getattr(torch, target.backend)`, and many choose their tuned
paths by it.
"""

from collections.abc import Callable
from typing import Any

from triton.backends.compiler import GPUTarget

import heddle
from heddle._compiler import chip

_meanings: dict[GPUTarget, GPUTarget] = {}


def alias_of(target: GPUTarget, is_cuda: bool) -> GPUTarget:
    """`is_cuda` says whether the device is PyTorch's `cuda`, as AMD's GPUs are too."""
    alias = GPUTarget("cpu", target.arch, target.warp_size)
    if is_cuda:
        platform, arch = chip(target.arch).platform, chip(target.arch).triton_arch
        alias = GPUTarget(platform, int(arch) if arch.isdigit() else arch, target.warp_size)
    _meanings[alias] = target
    return alias


def meaning_of(target: GPUTarget) -> GPUTarget:
    """Heddle's own target for an alias, while those are in use. Any other comes back as it is."""
    if target not in _meanings:
        return target
    driver = heddle.triton.driver.active_driver()
    return _meanings[target] if driver and driver.has_alias else target


def without_aliases(supports: Callable[[GPUTarget], bool]) -> Any:
    """A `supports_target` that does not claim an alias, although that has its back end's name."""
    return staticmethod(lambda target: supports(meaning_of(target)))
