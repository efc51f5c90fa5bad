"""PTX from any compiler, run on the simulator."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from heddle import _memory, _native


class Kernel:
    """One `.entry` of a PTX module: the one named, or else the only one, or else `main`."""

    def __init__(self, ptx_text: str, entry: str | None = None) -> None:
        self._kernel = _native.load_ptx(ptx_text, "<ptx>", entry or "")

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """Runs the kernel in place on NumPy arrays and CPU tensors. `None` is a null pointer."""
        arguments = [_convert(value) for value in args]
        self._kernel.launch(_in_3d(grid), _in_3d(block), shared_bytes, 0, arguments)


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
