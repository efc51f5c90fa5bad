"""Tells the binding's launcher where the compiled kernel's arguments are among a launch's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

import heddle
from heddle import _memory
from heddle.errors import KernelFault

# Where a value is among the arguments: an index, then one more for each tuple around it.
Path = tuple[int, ...]


def make_launcher(source: Any, simulated: bool, cooperative: bool) -> Callable[..., None]:
    locate = _memory.on_simulator if simulated else _memory.on_gpu

    def expand(descriptor: Any) -> tuple[Any, ...]:
        if getattr(descriptor, "round_f32_to_tf32", False):
            raise KernelFault("error: Heddle does not support descriptors with round_f32_to_tf32")
        geometry = (*descriptor.shape, *descriptor.strides)
        # After the descriptor itself, Triton declares its `shape` and `strides` as parameters.
        return (locate(descriptor.base), int(descriptor.padding == "nan"), *geometry, *geometry)

    leaves = [(path, _kind_of(name)) for path, name in _run_time_leaves(source)]
    direct = None if simulated else getattr(sys.modules.get("torch"), "Tensor", None)
    return heddle._native.Launcher(leaves, locate, expand, direct, cooperative).launch


def _kind_of(name: str) -> heddle._native.Kind:
    kinds = heddle._native.Kind
    if name.startswith("*"):
        return kinds.POINTER
    if name.startswith("tensordesc"):
        return kinds.DESCRIPTOR
    if name.startswith(("f", "bf")):
        return kinds.FLOAT
    return kinds.BOOLEAN if name in ("i1", "u1") else kinds.INTEGER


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
