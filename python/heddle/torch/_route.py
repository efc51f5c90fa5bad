"""Sends the kernels that Inductor writes to Heddle, for the length of a `with`.

Leaving it undoes every change, which lets Heddle and stock Inductor share a process. Only compiling
and tuning need the route: a kernel that has run once holds its launcher.
"""

import contextlib
import hashlib
import threading
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import triton
from torch._inductor import config, select_algorithm
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import _disable_current_modes

import heddle
from heddle._patching import Patches, assigned
from heddle.torch import _internals, _settings

# What is replaced is global, and a backward pass may run on another thread.
_lock = threading.RLock()

_SOURCES = [source.read_bytes() for source in sorted(Path(__file__).parent.glob("*.py"))]


class Route:
    def __init__(self, target: str | None, simulated: bool, matmuls: bool, tuned: bool) -> None:
        self._device = "sim" if simulated else "hip" if torch.version.hip else "cuda"
        self._matmuls, self._tuned = matmuls, tuned
        with heddle.triton.activate(target, self._device) as activation:
            self._name = activation.target
            driver = triton.runtime.driver.active
            self._target = driver.get_current_target()
            self._sms = driver.placement.multiprocessors
            self._backend = triton.compiler.make_backend(self._target)
            identity = (_SOURCES, self._backend.hash(), self._device, self._sms, matmuls, tuned)
        # Goes into each kernel's text and each graph's key, so that no cache mixes two routes.
        self._key = hashlib.sha256(repr(identity).encode()).hexdigest().upper()
        self._tag = f"{torch.compiler.config.cache_key_tag}-heddle-{self._key}"

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with _lock, Patches() as patches:
            if heddle.simulator._is_cuda:
                from heddle._cuda import tensors

                patches.enter_context(assigned(tensors.is_suspended, True))
            patches.enter_context(heddle.triton.activate(self._name, self._device))
            patches.enter_context(torch.compiler.config.patch(cache_key_tag=self._tag))
            patches.enter_context(config.patch(_settings.REQUIRED))
            _internals.choose_heddle(patches, self._target, self._backend, self._key, self._follow)
            if self._device == "sim":
                _internals.treat_cpu_as_gpu(patches, self._target.warp_size, self._sms)
            if self._matmuls:
                _internals.offer_templates(patches)
                choose = _settings.only_triton if self._tuned else _settings.only_one
                select_algorithm.add_preprocessing_fn(choose)
                selector = select_algorithm.get_algorithm_selector_cache()
                patches.callback(selector.preprocessing_fns.remove, choose)
            if self._device == "sim" and self._matmuls:
                # PyTorch's fused attention for CPUs would hide two matmuls from Inductor.
                patches.enter_context(sdpa_kernel(SDPBackend.MATH))
            yield

    def _follow(self, kernel: Any) -> None:
        """Has a new kernel take this route for its first run."""
        if not self._tuned and not kernel.custom_kernel:
            # Inductor lists them by tile size, so this one is middling.
            kernel.configs = [kernel.configs[len(kernel.configs) // 2]]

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
