"""`flex_attention` on the simulator. For CPU tensors PyTorch has only a forward pass, in C++."""

from typing import Any

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._inductor.lowering import lowerings
from torch.nn.attention import flex_attention

import heddle
from heddle._patching import copy_of

_GPU = torch.device("cuda")
# Dynamo would trace the substitutes again in place of the functions themselves.
_validate_device = copy_of(flex_attention._validate_device)
_apply_kernel_options = copy_of(flex_attention._apply_kernel_options)


class _OnGpu:
    """All that those two read of a tensor."""

    device = _GPU


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_for_heddle() -> bool:
    backend = InstructionTranslator.current_tx().output.compiler_fn
    while inner := getattr(
        backend, "_torchdynamo_orig_backend", getattr(backend, "compiler_fn", None)
    ):
        backend = inner
    return heddle.simulator._is_cuda or backend is heddle.torch.backend


def _disguised(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The query, the key and the value come first."""
    if arguments[0].device.type == "cpu" and _is_for_heddle():
        return (_OnGpu, _OnGpu, _OnGpu, *arguments[3:])
    return arguments


def admit_gradients() -> None:
    """Only Dynamo sees these substitutes, and they change nothing for another back end."""

    @torch.compiler.substitute_in_graph(flex_attention._validate_device)  # type: ignore[untyped-decorator]
    def validate(*args: Any, **kwargs: Any) -> Any:
        return _validate_device(*_disguised(args), **kwargs)

    @torch.compiler.substitute_in_graph(flex_attention._apply_kernel_options)  # type: ignore[untyped-decorator]
    def apply(*args: Any, **kwargs: Any) -> Any:
        return _apply_kernel_options(*_disguised(args), **kwargs)


def lower_to_triton(query: Any, *arguments: Any) -> Any:
    """Inductor's lowering starts by asking for the query's device. Told of a GPU, it goes on."""

    def once() -> Any:
        del query.get_device
        return _GPU

    query.get_device = once
    return lowerings[torch.ops.higher_order.flex_attention].__wrapped__(query, *arguments)
