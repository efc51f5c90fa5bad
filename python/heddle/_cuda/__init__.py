"""The simulated chip as PyTorch's `cuda` device.

A `cuda` tensor is a CPU tensor whose storage is marked. So PyTorch's own ops and autograd run as
they always do on the CPU, and only what Python can see of a device needs standing in for.

    memory      the marks, and the storages that are alive
    tensors     a TorchFunctionMode that translates devices, and hands marks on to results
    operators   ops on half floats, custom ops, and autocast
    device      what `torch.cuda` asks of the driver
    streams     streams and events
    graphs      capture and replay
    roofline    PyTorch's own ops in a benchmark
    proton      the sessions of Triton's profiler
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton

import heddle
from heddle import _dropin
from heddle._cuda import device, graphs, memory, operators, proton, streams, tensors
from heddle._patching import Patches, Shared
from heddle.errors import KernelFault
from heddle.triton import _launcher, _timing


@contextlib.contextmanager
def simulated(target: str | None) -> Iterator[None]:
    native = heddle._native
    # HEDDLE_GPU implies a target.
    chosen = native.requested_target(target or "") or native.describe_gpu("", "")[1]
    with _installed, tensors.entered(), heddle.triton.activate(chosen, "sim"):
        yield


def _install(patches: Patches) -> None:
    patches.replace(heddle.simulator, "_is_cuda", True)
    for part in (memory, tensors, operators, device, streams, graphs, proton):
        part.install(patches)
    _launcher.interceptors.insert(0, _launch_among_live_tensors)
    patches.callback(_launcher.interceptors.remove, _launch_among_live_tensors)
    patches.wrap(triton.testing.Mark, "run", _report_performance, "self")
    patches.wrap(torch, "compile", _dropin.compile_with_heddle, "model")


def _launch_among_live_tensors(launch: _launcher.SimulatedLaunch, make: Callable[[], None]) -> None:
    if tensors.is_strict():
        for array in launch.arrays:
            if isinstance(array, torch.Tensor) and array.numel() and memory.is_on_host(array):
                raise HostTensorError(
                    f"error: '{launch.name}' was given a CPU tensor of the shape "
                    f"{list(array.shape)}, which a GPU cannot reach; move it to 'cuda'"
                )
    with heddle.simulator._reaching(memory.live_regions()):
        make()


class HostTensorError(KernelFault, ValueError):
    """Also a `ValueError`, which is what Triton raises."""


def _report_performance(run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A sweep makes its inputs, and often a first launch, outside `do_bench`."""
    with _timing.benchmarking():
        return run(*args, **kwargs)


_installed = Shared(_install)
