"""Calibration: the simulator must agree with LLVM IR that is known to be right on AMD's GPUs."""

import functools
import re

import pytest
import torch
from stock_triton import launch_stock
from workloads import WORKLOADS

import heddle

pytestmark = pytest.mark.filterwarnings("error::heddle.KernelWarning")

# A read that comes before the first write finds memory that nothing has written.
RACE = "(shared-memory race|uninitialised shared memory)"


def make_launch(name):
    torch.manual_seed(0)
    return WORKLOADS[name](False, "cpu")


@functools.cache
def compile_stock(name, target):
    return make_launch(name).compile_with_stock_triton(target)


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "1")


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, target):
    launch = make_launch(name)
    launch_stock(compile_stock(name, target), launch.grid, launch.args)
    launch.check()


@pytest.mark.triton_versions
@pytest.mark.parametrize(
    ("name", "target"),
    [("matmul_128x128", "gfx950"), ("softmax", "gfx942"), ("layernorm", "gfx1100")],
)
def test_under_each_version_of_triton(name, target):
    """They differ in their LLVM, and in how they wait and reduce."""
    test_workload(name, target)


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100"])
def test_counters_of_a_matmul(target):
    launch = make_launch("matmul_128x128")
    heddle.simulator.reset_counters()
    launch_stock(compile_stock("matmul_128x128", target), launch.grid, launch.args)
    counters = heddle.simulator.counters()
    # 208 x 272 x 1040, padded to whole tiles.
    assert counters["matrix_flops"] == 2 * 256 * 384 * 1088
    if target != "gfx1100":
        # Triton lays CDNA's tiles out to be free of conflicts under each chip's own rules.
        assert counters["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("name", "target", "pattern", "report"),
    [
        ("softmax", "gfx942", r"s\.barrier", RACE),
        ("transpose", "gfx1100", r"s\.barrier", RACE),
        ("matmul_128x128", "gfx942", r"s\.barrier", RACE),
        ("matmul_128x128", "gfx950", r"wait\.asyncmark", "missing wait"),
    ],
)
def test_missing_synchronisation(name, target, pattern, report, monkeypatch):
    """The checker names the Python line, and without it the result is wrong."""
    launch, compiled = make_launch(name), compile_stock(name, target)
    text, changes = re.subn(rf".*call void @llvm\.amdgcn\.{pattern}.*", "", compiled.asm["llir"])
    assert changes > 0
    with pytest.raises(heddle.KernelFault, match=rf"\.py:\d+:\d+: error: {report}"):
        launch_stock(compiled, launch.grid, launch.args, text)
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    launch_stock(compiled, launch.grid, launch.args, text)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        launch.check()
