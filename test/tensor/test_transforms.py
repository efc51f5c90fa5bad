"""Fourier transforms, random bits and approximate selections."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    ("length", "launches"),
    [(1, None), (30, 1), (1024, 2), (263, None)]
    + [pytest.param(n, None, marks=thorough) for n in (2, 134, 243, 4096, 5 * 509, 3 << 13)],
)
def test_a_transform_of_any_length(run, length, launches):
    run(jnp.fft.fft, run.random(3, length, dtype="complex64"), launches=launches)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (jnp.fft.rfft2, "float32"),
        (lambda x: jnp.fft.irfft2(x, (6, 17)), "complex64"),
        pytest.param(jnp.fft.ifftn, "complex128", marks=thorough),
        pytest.param(jnp.fft.irfftn, "complex128", marks=thorough),
        pytest.param(jax.scipy.fft.dct, "float32", marks=thorough),
        pytest.param(
            jax.grad(lambda x: abs(jnp.fft.rfft(x, 70, 0)).sum()), "float64", marks=thorough
        ),
    ],
)
def test_real_inverse_and_in_several_dimensions(run, function, dtype):
    with jax.enable_x64(True):
        run(function, run.random(5, 6, 9, dtype=dtype))


@pytest.mark.parametrize(
    "length", [100, *(pytest.param(n, marks=thorough) for n in (34, 75, 9000))]
)
def test_long_real_rows(run, length):
    x, z = run.random(2, 3, length), run.random(2, length // 2 + 1, dtype="complex64")
    run(lambda x, z: (jnp.fft.rfft(x), jnp.fft.irfft(z, length)), x, z)


def test_a_transform_of_any_batch(run):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 96"), "float32")
    program = run.compile(run.source(jnp.fft.rfft, shape))
    for x in (run.random(1, 96), run.random(7, 96)):
        run.check(program(x), jnp.fft.rfft(x))


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm), ids=lambda x: x.name)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((3, 7, 5), "uint32"), ((5, 3), "uint64")]
    + [
        pytest.param(*x, marks=thorough)
        for x in (((), "uint32"), ((3, 4, 6), "uint8"), ((9,), "uint16"))
    ],
)
def test_random_bits_are_those_of_xla(run, algorithm, shape, dtype):
    with jax.enable_x64(True):
        state = np.array([0x0123456789ABCDEF, 2**64 - 3], "uint64")
        run(lambda state: lax.rng_bit_generator(state, shape, dtype, algorithm), state)


def test_a_key_of_the_bit_generator(run):
    def normal(seed):
        return jax.random.normal(jax.random.key(seed, impl="rbg"), (9, 30))

    run(normal, np.int32(4))


@pytest.mark.parametrize("select", [lax.approx_max_k, lax.approx_min_k])
def test_an_approximate_selection_is_exact(run, select):
    run(lambda x: select(x, 5, 0), run.random(300, 3), launches=1)
