"""A few of JAX's harnesses, for each primitive whose lowering Heddle chooses."""

import subprocess
import sys
from pathlib import Path

GROUPS = ["cholesky", "eig", "eigh", "lu", "qr", "svd", "tridiagonal_solve"]


def test_a_sample_passes():
    runner = Path(__file__).with_name("jax_harnesses.py")
    output = subprocess.check_output([sys.executable, runner, *GROUPS, "--sample", "1"], text=True)
    assert output == "7 pass of the 7 that the CPU runs, in 7 groups\n"
