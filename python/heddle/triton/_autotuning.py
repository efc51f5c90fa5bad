"""Compiles an autotuner's configurations side by side, and on the simulator ranks them by work."""

import contextlib
import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import triton

from heddle.triton import _timing


@functools.cache
def compile_in_parallel(driver_class: type) -> None:
    """From now on, whenever a driver of this class is the active one."""
    autotuner = triton.runtime.Autotuner
    prune, bench = autotuner.prune_configs, autotuner._bench

    def prune_and_note(self: Any, kwargs: dict[str, Any]) -> Any:
        self._heddle_pending = prune(self, kwargs)
        return self._heddle_pending

    # Results that Triton finds on disk never come here, and need no compiling.
    def compile_then_bench(self: Any, *args: Any, config: Any, **meta: Any) -> Any:
        configs = vars(self).pop("_heddle_pending", ())
        driver: Any = triton.runtime.driver.active
        ours = isinstance(driver, driver_class)
        if ours and len(configs) > 1:
            _warm_up(self.fn, configs, args, meta)
        with _ranked_by_work(self) if ours and not driver.runs_on_gpu else contextlib.nullcontext():
            return bench(self, *args, config=config, **meta)

    autotuner.prune_configs, autotuner._bench = prune_and_note, compile_then_bench


@contextlib.contextmanager
def _ranked_by_work(tuner: Any) -> Iterator[None]:
    # Triton turns `warmup`, `rep` and `use_cuda_graph` into a function that needs a GPU's time.
    timed = tuner.use_cuda_graph or (tuner.num_warmups, tuner.num_reps) != (None, None)
    tuner.do_bench = (not timed and tuner._do_bench) or _timing.count_instructions
    try:
        with _timing.clock_counts_work():
            yield
    finally:
        # It is a cached property, which the next driver must find unset.
        del tuner.do_bench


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
