"""Inductor's settings, and its choices for a matmul or a convolution, as Heddle needs them."""

from typing import Any

import torch
from torch._inductor import config
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.select_algorithm import TritonTemplateCaller

# Each of these would take a kernel past Triton's driver, to a worker or straight to a cubin.
REQUIRED = {
    "autotune_in_subproc": False,
    "bundle_triton_into_fx_graph_cache": False,
    "compile_threads": 1,
    "cpp_wrapper": False,
    "use_static_cuda_launcher": False,
}

# Older releases have only the second name, which newer ones warn of.
_BENCHMARK_FUSION = (
    "benchmark_template_fusion"
    if hasattr(config, "benchmark_template_fusion")
    else "benchmark_epilogue_fusion"
)

# For CPU tensors, so that the simulator gets kernels like a GPU's.
ON_SIMULATOR = {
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


def for_matmuls() -> dict[str, Any]:
    """Offers Triton's templates. Older releases have none for a convolution's gradients."""
    ops = ("gemm", "conv", "conv_bwd_input", "conv_bwd_weight")
    names = [f"max_autotune_{op}_backends" for op in ops]
    known = {name: "ATEN,TRITON" for name in names if hasattr(config, name)}
    return {"max_autotune_gemm": True, **known}


def only_triton(choices: list[Any]) -> list[Any]:
    """PyTorch keeps the op only if there is no template for it, as for f64."""
    return [choice for choice in choices if isinstance(choice, TritonTemplateCaller)] or choices


def only_one(choices: list[Any]) -> list[Any]:
    """A template of middling size. To rank them, each would have to be compiled."""
    choices = only_triton(choices)
    return [choices[len(choices) // 2]] if choices else []
