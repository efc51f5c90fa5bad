"""Heddle as users install it. `make test-wheel` builds the wheel and runs this."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

SCRIPT = """
import heddle, jax, numpy as np, triton, triton.language as tl

@triton.jit
def double(x):
    tl.store(x + tl.arange(0, 64), 2 * tl.load(x + tl.arange(0, 64)))

x = np.arange(64, dtype="f")
heddle.triton.activate()
double[1,](heddle.triton.from_numpy(x))
assert x.tolist() == list(range(0, 128, 2))

exported = jax.export.export(jax.jit(jax.nn.softmax))(x / 64)
np.testing.assert_allclose(heddle.compile(exported)(x / 64), exported.call(x / 64), rtol=1e-5)
heddle.export(exported, "libsoftmax.so")
print(heddle.__path__[0])
"""


GPU_TEST = """
import heddle, torch, triton, triton.language as tl

@triton.jit
def double(x):
    tl.store(x + tl.arange(0, 64), 2 * tl.load(x + tl.arange(0, 64)))

def test_it(tmp_path):
    x = torch.ones(64, device="cuda")
    for _ in range(4):
        double[1,](x)
    assert x.sum() == 16 * 64
    print(heddle._native.__file__)
"""


ON_JAX = """
import jax, numpy as np, sys
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.arange(1.0, 1 + jax.device_count()))
print(jax.default_backend(), total[0], sys.modules.get("heddle._native"))
"""


def test_the_wheel_runs_gpu_tests_outside_the_checkout(root, tmp_path, no_gpu):
    def call(*command, **settings):
        variables = os.environ | no_gpu | settings
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    [wheel] = root.glob("dist/heddle_gpu-*-cp311-abi3-manylinux_2_34_*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    # PyTorch and the rest are borrowed, since they take minutes to install.
    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(str(Path(torch.__file__).parent.parent))
    call("venv/bin/python", "-m", "pip", "install", "--force-reinstall", "--no-deps", wheel)
    (tmp_path / "test_gpu.py").write_text(GPU_TEST)
    output = call("venv/bin/python", "-m", "heddle", "-m", "pytest", "-s", "test_gpu.py")
    assert f"{packages}/heddle/_native.abi3.so" in output
    assert "4 launches of 1 kernel on the simulator, with the checker: 0 findings" in output
    ptx = call("venv/bin/heddle", "compile", root / "test/inputs/square.ttir", "--emit", "asm")
    assert ".entry" in ptx
    assert wheel.stat().st_size < 50e6
    assert call("venv/bin/python", "-c", ON_JAX) == "cpu 1.0 None\n"
    output = call("venv/bin/python", "-c", ON_JAX, JAX_PLATFORMS="heddle", HEDDLE_SIM_DEVICES="2")
    assert output.startswith("heddle 3.0") and f"{packages}/heddle/_native.abi3.so" in output


@pytest.mark.thorough
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment_runs_triton_and_jax(root, tmp_path, way):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    [wheel] = root.glob("dist/heddle_gpu-*.whl")
    call(sys.executable, "-m", "venv", "venv")
    source = wheel if way == "wheel" else f"git+file://{root}"
    call(
        "venv/bin/python",
        "-m",
        "pip",
        "install",
        "--no-compile",
        source,
        "triton==3.9.*",
        "jax==0.10.*",
    )
    (tmp_path / "script.py").write_text(SCRIPT)
    package = call("venv/bin/python", "script.py").strip()
    assert package.startswith(str(tmp_path))
    output = call("venv/bin/heddle", "run", "libsoftmax.so", "--input", "64xf32=1")
    assert "min 0.015625  max 0.015625" in output
    assert f"{package}/lib" in call(
        "pkg-config", "--libs", f"{package}/lib/pkgconfig/heddle-runtime.pc"
    )
