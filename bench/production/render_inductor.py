"""Has the installed PyTorch write its templates' kernels for an H100, which need not be there.

Inductor lowers each op on tensors without data, up to where it would time its choices.
"""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import h100
import torch
from attention_launches import SCALE
from inductor_launches import BLOCK, attention_sizes, file_stem, matmul_sizes
from torch._higher_order_ops.flex_attention import flex_attention, flex_attention_backward
from torch._inductor import config
from torch._inductor.graph import GraphLowering
from torch._inductor.select_algorithm import AlgorithmSelectorCache
from torch._inductor.virtualized import V
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn.attention.flex_attention import _apply_kernel_options

import heddle

Operand = tuple[Sequence[int], Any]


class Choices(BaseException):
    """It ends the lowering. Inductor would wrap an `Exception`."""


def choices_for(function: Callable[..., Any], operands: Sequence[Operand]) -> list[Any]:
    def stop(_: object, name: str, choices: list[Any], *args: Any, **keywords: Any) -> None:
        raise Choices(*choices)

    with (
        heddle.triton.activate("sm_90a", "sim"),
        mock.patch.multiple(torch.cuda, create=True, **h100.TORCH_CUDA),
        mock.patch.object(AlgorithmSelectorCache, "__call__", stop),
        config.patch(max_autotune_gemm=True, max_autotune_gemm_backends="TRITON"),
        FakeTensorMode(allow_non_fake_inputs=True) as mode,
    ):
        inputs = [torch.empty(shape, dtype=dtype, device="cuda") for shape, dtype in operands]
        traced = make_fx(function, tracing_mode="fake")(*inputs)
        graph = GraphLowering(traced, example_inputs=inputs, shape_env=ShapeEnv())
        try:
            with V.set_fake_mode(mode), V.set_graph_handler(graph):
                graph.run(*inputs)
        except Choices as choices:
            return list(choices.args)
    raise RuntimeError("Inductor chose no template")


def matmul(large: bool) -> Any:
    m, n, k = matmul_sizes(large)
    choices = choices_for(
        lambda a, b: a @ b.T, [((m, k), torch.bfloat16), ((n, k), torch.bfloat16)]
    )
    return next(
        choice for choice in choices if choice.info_dict()["tile_shape"] == "(128, 64, 256)"
    )


def attention(backward: bool, large: bool) -> Any:
    batch, heads, groups, length = attention_sizes(large)
    q, k = (((batch, count, length, 128), torch.bfloat16) for count in (heads, groups))
    lse = ((batch, heads, length), torch.float32)
    blocks = length // BLOCK
    lists = [((1, 1, blocks), torch.int32), ((1, 1, blocks, blocks), torch.int32)] * 4

    def function(*tensors: Any) -> Any:
        operands, listed = tensors[: -len(lists)], tensors[-len(lists) :]
        mask = (length, length, *listed, *[None] * 4, BLOCK, BLOCK, lambda b, h, m, n: m >= n)
        rest = (mask, SCALE, _apply_kernel_options(*operands[:3], True, None))
        if not backward:
            return flex_attention(*operands, lambda score, b, h, m, n: score, *rest)
        return flex_attention_backward(
            *(*operands, None, lambda score, b, h, m, n: score),
            *(lambda score, b, h, m, n, gradient: [gradient, *[None] * 4], *rest),
        )

    [choice] = choices_for(function, [q, k, k, *([q, lse, q] if backward else []), *lists])
    return choice


def render(folder: Path) -> None:
    folder.mkdir()
    for large in (False, True):
        for name, choice in {
            "matmul": matmul(large),
            "attention": attention(False, large),
            "attention_backward": attention(True, large),
        }.items():
            request, path = choice.bmreq, folder / file_stem(name, large)
            shutil.copy(request.module_path, path.with_suffix(".py"))
            launch = {
                "kernel": request.kernel_name,
                "grid": request.extra_args,
                "options": {"num_warps": request.num_warps, "num_stages": request.num_stages},
            }
            path.with_suffix(".json").write_text(json.dumps(launch))
