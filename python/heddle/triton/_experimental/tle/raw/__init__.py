"""Per-thread functions that are built with MLIR's Python bindings, the package `mlir`."""

import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any

from heddle.triton._functions import ThreadFunction

__all__ = ["InOut", "Input", "dialect"]


class Input:
    """`Input["i32"]` gives a parameter its type in MLIR."""

    def __class_getitem__(cls, spelling: Any) -> Any:
        return typing.Annotated[cls, *(typing.get_args(spelling) or [spelling])]


class InOut(Input):
    """The same, for one of a call's outputs."""


def dialect(
    *, name: str, pipeline: Sequence[str] = ()
) -> Callable[[Callable[..., None]], ThreadFunction]:
    """Runs the function once, to build its ops. Heddle lowers them, so it needs no `pipeline`."""
    if name != "mlir":
        raise ValueError(f'the only dialect is "mlir", not "{name}"')
    return lambda function: _Built(function)


class _Built(ThreadFunction):
    """The function may name globals that follow it, so it is built when a kernel first needs it."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__("", function.__name__)
        self._function = function

    def source(self) -> str:
        self.text = self.text or _build(self._function)
        return self.text


def _build(function: Callable[..., None]) -> str:
    from mlir import ir
    from mlir.dialects import func

    code, annotations = function.__code__, inspect.get_annotations(function, eval_str=True)
    with ir.Context(), ir.Location.file(code.co_filename, code.co_firstlineno, 1):
        types = []
        for name in inspect.signature(function).parameters:
            if typing.get_origin(annotations.get(name)) is not typing.Annotated:
                raise TypeError(f'annotate `{name}` of `{function.__name__}`, as in Input["i32"]')
            types.append(ir.Type.parse(annotations[name].__metadata__[0]))
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            body = func.FuncOp(function.__name__, (types, [])).add_entry_block()
        with ir.InsertionPoint(body), ir.loc_tracebacks(max_depth=1):
            function(*body.arguments)
            func.ReturnOp([])
        # In its custom form, `nvvm.barrier` takes the location after it for an attribute.
        return str(module.operation.get_asm(enable_debug_info=True, print_generic_op_form=True))
