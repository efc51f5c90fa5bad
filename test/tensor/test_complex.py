"""Complex numbers in each kind of op, and as arguments and results."""

import itertools
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import heddle

PLACES = np.array([3, 1, 3, 0, 19])
PROGRAMS = {
    "arithmetic": lambda x, y: (x * y.conj() - x / y + 2j, abs(x), jnp.angle(y), x == y),
    "moves": lambda x, y: jnp.pad(jnp.concatenate([x.T[::-1], y.T]), 1, constant_values=1j),
    "sums": lambda x, y: (x.sum(0), (y / abs(y)).prod(1), x.max(), jnp.cumsum(y, 1)),
    "product": lambda x, y: x @ y.conj().T,
    "convolution": lambda x, y: jax.scipy.signal.convolve2d(x, y[:3, :2]),
    "indexing": lambda x, y: x.at[PLACES].add(y[PLACES]).at[2].set(3 - 1j),
    "sort": lambda x, y: (jnp.sort(x.real.round() + 1j * x.imag), y[jnp.argsort(x[:, 0].imag)]),
    "loop": lambda x, y: lax.while_loop(lambda z: abs(z).max() < 99, lambda z: z * 2j + y, x),
    "branch": lambda x, y: lax.cond(x[0, 0].real > 0, jnp.exp, jnp.conj, y),
    "gradient": lambda x, y: jax.grad(lambda z: abs(jnp.tanh(z / 9) @ y.T).sum())(x),
}


@pytest.mark.parametrize(
    "dtype", ["complex64", pytest.param("complex128", marks=pytest.mark.thorough)]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_op(run, name, dtype):
    with jax.enable_x64(dtype == "complex128"):
        run(PROGRAMS[name], run.random(20, 24, dtype=dtype), run.random(20, 24, dtype=dtype))


def test_a_product_and_its_epilogue_are_one_kernel(run_all):
    x, y = run_all.random(70, 40, dtype="complex64"), run_all.random(40, 50, dtype="complex64")
    run_all(lambda x, y: (x @ y) * 1j, x, y, launches=1)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_any_size(run, dtype):
    with jax.enable_x64(True):
        shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, n"), dtype)
        exported = jax.export.export(jax.jit(lambda z, w: z * w))(shape, np.ones((), dtype))
        program = run.compile(exported)
        for z in (run.random(3, 5, dtype=dtype), run.random(1, 64, dtype=dtype)):
            run.check(program(z, np.array(2j, dtype)), z * 2j)


NAMES = "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh"
NAMES += " arcsin arccos arctan arcsinh arccosh arctanh square"


@pytest.mark.parametrize("name", NAMES.split())
def test_a_function_is_accurate_in_each_part_and_on_its_cuts(name):
    sizes = [0, 1e-20, 1e-4, 0.3, 0.999, 1.001, 2.5, 30]
    parts = [sign * size for size in np.array(sizes) for sign in (1, -1)]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], "complex64")
    result = heddle.compile(jax.jit(getattr(jnp, name)).lower(z), "sm_90a", "sim")(z)
    with np.errstate(all="ignore"):
        wide = z.astype(np.clongdouble)
        wanted = getattr(np, name)(wide)
        if name == "log1p":
            x, y = wide.real, wide.imag
            wanted.real = np.log1p(x * (x + 2) + y * y) / 2
        wanted = wanted.astype(z.dtype)
    np.testing.assert_allclose(result.view("f4"), wanted.view("f4"), rtol=1e-6, atol=1e-37)


def test_tensors_of_pytorch_and_python_numbers(run):
    torch = pytest.importorskip("torch")
    z = run.random(6, dtype="complex64")
    program = run.compile(jax.jit(lambda z, w: z * w).lower(z, 1j))
    run.check(program(torch.from_numpy(z).conj(), 2j).numpy(), z.conj() * 2j)


@pytest.mark.parametrize("dtype", ["<c8", ">c16"])
def test_the_command_reads_and_writes_files(run, root, tmp_path, dtype):
    z = run.random(5, 3, dtype=dtype).T
    native = z.astype(z.dtype.newbyteorder("="))
    with jax.enable_x64(True):
        (tmp_path / "f.mlir").write_text(run.source(lambda z, w: z * w * 1j, native, native[0]))
    np.save(tmp_path / "z.npy", z)
    recipe = f"5xcomplex<f{4 * z.itemsize}>=2"
    command = [root / "build/bin/heddle", "run", "f.mlir", "--input", "z.npy", "--input", recipe]
    subprocess.run([*command, "-o", "out"], cwd=tmp_path, check=True)
    run.check(np.load(tmp_path / "out/result0.npy"), native * 2j)
    first = native[0, 0] * 2j
    assert f"[{first.real:g}{first.imag:+g}j " in subprocess.check_output(
        command, cwd=tmp_path, text=True
    )
