"""`heddle.compile`, and the cache behind it."""

import subprocess
import sys

import jax
import jax.export
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import heddle

ADD = """func.func @main(%x: tensor<?x3xTYPE>, %y: tensor<?x3xTYPE>) -> tensor<?x3xTYPE> {
  %sum = stablehlo.add %x, %y : tensor<?x3xTYPE>
  return %sum : tensor<?x3xTYPE>
}"""
X = np.arange(12, dtype="f").reshape(4, 3)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("f32", np.asfortranarray, np.ndarray),
        ("f32", OnlyDlpack, np.ndarray),
        ("f32", jnp.asarray, jax.Array),
        ("ui8", lambda x: x.astype("u1"), np.ndarray),
        ("bf16", lambda x: x.astype(ml_dtypes.bfloat16), np.ndarray),
        ("bf16", lambda x: torch.tensor(x, requires_grad=True).bfloat16(), torch.Tensor),
    ],
)
def test_results_are_of_the_arguments_kind(name, make, kind):
    program = heddle.compile(ADD.replace("TYPE", name))
    for x in (X, X[:0]):
        result = program(make(x), make(2 * x))
        assert isinstance(result, kind) and tuple(result.shape) == x.shape
        assert result.dtype == getattr(make(x), "dtype", x.dtype)
        assert result.tolist() == (3 * x).tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X,), "takes 2 arguments, but got 1"),
        ((X, X.T), r"must have the shape \?x3, but has 3x4"),
        ((X, X[:2]), "4.*2|2.*4"),
        ((X, X.astype("d")), "must have elements of f32, but has f64"),
        ((X, "text"), "takes arrays"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(heddle.KernelFault, match=message):
        heddle.compile(ADD.replace("TYPE", "f32"))(*arguments)


@pytest.mark.parametrize("exports", [False, True])
def test_it_follows_the_structure_of_a_jax_function(exports):
    jitted = jax.jit(lambda unused, p, scale: {"y": p["x"] * scale, "sum": (p["x"].sum(),)})
    arguments, keywords = (X[0], {"x": X}), {"scale": 2.0}
    source = (jax.export.export(jitted) if exports else jitted.lower)(*arguments, **keywords)
    result = heddle.compile(source)(*arguments, **keywords)
    jax.tree.map(np.testing.assert_array_equal, result, jitted(*arguments, **keywords))


def both_forms(function, *arguments, **keywords):
    jitted = jax.jit(function)
    return [make(*arguments, **keywords) for make in (jitted.lower, jax.export.export(jitted))]


def blend(x, parts, scale, count):
    return (x - parts["a"] * scale) * count + parts["b"][0]


PARTS = {"a": 2 * X, "b": [3 * X]}
CALLS = {
    "as traced": ((X, PARTS), {"scale": 0.5, "count": 3}),
    "keywords in another order": ((X, dict(reversed(PARTS.items()))), {"count": 3, "scale": 0.5}),
    "64-bit arrays": ((X.astype("d"), PARTS), {"scale": np.float64(0.1), "count": np.int64(3)}),
    "JAX's scalars": ((X, PARTS), {"scale": jnp.float32(0.5), "count": jnp.int32(3)}),
    "positions for keywords": ((X, PARTS, 0.5, 3), {}),
    "keywords for positions": ((), {"x": X, "parts": PARTS, "scale": 0.5, "count": 3}),
    "another keyword": ((X, PARTS), {"scale": 0.5, "amount": 3}),
    "another key": ((X, {"c": 2 * X, "b": [3 * X]}), {"scale": 0.5, "count": 3}),
    "a tuple for a list": ((X, {"a": 2 * X, "b": (3 * X,)}), {"scale": 0.5, "count": 3}),
    "the leaves alone": ((X, 2 * X, 3 * X), {"scale": 0.5, "count": 3}),
    "a further None": ((X, PARTS, None), {"scale": 0.5, "count": 3}),
    "a fraction for an integer": ((X, PARTS), {"scale": 0.5, "count": 2.5}),
    "a boolean for an integer": ((X, PARTS), {"scale": 0.5, "count": True}),
    "too large an integer": ((X, PARTS), {"scale": 0.5, "count": 2**40}),
    "an integer for a float": ((X, PARTS), {"scale": 2, "count": 3}),
    "a complex number": ((X, PARTS), {"scale": 1j, "count": 3}),
    "a number for an array": ((1.0, PARTS), {"scale": 0.5, "count": 3}),
}


@pytest.mark.parametrize("name", CALLS)
def test_it_binds_or_refuses_as_jax_does(name):
    sources = both_forms(blend, X, PARTS, scale=0.5, count=3)
    arguments, keywords = CALLS[name]
    try:
        expected = sources[0].compile()(*arguments, **keywords)
    except (TypeError, OverflowError):
        expected = None
    for program in map(heddle.compile, sources):
        if expected is None:
            with pytest.raises(heddle.KernelFault, match=r"argument"):
                program(*arguments, **keywords)
        else:
            np.testing.assert_allclose(program(*arguments, **keywords), expected, rtol=1e-6)


def test_a_refusal_shows_both_calls():
    program = heddle.compile(jax.jit(lambda x, self: x - self).lower(X, self=X))
    assert not program(X, self=X).any()
    with pytest.raises(TypeError, match=r"as \(\*,\) and the keywords \{'self': \*\}.* \(\*, \*\)"):
        program(X, X)


@pytest.mark.parametrize(
    ("name", "fits", "misfits"),
    [("i8", -128, [2.5, 2.0, 128]), ("ui8", 255, [-1]), ("i1", True, [2, 0.5]), ("f16", 3, [1j])],
)
def test_a_number_is_never_truncated(name, fits, misfits):
    program = heddle.compile(
        f"func.func @f(%x: tensor<{name}>) -> tensor<{name}> {{ return %x : tensor<{name}> }}"
    )
    assert program(fits) == fits
    for number in misfits:
        with pytest.raises(TypeError, match="cannot hold"):
            program(number)


def test_typed_keys_go_in_and_come_out():
    def draw(keys):
        key, other = jax.random.split(keys[1])
        return key, jax.random.bits(other, (8,))

    keys = jax.random.split(jax.random.key(3))
    for program in map(heddle.compile, both_forms(draw, keys)):
        (key, bits), (expected_key, expected_bits) = program(keys), draw(keys)
        assert key.dtype == keys.dtype and key == expected_key
        np.testing.assert_array_equal(bits, expected_bits)
        for other in (jax.random.key_data(keys), jax.random.split(jax.random.key(3, impl="rbg"))):
            with pytest.raises(TypeError, match="must be of key<fry>"):
                program(other)


def test_the_gradient_of_an_integer_has_jax_s_type():
    gradient = jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True)
    of_x, of_n = heddle.compile(jax.jit(gradient).lower(X, 3))(X, 3)
    assert (of_x == 3).all() and of_n.dtype == jax.dtypes.float0


