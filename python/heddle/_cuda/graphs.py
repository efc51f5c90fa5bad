"""CUDA graphs. A capture runs nothing, and a replay runs it all again on the same memory."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from heddle._cuda import memory, tensors
from heddle._cuda.outlines import OpMode, outline
from heddle._patching import Patches
from heddle.triton import _launcher

_pools = itertools.count(1)


class _Capture(OpMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Callable[[], None]] = []

    def __call__(self, launch: _launcher.SimulatedLaunch, make: Callable[[], None]) -> None:
        self.steps.append(launch.without_hooks().make)

    def handle(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        inputs = list(tensors.tensors_among([*args, *kwargs.values()]))
        if inputs and all(map(memory.is_on_host, inputs)):
            return op(*args, **kwargs)
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
            # An index has that tag too, but deserves it only with a mask.
            is_index = op is torch.ops.aten.index.Tensor
            if not is_index or any(each.dtype == torch.bool for each in inputs[1:]):
                raise RuntimeError(
                    f"error: operation not permitted when stream is capturing: {op} waits for "
                    "the device; call it outside the graph"
                )
        # What has no inputs may turn out to be the host's, which needs its values now.
        results = outline(op, args, kwargs) if inputs else op(*args, **kwargs)
        # A replay is no part of autograd, and keeps today's shapes.
        frozen = tree_map_only(torch.Tensor, lambda each: each.data, (args, kwargs, results))
        self.steps.append(functools.partial(_replay, op, *frozen))
        return results


def _replay(op: Any, args: Any, kwargs: dict[str, Any], places: Any) -> None:
    with torch._C.DisableTorchFunction(), torch.autocast("cpu", enabled=False):
        results = op(*args, **kwargs)
        pairs = zip(*map(tensors.tensors_among, ([places], [results])), strict=True)
        for place, result in pairs:
            if place is not result and not memory.is_on_host(place):
                place.copy_(result)


def is_capturing() -> bool:
    return any(isinstance(each, _Capture) for each in _launcher.interceptors)


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self._steps: list[Callable[[], None]] | None = None
        self._pool = _new_pool()

    def capture_begin(self, pool: object = None, *_: object, **__: object) -> None:
        if is_capturing():
            raise RuntimeError("error: a graph is being captured already")
        self._capture = _Capture()
        self._capture.__enter__()
        _launcher.interceptors.append(self._capture)

    def capture_end(self) -> None:
        _launcher.interceptors.remove(self._capture)
        self._capture.__exit__(None, None, None)
        self._steps = self._capture.steps

    def replay(self) -> None:
        if self._steps is None:
            raise RuntimeError("error: a graph can be replayed only after its capture")
        for step in self._steps:
            step()

    def reset(self) -> None:
        self._steps = None

    def pool(self) -> tuple[int, int]:
        return self._pool

    def instantiate(self) -> None:
        pass

    def register_generator_state(self, generator: object) -> None:
        """Each replay draws new numbers anyway."""


@contextlib.contextmanager
def _capturing(
    cuda_graph: CUDAGraph, pool: object = None, stream: Any = None, *_: object, **__: object
) -> Iterator[None]:
    with stream or torch.cuda.Stream():
        cuda_graph.capture_begin()
        try:
            yield
        finally:
            cuda_graph.capture_end()


def _new_pool() -> tuple[int, int]:
    return 0, next(_pools)


def install(patches: Patches) -> None:
    for module in (torch.cuda, torch.cuda.graphs):
        patches.replace(module, "CUDAGraph", CUDAGraph)
        patches.replace(module, "graph", _capturing)
    patches.replace(torch.cuda.graphs, "_cuda_isCurrentStreamCapturing", is_capturing)
    patches.replace(torch.cuda.graphs, "_graph_pool_handle", _new_pool)
