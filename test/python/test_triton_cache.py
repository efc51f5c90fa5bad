"""When Triton's caches may answer for Heddle, and when a kernel is compiled again."""

import os
import shutil
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl

import heddle

pytestmark = pytest.mark.triton_versions


@triton.jit
def product(a, c, K):
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    total = tl.zeros((64, 64), tl.float32)
    for depth in tl.range(0, K, 32, warp_specialize=True):
        left, right = (
            tl.load(a + i[:, None] * K + depth + k),
            tl.load(a + (depth + k)[:, None] * 64 + i),
        )
        total = tl.dot(left, right, total)
    tl.store(c + i[:, None] * 64 + i, total)


def launch(afresh=True):
    if afresh:
        product.device_caches.clear()
    heddle.simulator.reset_counters()
    a, c = torch.randint(-3, 4, (64, 64)).half(), torch.zeros(64, 64)
    kernel = product[(1,)](a, c, 64)
    assert torch.equal(c, a.float() @ a.float())
    return kernel


def test_a_damaged_entry_is_rebuilt_and_a_whole_one_is_not(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compiled, compile_now = [], heddle._native.compile
    monkeypatch.setattr(
        heddle._native, "compile", lambda job: compiled.append(1) or compile_now(job)
    )
    with heddle.triton.activate("sm_90a", "sim"):
        launch(), launch()
        assert len(compiled) == 1
        files = list(next(tmp_path.glob("*/*.jit")).parent.iterdir())
        for number, file in enumerate(files):
            whole = file.read_bytes()
            half = len(whole) // 2
            file.write_bytes(whole[:half] + (b"\xff" + whole[half + 1 :] if number % 2 else b""))
            if file.read_bytes() == whole:
                file.unlink()
            launch(), launch()
        assert len(compiled) == 1 + len(files) > 8


def test_the_key_covers_amds_libraries(monkeypatch, tmp_path):
    for name in ("ocml.bc", "ockl.bc"):
        shutil.copy(Path(triton.__file__).parent / "backends/amd/lib" / name, tmp_path)
    with heddle.triton.activate("gfx942", "sim"):
        keys = [launch().hash]
        monkeypatch.setenv("HEDDLE_AMD_LIBRARIES", str(tmp_path))
        keys.append(launch().hash)
        os.utime(tmp_path / "ocml.bc", (1, 1))
        keys += [launch().hash, launch().hash]
    assert len(set(keys)) == 3 and keys[2] == keys[3]


def test_each_launch_heeds_the_variable_that_disables(monkeypatch):
    copied = []
    with heddle.triton.activate("sm_90a", "sim"):
        for names in ("", "copy-engine", ""):
            monkeypatch.setenv("HEDDLE_DISABLE", names)
            launch(afresh=False)
            copied.append(heddle.simulator.counters()["copy_engine_bytes"] > 0)
    assert copied == [True, False, True]
