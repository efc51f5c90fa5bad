"""The GPU kit, packed, unpacked and run as on a GPU's machine, but on the simulator."""

import json
import os
import re
import subprocess
import sys
import tarfile
import time
from functools import partial

import pytest
from contenders import WITHOUT
from isolation import Failure, run_isolated
from variants import features
from workloads import WORKLOADS

import heddle

# What every Linux with a C++ compiler and a package manager has.
SYSTEM_LIBRARIES = {"ld-linux-x86-64", "libc", "libgcc_s", "libm", "libstdc++", "libz", "libzstd"}


@pytest.mark.triton_versions
def test_the_packed_kit_checks_every_workload(root, tmp_path, monkeypatch):
    # Its kernels name their own source files, so other tests must not find them in the cache.
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    archive, report = tmp_path / "kit.tar.gz", tmp_path / "report.json"
    subprocess.run([sys.executable, root / "bench/kit/pack.py", archive], check=True)
    assert archive.stat().st_size < 60 * 2**20
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path)
    kit = tmp_path / "heddle-gpu-kit"
    dynamic = subprocess.check_output(
        ["readelf", "-d", kit / "python/heddle/libheddle.so"], text=True
    )
    assert set(re.findall(r"NEEDED.*\[(.*)\.so", dynamic)) <= SYSTEM_LIBRARIES

    # Without `site`, the checkout's own package cannot be found by mistake.
    elsewhere = [folder for folder in sys.path if "site-packages" in folder or "triton" in folder]
    command = [sys.executable, "-S", kit / "bench/kit/run.py", "--device", "sim", "--json", report]
    done = subprocess.run(
        [*command, "--timeout", "300"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(elsewhere)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert list(kit.glob("python/heddle/_native.*.so"))
    rows = json.loads(report.read_text())["workloads"]
    assert rows.keys() == WORKLOADS.keys()
    assert done.stdout.count(" right |") == len(WORKLOADS)
    for row in rows.values():
        assert min(row[who]["ms"] for who in ("Heddle", "stock", "library")) > 0

    command = [sys.executable, "-S", kit / "bench/kit/embedding.py", "--device", "sim"]
    variables = {"PYTHONPATH": os.pathsep.join(elsewhere), "HEDDLE_PTXAS": ""}
    output = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert output.count("are right") == 4


def test_it_goes_on_after_a_failure_and_says_so(root):
    options = ["--device", "sim", "--timeout", "0", "--only", "vadd", "softmax"]
    command = [sys.executable, root / "bench/kit/run.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(re.findall(r"FAILED \| +hung", done.stdout)) == 2


def test_it_times_each_variant_that_differs(root, tmp_path):
    options = ["--device", "sim", "--variants", "--only", "attention_128", "--timeout", "300"]
    subprocess.run(
        [sys.executable, root / "bench/kit/run.py", *options, "--json", tmp_path / "report"],
        check=True,
    )
    cells = json.loads((tmp_path / "report").read_text())["workloads"]["attention_128"]
    assert {WITHOUT + name for name in ("copy-engine", "specialized-warps", "overlap")} <= set(
        cells
    )
    assert WITHOUT + "vector-atomics" not in cells
    assert min(cell["ms"] for cell in cells.values()) > 0


def test_it_knows_every_feature(root):
    with pytest.raises(heddle.CompileError, match="cannot disable") as refusal:
        heddle.emit(root / "test/inputs/axpy.ttir", "tile", disable="nonsense")
    names = features()
    assert f"are {', '.join(names)}\n" in f"{refusal.value}\n"
    assert all(f"| `{name}` |" in (root / "docs/optimisations.md").read_text() for name in names)


def test_a_crash_a_hang_and_an_error_end_only_their_process():
    assert run_isolated(300, os.abort) == Failure("crashed", "the process ended with code -6")
    assert run_isolated(0.2, partial(time.sleep, 3600)).summary == "hung"
    assert "ValueError" in run_isolated(300, partial(int, "many")).detail
    assert run_isolated(300, partial(int, "7")) == 7


def test_calibration_finds_the_rates_of_a_gpu_that_it_does_not_know(root, tmp_path, run_heddle):
    rates = {"clock_mhz": 1500, "dram_gbs": 1000, "l2_latency": 400, "launch_us": 8}
    unknown, found, results = (tmp_path / f"{name}.json" for name in ("gpu", "found", "results"))
    unknown.write_text(json.dumps({"base": "h100-sxm", "rates": rates | {"multiprocessors": 8}}))
    times = {"vadd": {"Heddle": {"ms": 0.02}}}
    results.write_text(json.dumps({"machine": {"simulated": True}, "workloads": times}))
    command = [root / "bench/kit/calibrate.py", found, "--like", unknown, "--results", results]
    subprocess.run([sys.executable, *command], check=True)

    saved = json.loads(found.read_text())
    for name in ("clock_mhz", "l2_latency", "launch_us"):
        assert saved["rates"][name] == pytest.approx(rates[name], rel=0.1)
    assert saved["errors"]["vadd"] == pytest.approx(-0.5, abs=0.1)
    inputs = "--input 2 --input 128xf32=1 --input 128xf32=0 --input 128"
    assert "found.json" in run_heddle(f"time axpy.ttir {inputs} --gpu {found}").stdout


def test_its_checks_run_as_far_as_they_can_without_a_gpu(root):
    command = [root / "bench/kit/checks.py", "--device", "sim", "--only", "softmax", "model"]
    assert subprocess.check_output([sys.executable, *command], text=True).splitlines() == [
        "model, torch.compile: right",
        "softmax, simulator's bits: same",
        "softmax, CUDA graph: needs a GPU",
        "softmax, compute-sanitizer: needs a GPU",
    ]
