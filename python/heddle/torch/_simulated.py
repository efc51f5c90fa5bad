"""Inductor's settings for CPU tensors, under which the simulator gets kernels like a GPU's."""

from typing import Any

import torch
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table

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
