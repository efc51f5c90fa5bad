"""What is made for, and chosen on, a machine whose GPU or tools are not the expected ones."""

import os

import numpy as np
import pytest

AXPY = "--input 2 --input 256xf32=3 --input 256xf32=1 --input 256 --grid 2"


@pytest.fixture
def large_kernel(run_python, tmp_path):
    """The arguments of a product whose five stages take 160 KiB, where there is room for that."""
    run_python(f"""
import numpy, triton, triton.language as tl, heddle

@triton.jit
def product(a, b, c, K):
    i, k = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for depth in range(0, K, 64):
        left = tl.load(a + i[:, None] * K + depth + k)
        total = tl.dot(left, tl.load(b + (depth + k)[:, None] * 128 + i), total)
    tl.store(c + i[:, None] * 128 + i, total)

heddle.triton.activate("sm_80", "sim")
half, single = triton.MockTensor(tl.float16), triton.MockTensor(tl.float32)
ttir = product.warmup(half, half, single, 128, grid=(1,)).asm["ttir"]
open({str(tmp_path / "large.ttir")!r}, "w").write(ttir)
""")
    return "--input 128x128xf16=1 --input 128x128xf16=2 --input 128x128xf32=0 --input 128"


def test_a_gpu_takes_code_that_fits_its_shared_memory(run_heddle, mock_gpu, large_kernel):
    run_heddle("compile large.ttir --num-stages 5 --target sm_80,sm_90a -o liblarge.so", **mock_gpu)
    run, smaller = f"run liblarge.so {large_kernel}", mock_gpu | {"MOCK_CUDA_FIRST_GPU": "1"}
    for capability in ("89", "120"):
        done = run_heddle(run, **smaller, MOCK_CUDA_CAPABILITY=capability)
        assert f"sm_89 code on the Mock GPU {capability}" in done.stderr
        assert "min 256  max 256" in done.stdout
    refused = run_heddle(run, 1, **smaller).stderr
    assert "sm_80 needs 163840 bytes of shared memory" in refused and "compile for sm_86" in refused
    assert "mock: load" not in refused


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


TOO_OLD = "echo \"ptxas fatal : Unsupported .version 8.4; current version is '7.5'\"; exit 255"


def test_an_old_ptxas_gives_way_to_one_that_works(run_heddle, tmp_path):
    old = script(tmp_path / "old/bin/ptxas", TOO_OLD)
    script(tmp_path / "new/bin/ptxas", 'printf made > "$6"')
    command, roots = "compile axpy.ttir --emit binary -o cubin", {"CUDA_HOME": f"{tmp_path}/old"}
    run_heddle(command, **roots, CUDA_PATH=f"{tmp_path}/new")
    assert (tmp_path / "cubin").read_bytes() == b"made"
    run_heddle(command, **roots)
    assert (tmp_path / "cubin").read_bytes().startswith(b"\x7fELF")
    assert "too old" in run_heddle(command, 1, HEDDLE_PTXAS=old).stderr


def test_a_cubin_that_the_driver_rejects_gives_way_to_ptx(run_heddle, mock_gpu, tmp_path):
    ptxas = script(tmp_path / "ptxas", 'printf "\\177ELF of a later toolkit" > "$6"')
    done = run_heddle(f"run axpy.ttir {AXPY}", **mock_gpu | {"HEDDLE_PTXAS": ptxas})
    assert "mock: load ptx" in done.stderr and "min 7  max 7" in done.stdout


@pytest.mark.parametrize(
    ("gpu", "target", "reason"),
    [
        ("1", "sm_90a", "the target that fits it is sm_86"),
        ("1", "gfx942", "the target that fits it is sm_86"),
        ("2", "", "its chip, sm_75, is unsupported"),
        ("gfx1151", "sm_90a", "the target that fits it is gfx1151"),
        ("gfx1030", "", "its chip, gfx1030, is unsupported"),
        ("3", "sm_90a", None),
    ],
)
def test_the_simulator_says_when_it_stands_in_for_a_gpu(
    run_heddle, run_python, no_gpu, mock_amd_gpu, gpu, target, reason
):
    variables = mock_amd_gpu(gpu) if "gfx" in gpu else no_gpu | {"MOCK_CUDA_FIRST_GPU": gpu}
    variables["HEDDLE_TARGET"] = target
    activate = "import heddle; assert heddle.triton.activate(device={!r}).simulated"
    for done in (
        run_heddle(f"run axpy.ttir {AXPY}", **variables),
        run_python(activate.format("auto"), **variables),
    ):
        assert reason in done.stderr if reason else "warning" not in done.stderr.lower()
    assert run_python(activate.format("sim"), **variables).stderr == ""


@pytest.mark.parametrize("chip", ["gfx1101", "gfx1151", "gfx1200"])
def test_each_rdna_chip_runs_its_own_code(run_heddle, mock_amd_gpu, tmp_path, chip):
    a, product = "tensor<64x64xf16>", "tensor<64x64xf32>"
    source = f"""func.func @main(%a: {a}) -> {product} {{
      %p = stablehlo.dot %a, %a : ({a}, {a}) -> {product}
      return %p : {product} }}"""
    assert "v_wmma" in run_heddle(f"compile - --emit asm --target {chip}", stdin=source).stdout
    run_heddle(f"compile - --target gfx1100,{chip},gfx1201 -o libp.so", stdin=source)
    x = np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float16)
    np.save(tmp_path / "x.npy", x)
    done = run_heddle(
        "run libp.so --input x.npy -o out", **mock_amd_gpu(chip, tmp_path / "libp.so")
    )
    assert f"{chip} code on the Mock {chip}" in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out/result0.npy"), x.astype(float) @ x)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_full_disk_is_a_refusal_at_any_stage(run_python, root, tmp_path, target):
    (tmp_path / "out").mkdir()
    done = run_python(f"""
import os, pathlib, resource, heddle
source = pathlib.Path({str(root / "test/inputs/axpy.ttir")!r})
for limit in (100, 1000, 3000, 5000, 9000, 14000, resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        heddle.export(source, {str(tmp_path / "out/libaxpy.so")!r}, {target!r})
    except heddle.CompileError as error:
        assert type(error) is heddle.CompileError and "File " in str(error), error
        assert not os.listdir({str(tmp_path / "out")!r})
        print("refused")
""")
    assert done.stdout == "refused\n" * 6
    assert sorted(os.listdir(tmp_path / "out")) == ["axpy.h", "libaxpy.so"]
