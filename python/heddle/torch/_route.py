"""Sends the kernels that Inductor writes to Heddle, for the length of a `with`.

Inductor picks Triton's driver and target from a tensor's device, and has no setting for either. So
a route replaces the few functions that do the picking, and puts them back, which lets Heddle and
stock Inductor share a process. Only compiling and tuning need the route: a kernel that has run once
holds its launcher.
"""

from __future__ import annotations

import contextlib
import hashlib
import threading
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from torch._inductor import select_algorithm, utils
from torch._inductor.runtime import triton_compat, triton_helpers, triton_heuristics
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes

import heddle
from heddle.torch import _matmuls, _simulated

# What is replaced is global, and a backward pass may run on another thread.
_lock = threading.RLock()

_SOURCES = [source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py"))]

_Kernel = triton_heuristics.CachingAutotuner
_make_kernel = _Kernel.__init__


class Route:
    def __init__(self, target: str | None, simulated: bool, matmuls: bool, tuned: bool) -> None:
        self._device = "sim" if simulated else "hip" if torch.version.hip else "cuda"
        self._matmuls, self._tuned = matmuls, tuned
        with heddle.triton.activate(target, self._device) as activation:
            self._name = activation.target
            driver = triton.runtime.driver.active
            self._target = driver.get_current_target()
            self._sms = driver.get_current_device().placement.multiprocessors
            self._backend = triton.compiler.make_backend(self._target)
            identity = (_SOURCES, self._backend.hash(), self._device, self._sms, matmuls, tuned)
        # Goes into each kernel's text and each graph's key, so that no cache mixes two routes.
        self._key = hashlib.sha256(repr(identity).encode()).hexdigest().upper()
        self._tag = f"{torch.compiler.config.cache_key_tag}-heddle-{self._key}"

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with _lock, contextlib.ExitStack() as stack:
            stack.enter_context(heddle.triton.activate(self._name, self._device))
            stack.enter_context(torch.compiler.config.patch(cache_key_tag=self._tag))
            for owner, name, value in self._replacements():
                stack.enter_context(mock.patch.object(owner, name, value))
            if self._device == "sim" and self._matmuls:
                # PyTorch's fused attention for CPUs hides two products.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def _replacements(self) -> Iterator[tuple[object, str, object]]:
        def make_kernel(kernel: Any, *arguments: Any, **keywords: Any) -> None:
            _make_kernel(kernel, *arguments, **keywords)
            if not self._tuned and not kernel.custom_kernel:
                # Inductor lists them by size of block.
                kernel.configs = [kernel.configs[len(kernel.configs) // 2]]
            self._follow_first_run(kernel)

        yield _Kernel, "__init__", make_kernel
        yield triton_helpers, "set_driver_to_cpu", lambda: None
        yield triton_helpers, "set_driver_to_gpu", lambda: None
        yield triton_heuristics.StaticTritonCompileResult, "can_statically_launch", lambda *_: None
        yield triton_heuristics, "GPUTarget", lambda *_: self._target
        yield triton_compat, "GPUTarget", lambda *_: self._target
        yield torch.utils._triton, "triton_backend", lambda: self._backend
        yield torch.utils._triton, "triton_hash_with_backend", lambda: self._key
        if self._device == "sim":
            yield from _simulated.replacements(self._target.warp_size, self._sms)
        if self._matmuls:
            # Inductor offers its templates only to GPUs with many multiprocessors.
            yield utils, "is_big_gpu", lambda *_: True
            selector = select_algorithm.get_algorithm_selector_cache()
            choose = _matmuls.only_triton if self._tuned else _matmuls.only_one
            yield selector, "preprocessing_fns", [*selector.preprocessing_fns, choose]

    def _follow_first_run(self, kernel: Any) -> None:
        def run(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
            # A benchmark keeps this function, and must not time the route.
            if "run" not in vars(kernel):
                return kernel.run(*arguments, **keywords)
            # The copies that tuning makes are not the model's ops, and stay out of a report.
            with self.entered(), _disable_current_modes():
                result = type(kernel).run(kernel, *arguments, **keywords)
                vars(kernel).pop("run", None)
            return result

        kernel.run = types.MethodType(run, kernel)
