"""Heddle: a GPU kernel compiler that also runs its code on a CPU."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from heddle._compiler import emit, export, targets
from heddle._program import Program, compile
from heddle._warming import warm
from heddle.errors import CompileError, CompileWarning, InternalError, KernelFault, KernelWarning

if TYPE_CHECKING:
    from heddle import _native as _native
    from heddle import amdgpu as amdgpu
    from heddle import profiler as profiler
    from heddle import ptx as ptx
    from heddle import simulator as simulator
    from heddle import timing as timing
    from heddle import torch as torch
    from heddle import triton as triton

__all__ = [
    "CompileError",
    "CompileWarning",
    "InternalError",
    "KernelFault",
    "KernelWarning",
    "Program",
    "compile",
    "emit",
    "export",
    "targets",
    "warm",
]


def __getattr__(name: str) -> ModuleType:
    # Every `import triton` imports this package, and must not pay for loading a compiler.
    if name in ("_native", "amdgpu", "profiler", "ptx", "simulator", "timing", "torch", "triton"):
        return importlib.import_module(f"heddle.{name}")
    raise AttributeError(f"module 'heddle' has no attribute {name!r}")
