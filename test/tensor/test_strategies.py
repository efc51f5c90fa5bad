"""Reductions and products at the shapes that call for each strategy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import heddle


@pytest.mark.parametrize(
    ("shape", "axis"), [((300, 3), 1), ((3, 300), 0), ((130, 70), 0), ((5, 9, 11), (0, 2))]
)
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max])
def test_rows_and_columns(run, shape, axis, reduce):
    run(lambda x: reduce(x - 9, axis), run.random(*shape), launches=1)


def test_a_few_long_rows_are_split_and_give_the_same_bits(run):
    x = run.random(2, 140001)
    program = run.compile(run.source(lambda x: (x * x).sum(1), x))
    first = program(x)
    assert run.counters["launches"] == 2
    run.check(first, np.square(x, dtype="float64").sum(1).astype("float32"))
    assert program(x).tobytes() == first.tobytes()


@pytest.mark.parametrize("strategy", [{}, {"depth": 64}, {"depth": 32, "splits": 5}])
def test_a_reduction_that_keeps_its_order(run, strategy):
    x = run.rng.integers(0, 4, (3, 777)).astype("float32")
    x[1, [500, 600]] = np.nan
    run.text = run.source(lambda x: jnp.argmax(x, 1), x, **strategy)
    run.check(run.compile(run.text)(x), jnp.argmax(x, 1))


def test_a_first_total_that_is_not_neutral_counts_once(run):
    x = run.random(4, 300, dtype="int32")
    text = run.source(lambda x: jax.lax.reduce(x, 7, jax.lax.add, [1]), x, depth=32, splits=3)
    np.testing.assert_array_equal(run.compile(text)(x), x.sum(1) + 7)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_odd_sizes_stay_on_matrix_instructions(run_both, dtype):
    run = run_both
    wide = "int32" if dtype == "int8" else "float32"
    a, b = run.random(3, 67, 35, dtype=dtype), run.random(3, 35, 81, dtype=dtype)
    run(lambda a, b: jnp.matmul(a, b, preferred_element_type=wide), a, b, launches=1)
    assert run.counters["matrix_flops"] >= 2 * 3 * 67 * 35 * 81


def test_large_unaligned_factors_are_padded(run_both):
    run = run_both
    a, b = run.random(259, 67, dtype="float16"), run.random(67, 261, dtype="float16")
    run(jnp.matmul, a, b, launches=3)


def test_f32_is_ieee_unless_tf32_is_allowed(run):
    a, b = run.random(64, 64), run.random(64, 64)
    run(jnp.matmul, a, b)
    assert run.counters["matrix_flops"] == 0
    rounded = run.compile(run.text, allow_tf32=True)(a, b)
    assert run.counters["matrix_flops"]
    np.testing.assert_allclose(rounded, a @ b, atol=0.1)


def test_narrow_floats_accumulate_in_f32(run):
    ones = np.ones((16, 4096), "bfloat16")
    sums = run.compile(run.source(lambda x: (x @ x.T, x.sum(1)), ones))(ones)
    assert all((total == 4096).all() for total in sums)


def test_a_deep_thin_product_is_split(run_both):
    run = run_both
    a, b = run.random(16, 16400, dtype="float16"), run.random(16400, 24, dtype="float16")
    run(lambda a, b: jnp.maximum(a @ b, 0), a, b, launches=2)


@pytest.mark.parametrize("equation", ["mk,k->m", "k,kn->n", "bk,bkn->bn"])
def test_matrix_vector_reads_the_matrix_in_whole_sectors(run, equation):
    sizes = {"b": 2, "m": 96, "n": 128, "k": 512}
    args = [run.random(*map(sizes.get, part)) for part in equation.split("->")[0].split(",")]
    run(lambda x, y: jnp.einsum(equation, x, y), *args, launches=1)
    assert run.counters["global_sectors"] < 1.6 * sum(arg.nbytes for arg in args) / 32


@pytest.mark.parametrize("rows", [16, 64, 128])
def test_tiles_in_bands(run_both, rows):
    run = run_both
    a, b = run.random(10 * rows + 3, 32, dtype="float16"), run.random(32, 136, dtype="float16")
    run(jnp.matmul, a, b, rows=rows, columns=64)


@pytest.mark.parametrize(
    ("layout", "image", "kernel", "groups"),
    [
        (("NHWC", "HWIO", "NHWC"), (2, 9, 11, 64), (3, 3, 64, 24), 1),
        (("NHWC", "HWIO", "NHWC"), (2, 9, 11, 3), (5, 3, 3, 24), 1),
        (("NCHW", "OIHW", "NCHW"), (2, 16, 9, 11), (24, 8, 3, 3), 2),
    ],
)
def test_convolution_is_one_product(run_both, layout, image, kernel, groups):
    def function(x, w):
        options = {"dimension_numbers": layout, "feature_group_count": groups}
        return jax.lax.conv_general_dilated(x, w, (1, 2), "SAME", **options)

    run = run_both
    run(
        function,
        run.random(*image, dtype="float16"),
        run.random(*kernel, dtype="float16"),
        launches=1,
    )
    assert run.counters["matrix_flops"]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ({"rows": 48}, "powers of two"),
        ({"rows": 0}, "powers of two"),
        ({"depth": 8}, "at least 16"),
        ({"rows": 128, "columns": 256, "depth": 64, "stages": 9}, "bytes of shared memory"),
        ({"row": 64}, "integers named rows"),
    ],
)
def test_a_strategy_that_does_not_fit_is_refused(run, strategy, message):
    a = run.random(256, 256, dtype="float16")
    with pytest.raises(heddle.CompileError, match=rf":\d+:\d+: error: .*{message}"):
        run.compile(run.source(jnp.matmul, a, a, **strategy))
