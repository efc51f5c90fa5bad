"""Factorisations and solvers, as JAX lowers them for the CPU and for CUDA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import linalg

import heddle

thorough = pytest.mark.thorough


def cases(*rows, quick=1):
    return [pytest.param(*row, marks=thorough if i >= quick else ()) for i, row in enumerate(rows)]


@pytest.fixture(autouse=True)
def _wide_types():
    with jax.enable_x64(True):
        yield


def on_heddle(run, function, *args, platform="cuda"):
    lowered = jax.jit(function).trace(*args).lower(lowering_platforms=(platform,))
    return jax.tree.map(np.asarray, run.compile(lowered)(*args))


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def wide(x):
    return np.asarray(x, np.result_type(x, np.float64))


def assert_near(actual, wanted, dtype):
    """To ten roundings of the largest element, times the root of the size."""
    assert actual.shape == wanted.shape
    allowed = 10 * np.finfo(dtype).eps * np.sqrt(max(wanted.shape[-2:]))
    largest = np.abs(wanted).max(initial=0)
    assert np.abs(actual - wanted).max(initial=0) <= allowed * largest


def assert_orthonormal(q):
    gram = adjoint(wide(q)) @ q
    assert_near(gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape), q.dtype)


def definite(run, *shape, dtype):
    x = run.random(*shape, shape[-1], dtype=dtype)
    return (x @ adjoint(x) / shape[-1] + np.eye(shape[-1])).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "platform"),
    cases(((2, 19), "complex64", "cpu"), ((150,), "float32", "cuda"), ((1,), "float64", "cuda"),
          ((2, 130), "complex128", "tpu"), ((3, 0), "float32", "cpu"), quick=2),
)  # fmt: skip
def test_cholesky(run, shape, dtype, platform):
    a = definite(run, *shape, dtype=dtype)
    factor = on_heddle(run, jnp.linalg.cholesky, a, platform=platform)
    assert_near(factor, np.linalg.cholesky(wide(a)), dtype)


@pytest.mark.parametrize("platform", ["cpu", "tpu"])
def test_only_the_matrix_that_is_not_definite_gives_nans(run, platform):
    a = definite(run, 3, 5, dtype="float32")
    a[1, 3, 3] = -1
    run.check(on_heddle(run, jnp.linalg.cholesky, a, platform=platform), jnp.linalg.cholesky(a))


@pytest.mark.parametrize("n", [9, pytest.param(140, marks=thorough)])
@pytest.mark.parametrize(
    ("flags", "platform"),
    cases(*((flags, ("cpu", "cuda")[flags % 3 % 2]) for flags in (7, 24, 13, *range(32))), quick=3),
)
def test_a_triangular_system(run, flags, platform, n):
    names = ["left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"]
    options = {name: bool(flags >> i & 1) for i, name in enumerate(names)}
    dtype = "complex64" if options["conjugate_a"] else "float32"
    a = (run.random(2, n, n, dtype=dtype) / n + 2 * np.eye(n)).astype(dtype)
    rights = run.random(2, *((n, 35) if options["left_side"] else (3, n)), dtype=dtype)

    def solve(a, b):
        return lax.linalg.triangular_solve(a, b, **options)

    wanted = solve(wide(a), wide(rights))
    is_read = np.tri(n, k=-options["unit_diagonal"], dtype=bool)
    poisoned = np.where(is_read if options["lower"] else is_read.T, a, np.nan)
    assert_near(on_heddle(run, solve, poisoned, rights, platform=platform), wanted, dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "platform"),
    cases(((2, 20, 13), "complex64", "cuda"), ((140, 150), "float32", "cuda"),
          ((3, 7, 7), "float64", "cpu"), ((2, 170, 131), "complex128", "cuda"),
          ((3, 200), "float32", "cuda"), ((1, 1), "float32", "cpu"), quick=2),
)  # fmt: skip
def test_lu(run, shape, dtype, platform):
    a = run.random(*shape, dtype=dtype)
    a[..., shape[-1] // 2] = 0
    lu, pivots, order = on_heddle(run, lax.linalg.lu, a, platform=platform)
    (m, n), k = shape[-2:], min(shape[-2:])
    product = (np.tril(wide(lu), -1) + np.eye(m, n))[..., :k] @ np.triu(lu)[..., :k, :]
    assert_near(product, np.take_along_axis(a, order[..., None], -2), dtype)
    np.testing.assert_array_equal(pivots, lax.linalg.lu(a)[1])


def test_a_batch_of_small_systems_takes_few_launches(run_all):
    a, b = definite(run_all, 5, 24, dtype="float32"), run_all.random(5, 24, 2)
    assert_near(on_heddle(run_all, jnp.linalg.solve, a, b), np.linalg.solve(wide(a), b), a.dtype)
    assert run_all.counters["launches"] <= 10


@thorough
def test_the_gradient_of_a_gaussian_likelihood(run):
    def loss(a, y):
        fit = y @ linalg.cho_solve(linalg.cho_factor(a, lower=True), y)
        return fit + jnp.linalg.slogdet(a)[1] + jnp.linalg.inv(a).trace()

    run(jax.value_and_grad(loss, (0, 1)), definite(run, 12, dtype="float32"), run.random(12))


@thorough
def test_any_batch_and_any_size(run):
    a = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n, n"), "float32")

    def function(a):
        return (jnp.linalg.cholesky(a), jnp.linalg.inv(a), *jnp.linalg.qr(a))

    program = run.compile(jax.export.export(jax.jit(function), platforms=["cuda"])(a))
    for shape in ((3, 5), (1, 70)):
        a = definite(run, *shape, dtype="float32")
        for result, wanted in zip(program(a), function(a), strict=True):
            assert_near(result, wanted, a.dtype)


@pytest.mark.parametrize(
    ("shape", "dtype", "mode", "platform"),
    cases(((2, 21, 9), "complex64", "complete", "cpu"), ((90, 70), "float32", "reduced", "cuda"),
          ((5, 80), "float64", "reduced", "tpu"), ((1, 1), "complex128", "reduced", "cuda"),
          ((3000, 3), "float32", "reduced", "cpu")),
)  # fmt: skip
def test_qr_has_the_signs_of_lapack(run, shape, dtype, mode, platform):
    a = run.random(*shape, dtype=dtype) * 1e-25
    q, r = on_heddle(run, lambda a: jnp.linalg.qr(a, mode), a, platform=platform)
    assert_orthonormal(q)
    assert_near(r, np.linalg.qr(wide(a), mode)[1], dtype)
    assert_near(wide(q) @ r, a, dtype)


def with_q(left, transpose):
    def multiply(a):
        c = a[..., ::-1, :4] if left else a[..., :4, ::-1]
        reflectors, scales = jnp.linalg.qr(a, "raw")
        return lax.linalg.ormqr(reflectors.mT, scales, c, left=left, transpose=transpose)

    return multiply


UNIQUE = {
    "pivoted_qr": lambda a: linalg.qr(a, pivoting=True),
    "hessenberg": lambda a: linalg.hessenberg(a, calc_q=True),
    "tridiagonal": lambda a: (lax.linalg.tridiagonal(a), lax.linalg.tridiagonal(a, lower=False)),
    "tridiagonal_solve": lambda a: lax.linalg.tridiagonal_solve(
        a[:, 0].at[:, 0].set(0), a[:, 1], a[:, 2].at[:, -1].set(0), a[..., :3]
    ),
    **{f"q_{i}": with_q(i < 2, i % 2 == 1) for i in range(4)},
    "least_squares": lambda a: jnp.linalg.lstsq(a[0, :, :4], a[1])[0],
    "exponential": lambda a: linalg.expm(a[0]),
}


@thorough
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", UNIQUE)
def test_what_has_one_answer(run, name, dtype):
    a = run.random(2, 11, 11, dtype=dtype)
    run.check(on_heddle(run, UNIQUE[name], a, platform="cpu"), jax.jit(UNIQUE[name])(a))


@thorough
@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_a_singular_tridiagonal_system_is_perturbed(run, platform):
    def solve(a, b):
        return lax.linalg.tridiagonal_solve(*a, b, perturb_singular=True)

    # The rows of the first matrix sum to zero, and the second is regular.
    a = np.float32([[[0, 1, 1]] * 2, [[-1, -2, -1], [3, 2, 5]], [[1, 1, 0]] * 2])
    b = run.random(2, 3, 2)
    for result, wanted in zip(
        on_heddle(run, solve, a, b, platform=platform), solve(a, b), strict=True
    ):
        run.check(result / abs(result).max(), wanted / abs(wanted).max())


@thorough
def test_donated_arguments(run):
    def function(a, z):
        return lax.linalg.lu(a)[0], z * 1j

    a, z = run.random(9, 9), run.random(5, dtype="complex64")
    lowered = (
        jax.jit(function, donate_argnums=(0, 1)).trace(a, z).lower(lowering_platforms=("cuda",))
    )
    run.check(run.compile(lowered)(a, z), function(a, z))


def awkward(run, m, n, dtype):
    """A random matrix, a tiny one of rank two, one with equal singular values, and zeros."""
    a = run.random(m, n, dtype=dtype)
    u, _, v = np.linalg.svd(a, full_matrices=False)
    return np.stack([a, a[:, :2] @ a[:2] * 1e-30, u @ v * 1e30, 0 * a]).astype(dtype)


@pytest.mark.parametrize(
    ("n", "dtype", "platform"),
    cases((9, "complex64", "cpu"), (40, "float32", "cuda"), (1, "float32", "cpu"),
          (12, "float64", "cuda"), (131, "float32", "cpu")),
)  # fmt: skip
def test_eigh(run, n, dtype, platform):
    a = awkward(run, n, n, dtype)[: 4 if n < 100 else 1]
    a += adjoint(a)

    def upper(a):
        return jnp.linalg.eigh(jnp.triu(a), "U", symmetrize_input=False)

    for x, values, vectors in zip(a, *on_heddle(run, upper, a, platform=platform), strict=True):
        assert_near(values, np.linalg.eigvalsh(wide(x)), dtype)
        assert_orthonormal(vectors)
        assert_near(wide(vectors) * values @ adjoint(vectors), x, dtype)


@pytest.mark.parametrize(
    ("m", "n", "dtype", "full", "platform"),
    cases((6, 11, "float32", True, "cuda"), (11, 7, "complex64", False, "cpu"),
          (30, 30, "float32", True, "cpu"), (5, 1, "complex128", True, "cuda"),
          (3, 1100, "float64", False, "cuda"), (140, 129, "float32", False, "cuda")),
)  # fmt: skip
def test_svd(run, m, n, dtype, full, platform):
    a = (
        awkward(run, m, n, dtype)[: 4 if m < 100 else 1]
        if n > 1
        else run.random(2, m, n, dtype=dtype)
    )
    results = on_heddle(run, lambda a: jnp.linalg.svd(a, full), a, platform=platform)
    for x, u, values, vh in zip(a, *results, strict=True):
        assert_near(values, np.linalg.svd(wide(x), compute_uv=False), dtype)
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vh))
        assert_near(wide(u)[:, : len(values)] * values @ vh[: len(values)], x, dtype)


@thorough
@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_a_nan_spoils_only_its_own_matrix(run, platform):
    a = definite(run, 3, 6, dtype="float32")
    a[1, 2, 1] = a[1, 1, 2] = np.nan

    def both(a):
        return (jnp.linalg.svdvals(a), jnp.linalg.eigvalsh(a))

    for result, wanted in zip(
        on_heddle(run, both, a, platform=platform), both(a[::2]), strict=True
    ):
        run.check(result[::2], wanted)
        assert np.isnan(result[1]).all()


def hard_for_qr(run, n, dtype):
    """Also a cycle, a Jordan block, and a matrix whose rows have very different scales."""
    a, scales = run.random(n, n, dtype=dtype), 8.0 ** (np.arange(n) % 7)
    others = np.roll(np.eye(n), 1, 0), np.eye(n) + np.eye(n, k=-1), a * scales / scales[:, None]
    return np.concatenate([awkward(run, n, n, dtype), others]).astype(dtype)


@pytest.mark.parametrize(
    ("n", "dtype"), cases((7, "float32"), (10, "complex64"), (2, "float64"), (34, "float32"))
)
def test_eig(run, n, dtype):
    a = hard_for_qr(run, n, dtype)
    for x, values, left, right in zip(
        a, *on_heddle(run, lax.linalg.eig, a, platform="cpu"), strict=True
    ):
        allowed = 10 * n * np.finfo(dtype).eps * np.linalg.norm(wide(x), 2)
        assert abs(wide(x) @ right - right * wide(values)).max() <= allowed
        assert abs(adjoint(left) @ wide(x) - wide(values)[:, None] * adjoint(left)).max() <= allowed
        assert abs(wide(values).sum() - np.trace(wide(x))) <= allowed
        np.testing.assert_allclose(np.linalg.norm([left, right], axis=1), 1, rtol=1e-5)
        if x.dtype.kind == "f":
            np.testing.assert_array_equal(np.sort(values), np.sort(values.conj()))
    distances = abs(values[:, None] - np.linalg.eigvals(wide(x)))
    assert distances.min(0).max() <= 100 * n * np.finfo(dtype).eps


@thorough
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_schur(run, dtype):
    a = hard_for_qr(run, 12, dtype)
    for x, t, basis in zip(a, *on_heddle(run, lax.linalg.schur, a, platform="cpu"), strict=True):
        assert_orthonormal(basis)
        assert_near(wide(basis) @ t @ adjoint(basis), x, dtype)
        assert not np.tril(t, -1 if x.dtype.kind == "c" else -2).any()
        for k in np.flatnonzero(np.diag(t, -1)):
            assert t[k, k] == t[k + 1, k + 1] and np.sign(t[k, k + 1]) == -np.sign(t[k + 1, k])


def test_an_iteration_needs_a_static_size():
    a = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, n"), "float32")
    with pytest.raises(heddle.CompileError, match=r"algebra.py:\d+:\d+: error: .*static size"):
        heddle.compile(jax.export.export(jax.jit(lambda a: jnp.linalg.eigh(a)))(a))
