"""Answers what `torch.cuda` and `torch.accelerator` ask of the driver.

Their own functions stay, since libraries import them by name. What those call is replaced, or added
to a PyTorch that was built without CUDA.
"""

import os
import uuid
from types import SimpleNamespace
from typing import Any

import torch

import heddle
from heddle import _compiler
from heddle._cuda import memory
from heddle._patching import Patches
from heddle.triton.driver import active_driver

_TOTAL_BYTES = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _properties(index: int) -> SimpleNamespace:
    """Of the chip that Triton compiles for. Its memory is the machine's."""
    driver = active_driver()
    assert driver, "Heddle is active for as long as it stands in for cuda"
    placement = driver.placement
    target, shared_bytes = placement.target, placement.shared_bytes
    chip = _compiler.chip(target)
    gpu, its_target, _ = heddle._native.describe_gpu("", _compiler.timed_as(target))
    rates = heddle.timing.rates(os.environ.get("HEDDLE_GPU") or gpu)
    model = (gpu if its_target == target else target).upper()
    return SimpleNamespace(
        name=f"{chip.vendor} {model} (simulated by Heddle)",
        major=chip.major,
        minor=chip.minor,
        gcnArchName=target,
        uuid=uuid.UUID(int=0),
        total_memory=_TOTAL_BYTES,
        multi_processor_count=placement.multiprocessors,
        warp_size=chip.warp_size,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=32 * int(rates["max_warps"]),
        regs_per_multiprocessor=65536,
        shared_memory_per_block=chip.default_shared_bytes,
        shared_memory_per_block_optin=shared_bytes,
        shared_memory_per_multiprocessor=shared_bytes + chip.reserved_shared_bytes,
        L2_cache_size=int(rates["l2_mib"]) << 20,
        clock_rate=int(rates["clock_mhz"]) * 1000,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _choose(index: int) -> int:
    """Gives the index that was current. A negative one asks for no change."""
    if index > 0:
        raise RuntimeError(f"error: invalid device ordinal: the simulator is cuda:0, not {index}")
    return min(index, 0)


def _memory_stats(index: int) -> dict[str, Any]:
    totals = {"all": {"current": memory.usage.current, "peak": memory.usage.peak}}
    return {f"{kind}_bytes": totals for kind in ("allocated", "reserved", "active", "requested")}


def _reset_peak(index: int) -> None:
    memory.usage.peak = memory.usage.current


def _free_and_total(device: object = None) -> tuple[int, int]:
    return _TOTAL_BYTES - memory.usage.current, _TOTAL_BYTES


def do_nothing(*_: object, **__: object) -> None:
    """Work is done by the time that its call returns, and no memory is kept in a cache."""


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch._C.Generator)


class Generator(torch.Generator, metaclass=_AnyGenerator):  # type: ignore[misc]
    """The CPU's generator, which says that it is the device's."""

    def __new__(cls, device: Any = "cpu") -> Any:
        if torch.device(device).type == "cuda":
            return super().__new__(cls)
        return torch._C.Generator(device)

    @property
    def device(self) -> Any:
        return torch.device("cuda", 0)


def install(patches: Patches) -> None:
    in_cuda = {
        "_initialized": True,
        "_cached_device_count": 1,
        "_exchange_device": _choose,
        # Dynamo tells these apart by identity.
        "_maybe_exchange_device": lambda index: _choose(index),
        "default_generators": (torch.default_generator,),
        "mem_get_info": _free_and_total,
    }
    for name, value in in_cuda.items():
        patches.replace(torch.cuda, name, value)
    patches.put(torch.cuda, "_get_device_properties", _properties)
    patches.replace(torch, "Generator", Generator)
    in_c = {
        "_cuda_getDeviceCount": lambda: 1,
        "_cuda_getDevice": lambda: 0,
        "_cuda_setDevice": lambda index: _choose(index),
        "_cuda_hasPrimaryContext": lambda index: True,
        "_cuda_synchronize": lambda: None,
        "_cuda_sleep": do_nothing,
        "_cuda_ipc_collect": do_nothing,
        "_cuda_emptyCache": do_nothing,
        "_cuda_memoryStats": _memory_stats,
        "_cuda_resetPeakMemoryStats": _reset_peak,
        "_cuda_resetAccumulatedMemoryStats": do_nothing,
        "_accelerator_getAccelerator": lambda: torch.device("cuda"),
        "_accelerator_getDeviceIndex": lambda: 0,
        "_accelerator_setDeviceIndex": _choose,
        "_accelerator_exchangeDevice": _choose,
        "_accelerator_maybeExchangeDevice": _choose,
        "_accelerator_synchronizeDevice": do_nothing,
        "_accelerator_isAllocatorInitialized": lambda: True,
        "_accelerator_emptyCache": do_nothing,
        "_accelerator_getDeviceStats": _memory_stats,
        "_accelerator_getMemoryInfo": _free_and_total,
        "_accelerator_resetPeakStats": _reset_peak,
        "_accelerator_resetAccumulatedStats": do_nothing,
    }
    for name, value in in_c.items():
        patches.put(torch._C, name, value)
