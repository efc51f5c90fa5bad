"""A rough estimate for PyTorch's own ops in a benchmark, from their bytes and their FLOPs."""

from __future__ import annotations

import contextlib
import math
from typing import Any

from torch.utils.flop_counter import flop_registry

import heddle
from heddle._compiler import timed_as
from heddle._cuda.outlines import OpMode, outline
from heddle._cuda.tensors import tensors_among
from heddle.triton.driver import active_driver

# An op is run unless its results are floats, which decide no address, and it exceeds one of these.
_MOST_ELEMENTS, _MOST_FLOPS = 1 << 24, 1 << 33
_FP32_FLOPS_PER_CYCLE = 256
_FASTEST_MMA = {"sm_90a": "wgmma_flops", "sm_100": "tcgen05_flops"}


class Roofline(OpMode):
    """Counts the ops that run under `estimator`, and so not those of an autotuner."""

    def __init__(self, estimator: heddle._native.Estimator) -> None:
        super().__init__()
        self.microseconds = 0.0
        self._estimator = estimator
        driver = active_driver()
        target = driver.placement.target if driver else ""
        named = heddle.timing._gpu.get() or heddle._native.environment_variable("HEDDLE_GPU")
        gpu, target, _ = heddle._native.describe_gpu(named, timed_as(target))
        self._rates = heddle.timing.rates(named or gpu)
        self._half_flops = self._rates[_FASTEST_MMA.get(target, "mma_flops")]

    def handle(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        inputs = list(tensors_among([*args, *kwargs.values()]))
        results = None
        # Some ops have no outline, and most are too small to be worth one.
        if not inputs or max(each.numel() for each in inputs) > _MOST_ELEMENTS >> 6:
            with contextlib.suppress(RuntimeError):
                results = outline(op, args, kwargs)
        if results is None or not _is_skipped(op, args, kwargs, inputs, results):
            results = op(*args, **kwargs)
        if heddle.timing._current.get() is self._estimator:
            self._count(inputs, list(tensors_among([results])), _flops(op, args, kwargs, results))
        return results

    def _count(self, inputs: list[Any], outputs: list[Any], flops: float) -> None:
        rates = self._rates
        moved = sum(_bytes_of(each) for each in (*inputs, *outputs))
        size = inputs[-1].element_size() if flops else 4
        per_cycle = self._half_flops * 2 / size if size <= 2 else _FP32_FLOPS_PER_CYCLE
        cycles_per_us = rates["clock_mhz"] * (1 - rates["throttle"])
        self.microseconds += rates["next_launch_us" if self.microseconds else "launch_us"] + max(
            moved / rates["dram_gbs"] / 1e3,
            flops / (per_cycle * rates["multiprocessors"] * cycles_per_us),
        )


def _bytes_of(tensor: Any) -> int:
    """A dimension that is broadcast is read once."""
    extents = (size for size, step in zip(tensor.shape, tensor.stride(), strict=True) if step)
    return int(math.prod(extents) * tensor.element_size())


def _flops(op: Any, args: Any, kwargs: dict[str, Any], results: Any) -> float:
    count = flop_registry.get(op.overloadpacket)
    return float(count(*args, **kwargs, out_val=results)) if count else 0.0


def _is_skipped(
    op: Any, args: Any, kwargs: dict[str, Any], inputs: list[Any], results: Any
) -> bool:
    outputs = list(tensors_among([results]))
    if not outputs or not all(each.is_floating_point() for each in outputs):
        return False
    is_large = max(each.numel() for each in (*inputs, *outputs)) > _MOST_ELEMENTS
    return is_large or _flops(op, args, kwargs, results) > _MOST_FLOPS