@pytest.mark.parametrize(("kind", "default"), [(2, 1), (10, 0)], ids=["CUDA", "ROCm"])
def test_dlpack_gets_the_vendor_s_number_for_the_default_stream(kind, default):
    class OnGpu:
        def __dlpack_device__(self):
            return kind, 0

        def __array_namespace__(self):
            return np

        def __dlpack__(self, stream):
            raise BufferError(f"asked for stream {stream}")

    with pytest.raises(BufferError, match=f"stream {default}$"):
        heddle.compile(ADD.replace("TYPE", "f32"))(OnGpu(), X)


def test_a_result_is_written_over_a_donated_input():
    x, peaks = np.ones(1024, "f"), []
    for donated in ((), (0,)):
        program = heddle.compile(jax.jit(lambda x: x + 1, donate_argnums=donated).lower(x))
        heddle.simulator.reset_counters()
        before = heddle.simulator.counters()["peak_device_bytes"]
        assert (program(x) == 2).all() and (x == 1).all()
        peaks.append(heddle.simulator.counters()["peak_device_bytes"] - before)
    assert peaks == [2 * x.nbytes, x.nbytes]


SCRIPT = f"""
import numpy as np, heddle
x = np.ones((2, 3), "f")
assert (heddle.compile({ADD.replace("TYPE", "f32")!r})(x, x) == 2).all()
"""


def test_it_runs_on_a_gpu(run_python, mock_gpu):
    assert "mock: launch on stream 0" in run_python(SCRIPT, **mock_gpu).stderr


ON_THE_GPU = """
import ctypes, numpy as np, heddle
from ctypes import c_void_p, py_object, pythonapi
pythonapi.PyCapsule_GetPointer.restype = c_void_p
cuda = ctypes.CDLL("libcuda.so.1")

def tensor_in(capsule):
    return pythonapi.PyCapsule_GetPointer(py_object(capsule), b"dltensor")

class GpuArray:
    "The least of a framework. The mock GPU's memory can be read from the host."
    def __init__(self, export): self.__dlpack__ = lambda stream=None: export()
    def __dlpack_device__(self): return 2, 0
    def __array_namespace__(self): return GpuArray
    from_dlpack = staticmethod(lambda other: GpuArray(other.__dlpack__))
    def address(self):
        capsule = self.__dlpack__()
        return c_void_p.from_address(tensor_in(capsule)).value
    def tolist(self): return list((ctypes.c_float * 6).from_address(self.address()))

def upload(values):
    context, address = c_void_p(), c_void_p()
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxPushCurrent_v2(context)
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(24)) == 0
    array = np.ctypeslib.as_array((ctypes.c_float * 6).from_address(address.value))
    array[:] = values
    def export():
        capsule = array.reshape(2, 3).__dlpack__()
        ctypes.c_int.from_address(tensor_in(capsule) + 8).value = 2
        return capsule
    return GpuArray(export)

add, add_in_place = heddle.compile(TEXT), heddle.compile(
    TEXT.replace("f32>,", "f32> {tf.aliasing_output = 0 : i32},", 1))
x = upload(range(6))
y = add(x, x)
z = add_in_place(y, np.ones((2, 3), "f"))
assert z.address() == y.address() != x.address()
del y
assert add(z, x).tolist() == [3 * i + 1 for i in range(6)]
try:
    add_in_place(x, x)
except heddle.KernelFault as fault:
    print(fault)
"""


