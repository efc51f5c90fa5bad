"""The running half of the back end: devices, streams, and loading a bundle."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

import heddle
from heddle import _dropin
from heddle._compiler import chip, current_ordinal, torch_with_cuda
from heddle._patching import Patches
from heddle.errors import CompileError
from heddle.triton import _alias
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


class _PlainIndex(DeviceIndex):
    """The same key as the plain integer, for code that looks into a kernel's `device_caches`.

    One placement can have it, and only in a process where stock Triton has no device at all.
    """

    __hash__ = int.__hash__


_indices: dict[tuple[object, ...], DeviceIndex] = {}


def active_driver() -> HeddleDriver | None:
    # Reading `active` would make Triton look for a GPU, and raise if there is none.
    driver = triton.runtime.driver._active
    return driver if isinstance(driver, HeddleDriver) else None


class HeddleDriver(DriverBase):  # type: ignore[misc]
    """Triton makes one itself under HEDDLE_DEVICE, and that one is active `for_good`."""

    def __init__(
        self,
        target: str | None = None,
        device: str = "auto",
        sim_sms: int | None = None,
        for_good: bool = True,
    ) -> None:
        self._target = heddle._native.requested_target(target or "")
        ordinal = current_ordinal()
        placement = heddle._native.Placement(device, self._target, ordinal, sim_sms or 0)
        self.runs_on_gpu = not placement.simulated
        self.gpu_kind = chip(placement.target).platform
        self.is_cuda = self.runs_on_gpu or heddle.simulator._is_cuda
        self.has_alias = heddle.simulator._is_cuda or heddle._native.environment_flag(
            "HEDDLE_ALIAS"
        )
        self._devices = {ordinal: self._index_of(placement, ordinal)}
        # The binding calls these at each launch.
        self.find_ordinal: Callable[[], int] = (
            self._await_torch if self.runs_on_gpu else lambda: ordinal
        )
        self.find_stream: Callable[[int], int] = lambda ordinal: 0
        self.utils = self
        if for_good:
            _hook_for_good()

    @classmethod
    def is_active(cls) -> bool:
        return bool(os.environ.get("HEDDLE_DEVICE"))

    def _await_torch(self) -> int:
        """`find_ordinal` until PyTorch has started CUDA. Then PyTorch's own functions take over."""
        if not (torch := torch_with_cuda()):
            return 0
        self.find_stream = torch._C._cuda_getCurrentRawStream
        self.find_ordinal = torch.cuda.current_device
        return int(self.find_ordinal())

    def _index_of(self, where: heddle._native.Placement, ordinal: int) -> DeviceIndex:
        """Equal placements share an index, so activating again compiles and loads nothing again."""
        is_plain = not _indices and _dropin.is_entered and heddle.simulator._is_cuda
        index = (_PlainIndex if is_plain else DeviceIndex)(ordinal)
        index.placement = where
        index.disabled = heddle._native.environment_variable("HEDDLE_DISABLE")
        place = where.simulated, where.target, ordinal, where.multiprocessors
        settings = heddle._native.probes_key(), index.disabled, self.has_alias, self.is_cuda
        return _indices.setdefault((*place, *settings), index)

    def get_current_device(self) -> DeviceIndex:
        ordinal = self.find_ordinal()
        index = self._devices.get(ordinal)
        if index is None:
            placement = heddle._native.Placement(self.gpu_kind, self._target, ordinal, 0)
            index = self._devices[ordinal] = self._index_of(placement, ordinal)
        elif index.disabled != heddle._native.environment_variable("HEDDLE_DISABLE"):
            index = self._devices[ordinal] = self._index_of(index.placement, ordinal)
        return index

    @property
    def placement(self) -> heddle._native.Placement:
        return self.get_current_device().placement

    def enter(self, device: DeviceIndex) -> None:
        """Makes a device current on this thread."""
        if self.runs_on_gpu and (torch := torch_with_cuda()):
            torch.cuda.set_device(int(device))

    def get_current_stream(self, device: int | None = None) -> int:
        ordinal = self.find_ordinal()
        return self.find_stream(ordinal if device is None else int(device))

    def get_current_target(self) -> GPUTarget:
        target = self.placement.target
        ours = GPUTarget("heddle", target, chip(target).warp_size)
        return _alias.alias_of(ours, self.is_cuda) if self.has_alias else ours

    def get_active_torch_device(self) -> Any:
        import torch

        if self.is_cuda:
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
        placement = self.placement
        return {
            "max_shared_mem": placement.shared_bytes,
            "max_num_regs": 65536,
            "max_threads_per_sm": 2048,
            "multiprocessor_count": placement.multiprocessors,
            "warpSize": chip(placement.target).warp_size,
        }

    def get_benchmarker(self) -> Any:
        from heddle.triton import _timing

        return triton.testing.do_bench if self.runs_on_gpu else _timing.benchmark

    def get_device_interface(self) -> Any:
        if not self.is_cuda:
            from heddle.triton import _timing

            return _timing.HostClock()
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


def _hook_for_good() -> None:
    from heddle.triton import _hooks

    _hooks.installed.__enter__()


if HeddleDriver.is_active():
    # The last of Triton's modules that has a hook. A benchmark may come before any driver is made.
    Patches().after_import("triton.testing", _hook_for_good)
    # Triton wants exactly one active driver, and beside a GPU the vendor's would be a second.
    from triton.backends.amd import driver as _amd
    from triton.backends.nvidia import driver as _nvidia

    Patches().replace(_amd.HIPDriver, "is_active", staticmethod(lambda: False))
    Patches().replace(_nvidia.CudaDriver, "is_active", staticmethod(lambda: False))
