"""The compiler on its own, with nothing run."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import heddle
from heddle.errors import CompileError, CompileWarning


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
    """Compiles MLIR to "tile", "thread", "llvm", "asm" or "binary". Nothing is cached.

    Without `fallbacks`, the result is only what the JIT compiles before a first launch.
    """
    job = make_job(source, heddle._native.target_to_compile(target or ""), disable)
    job.options.entry = entry or ""
    job.options.num_warps = num_warps
    job.options.num_stages = num_stages
    job.options.allow_tf32 = allow_tf32
    job.options.flush_subnormals = ftz
    job.options.defer_fallbacks = not fallbacks

    compilation = heddle._native.compile(job, kind)
    report(compilation.warnings, compilation.explanation)
    if kind != "binary":
        return compilation.text(kind).encode()
    cubin, assembler_warnings = find_toolkit().assemble(compilation.text("asm"), job.options.target)
    report(assembler_warnings)
    return cubin


def make_job(
    source: Any, target: str, disable: str | Iterable[str] = (), name: str = "<source>"
) -> heddle._native.Job:
    """The source is text, a path, or what JAX lowers or exports."""
    if isinstance(source, str):
        text = source
    elif isinstance(source, os.PathLike):
        text, name = Path(source).read_text(encoding="utf-8"), os.fspath(source)
    elif hasattr(source, "mlir_module"):
        text = source.mlir_module()
    elif hasattr(source, "compiler_ir"):
        text = source.as_text(debug_info=True)
    else:
        raise CompileError(
            "error: a program is text, a path, or what JAX lowers or exports, "
            f"not {type(source).__name__}"
        )
    options = heddle._native.CompileOptions()
    options.target = target
    options.disabled = names_in(disable)
    return heddle._native.Job(text, name, options, _triton_package())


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
    """The names of the targets, oldest first."""
    return heddle._native.known_targets()


def find_toolkit() -> heddle._native.Toolkit:
    return heddle._native.find_toolkit(_triton_package())


def _triton_package() -> str:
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
