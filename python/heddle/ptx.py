"""PTX from any compiler, run on the simulator."""

import numbers
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from heddle import _memory, _native, simulator

# The layout of simulator/ptx/TensorMap.h, and the codes of `tensormap.replace`.
_MAP = struct.Struct("<Q4Q5I5I5I6I4x")
_MAP_WORDS = _MAP.size // 8
_MAX_RANK = 5
_ELEMENT_TYPES = {
    "uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "uint64": 4, "int64": 5,
    "float16": 6, "float32": 7, "float64": 9, "bfloat16": 10,
}  # fmt: skip
_PADDED_FP4 = 14
_SWIZZLES = (0, 32, 64, 128)


@dataclass(frozen=True)
class TensorMap:
    """What `cuTensorMapEncodeTiled` makes, for a parameter of 128 bytes.

    As in NumPy, the last dimension is the contiguous one. Strides count elements of `array`.
    With `pads_fp4`, each byte holds two elements, which the last extent and side of the box count,
    and shared memory gets 8 bytes of padding after each 16 of them.
    """

    array: Any
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    swizzle_bytes: int = 0
    fills_with_nan: bool = False
    pads_fp4: bool = False

    def __post_init__(self) -> None:
        if not 1 <= len(self.shape) == len(self.strides) == len(self.box) <= _MAX_RANK:
            raise ValueError(
                f"a tensor map's shape, strides and box have one rank, 1 to {_MAX_RANK}"
            )
        if self.strides[-1] != 1:
            raise ValueError(f"a tensor map's last stride is 1, but got {self.strides[-1]}")
        if self.swizzle_bytes not in _SWIZZLES:
            raise ValueError(f"a swizzle is one of {_SWIZZLES}, but got {self.swizzle_bytes}")
        sizes = (*self.shape, *self.box)
        if not all(0 < size < 2**32 for size in sizes) or min(self.strides) < 0:
            raise ValueError("a tensor map's extents are 1 to 2^32 - 1, and no stride is negative")

    def _words(self) -> tuple[int, ...]:
        def inner_first(values: Sequence[int], fill: int) -> list[int]:
            return [*reversed(values), *[fill] * (_MAX_RANK - len(values))]

        size, name = self.array.dtype.itemsize, str(self.array.dtype).removeprefix("torch.")
        element = _ELEMENT_TYPES.get(name, _ELEMENT_TYPES[f"uint{8 * size}"])
        encoded = _MAP.pack(
            _memory.on_simulator(self.array)[0],
            *inner_first([stride * size for stride in self.strides], 0)[1:],
            *inner_first(self.shape, 1),
            *inner_first(self.box, 1),
            *inner_first([], 1),  # steps
            len(self.shape) - 1,
            _PADDED_FP4 if self.pads_fp4 else element,
            0,  # interleave
            _SWIZZLES.index(self.swizzle_bytes),
            0,  # the swizzle's atomicity
            self.fills_with_nan,
        )
        return struct.unpack(f"<{_MAP_WORDS}Q", encoded)


class Kernel:
    """One `.entry` of a PTX module: the one named, or else the only one, or else `main`."""

    def __init__(self, ptx_text: str, entry: str | None = None) -> None:
        self._kernel = _native.load_ptx(_declare_maps_as_words(ptx_text), "<ptx>", entry or "")

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Runs the kernel in place on NumPy arrays and CPU tensors. `None` is a null pointer."""
        arguments: list[int | float | bytes | _memory.Memory] = []
        for value in args:
            arguments += value._words() if isinstance(value, TensorMap) else [_convert(value)]
        with simulator.reachable(*(value.array for value in args if isinstance(value, TensorMap))):
            self._kernel.launch(_in_3d(grid), _in_3d(block), shared_bytes, 0, arguments)


def _declare_maps_as_words(text: str) -> str:
    """A call's arguments have at most 8 bytes. Words in a map's place fill the same bytes."""

    def words(declared: re.Match[str]) -> str:
        rest = (f".param .u64 {declared['name']}${word}" for word in range(1, _MAP_WORDS))
        return ", ".join([f"{declared['start']}.u64 {declared['name']}", *rest])

    parameter = r"(?P<start>\.param[ \t]+\.align[ \t]+(?:64|128)[ \t]+)\.b8[ \t]+(?P<name>[\w$]+)"
    return re.sub(rf"{parameter}\[{_MAP.size}\](?=\s*[,)])", words, text)


def _in_3d(extents: int | Sequence[int]) -> list[int]:
    given = np.atleast_1d(extents).tolist()
    if len(given) > 3:
        raise ValueError(f"a grid or a block has at most three extents, but got {extents}")
    return [*given, 1, 1, 1][:3]


def _convert(value: Any) -> int | float | bytes | _memory.Memory:
    if value is None:
        return 0
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, float | bytes):
        return value
    if isinstance(value, np.generic):
        # PTX does not say which 16-bit float a parameter holds, so the value's own type decides.
        return value.tobytes()
    return _memory.on_simulator(value)
