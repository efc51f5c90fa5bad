"""Compiles an autotuner's configurations side by side, and ranks or prunes them by estimate."""

import contextlib
import copy
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import triton
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError

import heddle
from heddle._compiler import timed_as
from heddle._patching import assigned
from heddle.triton import _timing
from heddle.triton.driver import active_driver

_LIMIT_FOR_GPU_CODE = 3
_is_tuning = ContextVar("is_tuning", default=False)
is_tuning = _is_tuning.get


def prune(stock: Callable[..., Any], tuner: Any, kwargs: dict[str, Any]) -> Any:
    """Wraps `Autotuner.prune_configs`."""
    configs = stock(tuner, kwargs)
    # `Autotuner.warmup` comes here too, to compile every configuration.
    if (driver := active_driver()) and "warmup" in kwargs:
        with assigned(_is_tuning, True):
            if driver.runs_on_gpu:
                configs = _likeliest(tuner, configs, kwargs, driver.placement)
            else:
                configs = _in_turn(tuner, configs, kwargs)
        tuner._heddle_pending = configs
    return configs


def bench(stock: Callable[..., Any], tuner: Any, /, *args: Any, config: Any, **meta: Any) -> Any:
    """Wraps `Autotuner._bench`. Results that Triton finds on disk never come here."""
    configs = vars(tuner).pop("_heddle_pending", ())
    if not (driver := active_driver()):
        return stock(tuner, *args, config=config, **meta)
    timer = contextlib.nullcontext() if driver.runs_on_gpu else _by_estimate(tuner)
    with assigned(_is_tuning, True), timer:
        if len(configs) > 1:
            _warm_up(tuner.fn, configs, args, meta)
        return stock(tuner, *args, config=config, **meta)


def _in_turn(tuner: Any, configs: Any, keywords: dict[str, Any]) -> Any:
    """The HEDDLE_AUTOTUNE_LIMIT to rank: the latest winner, and those that were ranked least.

    A sweep over sizes would otherwise spend most of its time here. The first key has no winner to
    start from, so it ranks all, unless the limit is 1 and nothing is ever ranked.
    """
    usual = _LIMIT_FOR_GPU_CODE if heddle.simulator._is_cuda else 0
    limit = heddle._native.environment_count("HEDDLE_AUTOTUNE_LIMIT", usual)
    winner = getattr(tuner, "best_config", None)
    if not 0 < limit < len(configs) or (limit > 1 and winner is None):
        return configs
    turns: Counter[str] = vars(tuner).setdefault("_heddle_turns", Counter())

    def compiles(config: Any) -> bool:
        turns[str(config)] += 1
        launch = keywords | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(tuner.nargs | launch)
        try:
            tuner.fn.run(*tuner.nargs.values(), **launch | {"warmup": True})._init_handles()
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
            return False
        return True

    order = sorted(configs, key=lambda config: (config is not winner, turns[str(config)]))
    return list(itertools.islice(filter(compiles, order), limit)) or configs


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
    if not 0 < kept < len(configs) or not timed_as(placement.target):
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
    if (address := storage.data_ptr()) not in storages:
        storages[address] = torch.UntypedStorage(storage.nbytes())
        if not value.is_floating_point():
            storages[address].copy_(storage)
    twin = torch.empty(0, dtype=value.dtype, device="cpu")
    return twin.set_(storages[address], value.storage_offset(), value.shape, value.stride())


def _warm_up(kernel: Any, configs: Any, args: tuple[Any, ...], meta: dict[str, Any]) -> None:
    # A hook may change the arguments, and with them what there is to compile.
    launches = [meta | config.all_kwargs() for config in configs if not config.pre_hook]

    def compile_one(keywords: dict[str, Any]) -> None:
        # The autotuner gets the same failure again, and knows what to do about it.
        with contextlib.suppress(Exception):
            kernel.run(*args, **keywords | {"warmup": True})

    jitted = kernel
    while not isinstance(jitted, triton.JITFunction):
        if (jitted := getattr(jitted, "fn", None)) is None:
            return
    driver = triton.runtime.driver.active
    device = driver.get_current_device()
    # Made on first use, which the threads must not race for.
    jitted.device_caches[device]
    workers = len(os.sched_getaffinity(0))
    with ThreadPoolExecutor(workers, initializer=driver.enter, initargs=(device,)) as pool:
        list(pool.map(compile_one, launches))
