"""Calibration: the simulator must agree with code that is known to be right on real GPUs."""

import re

import pytest
import torch
import triton
from stock_triton import launch_stock
from workloads import WORKLOADS

import heddle

TARGETS = ["sm_80", "sm_90a"]


def prepare(name, target):
    torch.manual_seed(0)
    launch = WORKLOADS[name](False, "cpu")
    return launch, launch.compile_with_stock_triton(target)


@pytest.mark.triton_versions
@pytest.mark.filterwarnings("error::heddle.KernelWarning")
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name, target, monkeypatch):
    """The checker is calibrated with it: right code raises no alarm."""
    if triton.__version__.startswith("3.6"):
        # It has no fence between its copies and its MMAs.
        monkeypatch.setenv("HEDDLE_SUPPRESS", "cp-async-proxy")
    launch, compiled = prepare(name, target)
    launch_stock(compiled, launch.grid, launch.args)
    launch.check()


@pytest.mark.filterwarnings("error::heddle.KernelWarning")
@pytest.mark.parametrize(
    ("name", "target"),
    [("linear_gelu", "sm_100"), ("attention_128", "sm_103"), ("matmul_128x128", "sm_120")],
)
def test_workload_on_blackwell(name, target, monkeypatch):
    monkeypatch.setenv("HEDDLE_SUPPRESS", "tcgen05-fence")
    launch, compiled = prepare(name, target)
    launch_stock(compiled, launch.grid, launch.args)
    launch.check()


@pytest.mark.parametrize(
    ("name", "target", "engine_bytes"),
    [
        ("matmul_128x128", "sm_80", 0),
        ("matmul_128x128", "sm_90a", 0),
        ("matmul_128x128", "sm_100", 0),
        # Each of six programs loads two boxes in each of 17 steps, and stores one.
        ("matmul_descriptor", "sm_90a", 6 * 2 * (17 * 2 * 128 * 64 + 128 * 128)),
    ],
)
def test_counters_of_a_matmul(name, target, engine_bytes, monkeypatch):
    monkeypatch.setenv("HEDDLE_SUPPRESS", "tcgen05-fence")
    launch, compiled = prepare(name, target)
    heddle.simulator.reset_counters()
    launch_stock(compiled, launch.grid, launch.args)
    counters = heddle.simulator.counters()
    # 208 x 272 x 1040, padded to whole tiles.
    assert counters["matrix_flops"] == 2 * 256 * 384 * 1088
    # A is read by three columns of programs and B by two rows; C is written once.
    traffic = 2 * (3 * 208 * 1040 + 2 * 1040 * 272 + 208 * 272)
    assert counters["global_sectors"] == traffic // 32
    assert counters["copy_engine_bytes"] == engine_bytes
    assert counters["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("name", "target", "pattern", "replacement"),
    [
        ("softmax", "sm_80", r"bar\.sync\s+0;", ""),
        ("transpose", "sm_80", r"bar\.sync\s+0;", ""),
        ("matmul_128x128", "sm_80", r"bar\.sync\s+0;", ""),
        ("matmul_128x128", "sm_80", r"cp\.async\.wait_group\s+[1-9]", "cp.async.wait_group 9"),
        ("matmul_128x128", "sm_90a", r"cp\.async\.wait_group\s+4", "cp.async.wait_group 6"),
        ("matmul_128x128", "sm_90a", r"wgmma\.wait_group\.sync\.aligned\s+1;", ""),
        ("matmul_128x128", "sm_90a", r"wgmma\.wait_group\.sync\.aligned\s+0;", ""),
        ("matmul_descriptor", "sm_90a", r"wgmma\.wait_group\.sync\.aligned\s+1;", ""),
    ],
)
def test_missing_synchronisation_gives_a_wrong_result(
    name, target, pattern, replacement, monkeypatch
):
    """Even without the checker, which would stop the launch."""
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    launch, compiled = prepare(name, target)
    ptx, changes = re.subn(pattern, replacement, compiled.asm["ptx"])
    assert changes > 0
    launch_stock(compiled, launch.grid, launch.args, ptx)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        launch.check()


def test_an_overrun_names_the_python_line():
    launch, compiled = prepare("vadd", "sm_80")
    *arrays, count = launch.args
    report = (
        r"kernels\.py:\d+:\d+: error: out-of-bounds global \w+ of 16 bytes .* block \[4, 0, 0\]"
    )
    with pytest.raises(heddle.KernelFault, match=report):
        launch_stock(compiled, launch.grid, [*arrays, count + 16])