def test_arrays_on_a_gpu_stay_there(run_python, mock_gpu):
    script = f"TEXT = {ADD.replace('TYPE', 'f32')!r}\n{ON_THE_GPU}"
    assert "the donated argument 0 overlaps argument 1" in run_python(script, **mock_gpu).stdout


FROM_TORCH = """
import sys, types

class Tensor(GpuArray):
    "What the binding reads of PyTorch's."
    __module__, dtype, shape, nbytes, device = "torch", "float32", (2, 3), 24, None
    def detach(self):
        slow.append(self)
        return self
    resolve_conj = resolve_neg = contiguous = lambda self: self
    data_ptr, get_device, is_contiguous = GpuArray.address, lambda self: 0, lambda self: True
    is_neg = lambda self: False

def from_dlpack(made):
    return Tensor(made.__dlpack__ if hasattr(made, "__dlpack__") else lambda: made)

Fake, slow = types.SimpleNamespace, []
sys.modules["torch"] = Fake(
    __name__="torch", Tensor=Tensor, nn=Fake(Parameter=Tensor), from_dlpack=from_dlpack,
    float32=Tensor.dtype, _C=Fake(_cuda_getCurrentRawStream=lambda device: 0),
    cuda=Fake(current_stream=lambda device: Fake(cuda_stream=0)),
)
x = Tensor(x.__dlpack__)
y = add(add(add(x, x), x), x)
cuda.cuStreamSynchronize(None)
assert y.tolist() == [4 * i for i in range(6)] and len(slow) == 2
x.shape = (3, 2)
try:
    add(x, y)
except heddle.KernelFault as fault:
    print(fault)
"""


def test_later_calls_from_pytorch_stay_in_the_binding(run_python, mock_gpu):
    script = f"TEXT = {ADD.replace('TYPE', 'f32')!r}\n{ON_THE_GPU}{FROM_TORCH}"
    assert "must have the shape ?x3, but has 3x2" in run_python(script, **mock_gpu).stdout


@pytest.fixture
def entries(tmp_path, monkeypatch):
    """Each entry of an empty cache, and which file it is."""
    monkeypatch.setenv("HEDDLE_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: {path: path.stat().st_ino for path in tmp_path.glob("cache/llvmcache-*")}


def test_the_cache_is_keyed_on_the_source_and_the_options(entries):
    for _ in range(2):
        before = entries()
        for name, options in [("f32", {}), ("f16", {}), ("f32", {"ftz": True})]:
            for target in ("sm_80", "sm_90a"):
                heddle.compile(ADD.replace("TYPE", name), target, **options)
    assert entries() == before and len(before) == 6


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b.replace(b"add", b"sub")]
)
def test_a_damaged_entry_is_rebuilt(entries, damage):
    heddle.compile(ADD.replace("TYPE", "f32"))
    [entry] = entries()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert (heddle.compile(ADD.replace("TYPE", "f32"))(X, X) == 2 * X).all()
    assert entry.read_bytes() == whole


def test_the_cache_keeps_to_its_limit_and_may_be_unusable(entries, monkeypatch):
    heddle.compile(ADD.replace("TYPE", "f32"))
    [first] = entries()
    limit = 3 * first.stat().st_size
    monkeypatch.setenv("HEDDLE_CACHE_BYTES", str(limit))
    first.with_name(first.name + ".left-by-a-kill").write_bytes(bytes(limit))
    for name in ("f16", "f64", "i8", "i16", "i32", "i64"):
        heddle.compile(ADD.replace("TYPE", name))
    assert 0 < sum(entry.stat().st_size for entry in entries()) <= limit
    monkeypatch.setenv("HEDDLE_CACHE_DIR", "/dev/null/cache")
    heddle.compile(ADD.replace("TYPE", "f32"))


def test_processes_share_the_cache(entries):
    processes = [subprocess.Popen([sys.executable, "-c", SCRIPT]) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert len(entries()) == 1
