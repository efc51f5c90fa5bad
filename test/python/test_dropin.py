"""`python -m heddle`, on code that was written for a GPU."""

import os
import re
import subprocess
import sys

import pytest
from test_triton_activation import KERNEL

GPU_TESTS = """
import pytest, torch, triton, triton.language as tl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

@triton.autotune([triton.Config({}, num_warps=warps) for warps in (64, 2, 4)], key=[])
@triton.jit
def add_rows(x, sums, ATOMIC: tl.constexpr):
    at = tl.arange(0, 128)
    row = tl.load(x + tl.program_id(0) * 128 + at)
    if ATOMIC:
        tl.atomic_add(sums + at, row)
    else:
        tl.store(sums + at, tl.load(sums + at) + row)

@pytest.mark.parametrize("atomic, rows", [(True, 4), (False, 4), (False, 3), (True, 5)])
def test_sums(atomic, rows):
    x, sums = torch.ones(4, 128, device="cuda"), torch.zeros(128).cuda()
    add_rows[(rows,)](x, sums, atomic)
    assert sums.eq(rows).all() and add_rows.best_config.num_warps == 2
    assert add_rows.fn.device_caches[torch.cuda.current_device()][0]
"""


@pytest.fixture
def heddle_m(tmp_path, no_gpu):
    def run(*words, status=0, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "HEDDLE_CHECK"}
        done = subprocess.run(
            [sys.executable, "-m", "heddle", *words],
            cwd=tmp_path,
            env=inherited | no_gpu | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


def test_a_script_and_its_child_run_as_under_python(heddle_m, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/beside.py").write_text("import torch\nx = torch.ones(1, device='cuda')")
    (tmp_path / "folder/script.py").write_text(
        "import multiprocessing, sys, torch, beside\n"
        "print(__name__, sys.argv[1:], beside.x.device, torch.cuda.get_device_capability())\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process().start()\n"
        "    sys.exit(7)"
    )
    done = heddle_m("folder/script.py", "-m", "x", status=7, HEDDLE_GPU="a100")
    lines = {f"{name} ['-m', 'x'] cuda:0 (8, 0)" for name in ("__main__", "__mp_main__")}
    assert (set(done.stdout.splitlines()), done.stderr) == (lines, "")


def test_with_a_gpu_it_is_only_the_back_end(heddle_m, tmp_path, mock_gpu):
    script = f"""{KERNEL}
import torch
print(launch().metadata.target, "tile" in launch().asm, torch.cuda.is_initialized())
"""
    (tmp_path / "script.py").write_text(script)
    done = heddle_m("-m", "script", **mock_gpu)
    assert done.stdout == "GPUTarget(backend='cuda', arch=90, warp_size=32) True False\n"
    assert "mock: launch" in done.stderr


@pytest.mark.parametrize("words", [[], ["-m"], ["--what"], ["missing.py"]])
def test_wrong_usage(heddle_m, words):
    assert re.match("usage: |error: there is no file", heddle_m(*words, status=2).stderr)


def test_pytest_sums_up_the_findings_of_its_workers(heddle_m, tmp_path):
    (tmp_path / "test_gpu.py").write_text(GPU_TESTS)
    output = heddle_m("-m", "pytest", "-q", "--tb=no", "-n1", status=1).stdout
    assert "3 failed, 1 passed" in output
    summary = output.partition("= Heddle =")[2]
    assert "4 launches of 1 kernel on the simulator, with the checker: 2 findings" in summary
    assert re.search(r"test_gpu.py:14:\d+: error: global-memory race", summary)
    assert "in test_gpu.py::test_sums[False-3] and 1 more" in summary
    assert re.search(
        r"test_gpu.py:10:\d+: error: out-of-bounds global load.* of argument 0", summary
    )
    assert re.search(r"Estimates for h100-sxm.*\n.*\n +\d\.\d .* 4  add_rows", summary)
