"""Small steps on jaxlib's StableHLO. What makes ops does so at the current insertion point."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from heddle.errors import CompileError

# JAX passes a token between programs as an empty array.
TOKEN, TOKEN_ARRAY = "!stablehlo.token", "tensor<0xi1>"
DONATIONS = "tf.aliasing_output", "jax.buffer_donor"


def refuse(op: Any, text: str) -> NoReturn:
    line = re.search(r'"([^"]+)":(\d+:\d+)', str(op.location))
    raise CompileError(f"{line[1]}:{line[2]}: error: {text}" if line else f"error: {text}")


def main_of(module: Any) -> Any:
    return ir.SymbolTable(module)["main"]


def attributes_of(function: Any, kind: str) -> list[Any]:
    """A dictionary for each "arg" or each "res"."""
    if f"{kind}_attrs" in function.attributes:
        return list(function.attributes[f"{kind}_attrs"])
    return [{}] * len(function.type.inputs if kind == "arg" else function.type.results)


def shaped(value: Any, shape: Sequence[int]) -> Any:
    return ir.RankedTensorType.get(list(shape), value.type.element_type)


def reshape(value: Any, shape: Sequence[int]) -> Any:
    return stablehlo.reshape(shaped(value, shape), value)


def alias(value: Any) -> Any:
    return reshape(value, value.type.shape)


def transpose(value: Any, order: Sequence[int]) -> Any:
    return stablehlo.transpose(value, ir.DenseI64ArrayAttr.get(list(order)))


def item(value: Any, index: int, dim: int = 0) -> Any:
    """The array at that index of a dimension."""
    shape = value.type.shape
    starts, limits = [0] * len(shape), list(shape)
    starts[dim], limits[dim] = index, index + 1
    del shape[dim]
    return reshape(stablehlo.slice(value, starts, limits, [1] * len(starts)), shape)


def split(value: Any, dim: int, count: int) -> Any:
    """Cuts a dimension into parts, which a new first dimension counts."""
    shape = value.type.shape
    shape[dim : dim + 1] = count, shape[dim] // count
    return transpose(reshape(value, shape), [dim, *range(dim), *range(dim + 1, len(shape))])


def join(parts: Any, dim: int) -> Any:
    """The reverse of `split`."""
    count, *shape = parts.type.shape
    shape[dim] *= count
    order = [*range(1, dim + 1), 0, *range(dim + 1, len(shape) + 1)]
    return reshape(transpose(parts, order), shape)
