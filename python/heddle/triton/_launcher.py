"""Turns the arguments of a Triton launch into those of the compiled kernel."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import heddle
from heddle import _memory
from heddle.errors import KernelFault

# Where a value is among the arguments: an index, then one more for each tuple around it.
Path = tuple[int, ...]
# Gives the kernel's arguments that one value stands for.
Expand = Callable[[Any], tuple[Any, ...]]


class Launcher:
    def __init__(self, source: Any, simulated: bool) -> None:
        self._locate = _memory.on_simulator if simulated else _memory.on_gpu
        self._leaves = [
            (path[0], path[1:], self._expansion(kind)) for path, kind in _run_time_leaves(source)
        ]

    def __call__(
        self,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        stream: int | None,
        kernel: heddle._native.Kernel,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Callable[[object], None] | None,
        exit_hook: Callable[[object], None] | None,
        *values: Any,
    ) -> None:
        arguments: list[Any] = []
        for index, inner_path, expand in self._leaves:
            value = values[index]
            for step in inner_path:
                value = value[step]
            arguments += expand(value)
        if enter_hook is not None:
            enter_hook(launch_metadata)
        kernel.launch((grid_x, grid_y, grid_z), (0, 0, 0), 0, stream or 0, arguments)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _expansion(self, kind: str) -> Expand:
        if kind.startswith("*"):
            return self._pointer
        if kind.startswith("tensordesc"):
            return self._descriptor
        if kind.startswith(("f", "bf")):
            return lambda value: (float(value),)
        if kind in ("i1", "u1"):
            return lambda value: (int(bool(value)),)
        return lambda value: (operator.index(value),)

    def _pointer(self, value: Any) -> tuple[Any, ...]:
        if value is None or isinstance(value, int):
            return (value or 0,)
        return (self._locate(value),)

    def _descriptor(self, value: Any) -> tuple[Any, ...]:
        if getattr(value, "round_f32_to_tf32", False):
            raise KernelFault("error: Heddle does not support descriptors with round_f32_to_tf32")
        geometry = (*value.shape, *value.strides)
        # After the descriptor itself, Triton declares its `shape` and `strides` as parameters.
        return (self._locate(value.base), int(value.padding == "nan"), *geometry, *geometry)


def _run_time_leaves(source: Any) -> Iterator[tuple[Path, str]]:
    """The path and type of each value that was not compiled in as a constant."""
    constants = getattr(source, "constants", {})

    def walk(kind: Any, path: Path, declared: Path) -> Iterator[tuple[Path, str]]:
        if kind == "constexpr" or declared in constants:
            return
        if isinstance(kind, tuple):
            for index, member in enumerate(kind):
                yield from walk(member, (*path, index), (*declared, index))
        else:
            yield path, kind

    # A launch follows the signature's order, and constants are keyed by the function's. A kernel
    # compiled from a file has no function, and numbers its parameters.
    for index, (name, kind) in enumerate(source.signature.items()):
        position = source.fn.arg_names.index(name) if isinstance(name, str) else name
        yield from walk(kind, (index,), (position,))
