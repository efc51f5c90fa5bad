"""When the back end is in use, and on which device."""

import gc
import shutil
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

import heddle

pytestmark = pytest.mark.triton_versions


@triton.jit
def fill(x, value):
    tl.store(x + tl.arange(0, 4), value)


def launched_target():
    x = torch.zeros(4)
    kernel = fill[(1,)](x, 2.0)
    assert x.tolist() == [2] * 4
    return kernel.asm["ptx"].split(".target")[1].split()[0]


def test_a_launched_kernel_follows_each_activation():
    before = triton.runtime.driver._active
    with heddle.triton.activate("sm_80", "sim") as outer:
        assert (outer.target, outer.device, outer.simulated) == ("sm_80", "simulator", True)
        assert launched_target() == "sm_80"
        with pytest.raises(ZeroDivisionError), heddle.triton.activate("sm_90", "sim"):
            assert launched_target() == "sm_90a"
            raise ZeroDivisionError
        assert launched_target() == "sm_80"
    assert triton.runtime.driver._active is before


def test_activating_again_compiles_nothing_again():
    kernels = []
    for _ in range(2):
        with heddle.triton.activate("sm_86", "sim"):
            kernels.append(fill[(1,)](torch.zeros(4), 2.0))
    assert kernels[0] is kernels[1]
    assert {"ttir", "tile", "thread", "llir", "ptx"} <= kernels[0].asm.keys()


@pytest.mark.filterwarnings("error")
def test_a_kernel_may_outlive_its_activation():
    x = torch.zeros(4)
    with heddle.triton.activate("sm_80", "sim"):
        kernel = triton.jit(fill.fn)[(1,)](x, 2.0)
    del kernel
    gc.collect()
    assert x.tolist() == [2] * 4


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": "sm_10"}, "unknown target"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_a_refused_activation_changes_nothing(keywords, message):
    before = triton.runtime.driver._active
    with pytest.raises(heddle.CompileError, match=message):
        heddle.triton.activate(**keywords)
    assert triton.runtime.driver._active is before


def test_explanations_and_dumps_get_past_the_cache(monkeypatch, capfd, tmp_path):
    def square(x):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))

    def compile_afresh():
        with heddle.triton.activate("sm_80", "sim"):
            return triton.jit(square).warmup(torch.float32, grid=(1,))

    first = compile_afresh()
    assert capfd.readouterr().err == ""
    monkeypatch.setenv("HEDDLE_EXPLAIN", "1")
    assert compile_afresh().hash == first.hash
    assert capfd.readouterr().err == first.metadata.explanation != ""
    for name, value, shown in [
        ("HEDDLE_PRINT_IR_AFTER", "import-triton", "IR Dump After"),
        ("HEDDLE_TIME_PASSES", "1", "Total Execution Time"),
    ]:
        monkeypatch.setenv(name, value)
        compile_afresh()
        assert shown in capfd.readouterr().err
        monkeypatch.delenv(name)
    monkeypatch.setenv("HEDDLE_DUMP", str(tmp_path))
    compile_afresh()
    [dumped] = tmp_path.glob("square.sm_80.*.ptx")
    assert dumped.read_text() == first.asm["ptx"]


KERNEL = """
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def count(x):
    tl.store(x + tl.arange(0, 4), tl.arange(0, 4))

def launch():
    from heddle.triton import from_numpy
    x = np.full(6, 9, np.int32)
    kernel = count[(1,)](from_numpy(x)[1:])
    assert x.tolist() == [9, 0, 1, 2, 3, 9]
    return kernel
"""


def test_installing_it_changes_nothing(run_python):
    script = f"""{KERNEL}
assert not triton.backends.backends["heddle"].driver.is_active()
print(sorted({{"heddle._native", "torch"}} & set(sys.modules)))
"""
    assert run_python(script).stdout == "[]\n"


def test_the_environment_activates_it_beside_a_gpu_without_pytorch(run_python, mock_gpu, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('torch')")
    script = f"""{KERNEL}
print(launch().metadata.target.arch, triton.backends.backends["nvidia"].driver.is_active())
"""
    variables = {"HEDDLE_DEVICE": "sim", "HEDDLE_TARGET": "sm_89", "HEDDLE_PTXAS": "/bin/false"}
    done = run_python(script, **mock_gpu | variables)
    assert (done.stdout, done.stderr) == ("sm_89 False\n", "")


def test_on_a_gpu_it_follows_pytorchs_device_and_stream(run_python, mock_gpu):
    script = f"""{KERNEL}
from types import SimpleNamespace as Fake
import heddle

assert heddle.triton.activate().device == "Mock GPU 90"
kernel = launch()
print(kernel.metadata.target.arch, kernel.n_regs, kernel.n_spills)

sys.modules["torch"] = Fake(
    cuda=Fake(is_initialized=lambda: True, current_device=lambda: 1),
    _C=Fake(_cuda_getCurrentRawStream=lambda device: 70 + device),
    Tensor=Fake,
)
print(launch().metadata.target.arch)

class HostTensor:
    dtype = np.dtype(np.int32)
    data_ptr = np.zeros(4, dtype).ctypes.data.__int__

try:
    count[(1,)](HostTensor())
except heddle.KernelFault as fault:
    print("CPU tensor" in str(fault))
"""
    done = run_python(script, **mock_gpu)
    assert done.stdout == "sm_90a 40 2\nsm_86\nTrue\n"
    events = [line.removeprefix("mock: ") for line in done.stderr.splitlines()]
    assert events[:4] == ["load cubin", "launch on stream 0", "load cubin", "launch on stream 71"]


def test_tritons_cache_is_keyed_on_the_build(run_python, root, tmp_path):
    script = f"{KERNEL}\nprint(launch().hash)"
    library = shutil.copy(root / "build/lib/libheddle.so", tmp_path)
    variables = {"HEDDLE_DEVICE": "sim", "LD_LIBRARY_PATH": str(tmp_path)}
    original = run_python(script, HEDDLE_DEVICE="sim").stdout
    assert run_python(script, **variables).stdout == original
    contents, build = Path(library).read_bytes(), bytes.fromhex(heddle._native.build_id())
    Path(library).write_bytes(contents.replace(build, build[::-1]))
    assert run_python(script, **variables).stdout != original
