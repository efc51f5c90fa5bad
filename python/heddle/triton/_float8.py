"""`tl.float8e4b15`, which Triton keeps as bytes and leaves to each back end to convert.

It has the fields of e4m3 and the bias of f16, and no NaN.
"""

from typing import Any

import triton


def convert(value: Any, to: Any, rounding: Any, _semantic: Any) -> Any:
    tl = triton.language
    cast, bitcast = _semantic.cast, _semantic.bitcast
    if value.dtype.is_fp8e4b15():
        # The sign is extended, and then cleared from the top of f16's longer exponent.
        shift, kept = (_semantic.full([], number, tl.int16) for number in (7, ~0x4000))
        moved = _semantic.shl(cast(bitcast(value, tl.int8), tl.int16), shift)
        half = bitcast(_semantic.and_(moved, kept), tl.float16)
        return cast(half, to.scalar)
    wide = value if value.dtype.is_fp64() else cast(value, tl.float32)
    scaled = _semantic.mul(wide, 256.0, False)
    mode = "rtz" if rounding == triton._C.libtriton.ir.ROUNDING_MODE.RTZ else "rtne"
    return bitcast(cast(scaled, tl.float8e4nv, mode), to.scalar)
