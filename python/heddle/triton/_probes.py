"""What the profiler needs of Triton."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import heddle


@contextlib.contextmanager
def reactivate(default_device: str) -> Iterator[None]:
    """Triton keeps compiled kernels by device, so those with probes get a device of their own."""
    from heddle.triton.driver import active_driver

    target, device, sim_sms = None, default_device, None
    if active := active_driver():
        placement = active.placement
        target, device = placement.target, "sim" if placement.simulated else active.gpu_kind
        sim_sms = placement.multiprocessors if placement.simulated else None
    with heddle.triton.activate(target, device, sim_sms=sim_sms):
        try:
            yield
        finally:
            if "triton.profiler.flags" in sys.modules:
                sys.modules["triton.profiler.flags"].flags.instrumentation_on = False


def admit_scopes(context: Any) -> None:
    """Proton's scope calls leave nothing in the IR unless it is told that they are wanted."""
    probes = heddle._native.Probes
    proton = sys.modules.get("triton.profiler.language")
    if proton and heddle._native.probes() in (probes.SCOPES, probes.LOOPS):
        proton.flags.instrumentation_on = True
        proton.enable_semantic("triton")
        proton.triton_proton.load_dialects(context)
