"""Has a compiled kernel describe the variant that its latest launch took."""

from __future__ import annotations

import functools
from typing import Any

import triton

import heddle


@functools.cache
def follow_launches() -> None:
    """The work is done when an attribute is read, so it costs a launch nothing."""
    for name in ("asm", "metadata", "n_regs", "n_spills"):
        setattr(triton.compiler.CompiledKernel, name, _property(name))


def _property(name: str) -> property:
    def read(kernel: Any) -> Any:
        own = vars(kernel)
        loaded = own.get("function")
        if isinstance(loaded, heddle._native.Kernel) and (variant := loaded.variant()):
            known = own.setdefault("heddle_variants", {})
            if variant not in known:
                known[variant] = _describe(loaded, own)
            own = known[variant]
        if name not in own:
            raise AttributeError(name)
        return own[name]

    return property(read, lambda kernel, value: vars(kernel).__setitem__(name, value))


def _describe(loaded: heddle._native.Kernel, first: dict[str, Any]) -> dict[str, Any]:
    job = loaded.job_of_variant()
    job.options.keep_levels = True
    compilation = heddle._native.compile(job)
    # What `asm` makes on demand is made again, from the new text.
    asm = type(first["asm"])(first["asm"])
    for key in ("cubin", "sass", "amdgcn", "hsaco"):
        asm.pop(key, None)
    for key, level in {"tile": "tile", "thread": "thread", "llir": "llvm", "ptx": "asm"}.items():
        if key in asm:
            asm[key] = compilation.text(level)
    registers, local_bytes = loaded.usage()
    return {
        "asm": asm,
        "metadata": first["metadata"]._replace(
            shared=compilation.shared_bytes, explanation=compilation.explanation
        ),
        "n_regs": registers or first["n_regs"],
        "n_spills": local_bytes // 4,
    }
