"""What graphs and benchmarks need of an op that they will not run, or not yet."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


class OpMode(TorchDispatchMode):  # type: ignore[misc]
    """Hands `handle` each op that computes or copies, in compiled graphs too."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def handle(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload) or moves_no_data(op):
            return op(*args, **kwargs or {})
        if op.namespace not in ("aten", "prims"):
            # A custom op's Python runs at once, and its launches and ops each come here.
            with self:
                return op.redispatch(_BACKEND, *args, **kwargs or {})
        with torch._C.DisableTorchFunction():
            return self.handle(op, args, kwargs or {})


_BACKEND = torch.DispatchKeySet(torch.DispatchKey.CPU)


def moves_no_data(op: Any) -> bool:
    name = op.overloadpacket.__name__
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    allocates = op.namespace == "aten" and name.startswith(("empty", "new_empty"))
    return is_view or allocates or name in ("_unsafe_view", "_reinterpret_tensor")


def outline(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The op's results, with their shapes but no values. Raises if the shapes depend on values."""
    originals = {}

    def like(tensor: Any, device: str) -> Any:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)

    def to_meta(tensor: Any) -> Any:
        twin = like(tensor, "meta")
        originals[id(twin)] = tensor
        return twin

    args, kwargs = tree_map_only(torch.Tensor, to_meta, (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = torch.device("meta")
    if "generator" in kwargs:
        kwargs["generator"] = None
    return tree_map_only(
        torch.Tensor,
        lambda result: originals[id(result)] if id(result) in originals else like(result, "cpu"),
        op(*args, **kwargs),
    )
