"""Calls of per-thread code."""

from typing import Any

import triton.language as tl

from heddle.triton._functions import ThreadFunction

from .._buffers import Buffer, builtin


@builtin
def call(
    func: ThreadFunction, outputs: Any, inputs: Any, _semantic: Any = None, _generator: Any = None
) -> Any:
    """Every thread calls `func` with the outputs and then the inputs, which get shared memory.

    Returns the outputs as the function has left them. `func` comes from `dialect`, or is a
    `heddle.triton.ThreadFunction`.
    """
    if not isinstance(func, ThreadFunction):
        raise TypeError("`func` must come from `dialect`, or be a heddle.triton.ThreadFunction")
    given = [*outputs, *inputs]
    values = [
        each.read(_semantic) if isinstance(each, Buffer) else _semantic.to_tensor(each)
        for each in given
    ]
    tiles = [i for i, each in enumerate(values) if each.type.is_block()]
    if tiles[: len(outputs)] != list(range(len(outputs))):
        raise TypeError("an output must be a tile or a buffer; pass a pointer among the inputs")
    made = func.emit_call(values, tiles, _semantic, _generator)[len(func.returns) :]
    for i, tile in zip(tiles, made, strict=True):
        given[i] = given[i].write(tile, _semantic) if isinstance(given[i], Buffer) else tile
    return given[0] if len(outputs) == 1 else tl.tuple(given[: len(outputs)])
