"""The benchmark's kernels and tensor programs, at sizes that no tile divides."""

import hivm
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from workloads import WORKLOADS

import heddle

thorough = pytest.mark.thorough
QUICK = ["softmax", "transpose", "linear_gelu", "attention_64"]


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=thorough) for name in WORKLOADS]
)
def test_workload(launch, name):
    torch.manual_seed(0)
    case = WORKLOADS[name](False, "cpu")
    text = launch(case.kernel, case.grid, *case.args, **case.constants)
    case.check()
    # Only a scatter needs a loop over its elements.
    assert ("ExtractedLoadOrStore" in text) == (name == "histogram_atomic")
    assert "math." not in text


def gpt2_block(x, scale, shift, qkv, qkv_bias, out, up, up_bias, down):
    def norm(x):
        centred = x - x.mean(-1, keepdims=True)
        return centred / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + shift

    parts = jnp.split(norm(x) @ qkv + qkv_bias, 3, -1)
    heads = [part.reshape(*x.shape[:2], -1, min(64, x.shape[2] // 2)) for part in parts]
    x = x + jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ out
    return x + jax.nn.gelu(norm(x) @ up + up_bias) @ down


def block_inputs(batch, length, width):
    shapes = [(batch, length, width), (width,), (width,), (width, 3 * width), (3 * width,)]
    shapes += [(width, width), (width, 4 * width), (4 * width,), (4 * width, width)]
    random = np.random.default_rng(0)
    return [
        random.standard_normal(shape, np.float32)
        / np.float32(shape[0] if len(shape) == 2 else 1) ** 0.5
        for shape in shapes
    ]


def check_program(function, inputs, folder):
    text = heddle.emit(jax.jit(function).lower(*inputs), "asm", "ascend910b").decode()
    hivm.through_every_stage(text)
    [result] = hivm.Kernels(text, folder).call(*inputs)
    np.testing.assert_allclose(result, jax.jit(function)(*inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "sizes", [(2, 37, 48), pytest.param((1, 77, 768), marks=thorough)], ids=str
)
def test_a_gpt2_block(tools, tmp_path, sizes):
    check_program(gpt2_block, block_inputs(*sizes), tmp_path)


@thorough
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_gpt2_block_of_full_size_fits_the_buffers(tools, dtype):
    inputs = [jax.ShapeDtypeStruct(x.shape, dtype) for x in block_inputs(8, 1024, 768)]
    text = heddle.emit(jax.jit(gpt2_block).lower(*inputs), "asm", "ascend910b").decode()
    assert "mma_tile" in hivm.through_every_stage(text)


@thorough
def test_a_gpt2_block_of_any_length(tools, tmp_path):
    x, *weights = block_inputs(3, 21, 64)
    any_size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, length, 64"), x.dtype)
    exported = jax.export.export(jax.jit(gpt2_block))(any_size, *weights)
    text = heddle.emit(exported, "asm", "ascend910b").decode()
    hivm.through_every_stage(text)
    [result] = hivm.Kernels(text, tmp_path).call(x, *weights)
    np.testing.assert_allclose(result, gpt2_block(x, *weights), rtol=1e-4, atol=1e-4)


PROGRAMS = {
    "long rows": (lambda x: jax.nn.softmax(x), [(3, 15001)]),
    "columns": (lambda x: x.sum(0), [(301, 77)]),
    "total": (lambda x: jnp.abs(x).max(), [(200003,)]),
    "transpose": (lambda x, y: x.T + y, [(131, 70), (70, 131)]),
    "running sums": (lambda x: jnp.cumsum(x, 1), [(5, 333)]),
    "batches": (lambda x, y: jax.nn.relu(x @ y), [(3, 33, 70), (3, 70, 45)]),
    "convolution": (lambda x, y: jax.lax.conv(x, y, (1, 1), "SAME"), [(2, 5, 9, 11), (7, 5, 3, 3)]),
    "padding": (lambda x: jnp.pad(x[:, ::-1], ((1, 2), (3, 4))), [(19, 23)]),
}


@thorough
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(tools, tmp_path, name):
    function, shapes = PROGRAMS[name]
    random = np.random.default_rng(0)
    check_program(function, [random.standard_normal(each, np.float32) for each in shapes], tmp_path)
