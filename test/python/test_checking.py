import os
import re
import subprocess
import sys
import warnings

import pytest
import torch
import triton
import triton.language as tl

import heddle

ENDLESS = ".version 8.0 .target sm_80 .address_size 64 .entry k() {\nagain: bra again; }"


@triton.jit
def scatter(indices, out):
    at = tl.arange(0, 128)
    tl.store(out + tl.load(indices + at), at)


def launch_scatter():
    out = torch.full((2,), -1, dtype=torch.int32)
    with heddle.triton.activate("sm_90a", "sim"):
        scatter[(1,)](torch.arange(128) % 2, out)
    assert (out % 2).tolist() == [0, 1]


def test_the_manual_shows_the_race_in_its_example_and_the_cure(root, run_python):
    path = root / "examples/column_sums.py"
    manual = (root / "docs/checking.md").read_text()
    racy = "    so_far = tl.load(sums + cols)\n    tl.store(sums + cols, so_far + row)\n"
    cure = "    tl.atomic_add(sums + cols, row)\n"
    assert racy in manual and cure in manual

    checked = os.environ | {"HEDDLE_CHECK": "1"}
    failed = subprocess.run([sys.executable, path], env=checked, capture_output=True, text=True)
    located = re.findall(r"column_sums\.py:.*", failed.stderr)
    assert "error: global-memory race" in located[0]
    assert [line for line in located if line not in manual] == []

    assert run_python(path.read_text().replace(racy, cure), HEDDLE_CHECK="1").stdout == "8.0\n"


def test_a_scatter_is_a_warning_that_can_be_suppressed(monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "1")
    with pytest.warns(heddle.KernelWarning, match=r"repeated indices.*\[scatter\]") as caught:
        launch_scatter()
    line = scatter.fn.__code__.co_firstlineno + 3
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, line)]

    warnings.simplefilter("error", heddle.KernelWarning)
    for _ in range(2):
        with pytest.raises(heddle.KernelWarning):
            launch_scatter()
    monkeypatch.setenv("HEDDLE_SUPPRESS", "scalar-update,scatter")
    launch_scatter()
    monkeypatch.delenv("HEDDLE_SUPPRESS")
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    launch_scatter()


def test_a_timeout_stops_an_endless_kernel(monkeypatch):
    monkeypatch.setenv("HEDDLE_TIMEOUT", "0.01")
    with pytest.raises(heddle.KernelFault, match=r"<ptx>:2:\d+: error: timeout"):
        heddle.ptx.Kernel(ENDLESS).launch(4, 32, [])
    monkeypatch.setenv("HEDDLE_TIMEOUT", "soon")
    with pytest.raises(heddle.KernelFault, match="must be a number of seconds, not 'soon'"):
        heddle.ptx.Kernel(ENDLESS).launch(4, 32, [])


def test_ctrl_c_stops_an_endless_kernel(run_python):
    script = """
import signal, threading, numpy, heddle
signal.signal(signal.SIGINT, signal.default_int_handler)
kernel = heddle.ptx.Kernel('''.version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 p) {
    .reg .b64 %a; ld.param.u64 %a, [p]; st.global.u32 [%a], 1; again: bra again; }''')
started = numpy.zeros(1, numpy.int32)

def interrupt():
    while not started[0]:
        pass
    signal.raise_signal(signal.SIGINT)

threading.Thread(target=interrupt).start()
try:
    kernel.launch(4, 32, [started])
except KeyboardInterrupt:
    print("stopped")
"""
    assert run_python(script, HEDDLE_TIMEOUT="100").stdout == "stopped\n"
