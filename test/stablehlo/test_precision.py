"""A product is as exact as its `precision` or `algorithm` says, and no slower than that needs."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

import heddle
import heddle.simulator

Preset = lax.DotAlgorithmPreset
both_options = pytest.mark.parametrize("allow_tf32", [False, True], ids=["ieee", "allow_tf32"])


def lower(function, *args):
    return jax.jit(function).trace(*args).lower(lowering_platforms=("cuda",))


def run(function, *args, target="sm_90a", **options):
    """The result, and whether matrix instructions ran."""
    program = heddle.compile(lower(function, *args), target, "sim", **options)
    heddle.simulator.reset_counters()
    return program(*args), bool(heddle.simulator.counters()["matrix_flops"])


def error_of(result, a, b):
    """In units of the sum of the products' magnitudes."""
    a, b = a.astype("d"), b.astype("d")
    return (np.abs(result - a @ b) / (np.abs(a) @ np.abs(b))).max()


@pytest.fixture
def operands(rng):
    return rng.standard_normal((70, 96), "f"), rng.standard_normal((96, 48), "f")


@both_options
@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
@pytest.mark.parametrize("precision", ["highest", ("default", "highest"), Preset.F32_F32_F32])
def test_the_highest_precision_is_never_tf32(operands, precision, target, allow_tf32):
    result, _ = run(
        lambda a, b: lax.dot(a, b, precision=precision),
        *operands,
        target=target,
        allow_tf32=allow_tf32,
    )
    assert error_of(result, *operands) < 2**-21


def test_each_product_of_a_program_has_its_own_precision(operands):
    def function(a, b):
        return a @ b, jnp.dot(a, b, precision="highest"), jnp.dot(a, b, precision="high")

    for allow_tf32 in (False, True):
        results, _ = run(function, *operands, allow_tf32=allow_tf32)
        are_exact = [error_of(result, *operands) < 2**-21 for result in results]
        assert are_exact == [not allow_tf32, True, False]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx942"])
@pytest.mark.parametrize(
    ("precision", "bits"),
    [
        ("high", 9),
        (Preset.TF32_TF32_F32, 9),
        (Preset.TF32_TF32_F32_X3, 20),
        (Preset.BF16_BF16_F32_X3, 16),
        (Preset.BF16_BF16_F32_X6, 20),
        (Preset.BF16_BF16_F32_X9, 20),
    ],
)
def test_a_lower_precision_takes_matrix_instructions(operands, precision, bits, target):
    result, used = run(lambda a, b: jnp.dot(a, b, precision=precision), *operands, target=target)
    assert used and error_of(result, *operands) < 2.0**-bits


@both_options
@pytest.mark.parametrize(
    ("preset", "dtype"), [(Preset.BF16_BF16_F32, jnp.bfloat16), (Preset.F16_F16_F32, np.float16)]
)
def test_an_algorithm_rounds_its_operands(operands, preset, dtype, allow_tf32):
    result, used = run(
        lambda a, b: jnp.dot(a, b, precision=preset), *operands, allow_tf32=allow_tf32
    )
    assert used and error_of(result, *(x.astype(dtype) for x in operands)) < 2**-21


def with_algorithm(operand, total, count=1):
    return f"""func.func @f(%a: tensor<70x96xf32>, %b: tensor<96x48xf32>) -> tensor<70x48xf32> {{
      %r = "stablehlo.dot_general"(%a, %b) <{{algorithm = #stablehlo.dot_algorithm<
        lhs_precision_type = {operand}, rhs_precision_type = {operand}, accumulation_type = {total},
        lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {count},
        allow_imprecise_accumulation = false>, dot_dimension_numbers = #stablehlo.dot<
        lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, precision_config = [
        #stablehlo<precision DEFAULT>, #stablehlo<precision DEFAULT>]}}>
        : (tensor<70x96xf32>, tensor<96x48xf32>) -> tensor<70x48xf32>
      return %r : tensor<70x48xf32>
    }}"""


