"""JAX with JAX_PLATFORMS=heddle. A process has one platform, so each suite here gets its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ON_HEDDLE = {"JAX_PLATFORMS": "heddle", "JAX_NUM_CPU_DEVICES": "4"}


def run_suites(*arguments, **variables):
    command = [sys.executable, "-m", "pytest", "-qs", "--noconftest", *arguments]
    settings = os.environ | ON_HEDDLE | variables
    done = subprocess.run(command, cwd=HERE, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def two_gpus(mock_gpu):
    return mock_gpu | {"MOCK_CUDA_CAPABILITY": "90"}


def test_on_the_simulator(no_gpu):
    run_suites("one_device.py", "several_devices.py", HEDDLE_SIM_DEVICES="4", **no_gpu)


def test_on_two_mock_gpus_with_a_mock_nccl(two_gpus, root):
    nccl = root / "build/test/runtime/mock-nccl/libnccl.so.2"
    done = run_suites("one_device.py", "several_devices.py", HEDDLE_NCCL=str(nccl), **two_gpus)
    called = set(re.findall(r"mock: nccl(\w+)", done.stderr))
    assert called == {"AllGather", "AllReduce", "ReduceScatter", "Send"}


@pytest.mark.thorough
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_programs_and_training(no_gpu, target):
    run_suites("programs.py", HEDDLE_SIM_DEVICES="2", HEDDLE_TARGET=target, **no_gpu)


def test_a_call_only_queues_and_a_missing_nccl_is_named(run_python, two_gpus):
    script = """
import jax, numpy as np, pytest, sys
double = jax.jit(lambda x: 2 * x)
x = double(np.ones(4, "f")).block_until_ready()
print("calling", file=sys.stderr)
y = double(double(x + np.ones(4, "f")))
print("called", file=sys.stderr)
assert y.tolist() == [12] * 4
with pytest.raises(Exception, match="need NCCL.*absent.so.*HEDDLE_NCCL"):
    jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.ones(2, "f"))
"""
    settings = ON_HEDDLE | two_gpus | {"HEDDLE_NCCL": "absent.so", "MOCK_CUDA_TRACE_WAITS": "1"}
    trace = run_python(script, **settings).stderr
    during, after = trace.partition("calling")[2].split("called")
    assert (
        during.count("mock: launch") == 3 and "mock: wait" not in during and "mock: wait" in after
    )


def test_nothing_changes_until_asked(run_python):
    script = """
import jax, sys
assert jax.numpy.ones(2).device.platform == "cpu"
assert not [name for name in sys.modules if name.partition(".")[0] == "heddle"]
"""
    run_python(script)


def test_jaxs_persistent_cache_serves_another_process(run_python, tmp_path, no_gpu):
    script = """
import jax, numpy as np
jax.config.update("jax_platforms", "heddle")
jax.monitoring.register_event_listener(lambda event, **_: print(event))
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.arange(2.0))
assert np.asarray(total).tolist() == [1, 1]
"""
    settings = no_gpu | {
        "HEDDLE_SIM_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    hits = [
        "cache_hits" in run_python(script, HEDDLE_TARGET=target, **settings).stdout
        for target in ("sm_80", "sm_80", "gfx942")
    ]
    assert hits == [False, True, False]


@pytest.mark.skipif("HEDDLE_PJRT_HEADER" not in os.environ, reason="needs XLA's pjrt_c_api.h")
def test_each_function_has_the_place_that_the_header_gives_it(root):
    header = Path(os.environ["HEDDLE_PJRT_HEADER"]).read_text()
    names = [name.replace("_", "") for name in re.findall(r"FIELD\(\s*PJRT_(\w+)\);", header)]
    slots = (
        (root / "host/pjrt/Abi.h").read_text().partition("enum Slot")[2].partition("NumSlots")[0]
    )
    place = -1
    for name, number in re.findall(r"(\w+)(?: = (\d+))?,", slots):
        place = int(number or place + 1)
        assert names[place] == name
    assert place > 100
