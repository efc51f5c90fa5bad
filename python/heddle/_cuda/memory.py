"""Which storages count as the device's."""

import contextlib
import enum
import threading
import weakref
from typing import Any

import torch

from heddle._patching import Patches


class Place(enum.Enum):
    HOST = enum.auto()
    # The host's, but a kernel can reach it.
    PINNED = enum.auto()
    CUDA = enum.auto()


class Usage:
    """Of the device's memory, in bytes."""

    current = peak = 0


usage = Usage()
# By their ids, the storages that a kernel can reach.
_live: dict[int, weakref.ref[Any]] = {}
# The garbage collector may run a callback at any point.
_lock = threading.RLock()


def storage_of(tensor: Any) -> Any:
    """None if it has no elements on the CPU, as a sparse, fake or meta tensor has not."""
    try:
        with torch._C.DisableTorchFunction():
            storage = torch.func.debug_unwrap(tensor).untyped_storage()
    except (NotImplementedError, RuntimeError):
        return None
    return storage if storage.device.type == "cpu" else None


def place_of(storage: Any) -> Place | None:
    """PyTorch keeps a storage's Python object, and so this attribute, as long as the storage."""
    return getattr(storage, "heddle_place", None)


def is_on_host(tensor: Any) -> bool:
    return place_of(storage_of(tensor)) is Place.HOST


def settle(storage: Any, place: Place) -> Place:
    """Gives the storage that place, unless it has one. Returns the one that it has."""
    if known := place_of(storage):
        return known
    storage.heddle_place = place
    if place is not Place.HOST:
        key, size = id(storage), storage.nbytes() if place is Place.CUDA else 0

        def forget(_: object) -> None:
            with _lock:
                del _live[key]
                usage.current -= size

        with _lock:
            _live[key] = weakref.ref(storage, forget)
            usage.current += size
            usage.peak = max(usage.peak, usage.current)
    return place


def live_regions() -> list[tuple[int, int, str]]:
    regions = []
    for reference in _live.copy().values():
        # The storage of a tensor that only wraps others has a size, but no address.
        with contextlib.suppress(RuntimeError):
            if (storage := reference()) is not None and (address := storage.data_ptr()):
                regions.append((address, storage.nbytes(), "a live tensor"))
    return regions


def install(patches: Patches) -> None:
    """`torch.save` and `torch.load` keep a tensor's device."""

    def tag(storage: Any) -> str | None:
        return "cuda:0" if place_of(storage) is Place.CUDA else None

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        settle(storage, Place.CUDA)
        return storage

    # Nothing unregisters a package, so this one goes into a copy of the list.
    serialization = torch.serialization
    patches.replace(serialization, "_package_registry", list(serialization._package_registry))
    serialization.register_package(1, tag, restore)
