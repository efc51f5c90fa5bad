"""`HEDDLE_ALIAS=1` renames Triton's target, and Heddle still compiles and runs the kernels."""

import pytest
from test_triton_activation import KERNEL

pytestmark = pytest.mark.triton_versions


@pytest.mark.parametrize(("device", "name"), [("sim", "cpu sm_90a"), ("cuda", "cuda 90")])
def test_the_target_takes_the_devices_name(run_python, mock_gpu, device, name):
    script = f"""{KERNEL}
target = triton.runtime.driver.active.get_current_target()
print(target.backend, target.arch, "tile" in launch().asm)
"""
    done = run_python(script, **mock_gpu, HEDDLE_DEVICE=device, HEDDLE_ALIAS="1")
    assert done.stdout == f"{name} True\n"


@pytest.mark.parametrize("device", ["sim", "cuda"])
def test_a_launch_may_come_first(run_python, mock_gpu, device):
    script = f"{KERNEL}\nprint('tile' in launch().asm)"
    assert run_python(script, **mock_gpu, HEDDLE_DEVICE=device, HEDDLE_ALIAS="1").stdout == "True\n"
