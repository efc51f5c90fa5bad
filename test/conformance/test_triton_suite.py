"""The runner for Triton's tests, on a small checkout that has a case of each kind."""

import subprocess
import sys
from pathlib import Path

import triton_results

CONFTEST = """
import pytest
def pytest_addoption(parser):
    parser.addoption("--device")
@pytest.fixture
def device(request):
    return request.config.getoption("--device")
"""

TESTS = """
import os, pytest, torch, triton, triton.language as tl
from triton._internal_testing import is_cuda

@triton.jit
def put(x, value):
    tl.store(x, value)

@pytest.mark.parametrize("expected", [2, 2.0, 3])
def test_checks(expected, device):
    x = torch.empty(1, device=device)
    put[(1,)](x, 2)
    assert x.item() == expected

def test_checks_nothing():
    put[(1,)](torch.empty(1), 2)

def test_kills_the_process():
    if not os.getenv("MENDED"):
        os.abort()
    test_checks(2, "cpu")

@pytest.mark.skipif(not is_cuda(), reason="only for the vendor")
def test_for_the_vendor(device):
    assert device == "cuda"
    test_checks(2, device)

def test_for_nobody():
    pytest.skip()
"""


def test_it_counts_only_cases_that_need_their_launches(tmp_path, monkeypatch):
    tests, log = tmp_path / "python/test", tmp_path / "log"
    (tests / "unit/language").mkdir(parents=True)
    (tests / "conftest.py").write_text(CONFTEST)
    (tests / "unit/language/test_core.py").write_text(TESTS)
    runner = [sys.executable, Path(__file__).with_name("triton_suite.py"), tmp_path, "--log", log]

    done = subprocess.run([*runner, "--at-least=61"], capture_output=True, text=True)
    results = {case.partition("::")[2]: each for case, each in triton_results.read(log).items()}
    assert {name: (each.outcome, each.counts) for name, each in results.items()} == {
        "test_checks[2]": ("passed", True),
        "test_checks[2.0]": ("passed", True),
        "test_checks[3]": ("failed", True),
        "test_checks_nothing": ("passed", False),
        "test_kills_the_process": ("failed", True),
        "test_for_the_vendor": ("passed", True),
        "test_for_nobody": ("skipped", False),
    }, done.stderr
    assert "3 of 5 cases pass: 60.0%\n1 of 3 functions pass whole" in done.stdout
    assert "assert x.item() == expected" in done.stdout
    assert done.returncode == 1

    monkeypatch.setenv("MENDED", "1")
    done = subprocess.run([*runner, "--retry", "-k", "nobody"], capture_output=True, text=True)
    assert "3 of 5 cases pass" in done.stdout
    done = subprocess.run([*runner, "--retry", "--at-least=61"], capture_output=True, text=True)
    assert "4 of 5 cases pass" in done.stdout
    assert done.returncode == 0
