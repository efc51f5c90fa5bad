"""Keeps a server's launch from waiting while Triton specialises a kernel on new arguments.

A kernel that assumes less of them gives the same results, so it stands in until the other is ready.
"""

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import triton

from heddle import _warming
from heddle.errors import CompileWarning
from heddle.triton import _autotuning, _kernel
from heddle.triton.driver import DeviceIndex

_latest = threading.local()


def stood_in() -> bool:
    """Whether a kernel has stood in for another on this thread, since this was last asked."""
    return bool(vars(_latest).pop("stood_in", False))


def compile_or_stand_in(
    compile_now: Callable[..., Any],
    jitted: Any,
    key: str,
    signature: dict[str, Any],
    device: Any,
    constants: dict[tuple[int, ...], Any],
    options: Any,
    attrs: dict[tuple[int, ...], Any],
    warmup: bool,
) -> Any:
    """Wraps `JITFunction._do_compile`, which Triton calls if it lacks a specialisation."""

    def compile_it() -> Any:
        kernel = compile_now(jitted, key, signature, device, constants, options, attrs, warmup)
        if isinstance(kernel, _kernel.Kernel):
            kernel.generalize = functools.partial(_generalize, weakref.ref(kernel), device)
        return kernel

    is_ours = isinstance(device, DeviceIndex)
    if warmup or not is_ours or not _warming.is_serving() or _autotuning.is_tuning():
        return compile_it()

    def compile_and_load() -> None:
        try:
            if _enter(device) and (kernel := compile_it()):
                kernel._init_handles()
        except Exception:
            # The next launch compiles it for itself, and so raises this.
            backend.failed.add(key)
        finally:
            backend.pending.discard(key)

    cache, _, _, backend, _ = jitted.device_caches[device]
    # The general kernels come last, and of the others the one that assumes most comes first.
    known = [each for each in list(cache.values()) if isinstance(each, _kernel.Kernel)]
    known.sort(key=lambda each: -len(each.src.constants) - sum(map(len, each.src.attrs.values())))
    wanted, digest = jitted.ASTSource(jitted, signature, constants, attrs), options.hash()
    alike = [each for each in known if vars(each)["metadata"].heddle_options == digest]
    alike += [each for (_, made), each in backend.general.copy().items() if made == digest]
    for kernel in alike if key not in backend.failed else ():
        if _covers(kernel.src, wanted):
            if key not in backend.pending:
                backend.pending.add(key)
                _warming.in_background(compile_and_load)
            _latest.stood_in = True
            return kernel
    if known:
        code = jitted.fn.__code__
        message = (
            f"this launch waits while '{jitted.__name__}' is compiled, since none of its kernels "
            "suits these types, constants and options; launch it with them before heddle.warm()"
        )
        warnings.warn_explicit(message, CompileWarning, code.co_filename, code.co_firstlineno)
    return compile_it()


def _enter(device: DeviceIndex) -> bool:
    """Makes the device this thread's, unless its activation has ended."""
    driver = triton.runtime.driver._active
    if not hasattr(driver, "find_ordinal"):
        return False
    driver.enter(device)
    return driver.get_current_device() is device


def _ones(source: Any) -> dict[str, tuple[int]]:
    """The integer parameters that were made constants only for being 1, and their paths."""
    values = {p: source.constants.get((p.num,)) for p in source.fn.params if not p.is_constexpr}
    return {p.name: (p.num,) for p, value in values.items() if type(value) is int}


def _without_ones(source: Any, ones: dict[str, tuple[int]]) -> tuple[dict[str, Any], Any]:
    constants = {path: each for path, each in source.constants.items() if path not in ones.values()}
    return source.signature | dict.fromkeys(ones, "i32"), constants


def _covers(compiled: Any, wanted: Any) -> bool:
    """Whether all that `compiled` assumes holds for the arguments that `wanted` describes."""
    freed = {name: path for name, path in _ones(wanted).items() if name not in _ones(compiled)}
    bare = (
        type(wanted)(wanted.fn, *_without_ones(source, ones))
        for source, ones in ((compiled, {}), (wanted, freed))
    )
    promises = (wanted.attrs.get(path) == each for path, each in compiled.attrs.items() if each)
    return all(promises) and len({source.hash() for source in bare}) == 1


def _generalize(reference: weakref.ref[_kernel.Kernel], device: DeviceIndex) -> None:
    kernel = reference()
    if kernel is None or not _enter(device):
        return
    source, metadata = kernel.src, vars(kernel)["metadata"]
    general = type(source)(source.fn, *_without_ones(source, _ones(source)))
    backend = source.fn.device_caches[device][3]
    identity = general.hash(), metadata.heddle_options
    if identity in backend.general:
        return
    # A kernel may need one of its integers as a constant, or an address to be aligned.
    with contextlib.suppress(triton.errors.TritonError):
        compiled = triton.compile(general, metadata.target, metadata._asdict())
        compiled._init_handles()
        compiled.warm()
        backend.general[identity] = compiled
