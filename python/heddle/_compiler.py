"""The compiler on its own, with nothing run."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import warnings
from pathlib import Path
from typing import NoReturn

import heddle
from heddle.errors import CompileError, CompileWarning


def emit(
    source: str | os.PathLike[str],
    kind: str,
    target: str | None = None,
    num_warps: int = 4,
    num_stages: int = 3,
    allow_tf32: bool = False,
    ftz: bool = False,
) -> bytes:
    """Compiles MLIR, given as text or a path, to "tile", "thread", "llvm", "asm" or "binary".

    Nothing is cached.
    """
    if isinstance(source, str):
        text, name = source, "<source>"
    else:
        text, name = Path(source).read_text(encoding="utf-8"), os.fspath(source)
    toolkit = find_toolkit()
    options = heddle._native.CompileOptions()
    options.target = heddle._native.target_to_compile(target or "")
    options.num_warps = num_warps
    options.num_stages = num_stages
    options.allow_tf32 = allow_tf32
    options.flush_subnormals = ftz
    options.math_library = toolkit.libdevice

    compilation = heddle._native.compile(text, name, kind, options)
    report(compilation.warnings, compilation.explanation)
    if kind != "binary":
        return compilation.text(kind).encode()
    cubin, assembler_warnings = toolkit.assemble(compilation.text("asm"), options.target)
    report(assembler_warnings)
    return cubin


def compile(source: object, target: str | None = None, device: str = "auto") -> NoReturn:
    """Reserved for tensor programs."""
    raise CompileError(
        "error: heddle.compile takes tensor programs, which are not supported yet; "
        "for a kernel use heddle.triton.activate or heddle.emit"
    )


def targets() -> list[str]:
    """The names of the targets, oldest first."""
    return heddle._native.known_targets()


def find_toolkit() -> heddle._native.Toolkit:
    triton = importlib.util.find_spec("triton")
    return heddle._native.find_toolkit(
        os.path.dirname(triton.origin) if triton and triton.origin else ""
    )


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
