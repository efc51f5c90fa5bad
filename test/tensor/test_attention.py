"""Attention is one kernel however it is spelled, and what only looks like it stays right."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest


def scores(q, k):
    return jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type="float32") * q.shape[-1] ** -0.5


def apply(weights, v):
    return jnp.einsum("hqk,hkd->hqd", weights.astype(v.dtype), v)


def plain(q, k, v):
    return apply(jax.nn.softmax(scores(q, k)), v)


def diagonal(q, k, offset=0):
    return jnp.arange(q.shape[1])[:, None] + offset >= jnp.arange(k.shape[1])


def causal(q, k, v):
    return apply(jax.nn.softmax(jnp.where(diagonal(q, k), scores(q, k), -jnp.inf)), v)


def added_mask(q, k, v):
    return apply(jax.nn.softmax(scores(q, k) + jnp.where(diagonal(q, k, 20), 0, -jnp.inf)), v)


def rows_without_keys(q, k, v):
    return apply(jax.nn.softmax(jnp.where(diagonal(q, k, -5), scores(q, k), -jnp.inf)), v)


def finite_mask(q, k, v):
    return apply(jax.nn.softmax(jnp.where(diagonal(q, k, -5), scores(q, k), -1e38)), v)


def late_keys(q, k, v):
    return apply(jax.nn.softmax(jnp.where(jnp.arange(k.shape[1]) > 80, scores(q, k), -jnp.inf)), v)


def divided_last(q, k, v):
    s = 30 * jnp.tanh(scores(q * 2, k) / 30)
    e = jnp.exp(s - s.max(-1, keepdims=True))
    return apply(e, v) / e.sum(-1, keepdims=True).astype(v.dtype)


def inputs(run, queries, keys, head, dtype):
    return [run.random(2, length, head, dtype=dtype) for length in (queries, keys, keys)]


@pytest.mark.parametrize(
    "function", [plain, causal, added_mask, rows_without_keys, finite_mask, late_keys, divided_last]
)
def test_spellings(run, function):
    run(function, *inputs(run, 75, 101, 24, "float32"), launches=1)


@pytest.mark.parametrize(("length", "head", "rows"), [(256, 64, 128), (150, 40, 64), (33, 128, 16)])
def test_on_matrix_instructions(run_both, length, head, rows):
    run_both(causal, *inputs(run_both, length, length, head, "float16"), launches=1, rows=rows)
    assert run_both.counters["matrix_flops"]


def test_jax_s_own_with_grouped_heads(run):
    q, k, v = (run.random(2, 48, heads, 16) for heads in (4, 2, 2))
    run(lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True), q, k, v, launches=1)


def test_hidden_tiles_are_skipped(run):
    args = inputs(run, 256, 256, 32, "float16")
    run(plain, *args, rows=64, depth=64)
    whole = run.counters["matrix_flops"]
    run(causal, *args, rows=64, depth=64)
    assert run.counters["matrix_flops"] == whole * 10 / 16


def masked(how, fill, offset=0):
    def function(q, k, v, bias):
        s, visible = scores(q, k) + bias, diagonal(q, k, offset)
        s = jnp.where(visible, s, fill) if how == "picks" else s + jnp.where(visible, 0, fill)
        return apply(jax.nn.softmax(s), v)

    return function


LOWEST = float(np.finfo("f").min)


@pytest.mark.parametrize("how", ["picks", "adds"])
@pytest.mark.parametrize("fill", [0.7 * LOWEST, LOWEST, -1e31, -1e4, 0.0, -np.inf])
def test_hidden_keys_count_where_the_visible_ones_score_no_higher(run, how, fill):
    """The first rows see no keys, and the next ones only keys that the bias sinks."""
    # Exact scores give one sum with a large fill.
    args = [np.round(x) for x in inputs(run, 90, 101, 16, "float32")]
    run(masked(how, fill, -3), *args, np.zeros(101, "f"), launches=1, rows=32, depth=16)
    program, reference = run.compile(run.text), jax.jit(masked(how, fill, -3))
    for first, last in [(-np.inf, 0), (LOWEST, 0), (0.7 * LOWEST, 0), (-1e31, 0), (0, 3e38)]:
        bias = np.select([np.arange(101) < 37, np.arange(101) > 98], [first, last]).astype("f")
        run.check(program(*args, bias), reference(*args, bias))


def test_left_padding_stays_finite(run_all):
    def layer(x, bias):
        return jax.nn.dot_product_attention(x, x, x, bias=bias, is_causal=True)

    bias = np.where(np.arange(200) < np.c_[[70, 0]], -np.inf, 0).astype("f")[:, None, None]
    x = run_all.random(2, 200, 1, 32, dtype=jnp.bfloat16)
    assert np.isfinite(layer(x, bias)).all()
    run_all(layer, x, bias, launches=1)


@pytest.mark.parametrize(
    ("how", "fill", "dtype", "skips"),
    [
        ("picks", 0.7 * LOWEST, "float16", True),
        ("picks", -1e4, jnp.bfloat16, True),
        ("adds", -np.inf, jnp.bfloat16, True),
        # No product of two f16 vectors can make up for this, and one of bf16 can.
        ("adds", LOWEST, "float16", True),
        ("adds", LOWEST, jnp.bfloat16, False),
    ],
)
def test_tiles_are_skipped_where_they_weigh_nothing(run, how, fill, dtype, skips):
    args = inputs(run, 256, 256, 32, dtype)
    run(
        lambda *qkv: masked(how, fill)(*qkv, -0.0), *args, launches=1, rows=64, columns=32, depth=64
    )
    assert run.counters["matrix_flops"] == 2 * 2 * 64 * 64 * 64 * (10 if skips else 16)


def test_a_mask_whose_integers_wrap(run):
    def function(q, k, v):
        return apply(jax.nn.softmax(jnp.where(diagonal(q, k, 2**31 - 9), scores(q, k), -1e38)), v)

    run(function, *inputs(run, 32, 32, 8, "float32"), launches=1)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn])
@pytest.mark.parametrize("step", ["scores", "shifted", "powers", "sum", "weights"])
def test_a_rounding_that_the_program_spells_out_stays(run, step, dtype):
    def function(q, k, v, xp=jnp):
        def rounded(x, name):
            return x.astype(dtype).astype("f") if name == step else x

        s = rounded(q @ k.T * np.float32(0.0123), "scores")
        e = rounded(xp.exp(rounded(s - s.max(1, keepdims=True), "shifted")), "powers")
        return rounded(e / rounded(e.sum(1, keepdims=True), "sum"), "weights") @ v

    # XLA may skip a rounding, so NumPy is the reference. The products of these are exact.
    q, k, v = run.rng.integers(-9, 10, (3, 32, 16)).astype("f")
    result = run.compile(run.source(function, q, k, v))(q, k, v)
    # A last bit of an exponential may tip a rounding in some row.
    assert np.isclose(result, function(q, k, v, np), 0, 1e-5).all(1).mean() > 0.9
    assert step != "scores" or run.counters["launches"] == 1


def test_scores_keep_the_roundings_of_their_narrow_type(run):
    def function(q, k, v):
        s = jnp.where(diagonal(q, k), jnp.einsum("hqd,hkd->hqk", q, k) * 0.75, -jnp.inf)
        return apply(jax.nn.softmax(s), v)

    q, k, v = (x.astype(jnp.bfloat16) for x in run.rng.integers(0, 2, (3, 2, 128, 32)))
    q[..., 0], k[..., 0] = 32, 32
    result = run.compile(run.source(function, q, k, v, rows=64, columns=32, depth=64))(q, k, v)
    assert run.counters["matrix_flops"] == 2 * 2 * 64 * 64 * 64 * 3
    with jax.disable_jit():
        run.check(result, function(q, k, v))


def test_memory_is_linear_in_the_length(run):
    peaks = []
    for length in (64, 640):
        run(causal, *inputs(run, length, length, 16, "float16"), launches=1)
        peaks.append(run.counters["peak_device_bytes"])
    assert 0 < peaks[1] <= 10 * peaks[0]


def test_a_softmax_along_the_queries_is_not_attention(run):
    run(
        lambda q, k, v: apply(jax.nn.softmax(scores(q, k), 1), v),
        *inputs(run, 32, 32, 8, "float32"),
    )


def test_a_sum_of_other_weights_is_not_attention(run):
    def function(q, k, v):
        s = scores(q, k)
        return apply(jnp.exp(s) / jnp.exp(s * 0.5).sum(-1, keepdims=True), v)

    run(function, *inputs(run, 32, 32, 8, "float32"))


@pytest.mark.parametrize("which", range(3))
def test_an_input_that_turns_out_not_to_vary(run, which):
    def function(*qkv):
        qkv = list(qkv)
        flat = jnp.broadcast_to(qkv[which][:, :1, None], (2, 4, 8, 8)).reshape(2, 32, 8)
        qkv[which] = flat + 1
        return causal(*qkv)

    run(function, *inputs(run, 32, 32, 8, "float32"))


def test_weights_that_are_also_returned(run):
    def function(q, k, v):
        weights = jax.nn.softmax(scores(q, k))
        return apply(weights, v), weights

    run(function, *inputs(run, 32, 40, 8, "float32"))


def test_every_size_dynamic(run):
    shapes = jax.export.symbolic_shape("h, q, k, d")
    h, q, k, d = shapes
    specs = [jax.ShapeDtypeStruct((h, length, d), np.float16) for length in (q, k, k)]
    program = run.compile(
        run.source(
            lambda q, k, v: apply(
                jax.nn.softmax(
                    jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type="float32") / 8
                ),
                v,
            ),
            *specs,
        )
    )
    for sizes in [(1, 1, 1), (37, 71, 80), (130, 64, 13)]:
        q, k, v = inputs(run, *sizes, "float16")
        wide = np.einsum("hqd,hkd->hqk", q, k, dtype="float32") / 8
        run.check(program(q, k, v), apply(jax.nn.softmax(wide), v))
        assert run.counters["launches"] == 1
