"""Everything that Heddle changes in Triton, for as long as it is active.

Triton's interface for back ends has no place for these. Each does as Triton would whenever the
active driver is another's.
"""

from collections.abc import Callable
from typing import Any

import triton
from triton import testing
from triton.backends import Backend, backends
from triton.language.semantic import TritonSemantic

from heddle._patching import Patches, Shared
from heddle.triton import (
    _alias,
    _autotuning,
    _cache,
    _dispatch,
    _kernel,
    _options,
    _serving,
    _timing,
)
from heddle.triton.compiler import HeddleBackend
from heddle.triton.driver import HeddleDriver


def _install(patches: Patches) -> None:
    # The entry point is missing where Heddle is on the path without being installed.
    patches.put_item(backends, "heddle", Backend(HeddleBackend, HeddleDriver))
    for backend in backends.values():
        if backend.compiler is not HeddleBackend:
            unaliased = _alias.without_aliases(backend.compiler.supports_target)
            patches.replace(backend.compiler, "supports_target", unaliased, "target")
    if triton.knobs.cache.manager_class is None:
        patches.replace(triton.knobs.cache, "manager_class", _cache.SealingCache)
    patches.wrap(triton.compiler.CompiledKernel, "__init__", _kernel.adopt, "self src")
    patches.wrap(TritonSemantic, "_has_native_tma", _has_half_float_extremes, "self")

    jitted, tuner = triton.JITFunction, triton.runtime.Autotuner
    if _dispatch.understands(jitted.run):
        run, choose_grid = _dispatch.methods(jitted.run)
        patches.replace(jitted, "run", run)
        patches.replace(jitted, "__getitem__", choose_grid, "self grid")
    takes = "self key signature device constexprs options attrs warmup"
    patches.wrap(jitted, "_do_compile", _serving.compile_or_stand_in, takes)
    patches.wrap(tuner, "prune_configs", _autotuning.prune, "self kwargs")
    patches.wrap(tuner, "_bench", _autotuning.bench, "self config")

    for name in ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton"):
        if hasattr(testing, name):
            patches.redirect(testing, name, _timing.do_bench, "fn")


def _has_half_float_extremes(has_native_tma: Callable[[Any], bool], semantic: Any) -> bool:
    """Triton allows a descriptor's `atomic_max` and `atomic_min` of halves only if this is true."""
    return isinstance(semantic.builder.options, _options.Options) or has_native_tma(semantic)


installed = Shared(_install)
