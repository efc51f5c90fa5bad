"""Libraries in programs that are built outside the checkout, against the installed package."""

import shutil
import sys

import jax
import numpy as np
import pytest

import heddle


def test_the_c_example_on_the_simulator_and_on_gpus(
    root, prefix, call, mock_gpu, mock_amd_gpu, tmp_path
):
    source, build = shutil.copytree(root / "examples/c", tmp_path / "source"), tmp_path / "build"
    call(sys.executable, source / "export.py", tmp_path, HEDDLE_PTXAS=mock_gpu["HEDDLE_PTXAS"])
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLIBRARIES={tmp_path}"]
    call("cmake", "-GNinja", "-S", source, "-B", build, *options, CFLAGS="-Wall -pedantic -Werror")
    call("cmake", "--build", build)

    assert call(build / "on_simulator").count("are right") == 4
    # An sm_90 and an sm_86, which pick different code.
    for gpu in "01":
        variables = mock_gpu | {"MOCK_CUDA_FIRST_GPU": gpu}
        assert call(build / "on_gpu", **variables).count("are right") == 4
    variables = mock_amd_gpu("gfx942", *tmp_path.glob("lib*.so"))
    assert call(build / "on_amd_gpu", **variables).count("are right") == 4
    linked = {
        line.split()[0].partition(".so")[0] for line in call("ldd", build / "on_gpu").splitlines()
    }
    assert {name for name in linked if name.startswith("lib")} <= {
        *("libgpt2", "libkernels", "libheddle_runtime"),
        *("libc", "libgcc_s", "libm", "libstdc++"),
    }
    assert (prefix / "lib/libheddle_runtime.so").stat().st_size < 10**6


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_failing_allocators_and_eight_threads(root, prefix, call, tmp_path, sanitizer):
    def model(x):
        return jax.nn.softmax(x) @ np.tile(np.arange(8, dtype="f"), (8, 1)), x + 1

    x = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("rows"), 8), "float32")
    heddle.export(jax.export.export(jax.jit(model))(x), tmp_path / "model.o", "sm_80")
    call(
        *(
            "clang-22",
            f"-fsanitize={sanitizer}",
            "-fsanitize-link-c++-runtime",
            "-o",
            tmp_path / "run",
        ),
        *(f"-I{tmp_path}", f"-I{prefix}/include/heddle", root / "test/library/Embedder.c"),
        *(tmp_path / "model.o", root / f"build/test/runtime/libheddle_runtime_{sanitizer}.a"),
        *(prefix / "lib/libheddle_simulator.so", f"-Wl,-rpath,{prefix}/lib", "-lstdc++", "-lm"),
    )
    # The simulator stands in for the GPU here, and is not built with the sanitizer.
    call(tmp_path / "run", TSAN_OPTIONS="ignore_noninstrumented_modules=1")


def test_the_pytorch_example(root, prefix, call, tmp_path):
    script = root / "examples/pytorch/call_op.py"
    output = call(sys.executable, script, tmp_path, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    assert "is right" in output
