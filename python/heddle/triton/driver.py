"""The running half of the back end: devices, streams, and loading a bundle."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

import heddle
from heddle._compiler import current_ordinal, torch_with_cuda
from heddle.errors import CompileError
from heddle.triton import _alias, _asm, _autotuning, _options, _timing, _variants
from heddle.triton._launcher import make_launcher


class DeviceIndex(int):
    """A device's ordinal that is a different dictionary key for each placement.

    Triton keeps a kernel's back end and binaries under `get_current_device()`. With plain integers,
    a kernel that was launched once would ignore every later change of target, of compiler or of
    `HEDDLE_DISABLE`.
    """

    placement: heddle._native.Placement
    disabled: str
    __hash__ = object.__hash__


_indices: dict[tuple[bool, str, int, int, str, str], DeviceIndex] = {}


def _index_of(where: heddle._native.Placement, ordinal: int) -> DeviceIndex:
    """Equal placements share an index, so activating again compiles and loads nothing again."""
    index = DeviceIndex(ordinal)
    index.placement = where
    index.disabled = heddle._native.environment_variable("HEDDLE_DISABLE")
    key = (
        where.simulated,
        where.target,
        ordinal,
        where.multiprocessors,
        heddle._native.probes_key(),
        index.disabled,
    )
    return _indices.setdefault(key, index)


def _place(device: str, target: str, ordinal: int, sim_sms: int = 0) -> DeviceIndex:
    return _index_of(heddle._native.Placement(device, target, ordinal, sim_sms), ordinal)


class HeddleDriver(DriverBase):  # type: ignore[misc]
    def __init__(
        self, target: str | None = None, device: str = "auto", sim_sms: int | None = None
    ) -> None:
        _keep_other_drivers_from_unloading()
        _asm.offer_on_demand()
        _variants.follow_launches()
        _autotuning.compile_in_parallel(HeddleDriver)
        self._target = heddle._native.requested_target(target or "")
        self._first = _place(device, self._target, current_ordinal(), sim_sms or 0)
        self._devices = {int(self._first): self._first}
        self.runs_on_gpu = not self._first.placement.simulated
        self.gpu_kind = "hip" if _options.is_amd(self._first.placement.target) else "cuda"
        self.utils = self

    @classmethod
    def is_active(cls) -> bool:
        return bool(os.environ.get("HEDDLE_DEVICE"))

    def get_current_device(self) -> DeviceIndex:
        ordinal = current_ordinal() if self.runs_on_gpu else int(self._first)
        index = self._devices.get(ordinal)
        if index is None:
            index = self._devices[ordinal] = _place(self.gpu_kind, self._target, ordinal)
        elif index.disabled != heddle._native.environment_variable("HEDDLE_DISABLE"):
            index = self._devices[ordinal] = _index_of(index.placement, ordinal)
        return index

    def enter(self, device: DeviceIndex) -> None:
        """Makes a device current on this thread."""
        if self.runs_on_gpu and (torch := torch_with_cuda()):
            torch.cuda.set_device(int(device))

    def get_current_stream(self, device: int | None = None) -> int:
        if not self.runs_on_gpu or not (torch := torch_with_cuda()):
            return 0
        ordinal = torch.cuda.current_device() if device is None else int(device)
        return int(torch._C._cuda_getCurrentRawStream(ordinal))

    def get_current_target(self) -> GPUTarget:
        target = self.get_current_device().placement.target
        ours = GPUTarget("heddle", target, _options.warp_size_of(target))
        return _alias.reported(ours, self.runs_on_gpu)

    def get_active_torch_device(self) -> Any:
        import torch

        if self.runs_on_gpu:
            return torch.device("cuda", int(self.get_current_device()))
        return torch.device("cpu")

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        return make_launcher(source, metadata, not self.runs_on_gpu)

    def map_python_to_cpp_type(self, ty: str) -> str:
        raise CompileError("error: Heddle does not support Triton's ahead-of-time tools")

    # Triton reaches the next three through `utils`.

    def load_binary(
        self, name: str, bundle: bytes, shared_bytes: int, device: DeviceIndex
    ) -> tuple[heddle._native.Kernel, heddle._native.Kernel, int, int, int]:
        """The module, the function, registers, spilled words, and the most threads in a block."""
        kernel = device.placement.load(bundle, name)
        registers, local_bytes = kernel.usage()
        # The simulator allocates no registers. Scripts divide by their number to find occupancy,
        # and 64 is the most with which any block fits.
        return kernel, kernel, registers or 64, local_bytes // 4, 1024

    def unload_module(self, module: object) -> None:
        """Only another back end's kernel comes here. Its code stays until its context goes."""

    def get_device_properties(self, device: object) -> dict[str, int]:
        placement = self.get_current_device().placement
        return {
            "max_shared_mem": placement.shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": placement.multiprocessors,
            "warpSize": _options.warp_size_of(placement.target),
        }

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench if self.runs_on_gpu else _timing.benchmark

    def get_device_interface(self) -> Any:
        if not self.runs_on_gpu:
            return _timing.clock_for(sys._getframe(1))
        import torch

        return torch.cuda

    def get_empty_cache_for_benchmark(self) -> Any:
        """Memory that is larger than any L2 cache, so that writing it evicts a kernel's data."""
        if not self.runs_on_gpu:
            return None
        import torch

        return torch.empty(256 << 20, dtype=torch.int8, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        if cache is not None:
            cache.zero_()


@functools.cache
def _keep_other_drivers_from_unloading() -> None:
    """Since 3.8, Triton hands a dying kernel to whichever driver is active by then, if any."""
    compiled = triton.compiler.CompiledKernel
    if unload := getattr(compiled, "__del__", None):
        ours = heddle._native.Kernel

        def unload_unless_ours(kernel: Any) -> None:
            if not isinstance(getattr(kernel, "module", None), ours | None):
                unload(kernel)

        compiled.__del__ = unload_unless_ours


if HeddleDriver.is_active():
    # Triton wants exactly one active driver, and beside a GPU the vendor's would be a second.
    from triton.backends.amd import driver as _amd
    from triton.backends.nvidia import driver as _nvidia

    _amd.HIPDriver.is_active = _nvidia.CudaDriver.is_active = staticmethod(lambda: False)
