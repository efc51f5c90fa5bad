"""`heddle` with `--target ascend910b`."""

import os
import subprocess

import hivm
import pytest

TWO_KERNELS = """
func.func @main(%x: tensor<40x24xf32>, %w: tensor<24x24xf32>) -> tensor<40x24xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<40x24xf32>, tensor<24x24xf32>) -> tensor<40x24xf32>
  %1 = stablehlo.dot_general %0, %w, contracting_dims = [1] x [0]
      : (tensor<40x24xf32>, tensor<24x24xf32>) -> tensor<40x24xf32>
  %2 = stablehlo.tanh %1 : tensor<40x24xf32>
  return %2 : tensor<40x24xf32>
}
"""


@pytest.fixture
def toolkit(tools, tmp_path):
    """Huawei's real compiler, and a mock `hivmc` whose object file is its input."""
    folder = tmp_path / "mock toolkit"
    folder.mkdir()
    (folder / "bishengir-compile").symlink_to(hivm.TOOLS / "bishengir-compile")
    (folder / "hivmc").write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo "hivmc 0.2.0"\n'
        'for last; do :; done\ncp "$1" "$last"\n'
    )
    (folder / "hivmc").chmod(0o755)
    return {"BISHENG_INSTALL_PATH": str(folder)}


def test_an_object_file_comes_from_the_toolkit(run_heddle, toolkit, tmp_path):
    run_heddle("compile axpy.ttir --target ascend910b --emit object -o axpy.o", **toolkit)
    assert "call @load_gm_to_ubuf" in (tmp_path / "axpy.o").read_text()


def test_several_kernels_become_an_archive(run_heddle, toolkit, tmp_path):
    run_heddle("compile - --target ascend910b --emit object -o a.a", stdin=TWO_KERNELS, **toolkit)
    members = subprocess.check_output(["ar", "p", tmp_path / "a.a"], text=True)
    assert members.count("call @mma_tile") == 2


def test_without_the_toolkit_the_message_names_it(run_heddle, tmp_path):
    command = "compile axpy.ttir --target ascend910b --emit object -o axpy.o"
    done = run_heddle(command, status=1, PATH=os.devnull, BISHENG_INSTALL_PATH="")
    assert "hivmc, from Huawei's CANN toolkit" in done.stderr
    assert not (tmp_path / "axpy.o").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile axpy.ttir -o libaxpy.so", "no runtime"),
        ("compile axpy.ttir --emit llvm", "axpy.ttir:1:1: error: ascend910b has no threads"),
        ("compile call.mlir --emit asm", "call.mlir:1:1: error: ascend910b has no threads"),
        ("run axpy.ttir", "no runtime"),
    ],
)
def test_what_needs_a_gpu_is_refused(run_heddle, command, message):
    assert message in run_heddle(f"{command} --target ascend910b", status=1).stderr
