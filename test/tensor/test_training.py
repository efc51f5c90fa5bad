"""Gradients of attention store no scores, and checkpoints and random bits take no memory."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from real_models import scratch_of

BF16 = jnp.bfloat16


def scores(q, k):
    return jnp.einsum("qhd,khd->hqk", q, k, preferred_element_type="float32") / q.shape[-1] ** 0.5


def causal(q, k, fill=-1e30, offset=0):
    return jnp.where(np.tril(np.ones((len(q), len(k)), bool), offset), scores(q, k), fill)


def apply(weights, v):
    return jnp.einsum("hqk,khd->qhd", weights.astype(v.dtype), v)


def library(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def grouped_window(q, k, v):
    return jax.nn.dot_product_attention(q, k[:, :1], v[:, :1], local_window_size=(40, 3))


def grouped(q, k, v):
    s = jnp.einsum("qgd,kd->qgk", q, k[:, 0], preferred_element_type="float32") / 4
    weights = jax.nn.softmax(s + jnp.where(jnp.tri(len(q), dtype=bool), 0, -jnp.inf)[:, None])
    return jnp.einsum("qgk,kd->qgd", weights.astype(v.dtype), v[:, 0])


def rows_without_keys(q, k, v):
    return apply(jax.nn.softmax(causal(q, k, offset=-20)), v)


def dropout(q, k, v):
    weights = jax.nn.softmax(causal(q, k, offset=-2))
    keep = jax.random.bernoulli(jax.random.key(3), 0.75, weights.shape)
    return apply(jnp.where(keep, weights / 0.75, 0), v)


def by_hand(q, k, v):
    s = 8 * jnp.tanh(scores(q, k) / 8)
    e = jnp.exp(s - s.max(-1, keepdims=True))
    return apply(e, v) / e.sum(-1).T[..., None].astype(v.dtype)


def by_logarithms(q, k, v):
    return apply(jnp.exp(jax.nn.log_softmax(causal(q, k, -jnp.inf))), v)


def with_gradients(function):
    def both(q, k, v, cotangent):
        out, pull = jax.vjp(function, q, k, v)
        return out, pull(cotangent)

    return both


SPELLINGS = [library, grouped_window, grouped, rows_without_keys, dropout, by_hand, by_logarithms]


@pytest.mark.parametrize("function", SPELLINGS)
def test_gradients_store_no_scores(run, function):
    length = 192 if function in (grouped, grouped_window) else 201
    run(with_gradients(function), *run.random(4, length, 2, 16))
    assert scratch_of(run.tile()) < 2 * length * length * 2


def test_gradients_on_matrix_instructions_skip_hidden_tiles(run_both):
    run = run_both
    arguments = run.random(4, 256, 2, 64, dtype=BF16)
    text = run.source(with_gradients(library), *arguments, rows=64, depth=64)
    wanted = with_gradients(library)(*arguments.astype("f"))
    for x, y in zip(run.compile(text)(*arguments), jax.tree.leaves(wanted), strict=True):
        assert np.abs(x.astype("f") - y).max() < 0.01 * np.abs(y).max()
    # Two products go forwards, and seven backwards. Ten of sixteen tiles are visible.
    assert run.counters["matrix_flops"] == 9 * 2 * 10 * 2 * 64**3


@pytest.mark.parametrize("function", [grouped, rows_without_keys])
def test_gradients_long_enough_to_store_their_reciprocals(run, function):
    run(with_gradients(function), *run.random(4, 515, 2, 8))
    assert scratch_of(run.tile()) < 515 * 515


def test_gradients_alone_and_on_every_target(run_all):
    gradients = jax.grad(lambda *qkv: library(*qkv).sum(), (0, 1, 2))
    run_all(gradients, *run_all.random(3, 70, 1, 16))


def test_a_bias_with_a_gradient_of_its_own(run):
    def loss(q, k, v, bias):
        return (apply(jax.nn.softmax(scores(q, k) + bias), v) ** 2).sum()

    run(jax.grad(loss, (0, 3)), *run.random(3, 40, 2, 8), run.random(40, 40))


@pytest.mark.parametrize("fill", [-jnp.inf, -1e30])
@pytest.mark.parametrize("divides_last", [False, True])
def test_a_returned_log_sum_exp(run, fill, divides_last):
    def function(q, k, v):
        s = causal(q, k, fill, -3)
        top = s.max(-1, keepdims=True)
        e = jnp.exp(s - top)
        total = e.sum(-1, keepdims=True)
        out = apply(e, v) / total.swapaxes(0, 1) if divides_last else apply(e / total, v)
        return out, top + jnp.log(total), top

    run(function, *run.random(3, 150, 2, 16))
    assert run.tile().count("func.func @attention") <= 2
    assert scratch_of(run.tile()) < 150 * 150 * 2


def test_as_pytorch_exports_it(run):
    """In f32, with the scale on both factors and zeros for a row that sees nothing."""

    def function(q, k, v):
        q, k, v = (x.astype("float32") for x in (q, k, v))
        visible = jnp.arange(128) - jnp.arange(128)[:, None] <= -2
        s = jnp.einsum("hqd,hkd->hqk", q * 0.42, k * 0.42) + jnp.where(visible, 0, -jnp.inf)
        weights = jnp.where((s == -jnp.inf).all(-1, keepdims=True), 0, jax.nn.softmax(s))
        return weights @ v

    run(function, *run.random(3, 2, 128, 32, dtype=BF16), launches=1)
    assert run.counters["matrix_flops"]


@pytest.mark.parametrize(
    ("options", "tiles"),
    [({"local_window_size": (31, 0)}, 7), ({"key_value_seq_lengths": [64]}, 4)],
)
def test_windows_and_lengths_skip_tiles(run, options, tiles):
    def function(x, lengths):
        given = options | ({} if "local_window_size" in options else {next(iter(options)): lengths})
        return jax.nn.dot_product_attention(x, x, x, is_causal=True, **given)

    run(
        function,
        run.random(1, 256, 1, 64, dtype=BF16),
        np.int32([64]),
        rows=64,
        columns=64,
        depth=64,
    )
    assert run.counters["matrix_flops"] == tiles * 2 * 2 * 64**3


def test_a_checkpoint_saves_memory(run):
    def gradient(wrap):
        def loss(x, *weights):
            for w in weights:
                x = wrap(lambda x, w: x + jnp.tanh(x @ w) @ w.T)(x, w)
            return (x * x).sum()

        return jax.grad(loss, range(1, 9))

    scratch = []
    for wrap in (jax.checkpoint, lambda f: f):
        run(gradient(wrap), run.random(64, 8), *run.random(8, 8, 128) / 16)
        scratch.append(scratch_of(run.tile()))
    assert scratch[0] < scratch[1] / 2


def test_weights_are_cast_when_they_are_needed(run):
    def function(x, weights):
        for w in [lax.optimization_barrier(w.astype(BF16)) for w in weights]:
            x = x @ w
        return x

    weights = [jax.ShapeDtypeStruct((1024, 1024), "float32")] * 8
    run.text = run.source(function, jax.ShapeDtypeStruct((512, 1024), BF16), weights)
    assert scratch_of(run.tile()) <= 6 << 20


def test_random_bits_are_made_where_they_are_used(run):
    def function(key, x):
        return jnp.where(jax.random.bernoulli(key, 0.9, x.shape), x, 0)

    run(function, np.uint32([1, 2]), run.random(50, 70), launches=1)


@pytest.mark.parametrize("sizes", [[70, 0, 3, 127], [0, 0, 0, 0], [10, 20, 30, 40], [0, 0, 0, 200]])
def test_ragged_dot_and_its_gradients(run_both, sizes):
    def function(x, w, cotangent, sizes):
        out, pull = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return out, pull(cotangent)

    run = run_both
    shapes = (200, 48), (4, 48, 72), (200, 72)
    arguments = *(run.random(*shape, dtype=BF16) for shape in shapes), np.int32(sizes)
    lowered = jax.jit(function).trace(*arguments).lower(lowering_platforms=("cuda",))
    if run.target == "sm_80":
        lowered = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments)
    run.check(run.compile(lowered)(*arguments), jax.jit(function)(*arguments))
    assert (run.counters["matrix_flops"] == 0) == (sum(sizes) == 0)


def softmax_where(q, k, v):
    """Its first rows see no key, and give zero."""
    seen = jnp.tri(len(q), k=-3, dtype=bool)
    return apply(jax.nn.softmax(scores(q, k), where=seen), v)


def cleared(q, k, v):
    """One row sees only keys that score minus infinity, and is NaN."""
    seen, bias = jnp.tri(len(q), k=-3, dtype=bool), jnp.zeros((len(q), 1)).at[9].set(-jnp.inf)
    weights = jax.nn.softmax(scores(q, k) + jnp.where(seen, bias, -jnp.inf))
    return apply(jnp.where(seen, weights, 0), v)


def masked_powers(q, k, v):
    e = jnp.where(~jnp.tri(len(q), dtype=bool), 0, jnp.exp(scores(q, k)))
    return apply(e, v) / e.sum(-1).T[..., None]


def with_sinks(q, k, v):
    s, sinks = causal(q, k, -jnp.inf), jnp.array([0.5, 3])[:, None, None]
    top = jnp.maximum(s.max(-1, keepdims=True), sinks)
    e = jnp.exp(s - top)
    return apply(e / (e.sum(-1, keepdims=True) + jnp.exp(sinks - top)), v)


@pytest.mark.parametrize("function", [softmax_where, masked_powers, with_sinks])
@pytest.mark.parametrize("trains", [False, True])
def test_other_denominators_store_no_scores(run, function, trains):
    run(with_gradients(function) if trains else function, *run.random(3 + trains, 130, 2, 8))
    assert scratch_of(run.tile()) < 130 * 130 * 4


def test_weights_that_are_cleared_after_the_softmax(run):
    run(cleared, *run.random(3, 130, 2, 8))
    assert scratch_of(run.tile()) < 130 * 130 * 4


@pytest.mark.parametrize("shape", [None, (), (8,), (130, 1, 1)])
def test_a_cotangent_that_is_constant_or_repeats(run, shape):
    def loss(q, k, v, c):
        return (library(q, k, v) * (1 if shape is None else c)).sum()

    run(jax.grad(loss, (0, 1, 2)), *run.random(3, 130, 2, 8), run.random(*shape or ()))
    assert scratch_of(run.tile()) < 130 * 130 * 4
