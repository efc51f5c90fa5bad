"""Narrows Inductor's choices for a product or a convolution to those that Heddle compiles."""

import ast
from typing import Any

from torch._inductor import config
from torch._inductor.select_algorithm import TritonTemplateCaller
from torch._inductor.virtualized import V


def settings() -> dict[str, Any]:
    """Older releases have no templates for a convolution's gradients."""
    ops = ("gemm", "conv", "conv_bwd_input", "conv_bwd_weight")
    names = [f"max_autotune_{op}_backends" for op in ops]
    known = {name: "ATEN,TRITON" for name in names if hasattr(config, name)}
    return {"max_autotune_gemm": True, **known}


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
