"""Three of the hand-written workloads as tensor programs, at whole tiles and at odd sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import kernels
import shapes
import torch
import torch.nn.functional as F
from launch import Launch, poisoned

MATMUL = """
!a = tensor<{m}x{k}xf16>
!b = tensor<{k}x{n}xf16>
!c = tensor<{m}x{n}xf16>
func.func @main(%a: !a, %b: !b) -> !c STRATEGY {{
  %zero = arith.constant dense<0.0> : !c
  %c = linalg.matmul ins(%a, %b : !a, !b) outs(%zero : !c) -> !c
  return %c : !c
}}"""

# From %scores to %weights, along the last dimension.
SOFTMAX_STEPS = """
  %lowest = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %top = stablehlo.reduce(%scores init: %lowest) applies stablehlo.maximum
      across dimensions = [{last}] : (!wide, tensor<f32>) -> !rows
  %tops = stablehlo.broadcast_in_dim %top, dims = {others} : (!rows) -> !wide
  %shifted = stablehlo.subtract %scores, %tops : !wide
  %powers = stablehlo.exponential %shifted : !wide
  %sum = stablehlo.reduce(%powers init: %zero) applies stablehlo.add
      across dimensions = [{last}] : (!wide, tensor<f32>) -> !rows
  %sums = stablehlo.broadcast_in_dim %sum, dims = {others} : (!rows) -> !wide
  %quotients = stablehlo.divide %powers, %sums : !wide
  %weights = stablehlo.convert %quotients : (!wide) -> !narrow"""

SOFTMAX = """
!narrow = tensor<{rows}x{columns}xf16>
!wide = tensor<{rows}x{columns}xf32>
!rows = tensor<{rows}xf32>
func.func @main(%x: !narrow) -> !narrow STRATEGY {{
  %scores = stablehlo.convert %x : (!narrow) -> !wide{softmax}
  return %weights : !narrow
}}"""

ATTENTION = """
!heads = tensor<{heads}x{length}x{dim}xf16>
!narrow = tensor<{heads}x{length}x{length}xf16>
!wide = tensor<{heads}x{length}x{length}xf32>
!places = tensor<{heads}x{length}x{length}xi32>
!mask = tensor<{heads}x{length}x{length}xi1>
!rows = tensor<{heads}x{length}xf32>
func.func @main(%q: !heads, %k: !heads, %v: !heads) -> !heads STRATEGY {{
  %dots = stablehlo.dot_general %q, %k, batching_dims = [0] x [0],
      contracting_dims = [2] x [2] : (!heads, !heads) -> !wide
  %scale = stablehlo.constant dense<{scale}> : !wide
  %scaled = stablehlo.multiply %dots, %scale : !wide
  %query = stablehlo.iota dim = 1 : !places
  %key = stablehlo.iota dim = 2 : !places
  %seen = stablehlo.compare GE, %query, %key : (!places, !places) -> !mask
  %hidden = stablehlo.constant dense<0xFF800000> : !wide
  %scores = stablehlo.select %seen, %scaled, %hidden : !mask, !wide{softmax}
  %out = stablehlo.dot_general %weights, %v, batching_dims = [0] x [0],
      contracting_dims = [2] x [1] : (!narrow, !heads) -> !heads
  return %out : !heads
}}"""


@dataclass(frozen=True)
class TensorProgram:
    text: str
    # The hand-written kernel. Its first `output` arguments are the program's.
    launch: Launch
    # The same tiles as that kernel's.
    strategy: dict[str, int]
    # The same function, as PyTorch's library does it, as plain PyTorch, and given the `jax` module.
    library: Callable[..., torch.Tensor]
    in_torch: Callable[..., torch.Tensor]
    in_jax: Callable[..., Any]

    @property
    def inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(self.launch.args[: self.launch.output])

    def source(self, pinned: bool) -> str:
        fields = ", ".join(f"{name} = {value}" for name, value in self.strategy.items())
        attributes = f"attributes {{fused.strategy = {{{fields}}}}}"
        return self.text.replace("STRATEGY", attributes if pinned else "")


def matmul(sizes: tuple[int, int, int] | None, large: bool, device: str) -> TensorProgram:
    m, n, k = sizes or ((8192, 8192, 8192) if large else (256, 384, 1024))
    launch = shapes.matmul((m, n, k, 128, 128, 64, 4, 4), large=True, device=device)
    strategy = {"rows": 128, "columns": 128, "depth": 64, "warps": 4, "stages": 4, "splits": 1}
    text = MATMUL.format(m=m, n=n, k=k)
    return TensorProgram(text, launch, strategy, torch.matmul, torch.matmul, lambda _, a, b: a @ b)


def softmax(large: bool, device: str) -> TensorProgram:
    rows, columns = 32768 if large else 5, 4096
    x = torch.randn(rows, columns, device=device).half()
    launch = Launch(
        kernels.softmax,
        (rows,),
        (x, poisoned(rows, columns, like=x), columns, columns),
        {"BLOCK": columns},
        1,
        lambda: x.double().softmax(1),
        4e-3,
        {"num_warps": 8},
    )
    steps = SOFTMAX_STEPS.format(last=1, others=[0])
    return TensorProgram(
        SOFTMAX.format(rows=rows, columns=columns, softmax=steps),
        launch,
        {"rows": 1, "columns": columns, "depth": columns, "warps": 8},
        partial(torch.softmax, dim=1),
        lambda x: x.float().softmax(1).half(),
        lambda jax, x: jax.nn.softmax(x.astype("float32")).astype(x.dtype),
    )


def attention(dim: int, warps: int, large: bool, device: str) -> TensorProgram:
    # The peers that store the scores must have room for them.
    heads, length = (32, 4096) if large else (2, 512)
    launch = shapes.attention((heads, length, dim, 128, 64, warps, 3), large=True, device=device)

    def in_torch(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]

    def in_jax(jax: Any, *qkv: Any) -> Any:
        by_position = (array.swapaxes(0, 1) for array in qkv)
        return jax.nn.dot_product_attention(*by_position, is_causal=True).swapaxes(0, 1)

    steps = SOFTMAX_STEPS.format(last=2, others=[0, 1])
    text = ATTENTION.format(heads=heads, length=length, dim=dim, scale=dim**-0.5, softmax=steps)
    strategy = {"rows": 128, "columns": dim, "depth": 64, "warps": warps, "stages": 3}
    return TensorProgram(text, launch, strategy, in_torch, in_torch, in_jax)


PROGRAMS: dict[str, Callable[[bool, str], TensorProgram]] = {
    "matmul": partial(matmul, None),
    "softmax": softmax,
    "attention_64": partial(attention, 64, 4),
    "attention_128": partial(attention, 128, 8),
    "matmul_1000": partial(matmul, (1000, 1000, 1000)),
    "matmul_999": partial(matmul, (999, 1001, 1003)),
}
