"""What Triton's `CompiledKernel` becomes if Heddle compiled it. It outlives its activation."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import triton
from triton.compiler.compiler import AsmDict, CompiledKernel

import heddle
from heddle import _compiler, _warming
from heddle.triton import _autotuning


def _of_latest_variant(name: str) -> property:
    """Describes the variant that ran last. It is made when read, so it costs a launch nothing."""

    def read(kernel: Any) -> Any:
        own = vars(kernel)
        if (loaded := own.get("function")) and (variant := loaded.variant()):
            known = own.setdefault("heddle_variants", {})
            if variant not in known:
                known[variant] = _describe(loaded, own)
            own = known[variant]
        if name not in own:
            raise AttributeError(name)
        return own[name]

    return property(read, lambda kernel, value: vars(kernel).__setitem__(name, value))


class Kernel(CompiledKernel):  # type: ignore[misc]
    asm, metadata, n_regs, n_spills = map(
        _of_latest_variant, ("asm", "metadata", "n_regs", "n_spills")
    )
    # For a kernel of a `@triton.jit` function, compiles the one that assumes nothing of arguments.
    generalize: Callable[[], None] | None = None

    def __del__(self) -> None:
        """Triton would hand the code to whichever driver is active by now. It unloads itself."""

    def _init_handles(self) -> None:
        if self.module is None:
            super()._init_handles()
            if not _autotuning.is_tuning():
                _warming.note(self)

    def launch_metadata(self, *launch: Any) -> Any:
        """Inductor asks at each launch, even if no hook will look."""
        knobs, is_hooked = triton.knobs.runtime, heddle._native.is_hooked
        if self.module and not (
            is_hooked(knobs.launch_enter_hook) or is_hooked(knobs.launch_exit_hook)
        ):
            return None
        return super().launch_metadata(*launch)

    def warm(self) -> None:
        self.function.warm()
        if self.generalize:
            self.generalize()


def adopt(construct: Callable[..., None], kernel: Any, *arguments: Any) -> None:
    """Wraps `CompiledKernel.__init__`, since a back end cannot name a class of its own."""
    construct(kernel, *arguments)
    if "jit" in kernel.asm:
        kernel.asm = _Asm(kernel.asm)
        kernel.__class__ = Kernel


class _Asm(AsmDict):  # type: ignore[misc]
    """The entries that take long to make wait until they are asked for."""

    def __missing__(self, key: str) -> Any:
        if key == "bundle":
            return self.setdefault(key, heddle._native.with_every_variant(self["jit"]))
        target = re.findall(r'tile\.target = "(\w+)"', self["tile"])[0]
        chip = _compiler.chip(target)
        if key not in (chip.assembly_kind, chip.binary_kind):
            return super().__missing__(key)
        job = _compiler.make_job("", target, "kernel")
        make = job.assembly_of if key == chip.assembly_kind else job.binary_of
        return self.setdefault(key, make(self[chip.text_kind]))


def _describe(loaded: heddle._native.Kernel, first: dict[str, Any]) -> dict[str, Any]:
    job = loaded.job_of_variant()
    job.options.keep_levels = True
    compilation = heddle._native.compile(job)
    # What `asm` makes on demand is made again, from the new text.
    asm = _Asm(first["asm"])
    chip = _compiler.chip(job.options.target)
    for key in (chip.assembly_kind, chip.binary_kind, "sass"):
        asm.pop(key, None)
    levels = {"tile": "tile", "thread": "thread", "llir": "llvm", chip.text_kind: "asm"}
    asm.update({key: compilation.text(level) for key, level in levels.items()})
    registers, local_bytes = loaded.usage()
    return {
        "asm": asm,
        "metadata": first["metadata"]._replace(
            shared=compilation.shared_bytes, explanation=compilation.explanation
        ),
        "n_regs": registers or first["n_regs"],
        "n_spills": local_bytes // 4,
    }
