"""`shard_map` and `pmap` on all of Heddle's devices, beside as many of the CPU's."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import heddle

N = jax.device_count()
X = np.random.default_rng(0).standard_normal((2 * N * N, 3 * N)).astype("f")
RING = [(i, (i + 1) % N) for i in range(N)]


def mesh_of(platform="heddle", kind=AxisType.Auto, **sizes):
    sizes = sizes or {"i": N}
    # In reverse, a rank is no device's number.
    devices = np.reshape(jax.devices(platform)[:N][::-1], list(sizes.values()))
    return Mesh(devices, tuple(sizes), axis_types=(kind,) * len(sizes))


def compare(build, spec, x=X, **mesh):
    """`build` makes a function for a mesh."""
    results = []
    for platform in ("heddle", "cpu"):
        own = mesh_of(platform, **mesh)
        results.append(jax.jit(build(own))(jax.device_put(x, NamedSharding(own, spec))))
    assert {device.platform for device in jax.tree.leaves(results)[0].devices()} == {"heddle"}
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), *results)
    return results[0]


def each(function, in_specs=P("i"), out_specs=P("i"), **options):  # noqa: B008
    return lambda mesh: jax.shard_map(
        function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, **options
    )


COLLECTIVES = {
    "sums": lambda x: (lax.psum(x, "i"), lax.psum(x > 0, "i"), lax.pmean(x[:0], "i")),
    "gathers": lambda x: (lax.all_gather(x, "i"), lax.all_gather(x > 0, "i", axis=1, tiled=True)),
    "scatters": lambda x: (
        lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True),
        lax.psum_scatter((9 * x).astype("i2"), "i", tiled=True),
    ),
    "other_types": lambda x: (
        lax.psum(x + 2j * x, "i"),
        lax.ppermute(x.astype(jnp.int4), "i", RING).astype("f"),
    ),
    "all_to_all": lambda x: lax.all_to_all(x, "i", 1, 0, tiled=True),
    "permutes": lambda x: (lax.ppermute(x, "i", RING), lax.ppermute(x, "i", RING[:1])),
    "ring_in_a_loop": lambda x: lax.fori_loop(
        0, N, lambda i, y: lax.ppermute(y, "i", RING) * 0.5 + lax.axis_index("i"), x
    ),
    "gradient": jax.grad(lambda x: jnp.sin(lax.all_gather(x, "i") * lax.axis_index("i")).sum()),
}


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives(name):
    compare(each(COLLECTIVES[name]), P("i"))


@pytest.mark.skipif(N < 3, reason="needs groups of two sizes")
def test_groups_may_differ_in_size():
    groups = [[1], [0, *range(2, N)]]
    sums = jax.pmap(lambda x: lax.psum(x, "i", axis_index_groups=groups), "i")(X[:N])
    wanted = [X[1] if rank == 1 else X[groups[1]].sum(0) for rank in range(N)]
    np.testing.assert_allclose(sums, wanted, atol=1e-6)


def test_extremes_keep_a_nan():
    def extremes(x):
        most = lax.pmax(jnp.where(x > 1, jnp.nan, x), "i")
        return most, lax.pmin((9 * x).astype("i4"), "i"), lax.pmax((9 * x).astype("i2"), "i")

    most, least, narrow = jax.jit(each(extremes, out_specs=P())(mesh_of()))(X)
    parts = X.reshape(N, -1, X.shape[1])
    np.testing.assert_array_equal(most, np.where(parts > 1, np.nan, parts).max(0))
    np.testing.assert_array_equal(least, (9 * parts).astype("i4").min(0))
    np.testing.assert_array_equal(narrow, (9 * parts).astype("i2").max(0))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_two_axes_and_code_around_the_map(kind):
    def build(mesh):
        product = each(lambda x: lax.psum(x @ x.T, "j") + lax.axis_index("i"), P("i", "j"))(mesh)
        return lambda x: (2 * product(jnp.tanh(x) + 1), x.sum(0), x.T)

    doubled, _, _ = compare(build, P("i", "j"), kind=kind, i=N // 2, j=2)
    assert doubled.sharding.shard_shape(doubled.shape)[0] == len(X) // (N // 2)


def test_maps_nest_and_take_any_tiling():
    def build(mesh):
        inner = jax.shard_map(lambda x: lax.psum(x, "j"), in_specs=P("j"), out_specs=P(),
                              axis_names={"j"})  # fmt: skip
        return each(lambda x: inner(x) + lax.axis_index("i"), axis_names={"i"})(mesh)

    compare(build, P(None, ("j", "i")), i=2, j=N // 2)


def test_a_loop_around_a_map_keeps_its_tiles():
    def build(mesh):
        step = each(lambda x: lax.ppermute(x, "i", RING) + 1)(mesh)
        return lambda x: lax.fori_loop(0, 3, lambda _, y: lax.optimization_barrier(step(y)), x)

    assert compare(build, P("i")).sharding.spec == P("i")


def test_pmap_and_what_is_done_with_its_results():
    x = X.reshape(N, -1)
    shares = jax.pmap(lambda x: x / lax.psum(x * x, "i"), "i", donate_argnums=0)(x)
    assert len(shares.devices()) == N
    wanted = x / (x * x).sum(0)
    for view in (lambda y: y, lambda y: y[1], lambda y: y.mean(), lambda y: (y + 1).reshape(-1)):
        np.testing.assert_allclose(view(shares), view(wanted), rtol=1e-4, atol=1e-6)


def test_arrays_move_between_devices():
    first, last = jax.devices()[0], jax.devices()[-1]
    moved = jax.device_put(jax.device_put(X, first), last) + 1
    assert moved.devices() == {last}
    np.testing.assert_array_equal(moved, X + 1)


def test_a_callback_runs_on_each_device_in_a_map_and_once_outside():
    seen = []

    def note(x):
        seen.append(x.shape)
        return x + 1

    def f(x):
        x = each(lambda x: io_callback(note, x, x), check_vma=False)(mesh_of())(x)
        return io_callback(note, x, x)

    with jax.set_mesh(mesh_of()):
        np.testing.assert_array_equal(jax.jit(f)(X), X + 1 + 1)
    assert seen == [(len(X) // N, X.shape[1])] * N + [X.shape]


def test_a_callback_is_outside_the_callers_trace():
    mesh = mesh_of(kind=AxisType.Explicit)
    with jax.set_mesh(mesh):
        x = jax.device_put(X, P("i"))
        doubled = each(lambda x: jax.pure_callback(lambda x: 2 * x, x, x), check_vma=False)(mesh)(x)
    np.testing.assert_array_equal(doubled, 2 * X)


def test_a_sum_may_leave_an_axis_to_jax():
    def build(mesh):
        return jax.vmap(each(lambda x: lax.psum(x, "j"), P("j"), P())(mesh))

    compare(build, P("i", "j"), kind=AxisType.Explicit, i=N // 2, j=2)


def test_what_needs_a_partitioner_is_refused_at_its_line():
    def gram(x):
        return jnp.tanh(x).reshape(len(x), -1, 3).reshape(x.shape) @ X.T

    line = inspect.getsourcelines(gram)[1] + 1
    message = rf"several_devices.py:{line}:\d+: error: .*automatic partitioner.*shard_map"
    with pytest.raises(heddle.CompileError, match=message):
        jax.jit(gram)(jax.device_put(X, NamedSharding(mesh_of(), P("i"))))
    compare(lambda mesh: gram, P())


def test_a_device_that_fails_or_strays_does_not_hang_the_others():
    def fails(x):
        x = io_callback(lambda x, i: x / np.float32(1 / int(i)), x, x, lax.axis_index("i"))
        return lax.psum(x, "i")

    def strays(x):
        return lax.cond(lax.axis_index("i") == 0, lambda: x, lambda: lax.psum(x, "i"))

    for function, message in ((fails, "ZeroDivisionError"), (strays, "deadlock")):
        with pytest.raises(Exception, match=message):
            jax.jit(each(function, check_vma=False)(mesh_of()))(X)
