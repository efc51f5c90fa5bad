"""DLPack for Heddle's arrays, which jaxlib offers only for platforms that it knows by name."""

from collections.abc import Callable
from typing import Any

import jax
from jax._src import array, dlpack, xla_bridge

import heddle
from heddle._patching import Patches
from heddle.jax import PLATFORM

_KINDS = {
    "sim": dlpack.DLDeviceType.kDLCPU,
    "cuda": dlpack.DLDeviceType.kDLCUDA,
    "hip": dlpack.DLDeviceType.kDLROCM,
}
# What a consumer passes for the default stream, on which all of the plug-in's work is, or for none.
_NEEDS_NO_WAIT = {"sim": (), "cuda": (1, -1), "hip": (0, -1)}
_CODES = {dtype: code for _, dtype, code, _ in heddle._native.element_types()}


def register(patches: Patches) -> None:
    patches.wrap(array.ArrayImpl, "__dlpack_device__", _device)
    patches.wrap(array.ArrayImpl, "__dlpack__", _export)
    xla_bridge.register_backend_initialization_hook(_take_imports)


def _take_imports(client: Any) -> None:
    """Another library's array on one of Heddle's GPUs becomes Heddle's, unless XLA has them too."""
    if client.platform == PLATFORM and (driver := client.devices()[0].driver) != "sim":
        kind, asked = _KINDS[driver], jax.config.jax_platforms.split(",")
        if "gpu" not in asked and dlpack._DL_DEVICE_TO_PLATFORM[kind] not in asked:
            dlpack._DL_DEVICE_TO_PLATFORM[kind] = PLATFORM


def _own_device(x: Any) -> Any:
    device, *others = x.sharding.device_set
    return device if device.platform == PLATFORM and not others else None


def _device(stock: Callable[..., Any], x: Any) -> Any:
    if not (device := _own_device(x)):
        return stock(x)
    return _KINDS[device.driver], 0 if device.driver == "sim" else device.id


def _export(stock: Callable[..., Any], x: Any, **options: Any) -> Any:
    if not (device := _own_device(x)):
        return stock(x, **options)
    place = _device(stock, x)
    if options.get("dl_device") not in (None, place):
        return stock(x, **options)
    code = _CODES.get(x.dtype.name)
    if code is None:
        raise BufferError(f"DLPack has no type for {x.dtype}; convert the array first")
    x = x.copy() if options.get("copy") else x
    if options.get("stream") not in _NEEDS_NO_WAIT[device.driver]:
        x.block_until_ready()
    shared = heddle._native.pjrt_export(
        x.unsafe_buffer_pointer(), x.shape, code, 8 * x.dtype.itemsize, *map(int, place)
    )
    return shared.__dlpack__()
