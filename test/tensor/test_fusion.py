"""What becomes one kernel, and that it is still right."""

import jax
import jax.numpy as jnp
import pytest


def layer_norm(x, scale, shift):
    wide = x.astype("float32")
    normal = (wide - wide.mean(-1, keepdims=True)) * jax.lax.rsqrt(
        wide.var(-1, keepdims=True) + 1e-5
    )
    return (normal * scale + shift).astype(x.dtype)


def test_elementwise_with_broadcasts_and_movement(run):
    def function(x, row, column):
        moved = jnp.pad(x[1:, ::-1], ((0, 1), (0, 0)), constant_values=3) * row
        return jnp.concatenate([jnp.tanh(moved), moved + column[:, None]], 1).reshape(2, -1)

    run(function, run.random(38, 51), run.random(51), run.random(38), launches=1)


@pytest.mark.parametrize("shape", [(200, 136), (3, 40, 72), (2, 63, 65)])
def test_transpose_moves_whole_sectors(run, shape):
    x = run.random(*shape)
    run(lambda x: jnp.swapaxes(x, -1, -2) * 2, x, launches=1)
    assert run.counters["global_sectors"] < 3.5 * x.nbytes / 32


@pytest.mark.parametrize("shape", [(5, 1), (70, 7), (3, 1000), (2, 4096), (2, 20011)])
def test_softmax_is_one_kernel(run, shape):
    run(jax.nn.softmax, run.random(*shape), launches=1)


def test_a_row_that_fits_is_read_once(run):
    x = run.random(4, 2048)
    run(jax.nn.softmax, x)
    assert run.counters["global_sectors"] == 2 * x.nbytes / 32


def test_softmax_along_columns(run):
    run(lambda x: jax.nn.softmax(x, 1), run.random(2, 50, 70), launches=1)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layer_norm_is_one_kernel_through_reshapes(run, dtype):
    def function(x, scale, shift):
        return layer_norm(x.reshape(-1, 96), scale, shift).reshape(x.shape) + x

    run(function, run.random(3, 7, 96, dtype=dtype), run.random(96), run.random(96), launches=1)


def test_prologue_and_epilogue(run_both):
    def function(x, packed, scale, bias):
        weights = packed.astype("float16") * scale
        product = jnp.dot(x, weights, preferred_element_type="float32")
        return jax.nn.gelu(product + bias).astype("float16").T

    run = run_both
    scale = run.random(72, dtype="float16") / 512
    args = run.random(70, 100, dtype="float16"), run.random(100, 72, dtype="int8"), scale
    run(function, *args, run.random(72), launches=1)
    assert run.counters["matrix_flops"]


def test_an_activation_ends_a_product_and_does_not_start_the_next(run):
    def function(x, w, v):
        return jax.nn.silu(x @ w) @ v

    run(function, run.random(40, 24), run.random(24, 56), run.random(56, 8), launches=2)
    first, second = run.tile().split("func.func")[1:3]
    assert "math.exp" in first
    assert "math.exp" not in second


def test_results_of_one_shape_share_a_kernel(run):
    def adam(weights, gradient, first, second):
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second**2 + 0.01 * gradient**2
        return weights - first / (jnp.sqrt(second) + 1), first, second

    args = [run.random(32, 64) for _ in range(4)]
    run(adam, *args, launches=1)
    assert run.counters["global_sectors"] == 7 * args[0].nbytes / 32
    run(lambda x, w: (y := x @ w.T, jnp.tanh(y / 8), y.T), *args[:2], launches=2)


def test_a_loss_stores_no_probabilities(run):
    def loss(logits, labels):
        return jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    logits = run.random(24, 1000)
    run(loss, logits, abs(run.random(24, dtype="int32")))
    assert run.counters["peak_device_bytes"] < 1.1 * logits.nbytes


def test_a_repeated_stencil_does_not_grow_exponentially(run):
    def function(x):
        for _ in range(24):
            x = (x[:-1] + x[1:]) * 0.5
        return x

    run(function, run.random(300))
    assert run.tile().count("tile.load") < 100


def test_equal_kernels_are_compiled_once(run):
    def function(x, weights):
        for w in weights:
            x = jnp.tanh(x @ w)
        return x

    weights = [run.random(32, 32) / 6 for _ in range(5)]
    run.text = run.source(function, x := run.random(16, 32), weights)
    run.check(run.compile(run.text)(x, *weights), function(x, weights))
    assert (run.counters["launches"], run.tile().count("tile.kernel")) == (5, 1)
