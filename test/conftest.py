"""What every pytest suite shares."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# A developer's own settings must not decide where the tests run.
for variable in ("CHECK", "DEVICE", "DUMP", "EXPLAIN", "TARGET"):
    os.environ.pop(f"HEDDLE_{variable}", None)


@pytest.fixture(scope="session", autouse=True)
def _private_triton_cache(tmp_path_factory):
    """Every run compiles afresh, and leaves nothing in the user's cache."""
    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton-cache"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def mock_gpu():
    """Variables under which a child process finds test/runtime's stand-in for the CUDA driver."""
    return {"LD_LIBRARY_PATH": str(ROOT / "build/test/runtime/mock")}


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process, for what happens on import or on exit. It must succeed."""

    def run(script, **variables):
        path = tmp_path / "script.py"
        path.write_text(script)
        done = subprocess.run(
            [sys.executable, path], env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
