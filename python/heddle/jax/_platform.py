"""Registers the plug-in, and adds Heddle wherever JAX has a closed list of platforms."""

import types
from collections.abc import Callable
from typing import Any

import jax
from jax._src import compilation_cache, distributed, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lib import xla_client

import heddle
from heddle._patching import Patches
from heddle.jax import PLATFORM, _compiling, _dlpack, _lowerings


def register() -> None:
    patches = Patches()
    xla_bridge.register_plugin(PLATFORM, c_api=heddle._native.pjrt_api(), options=_options)
    xla_bridge.register_backend_initialization_hook(_open_cpu)
    mlir._platforms_with_donation.append(PLATFORM)
    patches.wrap(xla_client.Client, "compile_and_load", _compiling.compile_and_load)
    patches.wrap(compilation_cache, "is_cache_used", _is_cache_used, "backend")
    _dlpack.register(patches)
    _lowerings.register(patches)


def _options() -> dict[str, Any]:
    """JAX asks as it opens the devices."""
    if jax.__version_info__ < (0, 10):
        raise heddle.CompileError(
            f"error: JAX_PLATFORMS=heddle needs JAX 0.10, not {jax.__version__}; "
            "upgrade it, or use heddle.compile"
        )
    if distributed.global_state.num_processes > 1:
        raise heddle.CompileError(
            "error: Heddle's devices cannot span the processes of jax.distributed; "
            "drive all of a machine's GPUs from one process"
        )
    return {}


def _open_cpu(client: Any) -> None:
    """JAX hands a callback its arguments on the CPU's device."""
    if client.platform == PLATFORM and "cpu" not in jax.config.jax_platforms.split(","):
        xla_bridge._backends["cpu"] = xla_bridge._init_backend("cpu")


def _is_cache_used(stock: Callable[[Any], bool], backend: Any) -> bool:
    return stock(types.SimpleNamespace(platform="gpu") if backend.platform == PLATFORM else backend)
