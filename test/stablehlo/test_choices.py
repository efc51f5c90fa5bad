"""Where the specification leaves a choice, the result is XLA's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from programs import whole

import heddle


def agree(function, *args):
    jitted = jax.jit(function)
    result = heddle.compile(jitted.lower(*args), "sm_90a", "sim")(*args)
    jax.tree.map(np.testing.assert_array_equal, result, jitted(*args))


@pytest.mark.parametrize("scatter", [lax.scatter, lax.scatter_add, lax.scatter_max])
@pytest.mark.parametrize("count", [1, 7, 90])
@pytest.mark.parametrize("window_dims", [(1, 2), (0, 1), (0, 2)])
def test_scattered_windows_apply_whole_and_one_after_another(rng, scatter, count, window_dims):
    shape = [3, 4]
    shape.insert(3 - sum(window_dims), count)
    numbers = lax.ScatterDimensionNumbers(window_dims, (1,), (2, 0, 1))
    starts = rng.integers(-1, [7, 6, 2], (count, 3), np.int32)
    starts[0] = 6, 1, 0
    agree(
        lambda x, at, updates: scatter(x, at, updates, numbers, mode="drop"),
        whole(rng, 7, 2, 9),
        starts,
        whole(rng, *shape),
    )


def test_windows_that_never_overlap_are_dropped_whole_too(rng):
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    agree(
        lambda x, at, rows: lax.scatter(x, at, rows, numbers, unique_indices=True, mode="drop"),
        whole(rng, 16),
        np.int32([[-2], [4], [13], [2**31 - 1], [-(2**31)]]),
        whole(rng, 5, 4),
    )


def test_the_gradient_of_a_filling_gather(rng):
    def loss(x, starts, weights):
        numbers = lax.GatherDimensionNumbers((1,), (), (0,))
        return (lax.gather(x, starts, numbers, (4,), mode="fill", fill_value=0) * weights).sum()

    agree(jax.grad(loss), whole(rng, 8), np.int32([[1], [6], [-1], [4]]), whole(rng, 4, 4))


@pytest.mark.parametrize(("padding", "dilation"), [((2, 2), 1), ((0, 0), 2), ((1, 0), 3)])
def test_a_window_s_padding_counts_for_nothing(rng, padding, dilation):
    def function(x, first):
        return [
            lax.reduce_window(x, start, lambda a, b: a + b, (3,), (1,), [padding], (dilation,))
            for start in (first, np.float32(10), np.float32(0))
        ]

    agree(function, whole(rng, 9), np.float32(-7))


def test_a_long_cumulative_sum_takes_its_first_value_once(rng):
    def function(x, first):
        return lax.reduce_window(x, first, lambda a, b: a + b, (300,), (1,), [(299, 0)])

    x, first = whole(rng, 300), np.float32(7)
    result = heddle.compile(jax.jit(function).lower(x, first))(x, first)
    np.testing.assert_array_equal(result, first + x.cumsum())


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32"])
def test_integers_at_their_edges(dtype):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.max, -1, 0, 1, 2, info.bits, info.bits + 1]).astype(dtype)
    ops = [lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    agree(lambda x, y: [op(x, y) for op in ops], *np.meshgrid(edges, edges))
    reals = np.float32([np.nan, np.inf, -np.inf, 1e20, -1e20, -1.5, 200.5, 2**31, 2**32])
    agree(lambda x: x.astype(dtype), reals)


def test_floats_at_their_edges():
    edges = np.float32([np.nan, 1, -0.0, np.inf, 0, -np.inf, 1, 470, -6e4, 7e4, np.nan])

    def function(x):
        narrow = [x.astype(t).astype("f") for t in (jnp.float8_e4m3fn, jnp.float8_e5m2, "e")]
        return narrow, jnp.argsort(x), lax.top_k(x, 9)[1], x.argmax(), lax.clamp(2.0, x, 1.0)

    agree(function, edges)
