"""A program of `torch.export` as StableHLO, by way of torch-mlir, and how it is called."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from heddle._arguments import ArgumentError, Signature
from heddle._sources import needs
from heddle.errors import CompileError

#: What the names of the parameters and buffers start with.
WEIGHTS = "state"


class Exported(Signature):
    """The module's state comes first among the arguments, and the buffers that it updates first
    among the results. What a `state_dict` lacks is a constant of the program."""

    def __init__(self, program: Any, name: str) -> None:
        table = needs("torch_mlir.extras.fx_decomp_util", name).get_decomposition_table()
        tensors = {**program.constants, **program.state_dict}
        # A file holds tied weights once, under their first name.
        first = {_place_of(x): key for key, x in reversed(program.state_dict.items())}
        saved = {key: f"{WEIGHTS}.{first[_place_of(x)]}" for key, x in program.state_dict.items()}
        program = program.run_decompositions(table)
        self._calls, signature = program.call_spec, program.graph_signature
        if signature.user_inputs_to_mutate:
            raise CompileError(
                f"{name}:1:1: error: this program writes its argument "
                f"{next(iter(signature.user_inputs_to_mutate.values()))!r}; return the new value, "
                "or keep it in a buffer of the module"
            )
        updated = [s.target for s in signature.output_specs if s.kind != OutputKind.USER_OUTPUT]
        self._updated = [tensors[target] for target in updated]
        self._inputs = [s.arg for s in signature.input_specs if s.kind == InputKind.USER_INPUT]
        self._outputs = [s.arg for s in signature.output_specs][len(updated) :]

        module, names = program.graph_module, []
        self._state: list[Any] = []
        for node, spec in zip(list(module.graph.nodes), signature.input_specs, strict=False):
            if isinstance(spec.arg, ConstantArgument):
                module.graph.erase_node(node)
            elif spec.kind == InputKind.USER_INPUT:
                names.append(node.name)
            elif spec.target in saved or spec.target in updated:
                names.append(spec.target if spec.target in updated else saved[spec.target])
                self._state.append(tensors[spec.target])
                if not node.users:
                    module.graph.erase_node(node)
                    del names[-1], self._state[-1]
            else:
                module.register_buffer(node.name, tensors[spec.target].detach().cpu())
                node.op, node.target = "get_attr", node.name
        end = module.graph.output_node()
        end.args = (tuple(x for x in end.args[0] if isinstance(x, torch.fx.Node)),)
        self.text = _to_stablehlo(module, names, name)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        wanted = self._calls.in_spec
        order = list(wanted.unflatten(self._inputs)[1])
        if set(kwargs) == set(order):
            kwargs = {key: kwargs[key] for key in order}
        leaves, given = pytree.tree_flatten((args, kwargs))
        if given != wanted:
            raise ArgumentError(
                "error: call the program with the positions, keywords and containers that it was "
                f"exported with: {wanted.unflatten([each.name for each in self._inputs])}"
            )
        values = list(self._state)
        for leaf, declared in zip(leaves, self._inputs, strict=True):
            if not isinstance(declared, ConstantArgument):
                values.append(leaf)
            elif isinstance(leaf, torch.Tensor) or leaf != declared.value:
                raise ArgumentError(
                    f"error: {declared.name} was exported as {declared.value!r}, and is {leaf!r}"
                )
        return values

    def nest(self, results: Sequence[Any]) -> Any:
        rest = iter(results)
        for buffer in self._updated:
            buffer.detach().copy_(next(rest))
        return self._calls.out_spec.unflatten(
            [x.value if isinstance(x, ConstantArgument) else next(rest) for x in self._outputs]
        )


def _place_of(tensor: Any) -> tuple[Any, ...]:
    return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride()


def _to_stablehlo(module: Any, names: list[str], name: str) -> str:
    fx, ir = needs("torch_mlir.fx", name), needs("torch_mlir.ir", name)
    try:
        imported = fx.stateless_fx_import(module, output_type="stablehlo")
    except Exception as error:
        raise CompileError(
            f"{name}:1:1: error: torch-mlir cannot turn this program into StableHLO; "
            f'torch.compile(backend="heddle") takes any model\n{error}'
        ) from error
    with imported.context:
        main = ir.SymbolTable(imported.operation)["main"]
        for argument, own in zip(main.regions[0].blocks[0].arguments, names, strict=True):
            argument.set_location(ir.Location.name(own))
    return str(imported.operation.get_asm(enable_debug_info=True))
