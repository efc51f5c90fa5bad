"""JAX on one of Heddle's devices, beside its CPU back end. test_pjrt.py runs this."""

import gc
import inspect
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback, serialize_executable

import heddle

rng = np.random.default_rng(0)
X = rng.standard_normal((6, 10)).astype("f")
DEVICE = jax.devices()[0]
simulated = pytest.mark.skipif(DEVICE.driver != "sim", reason="needs memory that the host reaches")


def on_cpu(function, *arguments):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, function(*arguments))


def test_op_by_op_code_stays_on_the_device():
    def steps(x):
        y = jnp.tanh(jnp.asarray(x) @ x.T) + jax.random.normal(jax.random.key(1), (6,))
        return y.at[2].set(1.5).sum(0), jnp.zeros((0, 3)) + 1

    for result, wanted in zip(steps(X), on_cpu(steps, X), strict=True):
        assert result.devices() == {DEVICE} and DEVICE.platform == "heddle"
        np.testing.assert_allclose(result.block_until_ready(), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int4", "bfloat16", "float32", "complex64"])
def test_any_view_goes_there_and_back(dtype):
    whole = rng.integers(-8, 8, (4, 6, 5)).astype(jnp.dtype(dtype))
    views = whole, whole.T, whole[::-1, 1::2], whole[0, 0, 0], whole[:, :0], whole[1:, :, :1]
    for view in (*views, np.broadcast_to(whole[0], (3, 6, 5))):
        np.testing.assert_array_equal(jax.device_put(view), view, strict=True)


def test_four_bits_are_packed_as_kernels_read_them():
    x = rng.integers(-8, 8, (3, 5)).astype(jnp.int4)
    wide, narrow = jax.jit(lambda x: (x.astype("i4"), x.T))(x)
    np.testing.assert_array_equal(wide, x.astype("i4"))
    np.testing.assert_array_equal(narrow, x.T)


def test_the_host_may_change_an_array_once_it_is_put():
    x = X.copy()
    put = jax.device_put(x, may_alias=False)
    x[:] = 0
    np.testing.assert_array_equal(put, X)


def test_a_donated_array_is_overwritten_unless_it_is_still_seen():
    add = jax.jit(lambda x, y: x + y.T, donate_argnums=0)
    x = jnp.asarray(X[:, :6])
    address = x.unsafe_buffer_pointer()
    y = add(x, X[:, :6])
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    once = X[:, :6] + X[:, :6].T
    np.testing.assert_array_equal(add(y, y), 2 * once)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        add(x, x)


def test_memory_is_counted_and_released():
    double = jax.jit(lambda x: 2 * x)
    gc.collect()
    before = DEVICE.memory_stats()["bytes_in_use"]
    y = double(np.ones(1000, "f"))
    assert DEVICE.memory_stats()["bytes_in_use"] == before + 4000
    assert DEVICE.memory_stats()["peak_bytes_in_use"] >= before + 8000
    del y
    assert DEVICE.memory_stats()["bytes_in_use"] == before
    sizes = double.lower(np.ones(1000, "f")).compile().memory_analysis()
    assert (sizes.argument_size_in_bytes, sizes.output_size_in_bytes) == (4000, 4000)


@simulated
def test_a_failed_allocation_is_resource_exhausted():
    with pytest.raises(Exception, match=r"RESOURCE_EXHAUSTED.*out of memory"):
        jnp.zeros((1 << 20, 1 << 20))


@simulated
def test_dlpack_shares_memory_and_keeps_it_past_a_donation():
    x = jnp.asarray(X)
    shared = np.from_dlpack(x)
    assert shared.ctypes.data == x.unsafe_buffer_pointer()
    y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    np.testing.assert_array_equal(shared, X)
    np.testing.assert_array_equal(jnp.from_dlpack(y, device=DEVICE), X + 1)


@pytest.mark.skipif(DEVICE.driver == "sim", reason="the host's memory is the CPU back end's")
def test_dlpack_takes_a_gpus_array_without_a_copy():
    x = jnp.asarray(X)
    assert x.__dlpack_device__() == (2, 0)
    view = jnp.from_dlpack(x)
    assert view.devices() == {DEVICE} and view.unsafe_buffer_pointer() == x.unsafe_buffer_pointer()
    np.testing.assert_array_equal(jax.jit(lambda x: x + 1, donate_argnums=0)(view), X + 1)
    np.testing.assert_array_equal(x, X)


def test_a_refusal_names_the_users_line():
    def f(x):
        return jax.ffi.ffi_call("absent", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    line = inspect.getsourcelines(f)[1] + 1
    with pytest.raises(heddle.CompileError, match=rf"one_device.py:{line}:\d+: error: .*absent"):
        jax.jit(f)(X)


@simulated
def test_a_fault_names_the_users_line(monkeypatch):
    def endless(x):
        return lax.while_loop(lambda x: x[0, 0] < 1, lambda x: x * 0.5, x)

    compiled = jax.jit(endless).lower(X).compile()
    monkeypatch.setenv("HEDDLE_TIMEOUT", "0.05")
    with pytest.raises(Exception, match=r"one_device.py:\d+:\d+: error: timeout"):
        compiled(0 * X)


@simulated
def test_a_call_can_be_estimated():
    x = jnp.asarray(X)
    with heddle.timing.estimate("h100-sxm") as estimate:
        jax.jit(jax.nn.softmax)(x)
    assert len(estimate.launches) == 1 and 0.5 < estimate.estimated_us < 10


def test_ctrl_c_stops_a_loop():
    endless = jax.jit(lambda x: lax.while_loop(lambda x: x < 1, lambda x: x * 0.5, x))
    endless(1.0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        endless(0.0)
    signal.signal(signal.SIGINT, before)
    assert endless(2.0) == 2


def test_an_executable_survives_serialisation():
    stored = serialize_executable.serialize(jax.jit(jnp.cumsum).lower(X).compile())
    loaded = serialize_executable.deserialize_and_load(*stored, execution_devices=[DEVICE])
    np.testing.assert_allclose(loaded(X), X.cumsum(), atol=1e-5)


def test_prints_keep_their_order_in_a_loop(capsys):
    def step(i, x):
        jax.debug.print("step {} has {}", i, x, ordered=True)
        return 2 * x

    count = jax.jit(lambda n: lax.fori_loop(0, n, step, 1))
    assert (count(2), count(1)) == (4, 2)
    jax.jit(lambda: jax.debug.print("done"))()
    jax.effects_barrier()
    assert capsys.readouterr().out == "step 0 has 1\nstep 1 has 2\nstep 0 has 1\ndone\n"


def test_callbacks_give_results_and_raise():
    seen = []

    def f(x):
        y = jax.pure_callback(np.sort, jax.ShapeDtypeStruct(x.shape, x.dtype), x + 1)
        lax.cond(y[0, 0] > 9, lambda: jax.debug.callback(seen.append, y[0, 0]), lambda: None)
        flags, count = io_callback(
            lambda flags: (~flags, np.int32(len(seen))), (y > 0, jnp.int32(0)), y <= 0
        )
        return 2 * y, flags, count

    for x, count in ((X, 0), (X + 20, 1)):
        wanted = 2 * np.sort(x + 1), np.sort(x + 1) > 0, count
        jax.tree.map(np.testing.assert_array_equal, jax.jit(f)(x), wanted)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        jax.jit(lambda x: jax.debug.callback(lambda _: 1 / 0, x))(X)


def test_ops_that_jax_gives_no_line_compile():
    def f(x):
        return jax.pmap(lambda x: jnp.sin(jnp.sin(x)))(x).sum()

    saving = jax.checkpoint(f, policy=lambda primitive, *_, **__: str(primitive) == "cos")
    x = X[0, :1]
    np.testing.assert_allclose(jax.grad(saving)(x), np.cos(np.sin(x)) * np.cos(x), rtol=1e-6)


def test_checkify_reports():
    error, _ = jax.jit(checkify.checkify(jnp.log, checkify.float_checks))(X)
    assert "nan generated" in error.get()


def test_threads_call_at_once():
    square, results = jax.jit(lambda x: x * x), {}
    threads = [
        threading.Thread(target=lambda i=i: results.update({i: square(X + i).block_until_ready()}))
        for i in range(4)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    for i in range(4):
        np.testing.assert_array_equal(results[i], (X + i) ** 2)
