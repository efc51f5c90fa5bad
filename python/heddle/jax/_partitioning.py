"""Turns a program on several devices into the one program that each of them runs.

The body of a `shard_map` already is that, and its collectives become calls to the host. Around it,
an array is either whole on every device or cut into tiles. Elementwise ops and loops keep tiles as
they are, and any other op gets its operands whole. That is refused for the ops whose work an
automatic partitioner would be expected to share.
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import xla_client
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import sdy, stablehlo

from heddle.jax import _hlo
from heddle.jax._host_calls import HostCalls

_COLLECTIVES = {"all_gather", "all_reduce", "all_to_all", "collective_permute", "reduce_scatter"}
_HEAVY = """cholesky convolution dot dot_general fft ragged_dot reduce_window select_and_scatter
    sort triangular_solve""".split()  # noqa: SIM905
_ELEMENTWISE = """abs acos acosh add and asin asinh atan atan2 atanh cbrt ceil clamp compare complex
    convert cosh cosine count_leading_zeros digamma divide erf erf_inv erfc exponential
    exponential_minus_one floor imag is_finite lgamma log log_plus_one logistic maximum minimum
    multiply negate next_after not or popcnt power real reduce_precision remainder round_nearest_afz
    round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine
    sinh sqrt square subtract tan tanh xor""".split()  # noqa: SIM905


@dataclasses.dataclass(frozen=True)
class Tiling:
    """Where an array's tiles are. `None` stands for an array that is whole everywhere."""

    # The number of tiles along each dimension.
    counts: tuple[int, ...]
    # For each tile in row-major order, the partitions that hold it.
    holders: tuple[tuple[int, ...], ...]


def _serialized(tiling: Tiling | None) -> bytes:
    proto = xla_client.OpSharding()
    if tiling:
        copies = len(tiling.holders[0])
        proto.type = xla_client.OpSharding.Type.OTHER
        proto.tile_assignment_dimensions = [*tiling.counts, *[copies] * (copies > 1)]
        proto.tile_assignment_devices = [each for tile in tiling.holders for each in tile]
        proto.replicate_on_last_tile_dim = copies > 1
    # An empty proto would stand for none, so a whole array spells out its type.
    return bytes(proto.SerializeToString()) or b"\x08\x00"


