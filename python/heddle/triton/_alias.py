"""With `HEDDLE_ALIAS=1`, Triton's current target has the name that libraries expect of the device.

Some look that name up in PyTorch, as `getattr(torch, target.backend)`, and many choose their tuned
paths by it.
"""

import functools
import re
from typing import Any

import triton
from triton.backends.compiler import GPUTarget

import heddle


def reported(target: GPUTarget, on_gpu: bool) -> GPUTarget:
    if not heddle._native.environment_flag("HEDDLE_ALIAS"):
        return target
    if not on_gpu:
        alias = GPUTarget("cpu", target.arch, target.warp_size)
    elif match := re.match(r"sm_(\d+)", target.arch):
        alias = GPUTarget("cuda", int(match[1]), target.warp_size)
    else:
        alias = GPUTarget("hip", target.arch, target.warp_size)
    _meanings()[alias] = target
    return alias


@functools.cache
def _meanings() -> dict[GPUTarget, GPUTarget]:
    """From now on, Triton gives an alias to Heddle, and not to the back end of that name."""
    meanings: dict[GPUTarget, GPUTarget] = {}
    make_backend = triton.compiler.make_backend

    def make_ours(target: GPUTarget) -> Any:
        ours = isinstance(triton.runtime.driver._active, heddle.triton.driver.HeddleDriver)
        return make_backend(meanings.get(target, target) if ours else target)

    triton.compiler.make_backend = triton.compiler.compiler.make_backend = make_ours
    return meanings
