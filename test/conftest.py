"""What every pytest suite shares."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# A developer's own settings must not decide where the tests run.
SETTINGS = """ALIAS AUTOTUNE_LIMIT AUTOTUNE_TOP BACKGROUND CACHE_BYTES CHECK DEVICE DISABLE DUMP
    EXPLAIN GPU PRINT_BUFFERS PROFILE SIM_DEVICES SIM_SMS SUPPRESS TARGET TIMEOUT TRACE TRACE_LOOPS
    TUNING"""
for variable in SETTINGS.split():
    os.environ.pop(f"HEDDLE_{variable}", None)
os.environ["HEDDLE_CHECK"] = "1"
# This is the default, but stock Triton 3.9 warns unless it is told so.
os.environ["TRITON_DEFAULT_FP_FUSION"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """Every run compiles afresh, and leaves nothing in the user's cache."""
    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton-cache"))
    os.environ["HEDDLE_CACHE_DIR"] = str(tmp_path_factory.mktemp("heddle-cache"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture
def mock_gpu(tmp_path_factory):
    """Variables that give a child process test/runtime's mock driver, and a ptxas to match it."""
    ptxas = tmp_path_factory.mktemp("mock tools") / "ptxas"
    ptxas.write_text('#!/bin/sh\n{ printf "\\177ELF"; cat "$4"; } > "$6"\n')
    ptxas.chmod(0o755)
    return {
        "LD_LIBRARY_PATH": str(ROOT / "build/test/runtime/mock"),
        "MOCK_CUDA_FIRST_GPU": "0",
        "MOCK_CUDA_TRACE": "1",
        "HEDDLE_PTXAS": str(ptxas),
        "HEDDLE_CHECK": "0",
    }


@pytest.fixture
def mock_amd_gpu(no_gpu, tmp_path_factory):
    """Gives the variables for a mock of that chip, which can run the code of those libraries."""

    def variables(chip, *libraries):
        bundles = tmp_path_factory.mktemp("bundles")
        for library in libraries:
            section = f"--dump-section=.heddle_bundle={bundles / library.name}"
            subprocess.run(["objcopy", section, library, os.devnull], check=True)
        return no_gpu | {
            "MOCK_HIP_CHIP": chip,
            "MOCK_HIP_BUNDLES": str(bundles),
            "HEDDLE_CHECK": "0",
        }

    return variables


@pytest.fixture
def no_gpu(mock_gpu):
    """Variables that hide the machine's GPUs, if it has any, from a child process."""
    return {"LD_LIBRARY_PATH": mock_gpu["LD_LIBRARY_PATH"], "MOCK_CUDA_FIRST_GPU": "3"}


@pytest.fixture
def run_heddle(tmp_path, no_gpu):
    """Runs the command in a folder that holds a copy of test/inputs, and checks its exit status."""
    shutil.copytree(ROOT / "test/inputs", tmp_path, dirs_exist_ok=True)

    def run(arguments, status=0, stdin=None, **variables):
        done = subprocess.run(
            [ROOT / "build/bin/heddle", *shlex.split(arguments)],
            cwd=tmp_path,
            env=os.environ | no_gpu | variables,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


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
