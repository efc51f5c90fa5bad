"""Narrows Inductor's choices for a product or a convolution to those that Heddle compiles."""

import ast
from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.select_algorithm import TritonTemplateCaller
from torch._inductor.virtualized import V


def decompositions() -> dict[Any, Any]:
    """Inductor adds a convolution's bias apart only on GPUs, though its template has none."""
    return {**select_decomp_table(), torch.ops.aten.convolution.default: _add_bias_apart}


def _add_bias_apart(x: Any, weight: Any, bias: Any, *rest: Any) -> Any:
    if bias is None:
        return NotImplemented
    return torch.convolution(x, weight, None, *rest) + bias.view(-1, *[1] * (weight.dim() - 2))


def only_triton(choices: list[Any]) -> list[Any]:
    """PyTorch keeps the op only if there is no template for it, as for f64."""
    return [choice for choice in choices if isinstance(choice, TritonTemplateCaller)] or choices


def least_work(choices: list[Any]) -> list[Any]:
    """One template, by estimate: simulating each would cost many runs of the model."""
    choices = only_triton(choices)
    if not choices or not isinstance(choices[0], TritonTemplateCaller):
        return choices[:1]
    return [min(choices, key=_work)]


def _work(choice: Any) -> float:
    """Multiply-adds and loads for each step in k, padding included."""
    info = choice.info_dict()
    block_m, _, block_n = ast.literal_eval(info["tile_shape"])
    size = V.graph.sizevars.optimization_hints(choice.layout.size)
    if len(size) not in (2, 3) or min(block_m, block_n) < 0:
        return 0
    blocks = -(-size[-2] // block_m) * -(-size[-1] // block_n)
    # An element that is loaded passes through shared memory, to each warp that needs it.
    return float(blocks * (block_m * block_n + info["num_warps"] * (block_m + block_n)))
