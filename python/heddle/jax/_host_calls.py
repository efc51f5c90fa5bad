"""Collectives and Python callbacks, as the numbered calls that the plug-in serves."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax._src import config, core, mesh
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

import heddle
from heddle.jax import _hlo

Groups = Sequence[Sequence[int]]

# What a program packs into bytes in its own way travels in a wider type.
_WIDER = {"i4": "i8", "ui4": "ui8", "f4E2M1FN": "f32", "i2": "i8", "ui2": "ui8"}
_WIDER |= {
    f"f8{kind}": "f32"
    for kind in ("E8M0FNU", "E3M4", "E4M3", "E4M3FNUZ", "E4M3B11FNUZ", "E5M2FNUZ")
}
_NCCL_TYPES = {name for name, *_, in_nccl in heddle._native.element_types() if in_nccl}
# NCCL's maximum of floats drops a NaN, which StableHLO's keeps.
_NCCL_INTEGERS = {name for name in _NCCL_TYPES if name.startswith(("i", "ui"))}
_NCCL_REDUCES = {"add": _NCCL_TYPES, "maximum": _NCCL_INTEGERS, "minimum": _NCCL_INTEGERS}


class HostCalls:
    def __init__(self, partitions: int, has_nccl: bool) -> None:
        self.everyone = [list(range(partitions))]
        self.has_nccl = has_nccl
        # The value that tells each device its number.
        self.partition: Any = None
        # Each is a `HostCall` of host/pjrt/Collectives.h.
        self.calls: list[dict[str, Any]] = []
        self._callbacks: dict[int, Callable[[list[bytes]], list[bytes]]] = {}

    def serve(self, number: int, inputs: list[bytes]) -> list[bytes]:
        # The first device's callbacks run on the caller's thread, but are no part of its program.
        with core.eval_context(), contextlib.ExitStack() as restore:
            restore.enter_context(mesh.use_abstract_mesh(mesh.empty_abstract_mesh))
            devices = config.device_context
            restore.callback(devices.set_local, devices.swap_local(mesh.empty_concrete_mesh))
            return self._callbacks[number](inputs)

    def own_entry(self, table: Any) -> Any:
        """A scalar: what a list by partitions has for the one that runs."""
        entries = mlir.ir_constant(np.ascontiguousarray(table))
        return _hlo.item(stablehlo.dynamic_slice(entries, [self.partition], [1]), 0)

    def callback(
        self, function: Callable[..., Any], values: Sequence[Any], types: Any, groups: Groups
    ) -> list[Any]:
        """Only the partitions in `groups` call the function, and have its results."""
        takes = [(_dtypes_of(value.type), value.type.shape) for value in values]
        gives = [_dtypes_of(each)[0] for each in types]

        def on_bytes(inputs: list[bytes]) -> list[bytes]:
            arrays = [
                np.frombuffer(data, travels).astype(dtype, copy=False).reshape(shape)
                for data, ((travels, dtype), shape) in zip(inputs, takes, strict=True)
            ]
            results = zip(function(*arrays), gives, strict=True)
            return [np.asarray(result, travels).tobytes() for result, travels in results]

        self._callbacks[len(self.calls)] = on_bytes
        return self._call("callback", values, types, groups)

    def all_gather(self, value: Any, groups: Groups) -> Any:
        """A new first dimension counts the ranks."""
        return self._exchange("all_gather", value, [len(groups[0]), *value.type.shape], groups)

    def permute(self, value: Any, sources: list[int]) -> Any:
        if sources == [-1]:
            return mlir.ir_constant(np.zeros(value.type.shape, _dtypes_of(value.type)[1]))
        return self._exchange("permute", value, value.type.shape, self.everyone, sources=sources)

    def collective(self, op: Any, value: Any) -> Any:
        """What one of StableHLO's collectives makes of one of its operands."""
        kind = op.name.removeprefix("stablehlo.")
        if kind == "collective_permute":
            senders = {to: by for by, to in _table(op, "source_target_pairs")}
            return self.permute(value, [senders.get(rank, -1) for rank in self.everyone[0]])
        groups = _table(op, "replica_groups") or self.everyone
        if kind == "all_gather":
            return _hlo.join(self.all_gather(value, groups), op.attributes["all_gather_dim"].value)
        if kind == "all_to_all":
            parts = _hlo.split(value, op.attributes["split_dimension"].value, len(groups[0]))
            received = self._exchange(kind, parts, parts.type.shape, groups)
            return _hlo.join(received, op.attributes["concat_dimension"].value)
        return self._reduce(op, kind, value, groups)

    def _reduce(self, op: Any, kind: str, value: Any, groups: Groups) -> Any:
        body = (each.operation for each in op.regions[0].blocks[0].operations)
        *steps, _ = (step for step in body if step.name != "sdy.sharding_constraint")
        if len(steps) != 1 or len(steps[0].operands) != 2:
            _hlo.refuse(op, f"'{op.name}' must combine by one op; use all_gather, and then reduce")
        combine, element = steps[0].name, str(value.type.element_type)
        reduction, shape = combine.removeprefix("stablehlo."), value.type.shape
        if kind == "reduce_scatter":
            value = _hlo.split(value, op.attributes["scatter_dimension"].value, len(groups[0]))
            shape = value.type.shape[1:]

        def combined(x: Any, y: Any) -> Any:
            return ir.Operation.create(combine, [x.type], [x, y]).result

        if np.min(groups) < 0:
            return self._reduce_unevenly(value, groups, combined)
        if self.has_nccl and element in _NCCL_REDUCES.get(reduction, ()):
            return self._exchange(kind, value, shape, groups, type=element, reduction=reduction)
        if kind == "reduce_scatter":
            parts = self._exchange("all_to_all", value, value.type.shape, groups)
        else:
            parts = self.all_gather(value, groups)
        return functools.reduce(combined, [_hlo.item(parts, i) for i in range(len(groups[0]))])

    def _reduce_unevenly(self, value: Any, groups: Groups, combined: Callable[..., Any]) -> Any:
        """The smaller groups end in -1. Each device gets every array, and picks its group's."""
        parts = self.all_gather(value, self.everyone)
        members = [next(each for each in groups if rank in each) for rank in self.everyone[0]]
        total = None
        for column in np.transpose(members):
            starts = [self.own_entry(column), *[self.own_entry(0 * column)] * value.type.rank]
            part = _hlo.item(stablehlo.dynamic_slice(parts, starts, [1, *value.type.shape]), 0)
            if total is not None:
                part = stablehlo.select(self.own_entry(column >= 0), combined(total, part), total)
            total = part
        return total

    def _exchange(
        self, kind: str, value: Any, shape: Sequence[int], groups: Groups, **details: Any
    ) -> Any:
        if len(groups[0]) == 1:
            return _hlo.reshape(value, shape)
        return self._call(kind, [value], [_hlo.shaped(value, shape)], groups, **details)[0]

    def _call(
        self, kind: str, values: Sequence[Any], types: Any, groups: Groups, **details: Any
    ) -> list[Any]:
        sent = [_to_travel(value) for value in values]
        attributes = {
            "call_target_name": ir.StringAttr.get("heddle.call_host"),
            "number": mlir.i32_attr(len(self.calls)),
        }
        call = ir.Operation.create(
            "stablehlo.custom_call", [_travel_type(each) for each in types], sent, attributes
        )
        sizes = {
            "inputs": [_bytes_in(value.type) for value in values],
            "outputs": [_bytes_in(each) for each in types],
        }
        self.calls.append({"kind": kind, "groups": groups, **sizes, **details})
        return [_from_travel(*pair) for pair in zip(call.results, types, strict=True)]


