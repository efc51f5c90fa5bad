"""Tells the binding's `kernel[grid](...)` what it asks once, of a call's form or of a class."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import triton
from triton.runtime.jit import JITCallable

import heddle
from heddle import _warming
from heddle.triton import _autotuning, _kernel, _serving
from heddle.triton.driver import HeddleDriver

# All that `JITFunction.run` refers to in Triton 3.6 to 3.9, and so all that the binding heeds.
_NAMES_IN_RUN = """
    RuntimeError _do_compile _pack_args active add_stages_inspection_hook append callable
    compilation compute_cache_key debug device_caches driver fpsan_homomorphic_casts function get
    get_current_device get_current_stream hasattr instrumentation_mode items knobs
    launch_enter_hook launch_exit_hook launch_metadata len object packed_metadata pre_run_hooks
    result run runtime used_global_vals values
"""


def understands(run: Any) -> bool:
    """False for another release's function, or a wrapper of it. Launches then stay in Python."""
    is_tritons = inspect.isfunction(run) and run.__globals__ is vars(triton.runtime.jit)
    return is_tritons and set(run.__code__.co_names) <= set(_NAMES_IN_RUN.split())


@functools.cache
def methods(run: Any) -> tuple[Any, Any]:
    """What stands in for `run` and `__getitem__`."""
    jitted, drivers = triton.JITFunction, triton.runtime.driver
    return heddle._native.make_dispatch(
        jitted, run, drivers, HeddleDriver, triton.knobs, _bind, _categorize, _key_of
    )


def _bind(jitted: Any, count: int, keywords: Sequence[str]) -> tuple[Any, ...] | None:
    """A `Form::Binding`, or None for a call that is in error or has `*args`."""
    rules = heddle._native.Rule
    given = {name: count + index for index, name in enumerate(keywords)}
    grid_and_warmup = [given.pop(name) for name in ("grid", "warmup") if name in given]
    parameters = jitted.signature.parameters
    named = {name: given.pop(name) for name in parameters if name in given}
    if len(grid_and_warmup) == 1 or any(p.kind == p.VAR_POSITIONAL for p in parameters.values()):
        return None
    # Triton's `run` sets this keyword itself.
    if "debug" in parameters:
        return None
    try:
        bound = jitted.signature.bind(*range(count), **named).arguments
    except TypeError:
        return None
    defaults = {name: each.default for name, each in parameters.items() if name not in bound}
    bound |= {name: count + len(keywords) + index for index, name in enumerate(defaults)}

    def rule_for(parameter: Any) -> heddle._native.Rule:
        if parameter.is_constexpr:
            return rules.CONSTANT
        if parameter.do_not_specialize:
            return rules.TYPE_ONLY
        any_alignment = parameter.do_not_specialize_on_alignment
        return rules.ANY_ALIGNMENT if any_alignment else rules.SPECIALIZED

    sources = [(bound[each.name], rule_for(each)) for each in jitted.params]
    sources += [(source, rules.OPTION) for source in given.values()]
    return sources, list(defaults.values()), list(parameters), tuple(grid_and_warmup) or None


def _categorize(kind: type) -> heddle._native.Category:
    categories = heddle._native.Category
    if issubclass(kind, triton.language.constexpr | JITCallable):
        return categories.CONSTANT
    fields = getattr(kind, "__dataclass_fields__", ())
    if kind.__module__.startswith("triton.") and "block_shape" in fields:
        return categories.GLUON_DESCRIPTOR if "layout" in fields else categories.DESCRIPTOR
    return categories.TENSOR if hasattr(kind, "data_ptr") else categories.UNKNOWN


def _key_of(cache: dict[str, Any], compiled: Any) -> str | None:
    """After a launch that Triton made. None if the next one like it should go there too."""
    if not isinstance(compiled, _kernel.Kernel) or _serving.stood_in() or _autotuning.is_tuning():
        return None
    _warming.note(compiled)
    return next((key for key, each in list(cache.items()) if each is compiled), None)
