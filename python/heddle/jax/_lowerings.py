"""Which of JAX's lowerings each primitive takes on Heddle.

One that is not named here takes the rule that JAX has for any platform. That is the best one for
convolutions, scans, scatters and random numbers, where the others work around limits of XLA's.
"""

import importlib
from collections.abc import Callable
from typing import Any

from jax._src import callback, checkify, debugging, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lax import lax, linalg

from heddle._compiler import chip
from heddle._patching import Patches
from heddle.jax import PLATFORM

# The compiler has a routine for each call to a solver, where the rule for any platform is a loop
# on the host, or is missing. CUDA's rules come first, since the CPU's load SciPy.
_SOLVERS = {
    "cuda": """cholesky eigh geqrf householder_product lu lu_pivots_to_permutation ormqr svd
        tridiagonal tridiagonal_solve""",
    "cpu": "eig geqp3 hessenberg schur",
}
_PALLAS = "jax._src.pallas.pallas_call"


def register(patches: Patches) -> None:
    rules = mlir._platform_specific_lowerings
    for platform, names in _SOLVERS.items():
        for name in names.split():
            if (primitive := getattr(linalg, f"{name}_p", None)) in rules[platform]:
                rules[PLATFORM][primitive] = rules[platform][primitive]
    # `jax.debug.print` and every callback lower as on the CPU, to a call that names a function.
    patches.wrap(callback, "emit_python_callback", _emit_callback, "ctx")
    for value in (*vars(debugging).values(), *vars(checkify).values()):
        if isinstance(value, debugging.core.Primitive) and value in rules["cpu"]:
            rules[PLATFORM][value] = rules["cpu"][value]
    _choose(lax.ragged_dot_general_p, _ragged_dot)
    patches.after_import(
        _PALLAS, lambda: _choose(importlib.import_module(_PALLAS).pallas_call_p, _pallas_call)
    )


def _choose(primitive: Any, rule: Any) -> None:
    mlir._platform_specific_lowerings[PLATFORM][primitive] = mlir.LoweringRuleEntry(rule, True)


def _rule(primitive: Any, platform: str = "") -> Any:
    rules = mlir._platform_specific_lowerings[platform] if platform else mlir._lowerings
    return rules[primitive].rule


def _emit_callback(stock: Callable[..., Any], ctx: Any, *args: Any, **kwargs: Any) -> Any:
    if tuple(ctx.module_context.platforms) == (PLATFORM,):
        cpu = xla_bridge.get_backend("cpu")
        ctx = ctx.replace(
            module_context=ctx.module_context.replace(platforms=("cpu",), backend=cpu)
        )
    return stock(ctx, *args, **kwargs)


def _ragged_dot(ctx: Any, *args: Any, **params: Any) -> Any:
    """A grouped matmul where the compiler has one, and else a dense matmul with a mask."""
    is_grouped = ctx.avals_in[2].ndim == 1 and isinstance(params["precision"], tuple | None)
    return _rule(lax.ragged_dot_general_p, "cuda" if is_grouped else "")(ctx, *args, **params)


def _pallas_call(ctx: Any, *args: Any, **params: Any) -> Any:
    """On the Triton back end, with the math library of the target's vendor."""
    if not params["interpret"]:
        from jax._src.pallas.triton import core

        params["compiler_params"] = params["compiler_params"] or core.CompilerParams()
        target = ctx.module_context.get_backend().devices()[0].target
        ctx = ctx.replace(platforms=(chip(target).platform.replace("hip", "rocm"),))
    return _rule(importlib.import_module(_PALLAS).pallas_call_p)(ctx, *args, **params)
