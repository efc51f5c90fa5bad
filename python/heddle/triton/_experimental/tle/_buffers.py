"""Local buffers. In Triton's IR one is a pointer, so Triton's own ops do all the rest."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import triton
import triton.language as tl
from triton.language import core

_Function = TypeVar("_Function", bound=Callable[..., Any])


def builtin(function: _Function) -> _Function:
    """A function of the language, which gets plain Python values for constants and tuples."""

    @functools.wraps(function)
    def with_plain_values(*arguments: Any, **keywords: Any) -> Any:
        return function(*map(_plain, arguments), **{k: _plain(v) for k, v in keywords.items()})

    return cast(_Function, core.builtin(with_plain_values))


def _plain(value: Any) -> Any:
    value = value.value if isinstance(value, tl.constexpr) else value
    return tuple(map(_plain, value)) if isinstance(value, tl.tuple | tuple | list) else value


def lacks(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, for what later versions of TLE have added."""

    def explain(name: str) -> Any:
        raise AttributeError(
            f"Heddle's {module} has no `{name}`; for mbarriers, warp roles, layouts and clusters, "
            "write the kernel in Gluon"
        )

    return explain


def constants(values: Any, name: str) -> tuple[int, ...]:
    if not isinstance(values, tuple) or not all(type(each) is int and each > 0 for each in values):
        raise ValueError(f"`{name}` must be a list of positive constants")
    return values


def mark_async(loaded: Any, semantic: Any) -> Any:
    loaded.handle.set_attr("tt.load.async", semantic.builder.get_bool_attr(True))
    return loaded


@dataclass(frozen=True)
class scope:
    """A kind of memory."""

    name: str


@dataclass(frozen=True)
class BufferType(core.base_type):  # type: ignore[misc]
    element_ty: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def mangle(self) -> str:
        sizes = "_".join(map(str, self.shape + self.strides))
        return f"B{self.element_ty.mangle()}S{sizes}S"

    def _flatten_ir_types(self, builder: Any, out: list[Any]) -> None:
        out.append(tl.pointer_type(self.element_ty).to_ir(builder))

    def _unflatten_ir(self, handles: list[Any], cursor: int) -> tuple[Buffer, int]:
        return Buffer(handles[cursor], self), cursor + 1


class Buffer(core.base_value):  # type: ignore[misc]
    """An array in the memory that a program's threads share, or a view of a part of one."""

    def __init__(self, handle: Any, type: BufferType) -> None:
        self.handle, self.type, self.dtype = handle, type, type.element_ty
        self.shape = tl.tuple([tl.constexpr(extent) for extent in type.shape])

    def _flatten_ir(self, handles: list[Any]) -> None:
        handles.append(self.handle)

    def _set_name(self, builder: Any, name: str) -> None:
        pass

    @builtin
    def slot(self, stage: Any, _semantic: Any = None) -> Buffer:
        """The buffer at one index of the first dimension."""
        shape, strides = self.type.shape, self.type.strides
        if len(shape) < 2:
            raise ValueError("`slot` takes a buffer of two dimensions or more")
        return self.view([stage] + [0] * len(shape[1:]), shape[1:], strides[1:], _semantic)

    def view(
        self, first: Sequence[Any], shape: tuple[int, ...], strides: tuple[int, ...], semantic: Any
    ) -> Buffer:
        start = self.pointers(first, semantic)
        if start.type.is_block():
            raise TypeError("a view begins at one element, so its offsets cannot be tiles")
        return Buffer(start.handle, BufferType(self.dtype, shape, strides))

    def pointers(self, indices: Sequence[Any], semantic: Any) -> Any:
        """There is an index for each dimension, and they broadcast."""
        if len(indices) != len(self.type.shape):
            raise ValueError(
                f"this buffer takes {len(self.type.shape)} indices, not {len(indices)}"
            )
        pointers = tl.tensor(self.handle, tl.pointer_type(self.dtype))
        for index, stride in zip(indices, self.type.strides, strict=True):
            index = semantic.to_tensor(index)
            if not index.dtype.is_int():
                raise TypeError(f"an index into a buffer must be an integer, not {index.dtype}")
            offset = semantic.mul(semantic.cast(index, tl.int32), stride, False)
            pointers = semantic.add(pointers, offset, False)
        return pointers

    def all_pointers(self, semantic: Any) -> Any:
        if self.type.shape != self.tile_shape():
            raise ValueError(
                f"a tile's extents are powers of two, so none can hold a buffer of "
                f"{list(self.type.shape)}; take a view of a part, or use pointers and a mask"
            )
        return self.pointers(positions(self.type.shape, semantic), semantic)

    def tile_shape(self) -> tuple[int, ...]:
        """Of the smallest tile that covers it."""
        return tuple(map(triton.next_power_of_2, self.type.shape))

    def read(self, semantic: Any) -> Any:
        return tl.load(self.all_pointers(semantic), _semantic=semantic)

    def write(self, value: Any, semantic: Any) -> Buffer:
        tl.store(self.all_pointers(semantic), value, _semantic=semantic)
        return self


def allocate(shape: Any, dtype: Any, semantic: Any) -> Buffer:
    shape = constants(shape, "shape")
    if not isinstance(dtype, tl.dtype) or dtype.is_block() or dtype.is_ptr():
        raise TypeError(f"a buffer holds numbers, of a type such as tl.float32, not {dtype}")
    size = math.prod(shape) * triton.cdiv(dtype.primitive_bitwidth, 8)
    if size >= 1 << 30:
        raise ValueError(f"no chip has room for a local buffer of {size} bytes")
    builder = semantic.builder
    sizes, pointer = [builder.get_int32(size)], tl.pointer_type(dtype).to_ir(builder)
    handle = builder.create_extern_elementwise("", "", "heddle.local_alloc", sizes, pointer, False)
    return Buffer(handle, BufferType(dtype, shape, row_major_strides(shape)))


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


def buffer_of(value: Any, name: str) -> Buffer:
    if not isinstance(value, Buffer):
        raise TypeError(
            f"`{name}` must be a buffer from `alloc`, not {getattr(value, 'type', value)}"
        )
    return value


def shape_of_pointers(value: Any) -> tuple[int, ...]:
    if not (isinstance(value, tl.tensor) and value.type.is_block() and value.dtype.is_ptr()):
        raise TypeError(f"a copy takes a tile of pointers, not {getattr(value, 'type', value)}")
    return tuple(value.type.shape)


def positions(shape: Sequence[int], semantic: Any) -> list[Any]:
    """Each element's index along each dimension, as tiles that broadcast."""
    indices = [semantic.arange(0, extent) for extent in shape]
    for dim in range(len(shape)):
        for other in range(len(shape)):
            if other != dim:
                indices[dim] = semantic.expand_dims(indices[dim], other)
    return indices


def mask_within(shape: Sequence[int], limits: Iterable[Sequence[Any]], semantic: Any) -> Any:
    """Each of `limits` has a size for every dimension. None if they leave the whole tile."""
    indices = positions(shape, semantic)
    tests = [
        semantic.less_than(index, semantic.to_tensor(size))
        for sizes in limits
        for index, extent, size in zip(indices, shape, sizes, strict=True)
        if isinstance(size, tl.tensor) or size < extent
    ]
    return functools.reduce(semantic.and_, tests) if tests else None
