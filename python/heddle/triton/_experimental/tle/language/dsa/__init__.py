"""Buffers and copies as they are written for chips without threads."""

import contextlib
from collections.abc import Callable
from typing import Any

import triton.language as tl

from ..._buffers import (
    Buffer,
    allocate,
    buffer_of,
    builtin,
    constants,
    lacks,
    mask_within,
    positions,
    shape_of_pointers,
)
from . import ascend

__all__ = [
    "add",
    "alloc",
    "ascend",
    "buffer",
    "copy",
    "div",
    "extract_element",
    "extract_slice",
    "hint",
    "insert_slice",
    "max",
    "min",
    "mul",
    "parallel",
    "pipeline",
    "sub",
    "subview",
    "to_buffer",
    "to_tensor",
]
__getattr__ = lacks(__name__)

buffer = Buffer
pipeline = parallel = tl.range


@builtin
def alloc(shape: Any, dtype: Any, mem_addr_space: Any = None, _semantic: Any = None) -> Buffer:
    """A buffer whose elements are undefined. Its extents need not be powers of two."""
    return allocate(shape, dtype, _semantic)


@builtin
def copy(
    src: Any, dst: Any, shape: Any, inter_no_alias: bool = False, _semantic: Any = None
) -> None:
    """Copies the first `shape` elements of each dimension, which may be known only at run time.

    One side is a buffer, and the other a buffer or a tile of pointers. The rest stays as it is.
    """
    buffers = [side for side in (src, dst) if isinstance(side, Buffer)]
    if not buffers:
        raise TypeError("one side of a copy must be a buffer")
    far = dst if src is buffers[0] else src
    tile = far.tile_shape() if isinstance(far, Buffer) else shape_of_pointers(far)
    extents = [each.type.shape for each in buffers]
    for whole in [tile, *extents]:
        if len(whole) != len(shape) or any(
            not isinstance(size, tl.tensor) and size > extent
            for size, extent in zip(shape, whole, strict=True)
        ):
            raise ValueError(f"`shape` needs a size within each dimension of {list(whole)}")
    mask = mask_within(tile, [shape, *extents], _semantic)
    source, target = (
        side.pointers(positions(tile, _semantic), _semantic) if isinstance(side, Buffer) else side
        for side in (src, dst)
    )
    tl.store(target, tl.load(source, mask, _semantic=_semantic), mask, _semantic=_semantic)


@builtin
def to_tensor(
    memref: Buffer, writable: bool = True, target_shape: Any = None, _semantic: Any = None
) -> Any:
    """What the buffer holds now."""
    tile = buffer_of(memref, "memref").read(_semantic)
    return _semantic.reshape(tile, list(target_shape), False) if target_shape else tile


@builtin
def to_buffer(
    tensor: Any, space: Any = None, bind_buffer: Buffer | None = None, _semantic: Any = None
) -> Buffer:
    """Writes a tile to `bind_buffer`, or to a new buffer, and returns that."""
    if not (isinstance(tensor, tl.tensor) and tensor.type.is_block()):
        raise TypeError("only a tile can become a buffer")
    if bind_buffer is None:
        bind_buffer = allocate(tuple(tensor.type.shape), tensor.dtype, _semantic)
    return buffer_of(bind_buffer, "bind_buffer").write(tensor, _semantic)


@builtin
def subview(src: Buffer, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Buffer:
    """A view of `sizes` elements, from `offsets` on and `strides` apart."""
    whole = buffer_of(src, "src").type
    sizes, strides = constants(sizes, "sizes"), constants(strides, "strides")
    if {len(offsets), len(sizes), len(strides)} != {len(whole.shape)}:
        raise ValueError(f"a view needs {len(whole.shape)} offsets, sizes and strides")
    for offset, size, step, extent in zip(offsets, sizes, strides, whole.shape, strict=True):
        first = 0 if isinstance(offset, tl.tensor) else offset
        if not 0 <= first < extent - (size - 1) * step:
            raise ValueError(f"this view does not lie within its buffer of {list(whole.shape)}")
    steps = tuple(x * y for x, y in zip(whole.strides, strides, strict=True))
    return src.view(offsets, sizes, steps, _semantic)


@builtin
def extract_slice(ful: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> Any:
    """A part of a tile."""
    whole = to_buffer(ful, _semantic=_semantic)
    return subview(whole, offsets, sizes, strides, _semantic=_semantic).read(_semantic)


@builtin
def insert_slice(
    ful: Any, sub: Any, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None
) -> Any:
    """A tile with `sub` in place of a part."""
    whole = to_buffer(ful, _semantic=_semantic)
    subview(whole, offsets, sizes, strides, _semantic=_semantic).write(sub, _semantic)
    return whole.read(_semantic)


@builtin
def extract_element(src: Any, indice: Any, _semantic: Any = None) -> Any:
    """One element of a tile."""
    pointer = to_buffer(src, _semantic=_semantic).pointers(indice, _semantic)
    return tl.load(pointer, _semantic=_semantic)


@builtin
def hint(_semantic: Any = None, **hints: Any) -> contextlib.nullcontext[None]:
    """For a `with`. Heddle finds out for itself what these promise."""
    return contextlib.nullcontext()


def _elementwise(combine: Callable[..., Any]) -> Callable[..., None]:
    @builtin
    def apply(input: Buffer, other: Buffer, result: Buffer, _semantic: Any = None) -> None:
        """Combines two buffers element by element, into a third."""
        buffers = buffer_of(input, "input"), buffer_of(other, "other"), buffer_of(result, "result")
        if len({each.type.shape for each in buffers}) > 1:
            raise ValueError("the three buffers must have one shape")
        tile = result.tile_shape()
        mask = mask_within(tile, [result.type.shape], _semantic)
        x, y, z = (each.pointers(positions(tile, _semantic), _semantic) for each in buffers)
        x, y = (tl.load(each, mask, _semantic=_semantic) for each in (x, y))
        tl.store(z, combine(x, y, _semantic=_semantic), mask, _semantic=_semantic)

    return apply


def _divide(x: Any, y: Any, _semantic: Any) -> Any:
    return _semantic.floordiv(x, y) if x.dtype.is_int() else _semantic.truediv(x, y)


add, sub, mul, div = map(_elementwise, [tl.add, tl.sub, tl.mul, _divide])
max, min = map(_elementwise, [tl.maximum, tl.minimum])
