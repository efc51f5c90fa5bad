"""Arrays of the narrow types that no kernel holds, which a program takes as their bytes."""

from __future__ import annotations

from typing import Any

# How many bits each element takes.
_BITS = {"int4": 4, "uint4": 4, "float4_e2m1fn": 4, "int2": 8, "uint2": 8}
_BITS |= {
    f"float8_{kind}": 8
    for kind in ("e8m0fnu", "e3m4", "e4m3", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz")
}


def is_narrow(dtype: Any) -> bool:
    return getattr(dtype, "name", None) in _BITS


def pack(value: Any) -> Any:
    """NumPy gives each element a byte. Any other value comes back as it is."""
    if not is_narrow(getattr(value, "dtype", None)):
        return value
    import numpy as np

    codes = np.asarray(value).view(np.uint8)
    if _BITS[value.dtype.name] == 8 or not codes.ndim:
        return codes
    packed = codes[..., ::2] & 15
    packed[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return packed


def unpack(packed: Any, shape: tuple[Any, ...], dtype: Any) -> Any:
    import numpy as np

    codes = np.asarray(packed)
    if _BITS[dtype.name] == 4 and codes.ndim:
        pairs = np.stack([codes & 15, codes >> 4], -1)
        codes = pairs.reshape(*codes.shape[:-1], 2 * codes.shape[-1])[..., : shape[-1]].copy()
    array = codes.view(dtype)
    return array if isinstance(packed, np.ndarray) else packed.__array_namespace__().asarray(array)
