"""The benchmark's programs at their small sizes, against JAX."""

import functools
import subprocess
import sys

import jax
import numpy as np
import pytest
from model_programs import MODELS
from real_models import lower

import heddle

QUICK = {"llama_decode_f32", "llama_decode_scan_xs", "dpa_backward", "moe_ragged", "sample_top_k"}


@functools.cache
def case(name):
    function, arguments = MODELS[name]("small")
    return lower(name, function, arguments), arguments, function(*jax.tree.map(np.copy, arguments))


@pytest.mark.filterwarnings("error::heddle.CompileWarning")
@pytest.mark.parametrize("target", ["sm_90a", "sm_100", "gfx942"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough)
        for name in sorted(MODELS)
    ],
)
def test_matches_jax(name, target):
    lowered, arguments, expected = case(name)
    results = heddle.compile(lowered, target, "sim")(*arguments)
    # Roundings to bf16 add up through a model, so each result is judged as a whole.
    is_narrow = any(x.dtype.name == "bfloat16" for x in jax.tree.leaves(arguments))
    for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        result, wanted = np.asarray(result, "d"), np.asarray(wanted, "d")
        assert np.abs(result - wanted).max() <= (2e-2 if is_narrow else 2e-5) * np.abs(wanted).max()


def test_the_benchmark_puts_estimates_beside_floors(root):
    command = [sys.executable, root / "bench/real_models.py", "--only", "w8a16_decode"]
    *_, row = subprocess.check_output(command, text=True).splitlines()
    name, _, _, launches, _, estimate, floor, _, _ = map(str.strip, row.strip("|").split("|"))
    assert (name, launches) == ("w8a16_decode", "2")
    assert float(floor) == pytest.approx(4096 * 14336 / 3080e3, rel=0.01)
    assert float(estimate) > float(floor)


@pytest.mark.filterwarnings("error::heddle.CompileWarning")
@pytest.mark.parametrize("target", ["sm_90a", "sm_100"])
def test_a_strategy_whose_last_stage_does_not_fit_gives_no_warning(target):
    x = jax.ShapeDtypeStruct((8192, 8192), "float32")
    lowered = jax.jit(lambda x, y: x.T @ y).lower(x, x)
    heddle.compile(lowered, target, "sim", allow_tf32=True)
    assert b"tf32" in heddle.emit(lowered, "asm", target, allow_tf32=True)
