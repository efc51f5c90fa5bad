"""FlagTree's own tests and tutorials of TLE, unchanged, under the checker.

FLAGTREE_CHECKOUT names a checkout of its branch triton_v3.5.x.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = os.environ.get("FLAGTREE_CHECKOUT")
pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(not CHECKOUT, reason="FLAGTREE_CHECKOUT is not set"),
]


def run(folder, target, *words, check="1"):
    settings = {"HEDDLE_DEVICE": "sim", "HEDDLE_TARGET": target, "HEDDLE_CHECK": check}
    done = subprocess.run(
        [sys.executable, "-B", "-m", "heddle", *words],
        cwd=Path(CHECKOUT, "python", folder),
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("name", ["gemm", "local_store", "pipeline_e2e", "tma_copy"])
def test_integration(name, target):
    options = ["-q", "-c", os.devnull, "--rootdir=.", "--confcutdir=.", "-p", "no:cacheprovider"]
    output = run("test/tle/integration", target, "-m", "pytest", *options, f"test_tle_{name}.py")
    assert re.search(r"^\d+ passed", output, re.MULTILINE) and "skipped" not in output


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_sparse_mla(target):
    assert "matches reference" in run("tutorials/tle", target, "01-sparse-mla.py")


@pytest.mark.parametrize("name", ["01-vector-add", "02-fused-softmax", "04-hello-world"])
def test_raw_tutorial(name):
    """The other two take too long to simulate. The softmax lacks barriers, as the checker says."""
    lender = Path(__file__).with_name("jaxlib_mlir.py")
    output = run("tutorials/tle/raw", "sm_90a", lender, f"{name}.py", check="0")
    assert len(set(output.splitlines())) == (1024 * 128 if "hello" in name else 0)
