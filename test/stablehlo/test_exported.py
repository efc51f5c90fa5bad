"""What JAX makes of everyday functions, beside JAX's own results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import heddle


def pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 2), "SAME")


def depthwise(x):
    return lax.conv_general_dilated(x[None], x[:, None, :3], (1,), "SAME", feature_group_count=6)


def rows(x):
    return (x[:, 0] * 3).astype(int) % x.shape[0]


def recur(x):
    return lax.scan(lambda h, row: (jnp.tanh(h + row), h * 2), jnp.zeros_like(x[0]), x)


def halve(x):
    return lax.while_loop(lambda y: abs(y).sum() > 1, lambda y: y / 2, x)


# These also take symbolic shapes.
ANY_SHAPE = {
    "argmax": lambda x: (x.argmax(1), x.argmin(0), x.argmax()),
    "argsort": lambda x: (x.argsort(), jnp.sort(x, 0)),
    "cond": lambda x: lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x),
    "cumulative": lambda x: (x.cumsum(1), lax.cummax(x, 0, reverse=True)),
    "einsum": lambda x: jnp.einsum("ij,kj,kl->il", x, x, x) / x.shape[0],
    "gather and scatter": lambda x: (x[rows(x)], x.at[rows(x)].add(x), x.at[1].set(2)),
    "pool": pool,
    "reshape": lambda x: jnp.concatenate([x.T.ravel(), x[::-1].ravel(), x[0, 1:]]),
    "roll and pad": lambda x: jnp.pad(jnp.roll(x, 1, 1), 1) + jnp.tril(jnp.pad(x, 1)),
    "scan": recur,
    "statistics": lambda x: (x.var(0), jax.nn.log_softmax(x), (x > 0).any(1), (x > 0).sum()),
    "top_k": lambda x: lax.top_k(x, 2),
    "while": halve,
}
STATIC = {
    "activations": lambda x: jax.nn.gelu(x, False) + jax.nn.softplus(x) + jax.nn.elu(x),
    "bincount": lambda x: jnp.bincount(rows(x), length=6),
    "gradients": jax.grad(lambda x: pool(depthwise(x)[0]).sum() + (x[rows(x)] ** 2).sum()),
    "median": lambda x: jnp.median(x, 1),
    "narrow": lambda x: (x.astype(jnp.bfloat16).sum(1), x.astype(jnp.float8_e4m3fn).max(1)),
    "random": lambda x: x + jax.random.normal(jax.random.key(x.argmax()), x.shape),
    "searchsorted": lambda x: jnp.searchsorted(jnp.sort(x[0]), x[1]),
    "switch": lambda x: lax.switch(rows(x)[0], [jnp.exp, jnp.abs, jnp.sign], x),
}


def compare(program, function, x):
    for actual, expected in zip(*map(jax.tree.leaves, (program(x), function(x))), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual.astype(float), np.asarray(expected, float), 1e-4, 1e-5)


@pytest.mark.parametrize("name", ANY_SHAPE | STATIC)
def test_static(rng, name):
    function = jax.jit((ANY_SHAPE | STATIC)[name])
    x = rng.standard_normal((6, 21), np.float32)
    compare(heddle.compile(function.lower(x), "sm_90a", "sim"), function, x)


@pytest.mark.parametrize("name", ANY_SHAPE)
def test_symbolic(rng, name):
    function = jax.jit(ANY_SHAPE[name])
    shape = export.symbolic_shape("m, n", constraints=["m >= 2", "n >= 3"])
    exported = export.export(function, platforms=["cuda"])(jax.ShapeDtypeStruct(shape, np.float32))
    program = heddle.compile(exported, "sm_80", "sim")
    for extents in [(2, 3), (7, 37)]:
        compare(program, function, rng.standard_normal(extents, np.float32))
    with pytest.raises(heddle.KernelFault, match="m >= 2"):
        program(np.zeros((1, 3), np.float32))


def test_shardings_are_dropped(rng):
    mesh = jax.sharding.Mesh(jax.devices()[:1], ["rows"])
    sharding = jax.NamedSharding(mesh, jax.P("rows"))
    function = jax.jit(lambda x: lax.with_sharding_constraint(x * 2, sharding))
    x = rng.standard_normal((4, 3), np.float32)
    lowered = function.lower(jax.device_put(x, sharding))
    compare(heddle.compile(lowered, "sm_90a", "sim"), function, x)


def test_an_unsupported_op_names_its_line_of_python():
    def draw(x):
        return lax.rng_uniform(x, x + 1, (4,))

    line = draw.__code__.co_firstlineno + 1
    message = rf"test_exported.py:{line}:\d+: error: 'stablehlo.rng' needs a hidden state"
    with pytest.raises(heddle.CompileError, match=message):
        heddle.compile(jax.jit(draw).lower(1.0), "sm_90a", "sim")
