"""`jax.debug.print` and every callback lower as on the CPU, to a call that names a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jax._src import callback, checkify, debugging, xla_bridge
from jax._src.interpreters import mlir

from heddle._patching import Patches
from heddle.jax import PLATFORM


def register(patches: Patches) -> None:
    patches.wrap(callback, "emit_python_callback", _emit, "ctx")
    on_cpu = mlir._platform_specific_lowerings["cpu"]
    for module in (debugging, checkify):
        for primitive in on_cpu.keys() & {x for x in vars(module).values() if _is_primitive(x)}:
            mlir._platform_specific_lowerings[PLATFORM][primitive] = on_cpu[primitive]


def _is_primitive(value: object) -> bool:
    return isinstance(value, debugging.core.Primitive)


def _emit(stock: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
    if tuple(ctx.module_context.platforms) == (PLATFORM,):
        cpu = xla_bridge.get_backend("cpu")
        ctx = ctx.replace(
            module_context=ctx.module_context.replace(platforms=("cpu",), backend=cpu)
        )
    return stock(ctx, *args, **kwargs)
