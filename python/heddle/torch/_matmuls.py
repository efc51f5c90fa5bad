"""Narrows Inductor's choices for a product or a convolution to those that Heddle compiles."""

from typing import Any

from torch._inductor import config
from torch._inductor.select_algorithm import TritonTemplateCaller


def settings() -> dict[str, Any]:
    """Older releases have no templates for a convolution's gradients."""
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
