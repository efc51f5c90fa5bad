"""Programs that JAX exported, with its results. HEDDLE_JAX_FILES names their folder."""

import os
from pathlib import Path

import code_objects
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import heddle

FOLDER = Path(os.environ.get("HEDDLE_JAX_FILES", "none"))
MOST_LAUNCHES = {"softmax": 1, "layernorm": 1, "attention": 1, "mlp": 2, "conv": 2, "embed": 1}
MOST_LAUNCHES |= {"gpt2": 7}

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="HEDDLE_JAX_FILES is not set")


def load(name):
    saved = np.load(FOLDER / f"{name}.npz")
    dtype = "bfloat16" if "bf16" in name else None
    arrays = [saved[f"in{index}"] for index in range(len(saved) - 1)] + [saved["out"]]
    *inputs, out = [array.astype(dtype or array.dtype) for array in arrays]
    return inputs, out


@pytest.mark.parametrize("name", sorted(path.name for path in FOLDER.glob("*.mlir")))
def test_matches_jax(run_all, name):
    inputs, expected = load(name.split(".")[0])
    run_all.check(run_all.compile(FOLDER / name)(*inputs), expected)
    assert run_all.counters["launches"] <= MOST_LAUNCHES[name.split(".")[0].split("_")[0]]
    if run_all.target.startswith("gfx"):
        binary = heddle.emit(FOLDER / name, "binary", run_all.target, fallbacks=False)
        assert code_objects.read(binary, run_all.target)


def gpt2_block(
    x, scale1, shift1, qkv, qkv_bias, out, out_bias, scale2, shift2, up, up_bias, down, down_bias
):
    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)

    parts = jnp.split((norm(x) * scale1 + shift1) @ qkv + qkv_bias, 3, -1)
    heads = [part.reshape(*x.shape[:2], 4, 16) for part in parts]
    x = x + jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ out + out_bias
    return x + jax.nn.gelu((norm(x) * scale2 + shift2) @ up + up_bias) @ down + down_bias


def test_the_symbolic_block_at_other_shapes(run_both):
    (_, *weights), _ = load("gpt2_block_symbolic")
    program = run_both.compile(FOLDER / "gpt2_block_symbolic.mlir")
    for shape in [(1, 1), (3, 7), (1, 127), (2, 64), (5, 31)]:
        x = run_both.random(*shape, 64)
        run_both.check(program(x, *weights), jax.jit(gpt2_block)(x, *weights))
