"""The compiler on its own, with nothing run."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterable
from typing import Any, TypedDict, Unpack

import heddle
from heddle import _sources
from heddle.errors import CompileError, CompileWarning


class Settings(TypedDict, total=False):
    """The command's options of these names."""

    entry: str | None
    num_warps: int
    num_stages: int
    allow_tf32: bool
    ftz: bool
    disable: str | Iterable[str]


def emit(
    source: Any,
    kind: str,
    target: str | None = None,
    num_warps: int = 4,
    num_stages: int = 3,
    allow_tf32: bool = False,
    ftz: bool = False,
    *,
    entry: str | None = None,
    disable: str | Iterable[str] = (),
    fallbacks: bool = True,
) -> bytes:
    """Compiles to "tile", "thread", "llvm", "asm", "binary" or "fatbin". Nothing is cached.

    Without `fallbacks`, the result is only what the JIT compiles before a first launch.
    """
    if kind in ("library", "object"):
        raise CompileError(f"error: a {kind} comes with a header; write both with heddle.export")
    settings = Settings(num_warps=num_warps, num_stages=num_stages, allow_tf32=allow_tf32, ftz=ftz)
    job = make_job(source, **settings | Settings(entry=entry, disable=disable))
    job.options.defer_fallbacks = not fallbacks
    emitted = heddle._native.emit(job, kind, target or "", "", "")
    report(emitted.warnings, emitted.explanation)
    return emitted.data


def export(
    source: Any,
    path: str | os.PathLike[str],
    target: str | Iterable[str] | None = None,
    *,
    weights: str | None = None,
    **settings: Unpack[Settings],
) -> None:
    """Writes `libNAME.so`, or for a path that ends in `.o` an object file, and `NAME.h`.

    `weights` names the argument whose arrays the library takes from a safetensors file.
    """
    source = _sources.read(source, "<source>")
    job = make_job(source, **settings)
    save_library(job, path, names_in(target or ()), source.weights if weights is None else weights)


def save_library(
    job: heddle._native.Job, path: str | os.PathLike[str], targets: list[str], weights: str = ""
) -> None:
    output = os.fspath(path)
    kind = "object" if output.endswith(".o") else "library"
    emitted = heddle._native.emit(job, kind, ",".join(targets), output, weights)
    report(emitted.warnings, emitted.explanation)
    emitted.save(output)


def make_job(
    source: Any, target: str = "", name: str = "<source>", /, **settings: Unpack[Settings]
) -> heddle._native.Job:
    source = _sources.read(source, name)
    if unknown := settings.keys() - Settings.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    options = heddle._native.CompileOptions()
    options.target = target
    options.entry = settings.get("entry") or ""
    options.num_warps = settings.get("num_warps", options.num_warps)
    options.num_stages = settings.get("num_stages", options.num_stages)
    options.allow_tf32 = settings.get("allow_tf32", False)
    options.flush_subnormals = settings.get("ftz", False)
    options.disabled = names_in(settings.get("disable", ()))
    return heddle._native.Job(
        _sources.with_pallas_as_text(source.text), source.name, options, triton_package()
    )


def names_in(names: str | Iterable[str]) -> list[str]:
    return names.replace(",", " ").split() if isinstance(names, str) else list(names)


def current_ordinal() -> int:
    torch = torch_with_cuda()
    return int(torch.cuda.current_device()) if torch else 0


def torch_with_cuda() -> Any:
    """PyTorch, if it has started CUDA. Until then it cannot have chosen a device or a stream."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def targets() -> list[str]:
    """The names of the targets whose code Heddle can run, oldest first."""
    return [name for name in heddle._native.known_targets() if chip(name).runs]


@functools.cache
def chip(target: str) -> heddle._native.Chip:
    """All that the package knows of a target. Nothing else looks at a target's name."""
    return heddle._native.Chip(target)


def timed_as(target: str) -> str:
    """The target, if the timing model covers it, and else nothing."""
    return target if target and chip(target).has_timing_model else ""


def triton_package() -> str:
    triton = importlib.util.find_spec("triton")
    return os.path.dirname(triton.origin) if triton and triton.origin else ""


def report(warning_lines: str, explanation: str = "") -> None:
    """Passes on to the user what a successful compilation had to say."""
    for line in warning_lines.splitlines():
        # Python then shows the kernel's own line, and not one of Triton's.
        if located := re.fullmatch(r"(.+):(\d+):\d+: warning: (.*)", line):
            warnings.warn_explicit(located[3], CompileWarning, located[1], int(located[2]))
        else:
            warnings.warn(line, CompileWarning, stacklevel=3)
    if heddle._native.environment_flag("HEDDLE_EXPLAIN"):
        sys.stderr.write(explanation)
