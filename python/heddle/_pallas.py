"""JAX embeds a Pallas kernel as bytecode, which only the jaxlib that wrote it is sure to read."""

from __future__ import annotations

import importlib
import re

from heddle.errors import CompileError

_TARGET = "xla.gpu.triton"
_BYTECODE = re.compile(r'(?<=\bir = )"ML\\EFR[^"]*"')


def with_kernels_as_text(program: str | bytes) -> str | bytes:
    """The text of a program, in which each Pallas kernel is text too."""
    if isinstance(program, str):
        return _BYTECODE.sub(_as_text, program) if _TARGET in program else program
    if _TARGET.encode() not in program:
        return program
    return _BYTECODE.sub(_as_text, program.decode("latin-1")).encode("latin-1")


def _as_text(literal: re.Match[str]) -> str:
    try:
        ir = importlib.import_module("jaxlib.mlir.ir")
        context = importlib.import_module("jax._src.pallas.triton.lowering")._new_ir_context()
    except ImportError as error:
        raise CompileError(f"error: a Pallas kernel needs JAX to be read: {error}") from None
    with context:
        try:
            kernel = ir.Module.parse(ir.StringAttr(ir.Attribute.parse(literal[0])).value_bytes)
        except ir.MLIRError as error:
            raise CompileError(
                f"error: this jaxlib cannot read a Pallas kernel; export it again: {error}"
            ) from None
        return str(ir.StringAttr.get(kernel.operation.get_asm(enable_debug_info=True)))
