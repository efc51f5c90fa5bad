"""Checks and traces as a GPU gets them: through the mock driver, and past the real assembler."""

import json

import pytest

from heddle import _compiler

# On the mock GPU, NumPy arrays stand in for tensors.
PRELUDE = """
import sys, torch, heddle
sys.path.insert(0, {workloads!r})
from workloads import WORKLOADS
heddle.triton.activate()

def run(name, spoil=lambda args: args):
    launch = WORKLOADS[name](False, "cpu")
    args = [heddle.triton.from_numpy(a.numpy()) if torch.is_tensor(a) else a for a in launch.args]
    launch.kernel[launch.grid](*spoil(args), **launch.constants, **launch.options)
    launch.check()
"""


@pytest.fixture
def run_on_gpu(run_python, mock_gpu, root, tmp_path):
    """The mock cannot run a cubin, so its ptxas asks the real one and then passes the text on."""
    ptxas, real = tmp_path / "ptxas", _compiler.make_job("").assemblers["ptxas"][0]
    ptxas.write_text(f'#!/bin/sh\n"{real}" "$@" && exec "{mock_gpu["HEDDLE_PTXAS"]}" "$@"\n')
    ptxas.chmod(0o755)
    prelude = PRELUDE.format(workloads=str(root / "bench/workloads"))
    return lambda script, **variables: run_python(
        prelude + script, **mock_gpu | {"HEDDLE_PTXAS": str(ptxas)} | variables
    )


def test_right_code_passes_and_a_stray_access_is_located(run_on_gpu):
    script = """
for name in "softmax", "histogram_atomic", "matmul_128x128":
    run(name)
for name in "vadd", "matmul_128x128":
    try:
        run(name, lambda args: [args[0].ravel()[:-8].copy(), *args[1:]])
    except heddle.KernelFault as fault:
        print(str(fault).splitlines()[0])
run("vadd")
"""
    reports = run_on_gpu(script, HEDDLE_CHECK="1").stdout.splitlines()
    assert len(reports) == 2
    for report in reports:
        assert "kernels.py:" in report and "error: out-of-bounds global load" in report
        assert "of argument 0" in report


def test_a_timeout_and_a_trace_leave_the_schedule_working(run_on_gpu, tmp_path):
    script = """
import os
with heddle.profiler.trace(os.environ["TRACE"], loops=True):
    run("matmul_128x128")
os.environ["HEDDLE_TIMEOUT"] = "100"
run("matmul_128x128")
"""
    run_on_gpu(script, TRACE=str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["cat"] for event in events if event["name"] == "dot"} == {"cycles"}