class Partitioner:
    def __init__(
        self, partitions: int, callbacks: Sequence[Callable[..., Any]], has_nccl: bool
    ) -> None:
        self.host = HostCalls(partitions, has_nccl)
        # Of the parameters and then the results, in a program for several devices.
        self.shardings: list[bytes] = []
        self._partitions = partitions
        self._callbacks = callbacks
        self._tilings: dict[Any, Tiling | None] = {}
        # Whole arrays that were made of tiles unasked, and are no smaller than those were.
        self._gathered: set[Any] = set()
        self._replaced: list[Any] = []
        self._depth = 0

    def run(self, source: Any) -> Any:
        """For several devices, the new module's last parameter is the partition's number."""
        if self._partitions > 1 and not jax.config.jax_use_shardy_partitioner:
            _hlo.refuse(source, "several devices need jax_use_shardy_partitioner, as by default")
        module = source.clone(ip=False).operation
        module.walk(_tokens_as_arrays)
        self._symbols = ir.SymbolTable(module)
        main = _hlo.main_of(module)
        body = main.regions[0].blocks[0]
        given = [self._declared(each) for each in _hlo.attributes_of(main, "arg")]
        wanted = _hlo.attributes_of(main, "res")
        for argument, tiling in zip(body.arguments, given, strict=True):
            self._cut(argument, tiling)
        with ir.InsertionPoint.at_block_begin(body):
            self.host.partition = mlir.ir_constant(np.uint32(0))
        if self._partitions > 1:
            attributes: list[Any] = [*_hlo.attributes_of(main, "arg"), {}]
            main.attributes["arg_attrs"] = ir.ArrayAttr.get(
                [each or ir.DictAttr.get({}) for each in attributes]
            )
            self.host.partition = body.add_argument(self.host.partition.type, main.location)

        end = self._block(body)
        made = [
            self._declared(each, self._tilings.get(value))
            for each, value in zip(wanted, end.operands, strict=True)
        ]
        self._give(end, made)
        types = [[value.type for value in values] for values in (body.arguments, end.operands)]
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
        for op in self._replaced:
            op.erase()
        passmanager.PassManager.parse("builtin.module(symbol-dce)").run(module)
        if self._partitions > 1:
            self.shardings = [_serialized(tiling) for tiling in given + made]
        return module

    def _declared(self, attributes: Any, otherwise: Tiling | None = None) -> Tiling | None:
        if "sdy.sharding" not in attributes:
            return otherwise
        return self._tiling(attributes["sdy.sharding"], otherwise)

    def _tiling(
        self, attribute: Any, own: Tiling | None = None, manual: Collection[str] | None = None
    ) -> Tiling | None:
        """A sharding that leaves every dimension open keeps an array's `own` tiling."""
        sharding = sdy.TensorShardingAttr(attribute)
        mesh = sharding.mesh_or_ref
        if isinstance(mesh, ir.FlatSymbolRefAttr):
            mesh = self._symbols[mesh.value].attributes["mesh"]
        if sharding.unreduced_axes:
            _hlo.refuse(self._symbols["main"], "an unreduced array needs an automatic partitioner")
        mesh = sdy.MeshAttr(mesh)
        sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)}
        dims = [sdy.DimensionShardingAttr(each) for each in sharding.dimension_shardings]
        names = [[sdy.AxisRefAttr(axis).name for axis in dim.axes] for dim in dims]
        names = [[name for name in dim if manual is None or name in manual] for dim in names]
        counts = tuple(math.prod(sizes[name] for name in dim) for dim in names)
        if math.prod(counts) == 1:
            return None if any(dim.is_closed for dim in dims) else own
        order = dict.fromkeys([*(name for dim in names for name in dim), *sizes])
        ids = np.reshape(mesh.device_ids or range(self._partitions), list(sizes.values()))
        ids = ids.transpose([list(sizes).index(name) for name in order])
        return Tiling(counts, tuple(map(tuple, ids.reshape(math.prod(counts), -1).tolist())))

    def _cut(self, value: Any, tiling: Tiling | None) -> None:
        """Gives a value the type of one of its tiles."""
        if tiling:
            shape = np.floor_divide(value.type.shape, tiling.counts).tolist()
            value.set_type(_hlo.shaped(value, shape))
            self._tilings[value] = tiling

    def _retile(self, value: Any, wanted: Tiling | None) -> Any:
        tiling = self._tilings.get(value)
        if tiling == wanted:
            return value
        if tiling:
            shape, rank = value.type.shape, value.type.rank
            value = self.host.all_gather(value, list(zip(*tiling.holders, strict=True)))
            value = _hlo.reshape(value, [*tiling.counts, *shape])
            value = _hlo.transpose(value, [i for dim in range(rank) for i in (dim, rank + dim)])
            value = _hlo.reshape(value, np.multiply(shape, tiling.counts).tolist())
        if wanted:
            shape = np.floor_divide(value.type.shape, wanted.counts).tolist()
            corners = np.zeros((self._partitions, len(shape)), np.int64)
            for place, holders in zip(np.ndindex(*wanted.counts), wanted.holders, strict=True):
                corners[list(holders)] = np.multiply(place, shape)
            value = stablehlo.dynamic_slice(value, list(map(self.host.own_entry, corners.T)), shape)
            self._tilings[value] = wanted
        return value

    def _give(self, op: Any, tilings: Sequence[Tiling | None] | None = None) -> None:
        """Brings an op's operands into these tilings, or else makes them whole."""
        with ir.InsertionPoint(op), op.location:
            for index, value in enumerate(list(op.operands)):
                op.operands[index] = self._retile(value, tilings[index] if tilings else None)

    def _replace(self, op: Any, values: Sequence[Any]) -> None:
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(value)
        # Erased now, its values could come back as the keys of others.
        self._replaced.append(op)

    def _block(self, block: Any) -> Any:
        """Gives the terminator, which is left to the caller."""
        *ops, end = [each.operation for each in block.operations]
        for op in ops:
            with ir.InsertionPoint(op), op.location:
                self._op(op)
        return end

    def _op(self, op: Any) -> None:
        name = op.name.partition(".")[2]
        tilings = [self._tilings.get(value) for value in op.operands]
        if name == "manual_computation":
            self._manual_computation(op)
        elif name == "call":
            callee = self._symbols[op.attributes["callee"].value].operation.clone().operation
            self._replaced.append(callee)
            self._replace(op, self._inline(callee, op.operands, before=op))
        elif name in ("sharding_constraint", "reshard"):
            self._constraint(op, tilings[0])
        elif name in ("partition_id", "replica_id"):
            zero = mlir.ir_constant(np.uint32(0))
            self._replace(op, [self.host.partition if name == "partition_id" else zero])
        elif name in ("create_token", "after_all"):
            self._replace(op, [mlir.ir_constant(np.zeros(0, bool))])
        elif name == "sharding_group":
            self._replace(op, [])
        elif name in _COLLECTIVES:
            self._give(op)
            self._replace(op, [self.host.collective(op, value) for value in op.operands])
        elif name == "custom_call" and "python_cpu" in op.attributes["call_target_name"].value:
            self._callback(op)
        elif name == "optimization_barrier":
            for result, tiling in zip(op.results, tilings, strict=True):
                self._cut(result, tiling)
        elif name == "while":
            self._loop(op, tilings)
        elif name in _ELEMENTWISE and (tiling := next(filter(None, tilings), None)):
            self._give(op, [tiling if value.type.rank else None for value in op.operands])
            self._cut(op.result, tiling)
        else:
            self._on_whole_arrays(op, name)

    def _on_whole_arrays(self, op: Any, name: str) -> None:
        spread = [
            index
            for index, value in enumerate(op.operands)
            if self._tilings.get(value) or value in self._gathered
        ]
        if spread and name in _HEAVY:
            _hlo.refuse(
                op,
                f"'{op.name}' on an array that is sharded across devices needs an automatic "
                "partitioner, which Heddle does not have; put this code in jax.shard_map or "
                "jax.pmap, or replicate the array first",
            )
        if spread:
            self._give(op)
            least = min(math.prod(op.operands[index].type.shape) for index in spread)
            self._gathered.update(x for x in op.results if math.prod(x.type.shape) >= least)
        if name in ("case", "if"):
            for region in op.regions:
                self._give(self._block(region.blocks[0]))

    def _constraint(self, op: Any, own: Tiling | None) -> None:
        value, wanted = op.operands[0], self._tiling(op.attributes["sharding"], own)
        if wanted and np.remainder(op.result.type.shape, wanted.counts).any():
            wanted = own
        # The new value is one that the user asked for, and so is not among `_gathered`.
        value = self._retile(value, wanted)
        self._replace(op, [value if wanted else _hlo.alias(value)])

    def _loop(self, op: Any, tilings: list[Tiling | None]) -> None:
        test, body = (region.blocks[0] for region in op.regions)
        for values in (test.arguments, body.arguments, op.results):
            for value, first, tiling in zip(values, op.operands, tilings, strict=True):
                self._cut(value, tiling)
                if first in self._gathered:
                    self._gathered.add(value)
        self._block(test)
        self._give(self._block(body), tilings)

    def _inline(self, owner: Any, arguments: Sequence[Any], before: Any) -> list[Any]:
        """Moves the ops out of an op's region, and gives what that returns."""
        body = owner.regions[0].blocks[0]
        for argument, value in zip(body.arguments, arguments, strict=True):
            argument.replace_all_uses_with(value)
        end = self._block(body)
        for inner in list(body.operations)[:-1]:
            inner.move_before(before)
        return list(end.operands)

    def _manual_computation(self, op: Any) -> None:
        axes = sdy.ManualAxesAttr(op.attributes["manual_axes"])
        manual = [axes[index] for index in range(len(axes))]
        given, made = (
            [self._tiling(each, None, manual) for each in shardings.shardings]
            for shardings in (
                sdy.TensorShardingPerValueAttr(op.attributes[f"{side}_shardings"])
                for side in ("in", "out")
            )
        )
        # Inside, a tile is a whole array, and so it needs a value of its own on each side.
        tiles = [_hlo.alias(self._retile(*pair)) for pair in zip(op.operands, given, strict=True)]
        self._depth += 1
        results = self._inline(op, tiles, before=op)
        self._depth -= 1
        results = [_hlo.alias(self._retile(value, None)) for value in results]
        self._tilings.update(zip(results, made, strict=True))
        self._replace(op, results)

    def _callback(self, op: Any) -> None:
        """Outside `shard_map`, the first device makes the call for all."""
        function = self._callbacks[op.attributes["mhlo.backend_config"]["index"].value]
        is_partitioned = "partitioned" in op.attributes["call_target_name"].value
        if not is_partitioned:
            self._give(op)
        everywhere = is_partitioned or self._depth > 0
        types = [value.type for value in op.results]
        groups = self.host.everyone if everywhere else [[0]]
        results = self.host.callback(function, list(op.operands), types, groups)
        if not everywhere:
            results = [self.host.permute(value, [0] * self._partitions) for value in results]
        self._replace(op, results)


def _tokens_as_arrays(op: Any) -> Any:
    blocks = [block for region in op.regions for block in region.blocks]
    for value in (*op.results, *(each for block in blocks for each in block.arguments)):
        if not isinstance(value.type, ir.RankedTensorType) and str(value.type) == _hlo.TOKEN:
            value.set_type(ir.Type.parse(_hlo.TOKEN_ARRAY))
    return ir.WalkResult.ADVANCE
