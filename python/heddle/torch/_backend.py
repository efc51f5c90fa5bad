"""What Dynamo calls for each graph: chooses the device and Inductor's settings, and compiles."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch
import triton
from torch._dynamo.device_interface import CpuInterface
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.utils._triton import has_triton

from heddle.errors import CompileError
from heddle.torch import _matmuls, _simulated
from heddle.torch._route import Route
from heddle.triton.driver import HeddleDriver

# Each of these would take a kernel past Triton's driver, to a worker or straight to a cubin.
_REQUIRED = {
    "autotune_in_subproc": False,
    "bundle_triton_into_fx_graph_cache": False,
    "compile_threads": 1,
    "cpp_wrapper": False,
    "use_static_cuda_launcher": False,
}


def backend(
    graph: Any,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
) -> Any:
    """`options` are `target`, `matmuls` and Inductor's own."""
    options = dict(options or {})
    simulated = not _uses_gpu(graph, inputs)
    target = options.pop("target", None) or _activated_target(simulated)
    matmuls = bool(options.pop("matmuls", simulated))

    # The wrapper spells out the mode, and checks each option's name and type.
    asked = torch._TorchCompileInductorWrapper(mode, options, None).config
    for key, value in _REQUIRED.items():
        if asked.get(key, value) != value:
            raise CompileError(f"error: Heddle does not support the option {key}={asked[key]!r}")
    settings = _REQUIRED | (_simulated.SETTINGS if simulated else {})
    settings |= (_matmuls.settings() if matmuls else {}) | asked

    # On the simulator results do not come sooner for it, so it tunes only when asked.
    tuned = asked.get("max_autotune", torch._inductor.config.max_autotune)
    route = Route(target, simulated, matmuls, tuned=tuned or not simulated)
    with route.entered():
        # The backward graph is compiled when it is first needed, long after this returns.
        inner = route.entered()(compile_fx_inner)
        decompositions = _simulated.decompositions() if simulated else None
        # Only the releases that can name a region pass a name.
        region = {"compile_region_name": name} if name else {}
        return compile_fx(graph, inputs, inner, settings, decompositions, **region)


def _uses_gpu(graph: Any, inputs: Sequence[Any]) -> bool:
    values = [inputs, [node.meta.get("example_value") for node in graph.graph.nodes]]
    leaves = torch.utils._pytree.tree_leaves(values)
    kinds = {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor)}
    if foreign := kinds - {"cpu", "cuda", "meta"}:
        raise CompileError(f"error: Heddle cannot run tensors on '{min(foreign)}'")
    return "cuda" in kinds


def _activated_target(simulated: bool) -> str | None:
    active = triton.runtime.driver._active
    if isinstance(active, HeddleDriver) and (simulated or active.runs_on_gpu):
        return active.get_current_device().placement.target
    return None


@functools.cache
def _admit_triton_kernels() -> None:
    """Dynamo takes a model's own Triton kernels into its graphs only if some device has Triton."""
    CpuInterface.raise_if_triton_unavailable = staticmethod(lambda device=None: None)
    has_triton.cache_clear()


if hasattr(torch._TorchCompileWrapper, "_dynamo_backend_init"):
    backend._dynamo_backend_init = _admit_triton_kernels  # type: ignore[attr-defined]
else:
    # Older releases have no such hook. They look for a back end named "cpu", and keep the answer.
    with mock.patch.dict(triton.backends.backends, cpu=None):
        has_triton.cache_clear()
        has_triton()
