"""Writes the two libraries that main.c uses: a GPT-2 block from JAX, and a Triton matmul.

python export.py FOLDER [TARGET,TARGET...]
"""

import sys
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
import triton.language as tl

import heddle

WIDTH, HEADS = 64, 4


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * gain + bias


def block(x: Any, weights: list[Any]) -> Any:
    gain1, bias1, w_qkv, b_qkv, w_out, b_out, gain2, bias2, w_up, b_up, w_down, b_down = weights
    batch, length, _ = x.shape
    mixed = layer_norm(x, gain1, bias1) @ w_qkv + b_qkv
    q, k, v = (part.reshape(batch, length, HEADS, -1) for part in jnp.split(mixed, 3, -1))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (WIDTH // HEADS) ** 0.5
    earlier = jnp.arange(length)[:, None] >= jnp.arange(length)
    shares = jax.nn.softmax(jnp.where(earlier, scores, -jnp.inf))
    x += jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(x.shape) @ w_out + b_out
    return x + jax.nn.gelu(layer_norm(x, gain2, bias2) @ w_up + b_up) @ w_down + b_down


@triton.jit
def matmul(a, b, c, m, n, k, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    steps = tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        across, down = start + steps[None, :], start + steps[:, None]
        left = tl.load(a + rows * k + across, (rows < m) & (across < k), 0.0)
        right = tl.load(b + down * n + columns, (down < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


def main(folder: Path, targets: str = "sm_80,sm_90a,gfx942") -> None:
    def floats(*shape: Any) -> Any:
        return jax.ShapeDtypeStruct(shape, jnp.float32)

    def linear(inputs: int, outputs: int) -> list[Any]:
        return [floats(inputs * WIDTH, outputs * WIDTH), floats(outputs * WIDTH)]

    norm = [floats(WIDTH)] * 2
    weights = [*norm, *linear(1, 3), *linear(1, 1), *norm, *linear(1, 4), *linear(4, 1)]
    x = floats(*jax.export.symbolic_shape("batch, length"), WIDTH)
    heddle.export(jax.export.export(jax.jit(block))(x, weights), folder / "libgpt2.so", targets)

    # The example's types are the library's, and what is aligned in it gets a variant of its own.
    halves, singles = (triton.MockTensor(np.dtype(kind)) for kind in ("float16", "float32"))
    heddle.triton.export(
        matmul,
        folder / "libkernels.so",
        examples=[(halves, halves, singles, 1024, 1024, 1024)],
        grid=lambda meta: [triton.cdiv(meta[size], meta["BLOCK"]) for size in "mn"],
        target=targets,
        BLOCK=64,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
