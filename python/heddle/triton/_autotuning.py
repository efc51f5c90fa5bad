"""Compiles an autotuner's configurations side by side, and ranks or prunes them by estimate."""

import contextlib
import copy
import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton

import heddle
from heddle.triton import _timing


@functools.cache
def compile_in_parallel(driver_class: type) -> None:
    """From now on, whenever a driver of this class is the active one."""
    autotuner = triton.runtime.Autotuner
    prune, bench = autotuner.prune_configs, autotuner._bench

    def prune_and_note(self: Any, kwargs: dict[str, Any]) -> Any:
        configs = prune(self, kwargs)
        driver: Any = triton.runtime.driver.active
        ours = isinstance(driver, driver_class)
        if ours and driver.runs_on_gpu:
            configs = _likeliest(self, configs, kwargs, driver.get_current_device().placement)
        self._heddle_pending = configs
        return self._heddle_pending

    # Results that Triton finds on disk never come here, and need no compiling.
    def compile_then_bench(self: Any, *args: Any, config: Any, **meta: Any) -> Any:
        configs = vars(self).pop("_heddle_pending", ())
        driver: Any = triton.runtime.driver.active
        ours = isinstance(driver, driver_class)
        if ours and len(configs) > 1:
            _warm_up(self.fn, configs, args, meta)
        with _by_estimate(self) if ours and not driver.runs_on_gpu else contextlib.nullcontext():
            return bench(self, *args, config=config, **meta)

    autotuner.prune_configs, autotuner._bench = prune_and_note, compile_then_bench


@contextlib.contextmanager
def _by_estimate(tuner: Any) -> Iterator[None]:
    # Triton turns `warmup`, `rep` and `use_cuda_graph` into a function that needs a GPU's time.
    timed = tuner.use_cuda_graph or (tuner.num_warmups, tuner.num_reps) != (None, None)
    tuner.do_bench = (not timed and tuner._do_bench) or _timing.benchmark
    try:
        yield
    finally:
        # It is a cached property, which the next driver must find unset.
        del tuner.do_bench


def _likeliest(tuner: Any, configs: Any, keywords: dict[str, Any], placement: Any) -> Any:
    """The HEDDLE_AUTOTUNE_TOP configurations with the best estimates, for a GPU to time."""
    kept = heddle._native.environment_count("HEDDLE_AUTOTUNE_TOP", 0)
    if not 0 < kept < len(configs) or placement.target.startswith("gfx"):
        return configs
    storages: dict[int, Any] = {}
    twin = copy.copy(tuner)
    twin.nargs = {name: _on_host(value, storages) for name, value in tuner.nargs.items()}
    twin._heddle_pending, twin._do_bench = configs, None
    meta = {name: _on_host(value, storages) for name, value in keywords.items()}
    with heddle.triton.activate(placement.target, "sim", sim_sms=placement.multiprocessors):
        try:
            times = [twin._bench(*twin.nargs.values(), config=each, **meta) for each in configs]
        except heddle.KernelFault:
            # As when it reaches arrays through a table of pointers, which are still on the GPU.
            return configs
    return [configs[i] for i in sorted(range(len(configs)), key=times.__getitem__)[:kept]]


def _on_host(value: Any, storages: dict[int, Any]) -> Any:
    """A stand-in for an argument. Only integers are copied: they may decide addresses."""
    if isinstance(value, tuple):
        parts = [_on_host(part, storages) for part in value]
        return getattr(value, "_make", tuple)(parts)
    if hasattr(value, "block_shape"):
        descriptor = copy.copy(value)
        descriptor.base = _on_host(value.base, storages)
        return descriptor
    if not hasattr(value, "untyped_storage"):
        return value
    import torch

    storage = value.untyped_storage()
    if storage.data_ptr() not in storages:
        storages[storage.data_ptr()] = torch.UntypedStorage(storage.nbytes())
        if not value.is_floating_point():
            storages[storage.data_ptr()].copy_(storage)
    twin = torch.empty(0, dtype=value.dtype, device="cpu")
    return twin.set_(
        storages[storage.data_ptr()], value.storage_offset(), value.shape, value.stride()
    )


def _warm_up(kernel: Any, configs: Any, args: tuple[Any, ...], meta: dict[str, Any]) -> None:
    # A hook may change the arguments, and with them what there is to compile.
    launches = [meta | config.all_kwargs() for config in configs if not config.pre_hook]

    def compile_one(keywords: dict[str, Any]) -> None:
        # The autotuner meets the same failure again, and knows what to do about it.
        with contextlib.suppress(Exception):
            kernel.run(*args, **keywords | {"warmup": True})

    jitted = kernel
    while not isinstance(jitted, triton.JITFunction):
        jitted = getattr(jitted, "fn", None)
        if jitted is None:
            return
    driver = triton.runtime.driver.active
    device = driver.get_current_device()
    # Made on first use, which the threads must not race for.
    jitted.device_caches[device]
    workers = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(workers, initializer=driver.enter, initargs=(device,)) as pool:
        list(pool.map(compile_one, launches))