def test_an_algorithm_sums_in_its_own_type(operands):
    a, b = operands
    wide = heddle.compile(with_algorithm("f64", "f64"))(a, b)
    np.testing.assert_array_equal(wide, (a.astype("d") @ b.astype("d")).astype("f"))
    narrow = heddle.compile(with_algorithm("f16", "f16"))(a, b)
    assert (narrow == narrow.astype("e")).all()
    assert error_of(narrow, a.astype("e"), b.astype("e")) < 2**-11


@pytest.mark.parametrize("fields", [("f4E2M1FN", "f32"), ("f16", "f32", 3), ("bf16", "f32", 5)])
def test_an_unknown_algorithm_is_refused(fields):
    with pytest.raises(heddle.CompileError, match=r":2:\d+: error: .*has an algorithm .*; use "):
        heddle.compile(with_algorithm(*fields))


@pytest.mark.parametrize("preset", [Preset.BF16_BF16_F32_X3, Preset.TF32_TF32_F32_X3])
def test_split_operands_keep_their_extremes_and_their_batches(rng, preset):
    a, b = rng.standard_normal((2, 3, 20, 20), "f")
    b[2] /= 8
    a[0, 0, 0], a[1, 1, 1], a[2, 2, 2], b[0, 0, :4] = np.inf, np.nan, np.finfo("f").max, 1
    result, _ = run(lambda a, b: jnp.einsum("bik,bkj->bij", a, b, precision=preset), a, b)
    np.testing.assert_allclose(result, a.astype("d") @ b, rtol=2**-14, atol=2**-11)


@pytest.mark.parametrize(("precision", "is_exact"), [("highest", True), ("high", False)])
def test_convolutions_and_attention_have_precisions_too(rng, precision, is_exact):
    def convolve(x, w):
        return lax.conv(x, w, (1, 1), "SAME", precision=precision)

    def attend(q, k, v):
        weights = jax.nn.softmax(jnp.dot(q, k.T, precision=precision) / 8)
        return jnp.dot(weights, v, precision=precision)

    images = rng.standard_normal((2, 16, 8, 8), "f"), rng.standard_normal((16, 16, 3, 3), "f")
    for function, args in [(convolve, images), (attend, rng.standard_normal((3, 64, 32), "f"))]:
        result, used = run(function, *args, allow_tf32=is_exact)
        expected = jax.jit(function)(*args)
        assert heddle.simulator.counters()["launches"] == 1 and used != is_exact
        assert (
            np.abs(result - expected).max() < 2.0 ** -(19 if is_exact else 8) * abs(expected).max()
        )


@pytest.mark.parametrize(
    ("precision", "is_exact"),
    [
        (None, True),
        ("high", True),
        (Preset.ANY_F8_ANY_F8_F32, True),
        (Preset.ANY_F8_ANY_F8_F32_FAST_ACCUM, False),
    ],
)
def test_8_bit_floats_have_short_sums_only_on_request(rng, precision, is_exact):
    def function(a, b):
        return jnp.dot(a, b.T, precision=precision, preferred_element_type="float32")

    a, b = rng.uniform(1, 16, (2, 128, 512)).astype(ml_dtypes.float8_e4m3fn)
    text = heddle.emit(lower(function, a, b), "tile", "sm_90a").decode()
    assert bool(re.search(r"tile\.dot .*full_precision", text)) == is_exact
    result, used = run(function, a, b)
    assert used and error_of(result, a, b.T) < 2.0 ** -(21 if is_exact else 8)


@pytest.mark.filterwarnings("error::heddle.CompileWarning")
@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90a", "gfx950"])
def test_the_strategy_leaves_room_for_8_bit_floats_to_be_widened(target):
    x = jax.ShapeDtypeStruct((4096, 4096), jnp.float8_e4m3fn)
    source = lower(lambda a, b: jnp.dot(a, b, preferred_element_type="float32"), x, x)
    assert b"full_precision" in heddle.emit(source, "tile", target)
