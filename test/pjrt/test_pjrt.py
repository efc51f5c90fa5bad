"""JAX with JAX_PLATFORMS=heddle. A process has one platform, so each suite here gets its own."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def run_suites(*arguments, **variables):
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", *arguments]
    settings = os.environ | {"JAX_PLATFORMS": "heddle", "JAX_NUM_CPU_DEVICES": "4"} | variables
    done = subprocess.run(command, cwd=HERE, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_on_the_simulator(no_gpu):
    run_suites("one_device.py", "several_devices.py", HEDDLE_SIM_DEVICES="4", **no_gpu)
