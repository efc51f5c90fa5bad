"""Everything that Heddle changes in Inductor, while a graph is compiled or a kernel first runs.

Inductor picks Triton's driver and target from a tensor's device, and has no setting for either.
"""

import importlib
from collections.abc import Callable
from typing import Any

import torch
import triton
from torch._dynamo.device_interface import CpuInterface
from torch._inductor import compile_fx, graph, utils
from torch._inductor.runtime import triton_compat, triton_helpers, triton_heuristics
from torch._inductor.runtime.benchmarking import Benchmarker
from torch._inductor.runtime.hints import DeviceProperties
from torch.utils import _triton

from heddle._patching import Patches
from heddle.torch import _flex
from heddle.triton import _timing


def choose_heddle(
    patches: Patches, target: Any, backend: Any, key: str, follow: Callable[[Any], None]
) -> None:
    """`key` goes into Inductor's caches, and `follow` gets each kernel that it makes."""

    def make_kernel(construct: Callable[..., None], kernel: Any, *args: Any, **kwargs: Any) -> None:
        construct(kernel, *args, **kwargs)
        follow(kernel)

    patches.wrap(triton_heuristics.CachingAutotuner, "__init__", make_kernel, "self fn")
    for name in ("set_driver_to_cpu", "set_driver_to_gpu"):
        patches.replace(triton_helpers, name, lambda: None)
    for module in (triton_heuristics, triton_compat):
        patches.replace(module, "GPUTarget", lambda *_: target)
    patches.replace(_triton, "triton_backend", lambda: backend)
    patches.replace(_triton, "triton_hash_with_backend", lambda: key)


def offer_templates(patches: Patches) -> None:
    """Inductor keeps its templates for GPUs with many multiprocessors."""
    patches.replace(utils, "is_big_gpu", lambda *_: True)


def treat_cpu_as_gpu(patches: Patches, warp_size: int, multiprocessors: int) -> None:
    chip = DeviceProperties.create(torch.device("cpu"))._replace(
        warp_size=warp_size, multi_processor_count=multiprocessors
    )
    patches.replace(DeviceProperties, "create", staticmethod(lambda device: chip))
    patches.replace(CpuInterface, "raise_if_triton_unavailable", staticmethod(lambda *_: None))
    patches.replace(Benchmarker, "benchmark_cpu", _estimate, "self _callable")
    # A CPU tensor with no dimensions would be passed by value, even to a kernel that overwrites it.
    patches.replace(graph.GraphLowering, "is_unspec_arg", lambda self, name: False, "self name")
    # Kernels take their inputs to be aligned, and any other is copied first.
    patches.replace(graph, "should_assume_input_aligned", lambda tensor: True)
    patches.replace(compile_fx, "get_input_idxs_to_check", _tensors_among, "inputs")
    flex = importlib.import_module("torch._inductor.kernel.flex.flex_attention")
    patches.replace(flex, "lower_cpu", _flex.lower_to_triton, "query")


def admit_triton_kernels() -> None:
    """Dynamo takes a model's own kernels into its graphs only if some device has Triton.

    It keeps its first answer, so the CPU need have a back end only while it is asked.
    """
    with Patches() as patches:
        patches.put_item(triton.backends.backends, "cpu", None)
        _triton.has_triton.cache_clear()
        # Newer releases ask about the CPU apart.
        _triton.has_triton(
            **dict.fromkeys(_triton.has_triton.__wrapped__.__kwdefaults__ or (), True)
        )


def _estimate(self: object, _callable: Callable[[], object], **_: object) -> float:
    return _timing.milliseconds_of(_callable)


def _tensors_among(inputs: list[object], static: object) -> list[int]:
    return [index for index, value in enumerate(inputs) if isinstance(value, torch.Tensor)]
