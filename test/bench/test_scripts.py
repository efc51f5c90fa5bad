"""The scripts that take too long for a test still start, and have their options."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("generated.py", "--only --target"),
        ("jax_calls.py", "--device --rounds"),
        ("large_arrays.py", "--targets --dynamic"),
        ("linear_algebra.py", "--only"),
        ("production/fetch.py", "--help"),
    ],
)
def test_it_starts(root, script, options):
    usage = subprocess.check_output([sys.executable, root / "bench" / script, "--help"], text=True)
    assert set(options.split()) <= set(usage.split())
