"""What TLE adds to the language of kernels."""

from typing import Any

import triton.language as tl

from .._buffers import builtin, lacks, mark_async
from . import dsa, gpu, raw

__all__ = ["dsa", "gpu", "load", "raw"]
__getattr__ = lacks(__name__)


@builtin
def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: tuple[int, ...] = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    is_async: bool = False,
    _semantic: Any = None,
) -> Any:
    """`tl.load`. With `is_async`, the tile is copied to shared memory while the threads go on."""
    # Only the releases of Triton that have block pointers take these.
    of_blocks = {"boundary_check": boundary_check, "padding_option": padding_option}
    loaded = tl.load(
        pointer,
        mask,
        other,
        cache_modifier=cache_modifier,
        eviction_policy=eviction_policy,
        volatile=volatile,
        _semantic=_semantic,
        **{name: value for name, value in of_blocks.items() if value},
    )
    return mark_async(loaded, _semantic) if is_async else loaded
