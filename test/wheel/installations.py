"""Heddle as users install it. `make test-wheel` runs this, which builds the compiler twice."""

import subprocess
import sys

import pytest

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


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment_runs_triton_and_jax(root, tmp_path, way):
    def call(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    [wheel] = root.glob("dist/heddle_gpu-*.whl")
    assert wheel.stat().st_size < 60e6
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
