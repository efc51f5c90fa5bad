"""Makes Inductor treat CPU tensors as it would a GPU's, so that the simulator gets like kernels."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._inductor import compile_fx, config, graph
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.runtime.benchmarking import Benchmarker
from torch._inductor.runtime.hints import DeviceProperties

from heddle.errors import CompileError
from heddle.triton import _timing

# Older releases have only the second name, which newer ones warn of.
_BENCHMARK_FUSION = (
    "benchmark_template_fusion"
    if hasattr(config, "benchmark_template_fusion")
    else "benchmark_epilogue_fusion"
)

SETTINGS = {
    "cpu_backend": "triton",
    # These weigh the time of PyTorch's own CPU kernels, or rewrite graphs to call them.
    _BENCHMARK_FUSION: False,
    "layout_optimization": False,
    "pattern_matcher": False,
    "shape_padding": False,
}


def decompositions() -> dict[Any, Any]:
    """Inductor adds a convolution's bias apart only on GPUs, though its template has none."""
    return {**select_decomp_table(), torch.ops.aten.convolution.default: _add_bias_apart}


def _add_bias_apart(x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    return torch.convolution(x, weight, None, *rest) + bias.view(-1, *[1] * (weight.dim() - 2))


def replacements(warp_size: int, multiprocessors: int) -> Iterator[tuple[object, str, object]]:
    """What a route puts in place of Inductor's own functions."""
    chip = DeviceProperties.create(torch.device("cpu"))._replace(
        warp_size=warp_size, multi_processor_count=multiprocessors
    )
    yield DeviceProperties, "create", staticmethod(lambda device: chip)
    yield Benchmarker, "benchmark_cpu", _estimate
    # Kernels take their inputs to be aligned, and any other is copied first. One with no
    # dimensions is passed by value.
    yield graph, "should_assume_input_aligned", lambda tensor: tensor.dim() > 0
    yield compile_fx, "get_input_idxs_to_check", _tensors_among
    flex = importlib.import_module("torch._inductor.kernel.flex.flex_attention")
    yield flex, "lower_cpu", _refuse_flex_attention


def _estimate(benchmarker: object, call: Callable[[], object], **_: object) -> float:
    return _timing.milliseconds_of(call)


def _tensors_among(inputs: list[object], static: object) -> list[int]:
    return [index for index, value in enumerate(inputs) if isinstance(value, torch.Tensor)]


def _refuse_flex_attention(*_: object) -> None:
    raise CompileError("error: on CPU tensors, Inductor writes flex_attention in C++, not Triton")
