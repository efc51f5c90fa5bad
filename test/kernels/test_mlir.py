"""Kernels that enter below Triton: tile kernels and hand-written `gpu.func`s."""

import re

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
def test_ldmatrix_in_a_loop(run_heddle, tmp_path, rng, target):
    a, b = (rng.integers(-3, 4, (rows, 128)).astype(np.float16) for rows in (16, 8))
    for name, array in {"a": a, "b": b, "c": np.full((16, 8), np.nan, np.float32)}.items():
        np.save(tmp_path / name, array)
    inputs = "--input a.npy --input b.npy --input c.npy --input 112"
    run_heddle(f"run ldmatrix.mlir --target {target} {inputs} -o out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/arg2.npy"), a[:, :112] @ b[:, :112].T)


@pytest.mark.parametrize("target", ["sm_90a", "gfx942", "gfx1201"])
def test_a_call_with_workgroup_memory_and_vector_math(run_heddle, tmp_path, rng, target):
    x = rng.standard_normal((32, 7)).astype(np.float32)
    np.save(tmp_path / "x", x)
    run_heddle(f"run call.mlir --target {target} --block 32 --input x.npy -o out")
    run_heddle(f"compile call.mlir --target {target} --emit binary -o binary")
    x[:, :4] = np.tanh(np.abs(x[::-1, :4]))
    np.testing.assert_allclose(np.load(tmp_path / "out/arg0.npy"), x, rtol=1e-6)


@pytest.mark.parametrize("warps", [1, 4, 32])
@pytest.mark.parametrize("level", [None, "tile", "thread"])
def test_an_ordered_reduction_from_each_level(run_heddle, tmp_path, rng, warps, level):
    factors = rng.integers(0, 1000, 1024, np.int32) * 2 + 1
    np.save(tmp_path / "a", factors)
    source = f"ordered.mlir --num-warps {warps}"
    if level:
        run_heddle(f"compile {source} --emit {level} -o lowered.mlir")
        source = "lowered.mlir"
    run_heddle(f"run {source} --input a.npy -o out")
    expected = 0
    for index, factor in enumerate(factors.tolist()):
        expected = (expected * factor + index) % 2**32
    assert np.load(tmp_path / "out/arg0.npy").view(np.uint32)[0] == expected


def test_collective_ops_and_globals(run_heddle, tmp_path, rng):
    x = rng.integers(-9, 9, 64).astype(np.float32)
    np.save(tmp_path / "x", x)
    run_heddle("run collectives.mlir --input x.npy --input 3x64xf32=random -o out")
    expected = np.array([x.reshape(2, 32).sum(1), [x.sum()] * 2, [0, 1.5]]).repeat(32, axis=1)
    np.testing.assert_array_equal(np.load(tmp_path / "out/arg1.npy"), expected)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
def test_a_gather_to_lds(run_heddle, tmp_path, rng, target):
    np.save(tmp_path / "x", x := rng.standard_normal(64).astype(np.float32))
    inputs = f"--target {target} --input x.npy --input 64xf32=0"
    run_heddle(f"run gather.mlir {inputs} -o out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/arg1.npy"), x[::-1])
    assembly = run_heddle(f"compile gather.mlir --target {target} --emit asm").stdout
    assert re.search(r"global_load\w*(_| .*)lds", assembly)
    text = (tmp_path / "gather.mlir").read_text()
    (tmp_path / "early.mlir").write_text(text.replace("amdgpu.memory_counter_wait load(0)", ""))
    assert "missing wait" in run_heddle(f"run early.mlir {inputs}", 3).stderr


def test_one_vendors_ops_are_refused_for_the_other(run_heddle):
    for file, target in [("gather", "sm_80"), ("ldmatrix", "gfx942")]:
        refusal = run_heddle(f"compile {file}.mlir --target {target} --emit asm", 1).stderr
        assert re.match(rf"{file}.mlir:\d+:\d+: error: .* is another vendor's", refusal)
