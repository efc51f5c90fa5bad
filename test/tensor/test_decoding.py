"""A step of decoding reads its weights and its live cache once, and writes the cache in place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from model_programs import MODELS, grouped_attention, rms_norm

import heddle

BF16 = jnp.bfloat16


def loaded(run):
    return 32 * run.counters["global_sectors"] + run.counters["copy_engine_bytes"]


def repeated(q, k, v, positions):
    """With a copy of the keys for each head, a strict bound, and minus infinity."""
    k, v = (jnp.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = jnp.einsum("bthd,bshd->bhts", q, k, preferred_element_type="float32") / 8
    hidden = positions[:, None, :, None] + 1 <= jnp.arange(k.shape[1])
    weights = jax.nn.softmax(jnp.where(hidden, -jnp.inf, scores)).astype(v.dtype)
    return jnp.einsum("bhts,bshd->bthd", weights, v)


def windowed(q, k, v, positions):
    distance = positions[:, None, :, None] - jnp.arange(k.shape[1])
    return jax.nn.dot_product_attention(q, k, v, mask=(distance >= 0) & (distance < 3000))


@pytest.mark.parametrize(
    ("function", "queries", "heads"),
    [(grouped_attention, 1, 8), (grouped_attention, 3, 2), (repeated, 1, 8), (windowed, 1, 8)],
)
def test_attention_reads_the_live_cache_once(run, function, queries, heads):
    q = run.random(1, queries, heads, 64, dtype=BF16)
    k, v = run.random(2, 1, 2048, 2, 64, dtype=BF16)
    for position in (10, 2040):
        run(function, q, k, v, position + np.arange(queries, dtype="int32")[None], launches=2)
        assert loaded(run) < 1.1 * (k.nbytes + v.nbytes) * position / 2048 + 300_000


@pytest.mark.parametrize("function", [grouped_attention, repeated, windowed])
def test_positions_at_the_extremes(run, function):
    """A row that sees no key has the mean of all values, or NaN."""
    q, k, v = run.random(5, 1, 2, 16), *run.random(2, 5, 150, 1, 16)
    for strategy in ({}, {"splits": 1}):
        run(function, q, k, v, np.int32([[-1], [0], [149], [2**31 - 2], [-(2**31)]]), **strategy)


def test_the_parts_of_a_split_weigh_hidden_keys_as_the_whole_does(run_all):
    q, k, v = run_all.random(3, 1, 2, 16), *run_all.random(2, 3, 1100, 1, 16)
    run_all(grouped_attention, q, k, v, np.int32([[-1], [70], [1099]]), launches=2)


@pytest.mark.parametrize("page", [16, 128])
def test_a_paged_cache_is_read_through_its_table(run_both, page):
    def function(q, k, v, table, positions):
        return grouped_attention(q, *(x[table].reshape(2, -1, 2, 64) for x in (k, v)), positions)

    run = run_both
    k, v = run.random(2, 1024 // page, page, 2, 64, dtype=BF16)
    table = run.rng.permutation(len(k)).astype("int32").reshape(2, -1)
    q = run.random(2, 1, 8, 64, dtype=BF16)
    run(function, q, k, v, table, np.int32([[500], [77]]), launches=1)


@pytest.mark.parametrize("name", ["llama_decode_scan", "llama_decode_scan_xs", "llama_generate"])
def test_a_cache_goes_round_a_loop_in_place(run, name):
    options = {} if name == "llama_generate" else {"dtype": np.float32}
    function, arguments = MODELS[name]("small", context=1100, **options)
    lowered = function.lower(*arguments)
    run.text = lowered.as_text()
    run.check(run.compile(lowered)(*arguments), function(*jax.tree.map(np.copy, arguments)))
    held = sum(x.nbytes for x in jax.tree.leaves(arguments))
    assert run.counters["peak_device_bytes"] < held + arguments[1][0].nbytes / 2
    assert run.tile().count(" over ") == 2


@pytest.mark.parametrize(
    "step",
    [
        lambda i, x: (i + 1, x * 2 + i),
        lambda i, x: (i + x[0, 0], x.at[3].set(i)),
        lambda i, x: (i + x.sum() / 1e5, lax.dynamic_update_slice(x, x[:1] + 1, (5, 0))),
    ],
)
@pytest.mark.parametrize("donates", [(), 0])
def test_a_scan_writes_over_its_input(run, step, donates):
    def function(xs):
        return lax.scan(step, np.float32(1), xs)

    xs = run.random(3, 260, 256)
    lowered = jax.jit(function, donate_argnums=donates).lower(xs)
    run.check(run.compile(lowered)(xs), function(xs))


def test_a_loop_that_still_needs_the_old_cache_gets_a_copy(run):
    def function(cache, rows):
        def step(i, state):
            new = lax.dynamic_update_slice(state[0], rows[i][None], (i, 0))
            return new, state[1] + (new * state[0][::-1]).sum(0)

        return lax.fori_loop(0, 3, step, (cache, rows[0])), cache

    run(function, run.random(260, 256), run.random(3, 256))


def test_the_last_write_to_a_row_wins(run):
    rows = np.int32([5, 9, 5, 4000, -1, 9, 5] * 40)
    run(
        lambda x, i, y: x.at[i].set(y), run.random(600, 128), rows, run.random(280, 128), launches=1
    )


@pytest.mark.parametrize(("rows", "launches"), [(1, 1), (5, 2)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_of_one_input_share_a_launch_and_its_norm(run_both, rows, launches, transposed):
    def function(x, scale, *weights):
        return [rms_norm(x, scale) @ (w.T if transposed else w) for w in weights]

    run = run_both
    shapes = [(n, 512) if transposed else (512, n) for n in (2048, 320, 320)]
    weights = [run.random(*shape, dtype=BF16) for shape in shapes]
    run(function, run.random(rows, 512, dtype=BF16), run.random(512, dtype=BF16), *weights)
    assert run.counters["launches"] <= launches + 1


@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 512, 2048), (150, 72, 200)])
def test_a_gate_and_what_it_lets_through_are_one_kernel(run_all, rows, depth, width):
    x = run_all.random(rows, depth, dtype="float16") / 16
    gate, up = run_all.random(2, depth, width, dtype="float16")
    run_all(lambda x, g, u: jax.nn.silu(x @ g) * (x @ u), x, gate, up, launches=1)


def nibbles(w):
    return jnp.stack([w & 15, w >> 4], 1).reshape(256, -1)


def words(w):
    shifts = 4 * jnp.arange(8, dtype="uint32")[:, None]
    return (w[:, None] >> shifts & 15).reshape(256, -1)


def looked_up(w):
    return jnp.linspace(-1, 1, 16)[jnp.stack([w >> 4, w & 15], 2).reshape(256, -1)]


@pytest.mark.parametrize("rows", [1, 16, 130])
@pytest.mark.parametrize(
    ("unpack", "shape", "dtype"),
    [
        (nibbles, (128, 96), "uint8"),
        (words, (32, 96), "uint32"),
        (looked_up, (256, 48), "uint8"),
        (lambda w: w, (256, 96), jnp.int4),
        (lambda w: w, (256, 96), jnp.float4_e2m1fn),
    ],
)
def test_weights_are_unpacked_in_the_product(run, unpack, shape, dtype, rows):
    def function(x, w, scale):
        groups = unpack(w).astype(BF16).reshape(8, 32, 96) * scale.astype(BF16)[:, None]
        return x @ groups.reshape(256, 96)

    w = (
        run.rng.integers(-(2**31), 2**31, shape).astype(dtype)
        if dtype != jnp.float4_e2m1fn
        else (3 * run.random(*shape)).astype(dtype)
    )
    scale = (2.0 ** run.rng.integers(-3, 3, (8, 96))).astype(jnp.float8_e8m0fnu)
    arguments = run.random(rows, 256, dtype=BF16), w, scale
    run.check(
        run.compile(jax.jit(function).lower(*arguments))(*arguments),
        function(*map(jnp.asarray, arguments)),
    )
    assert run.counters["launches"] <= 1 + (unpack is looked_up)


def test_bytes_are_transposed_for_the_instruction(run):
    a, b = run.random(256, 64, dtype="int8"), run.random(64, 80, dtype="int8")
    run(lambda a, b: jnp.dot(a, b, preferred_element_type="int32"), a, b, launches=2)


def test_a_donation_that_is_not_used_is_reported(run):
    lowered = jax.jit(lambda x: x.T + 1, donate_argnums=0).lower(run.random(64, 64))
    with pytest.warns(heddle.CompileWarning, match="donation of argument 0 is not used"):
        run.compile(lowered)