def _table(op: Any, name: str) -> Any:
    attribute = op.attributes[name]
    return np.reshape(list(attribute), attribute.type.shape).tolist()


def _dtypes_of(tensor: Any) -> tuple[Any, Any]:
    """NumPy's type for the elements as they travel, and as they are."""
    names, element = _dtypes_by_name(), str(tensor.element_type)
    return names[_WIDER.get(element, element)], names[element]


@functools.cache
def _dtypes_by_name() -> dict[str, Any]:
    every = map(np.dtype, mlir._dtype_to_ir_type)
    return {str(mlir.dtype_to_ir_type(dtype)): dtype for dtype in every} | {"i1": np.dtype(bool)}


def _bytes_in(tensor: Any) -> int:
    return int(math.prod(tensor.shape) * _dtypes_of(tensor)[0].itemsize)


def _travel_type(tensor: Any) -> Any:
    element = tensor.element_type
    if isinstance(element, ir.ComplexType):
        return ir.RankedTensorType.get([*tensor.shape, 2], element.element_type)
    return ir.RankedTensorType.get(tensor.shape, mlir.dtype_to_ir_type(_dtypes_of(tensor)[0]))


def _to_travel(value: Any) -> Any:
    if not isinstance(value.type.element_type, ir.ComplexType):
        return stablehlo.convert(_travel_type(value.type), value)
    parts = stablehlo.real(value), stablehlo.imag(value)
    columns = [_hlo.reshape(part, [*part.type.shape, 1]) for part in parts]
    return stablehlo.concatenate(columns, value.type.rank)


def _from_travel(value: Any, tensor: Any) -> Any:
    if not isinstance(tensor.element_type, ir.ComplexType):
        return stablehlo.convert(tensor, value)
    return stablehlo.complex(_hlo.item(value, 0, tensor.rank), _hlo.item(value, 1, tensor.rank))
