"""The compiler's closed form, held against the timing model whose rates it has."""

import re

import jax
import jax.numpy as jnp
import pytest
from model_programs import blank

import heddle.timing

TILES = [(16, 64, 128), (64, 64, 64), (64, 128, 64), (128, 128, 64), (128, 256, 64)]


@pytest.mark.parametrize(
    ("m", "k", "n"), [(16, 4096, 4096), (256, 8192, 512), (1024, 1024, 1024), (2048, 1024, 4096)]
)
def test_its_choice_is_near_the_best_estimate(run, m, k, n):
    a, b = blank((m, k), jnp.bfloat16), blank((k, n), jnp.bfloat16)

    def estimate(**strategy):
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in (a, b)]
        program = run.compile(run.source(jnp.matmul, *shapes, **strategy))
        with heddle.timing.estimate("h100-sxm") as made:
            program(a, b)
        return made.estimated_us

    others = [estimate(rows=r, columns=c, depth=d) for r, c, d in TILES if m / 32 <= r <= 4 * m]
    assert estimate() <= 1.1 * min(others)


@pytest.mark.parametrize("name", ["attention", "conv_block", "gpt2_block_bf16", "softmax"])
def test_an_earlier_tuning_file_still_applies(run_heddle, root, name):
    options = "--target sm_90a --emit tile --explain --tuning programs.version1.tuning"
    notes = run_heddle(f"compile {root}/bench/programs/{name}.mlir {options}").stderr
    kernels = re.findall(r"kernel with .*", notes)
    assert kernels
    assert all("from the tuning file" in kernel for kernel in kernels)
