"""Pallas kernels on their Triton back end, within tensor programs."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton

import heddle


def call(kernel, like, **options):
    shape = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), like)
    return pl.pallas_call(kernel, shape, compiler_params=triton.CompilerParams(), **options)


def lower(function, *args, platform="cuda"):
    return jax.jit(function).trace(*args).lower(lowering_platforms=(platform,))


def test_a_product_between_other_ops(run_all):
    def kernel(x, y, z):
        def step(k, total):
            return total + jnp.dot(
                x[:, pl.ds(k * 32, 32)], y[pl.ds(k * 32, 32), :], preferred_element_type="float32"
            )

        z[...] = jnp.tanh(jax.lax.fori_loop(0, 4, step, jnp.zeros(z.shape, "float32")) / 9)

    def function(x, y):
        blocks = [
            pl.BlockSpec((64, 128), lambda i, j: (i, 0)),
            pl.BlockSpec((128, 32), lambda i, j: (0, j)),
        ]
        result = pl.BlockSpec((64, 32), lambda i, j: (i, j))
        like = np.zeros((128, 64), "float32")
        return call(kernel, like, grid=(2, 2), in_specs=blocks, out_specs=result)(-x, y).sum(0)

    x, y = run_all.random(128, 128, dtype="float16"), run_all.random(128, 64, dtype="float16")
    wanted = np.tanh(-x.astype("f") @ y.astype("f") / 9).sum(0)
    run_all.check(run_all.compile(lower(function, x, y))(x, y), wanted)


def test_aliases_masks_and_atomics(run):
    def kernel(x, total, scratch, same_total, signs):
        is_inside = jnp.arange(64) < 50
        scratch[...] *= 2
        row = triton.load(x.at[pl.ds(0, 64)], mask=is_inside, other=0)
        triton.atomic_add(total, (), row.sum() + scratch[...].sum())
        triton.store(signs.at[pl.ds(0, 64)], row > 0, mask=is_inside)

    def function(x, total, scratch):
        once = call(kernel, (total, x > 0), input_output_aliases={1: 0})
        return *once(x, once(x, total, scratch)[0], scratch), total, scratch

    x, total, scratch = (run.random(*shape, dtype="int32") for shape in ((50,), (), (4,)))
    wanted = total + 2 * x.sum(dtype="i") + 4 * scratch.sum(dtype="i"), x > 0, total, scratch.copy()
    run.check(run.compile(lower(function, x, total, scratch))(x, total, scratch), wanted)


@pytest.mark.thorough
def test_the_attention_that_jax_ships(run):
    from jax.experimental.pallas.ops.gpu import attention

    def loss(attend):
        return jax.value_and_grad(lambda *x: (attend(*x, None, causal=True) ** 2).sum(), (0, 1, 2))

    arguments = [run.random(1, 128, 2, 32) / 2 for _ in range(3)]
    results = run.compile(lower(loss(attention.mha), *arguments))(*arguments)
    for result, wanted in zip(
        *map(jax.tree.leaves, (results, loss(attention.mha_reference)(*arguments))), strict=True
    ):
        np.testing.assert_allclose(result, wanted, rtol=1e-2, atol=1e-2 * abs(wanted).max())


def test_a_fault_names_the_line_of_the_kernel(run):
    def kernel(x, y):
        y[...] = x[pl.ds(pl.program_id(0) + 5000, 32)]

    x = run.random(32)
    with pytest.raises(heddle.KernelFault, match=r"test_pallas.py:\d+"):
        run.compile(lower(call(kernel, x, grid=1), x))(x)


def test_the_command_names_the_remedy(root, tmp_path):
    def kernel(x, y):
        y[...] = x[...]

    x = np.zeros(32, "float32")
    (tmp_path / "f.mlir").write_text(lower(call(kernel, x), x).as_text())
    command = [root / "build/bin/heddle", "run", tmp_path / "f.mlir", "--input", "32xf32=1"]
    assert "heddle.export" in subprocess.run(command, capture_output=True, text=True).stderr
    np.testing.assert_array_equal(heddle.compile(tmp_path / "f.mlir")(x + 3), x + 3)


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_the_platform_needs_no_compiler_parameters(target):
    script = """if True:
        import jax, numpy as np
        from jax.experimental import pallas as pl

        def kernel(x, y):
            y[...] = jax.numpy.arctan(x[...])

        x = jax.numpy.arange(64.0)
        y = pl.pallas_call(kernel, x)(x)
        assert y.device.platform == "heddle"
        np.testing.assert_allclose(y, np.arctan(np.arange(64)), 1e-6)
    """
    variables = os.environ | {"JAX_PLATFORMS": "heddle", "HEDDLE_TARGET": target}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True)
