"""What Dynamo calls for each graph: chooses the device and Inductor's settings, and compiles."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._inductor.compile_fx import compile_fx, compile_fx_inner

import heddle
from heddle.errors import CompileError
from heddle.torch import _flex, _internals, _settings
from heddle.torch._route import Route
from heddle.triton.driver import active_driver

# Dynamo traces before it calls a back end, so these must be done by the time that one is named.
_internals.admit_triton_kernels()
_flex.admit_gradients()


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
    target = options.pop("target", None)
    active = active_driver()
    if not target and active and (simulated or active.runs_on_gpu):
        target = active.placement.target
    matmuls = bool(options.pop("matmuls", simulated))

    # The wrapper spells out the mode, and checks each option's name and type.
    asked = torch._TorchCompileInductorWrapper(mode, options, None).config
    for key, value in _settings.REQUIRED.items():
        if asked.get(key, value) != value:
            raise CompileError(f"error: Heddle does not support the option {key}={asked[key]!r}")
    settings = _settings.REQUIRED | (_settings.ON_SIMULATOR if simulated else {})
    settings |= (_settings.for_matmuls() if matmuls else {}) | asked

    # Tuning does not make a simulation faster, so the simulator tunes only when asked.
    tuned = asked.get("max_autotune", torch._inductor.config.max_autotune)
    route = Route(target, simulated, matmuls, tuned=tuned or not simulated)
    with route.entered():
        # The backward graph is compiled when it is first needed, long after this returns.
        inner = route.entered()(compile_fx_inner)
        decompositions = _settings.decompositions() if simulated else None
        # Only the releases that can name a region pass a name.
        region = {"compile_region_name": name} if name else {}
        compiled = compile_fx(graph, inputs, inner, settings, decompositions, **region)
    if heddle.simulator._is_cuda:
        from heddle._cuda import tensors

        return tensors.as_compiled_graph(compiled)
    return compiled


def in_place_of_inductor(graph: Any, inputs: Sequence[Any], **keywords: Any) -> Any:
    """The default under `python -m heddle`. Matmuls stay PyTorch's, as they do on a GPU."""
    options = keywords.pop("options", None) or {}
    if heddle.simulator._is_cuda or _uses_gpu(graph, inputs):
        return backend(graph, inputs, options={"matmuls": False} | options, **keywords)
    return torch._TorchCompileInductorWrapper(keywords.get("mode"), options, None)(graph, inputs)


def _uses_gpu(graph: Any, inputs: Sequence[Any]) -> bool:
    values = [inputs, [node.meta.get("example_value") for node in graph.graph.nodes]]
    leaves = torch.utils._pytree.tree_leaves(values)
    kinds = {leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor)}
    if foreign := kinds - {"cpu", "cuda", "meta"}:
        raise CompileError(f"error: Heddle cannot run tensors on '{min(foreign)}'")
    return "cuda" in kinds
