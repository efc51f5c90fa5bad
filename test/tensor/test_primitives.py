"""Sorts, selections, running totals and scatters, and the launches that they take."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from real_models import scratch_of


def awkward(run, *shape, dtype="float32"):
    """With ties, zeros of both signs, infinities and NaNs."""
    values = [0.0, -0.0, np.inf, -np.inf, np.nan, *run.random(40)]
    return run.rng.choice(values, shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "launches"), [((5, 300), 1, 1), ((70, 3), 0, 1), ((2, 9000), 1, 3)]
)
def test_a_sort_is_stable(run, shape, axis, launches):
    run(lambda x: jnp.argsort(x, axis), awkward(run, *shape), launches=launches)


def test_a_sort_on_every_target(run_all):
    x = run_all.rng.integers(0, 2**32, (3, 600), "uint32")
    run_all(lambda x: jnp.sort(x, descending=True), x)


@pytest.mark.parametrize(("length", "launches"), [(100, 1), (2500, 4)])
def test_a_sort_by_two_keys(run, length, launches):
    first, second = run.random(2, length, dtype="int8") // 16, awkward(run, 2, length)
    run(lambda *x: lax.sort(x, num_keys=2), first, second, run.random(2, length), launches=launches)


def test_a_sort_of_any_length(run):
    program = run.compile(
        run.source(jnp.sort, jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "int32"))
    )
    for length in (1, 77, 1100):
        x = run.random(length, dtype="int32")
        run.check(program(x), np.sort(x))


@pytest.mark.parametrize(
    ("shape", "k", "dtype", "launches"),
    [((9, 8), 2, "float32", 1), ((3, 1000), 1, "float16", 2), ((2, 20000), 50, "bfloat16", 2)],
)
def test_top_k(run, shape, k, dtype, launches):
    run(lambda x: lax.top_k(x, k), run.random(*shape, dtype=dtype), launches=launches)


@pytest.mark.parametrize(
    ("shape", "axis", "launches"), [((3, 9001), 1, 1), ((300, 70), 0, 1), ((1, 1 << 16), 1, 3)]
)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum(run, shape, axis, launches, reverse):
    run(lambda x: lax.cumsum(x, axis, reverse), run.random(*shape, dtype="int32"))
    assert run.counters["launches"] <= launches + (reverse and launches > 1)


def test_running_totals_on_every_target(run_all):
    run_all(lambda x: (lax.cummax(x, 1), lax.cumlogsumexp(x, 1, True)), run_all.random(2, 700))


@pytest.mark.parametrize("rows", [50, 9000])
def test_a_scatter_adds_in_order(run, rows):
    x, updates = run.random(rows, 64), run.random(600, 64)
    ids = run.rng.integers(0, 53, 600).astype("int32")
    run.text = run.source(lambda x, i, y: x.at[i].add(y), x, ids, updates)
    result = run.compile(run.text)(x, ids, updates)
    np.add.at(x, ids[ids < rows], updates[ids < rows])
    np.testing.assert_array_equal(result, x)
    assert rows > 50 or scratch_of(run.tile()) < updates.nbytes / 8


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.float4_e2m1fn, jnp.float8_e8m0fnu])
def test_narrow_types_round_as_jax_does(run, dtype):
    def function(x, narrow):
        return x.astype(dtype), narrow.astype("float32"), narrow.T

    x = np.abs(run.rng.integers(1, 28, (6, 11)) / 4).astype("f")
    x *= run.rng.choice([1] if dtype in (jnp.uint4, jnp.float8_e8m0fnu) else [1, -1], x.shape)
    arguments = x, x.astype(dtype)
    results = run.compile(jax.jit(function).lower(*arguments))(*arguments)
    for result, wanted in zip(results, jax.jit(function)(*arguments), strict=True):
        assert result.dtype == wanted.dtype
        np.testing.assert_array_equal(result.astype("f"), np.asarray(wanted).astype("f"))


@pytest.mark.parametrize("kind", ["e3m4", "e4m3", "e4m3fnuz", "e4m3b11fnuz", "e5m2fnuz"])
def test_every_code_and_every_tie_of_a_rare_float(run, kind):
    dtype = jnp.dtype(f"float8_{kind}")
    codes = np.arange(256, dtype="uint8").view(dtype)
    values = np.sort(codes.astype("f"))
    ties = (values[1:] + values[:-1]) / 2
    x = np.concatenate([values, ties, ties * 1.001, ties * 0.999, values * 1.04, values * 1.1])

    def function(x, codes):
        return x.astype(dtype), codes.astype("float32"), codes + codes[::-1] * codes

    results = run.compile(jax.jit(function).lower(x, codes))(x, codes)
    for result, wanted in zip(results, function(x, codes), strict=True):
        assert result.dtype == wanted.dtype
        np.testing.assert_array_equal(result.astype("f"), wanted.astype("f"))


@pytest.mark.parametrize("dtype", [jnp.int2, jnp.uint2])
def test_two_bit_integers_wrap(run, dtype):
    x, y = np.indices((4, 4)).astype(dtype)
    result = run.compile(jax.jit(lambda x, y: x * y + x).lower(x, y))(x, y)
    np.testing.assert_array_equal(
        result, (x.astype(int) * y.astype(int) + x.astype(int)).astype(dtype)
    )


def test_four_bit_integers_wrap_and_lie_two_to_a_byte(run):
    def function(packed):
        pairs = lax.bitcast_convert_type(packed, jnp.int4)
        return lax.bitcast_convert_type(pairs + pairs[:, ::-1] + jnp.int4(3), jnp.uint8)

    packed = np.arange(256, dtype="uint8")
    total = ((packed & 15) + (packed >> 4) + 3) & 15
    run.check(run.compile(run.source(function, packed))(packed), total | total << 4)


@pytest.mark.parametrize("picks", [1, 3])
def test_the_gradient_of_picking_from_each_row_fuses(run, picks):
    def loss(x, labels):
        return (
            jnp.take_along_axis(jax.nn.log_softmax(x), labels, 1) * jnp.arange(1, picks + 1)
        ).sum()

    # Some repeat, and some are negative or out of range.
    labels = run.random(40, picks, dtype="int32") // 8
    run(jax.grad(loss), run.random(40, 11), labels, launches=1)


def test_one_update_for_each_batch_needs_no_sort(run):
    update = jax.vmap(lambda row, place, x: row.at[place].add(x))
    places = run.random(300, dtype="int32")
    run(update, run.random(300, 70, 64), places, run.random(300, 64))
    assert "sort" not in run.tile()
