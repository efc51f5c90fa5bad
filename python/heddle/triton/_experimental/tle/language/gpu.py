"""Buffers in a GPU's shared memory."""

from dataclasses import dataclass
from typing import Any, Self

import triton.language as tl

from .._buffers import (
    Buffer,
    BufferType,
    allocate,
    buffer_of,
    builtin,
    lacks,
    mark_async,
    row_major_strides,
    scope,
    shape_of_pointers,
)

__all__ = [
    "alloc",
    "buffered_tensor",
    "buffered_tensor_type",
    "copy",
    "layout",
    "local_load",
    "local_ptr",
    "local_store",
    "memory_space",
    "nv_mma_shared_layout",
    "pipeline",
    "scope",
    "shared_layout",
    "smem",
    "swizzled_shared_layout",
    "tensor_memory_layout",
    "tmem",
]
__getattr__ = lacks(__name__)

buffered_tensor, buffered_tensor_type = Buffer, BufferType
pipeline = tl.range
smem, tmem = scope("share_memory"), scope("tensor_memory")


@dataclass(frozen=True, init=False)
class layout:
    """No program can observe a buffer's layout, so Heddle accepts any and chooses its own."""

    def __init__(self, *fields: Any, **named: Any) -> None:
        pass

    @classmethod
    def make_default(cls, *fields: Any, **named: Any) -> Self:
        return cls()

    # A kernel may name only functions that Triton knows.
    make_default.__func__.__triton_builtin__ = True  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return type(self).__name__


class shared_layout(layout):
    def make_permute(self, dims: Any) -> Self:
        return self


class swizzled_shared_layout(shared_layout):
    pass


class nv_mma_shared_layout(shared_layout):
    pass


class tensor_memory_layout(shared_layout):
    pass


@builtin
def alloc(
    shape: Any,
    dtype: Any,
    layout: shared_layout | None = None,
    scope: scope = smem,
    nv_mma_shared_layout: bool = True,
    *,
    init_value: Any = None,
    _semantic: Any = None,
) -> Buffer:
    """A buffer in shared memory. Its elements are undefined, unless there is an `init_value`."""
    if scope != smem:
        raise ValueError("`scope` must be smem; Heddle itself keeps accumulators in tensor memory")
    if not isinstance(layout, shared_layout | None):
        raise TypeError(f"`layout` must be a shared_layout or None, not {layout}")
    buffer = allocate(shape, dtype, _semantic)
    return buffer if init_value is None else buffer.write(init_value, _semantic)


@builtin
def local_load(buffer: Buffer, _semantic: Any = None) -> Any:
    """The whole buffer, as a tile."""
    return buffer_of(buffer, "buffer").read(_semantic)


@builtin
def local_store(dst: Buffer, src: Any, _semantic: Any = None) -> None:
    """Writes a tile to the whole buffer."""
    buffer_of(dst, "dst").write(src, _semantic)


@builtin
def local_ptr(
    buffer: Buffer,
    indices: Any = None,
    *,
    offsets: Any = None,
    _semantic: Any = None,
    _generator: Any = None,
) -> Any:
    """Pointers for `tl.load`, `tl.store` and the atomics. Without indices, to the whole buffer.

    `indices` has a number or a tile for each dimension. One tile alone, also under the name
    `offsets`, counts the elements in row-major order.
    """
    shape = buffer_of(buffer, "buffer").type.shape
    indices = offsets if indices is None else indices
    if indices is None:
        return buffer.all_pointers(_semantic)
    if not isinstance(indices, tuple):
        flat, indices = _semantic.to_tensor(indices), []
        if buffer.type.strides == row_major_strides(shape):
            return buffer.pointers([0] * len(shape[1:]) + [flat], _semantic)
        for extent in reversed(shape[1:]):
            indices.insert(0, _semantic.mod(flat, extent))
            flat = _semantic.floordiv(flat, extent)
        indices.insert(0, flat)
    return buffer.pointers(indices, _semantic)


@builtin
def copy(src: Any, dst: Any, shape: Any, offsets: Any = None, _semantic: Any = None) -> None:
    """Fills a whole buffer from global memory, or writes it there.

    The other side is a tile of pointers, or a tensor descriptor with `offsets`, which takes TMA
    where the chip has it. As in FlagTree, the buffer's shape counts and `shape` does not.
    """
    if isinstance(src, Buffer) == isinstance(dst, Buffer):
        raise TypeError("one side of a copy must be a buffer, and the other in global memory")
    buffer, far = (src, dst) if isinstance(src, Buffer) else (dst, src)
    is_descriptor = isinstance(far, tl.core.tensor_descriptor_base)
    if is_descriptor != (offsets is not None):
        raise ValueError("a copy takes `offsets` with a tensor descriptor, and only then")
    block = tuple(far.block_shape) if is_descriptor else shape_of_pointers(far)
    own = buffer.type.shape
    if [each for each in block if each != 1] != [each for each in own if each != 1]:
        raise ValueError(f"cannot copy between a buffer of {list(own)} and a tile of {list(block)}")

    def reshaped(tile: Any, to: tuple[int, ...]) -> Any:
        return tile if block == own else _semantic.reshape(tile, list(to), False)

    if buffer is dst and is_descriptor:
        tile = mark_async(far.load(offsets, _semantic=_semantic), _semantic)
        buffer.write(reshaped(tile, own), _semantic)
    elif buffer is dst:
        buffer.write(reshaped(tl.load(far, _semantic=_semantic), own), _semantic)
    elif is_descriptor:
        tile = _semantic.cast(reshaped(buffer.read(_semantic), block), far.dtype)
        far.store(offsets, mark_async(tile, _semantic), _semantic=_semantic)
    else:
        tl.store(far, reshaped(buffer.read(_semantic), block), _semantic=_semantic)


@builtin
def memory_space(input: Any, space: str, _semantic: Any = None) -> Any:
    """A hint. With "shared_memory", a tile that comes from a load is copied asynchronously."""
    return mark_async(input, _semantic) if space == "shared_memory" else input
