"""Programs as people hold and store them, turned into the MLIR that the compiler reads."""

import importlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from heddle import _arguments
from heddle.errors import CompileError

_BYTECODE = b"ML\xefR"
# Tells the name of a missing file from a program: one line, with a suffix and no braces.
_FILE_NAME = re.compile(r"[^\n{}\0]{1,4000}\.\w+")
# The forms of a program that Heddle runs best come first.
_PLATFORMS = ("heddle", "cuda", "rocm", "cpu")
_PLATFORM_INDEX = 'jax.global_constant = "_platform_index"'
_PALLAS_CALL = "xla.gpu.triton"
_PALLAS_BYTECODE = re.compile(r'(?<=\bir = )"ML\\EFR[^"]*"')


@dataclass(frozen=True)
class Source:
    text: str | bytes
    name: str
    signature: Callable[[], _arguments.Signature] = _arguments.Signature
    #: The argument that holds the weights, if the program says which that is.
    weights: str = ""


def read(source: Any, name: str) -> Source:
    if isinstance(source, Source):
        return source
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        name = os.fspath(source)
        if name.endswith(".pt2"):
            return read(needs("torch", name).export.load(name), name)
        return _read_bytes(Path(name).read_bytes(), name)
    if isinstance(source, str):
        return Source(source, name)
    if isinstance(source, bytes | bytearray | memoryview):
        return _read_bytes(bytes(source), name)
    if hasattr(source, "mlir_module"):
        return Source(_for_one_platform(source), name, lambda: _arguments.JaxSignature(source))
    if hasattr(source, "compiler_ir"):
        text = source.as_text(debug_info=True)
        return Source(text, name, lambda: _arguments.JaxSignature(source))
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].export.ExportedProgram):
        from heddle._torch_export import WEIGHTS, Exported

        exported = Exported(source, name)
        return Source(exported.text, name, lambda: exported, WEIGHTS)
    raise CompileError(
        "error: a program is text, a path, what JAX lowers or exports, or what torch.export "
        f"gives, not {type(source).__name__}"
    )


def needs(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0].replace("_", "-")
        raise CompileError(
            f"{name}:1:1: error: this form of program is read by {package}; pip install {package}"
        ) from error


def _is_path(text: str) -> bool:
    return "\n" not in text and (os.path.isfile(text) or bool(_FILE_NAME.fullmatch(text)))


def _read_bytes(data: bytes, name: str) -> Source:
    """Of JAX's two serialised forms, one is StableHLO bytecode, and the other holds that."""
    start = data.find(_BYTECODE)
    if start < 0 or b"StableHLO" not in data[start : start + 32]:
        return Source(data, name)
    if start:
        needs("flatbuffers", name)
    export = needs("jax.export", name)
    try:
        if start:
            return read(export.deserialize(bytearray(data)), name)
        stablehlo = needs("jaxlib.mlir.dialects.stablehlo", name)
        with needs("jax.interpreters.mlir", name).make_ir_context() as context:
            module = stablehlo.deserialize_portable_artifact(context, data)
            return Source(module.operation.get_asm(enable_debug_info=True), name)
    except Exception as error:
        raise CompileError(
            f"{name}:1:1: error: JAX cannot read this serialised program ({error}); if it is "
            "damaged, copy it again, and if a later JAX wrote it, upgrade JAX"
        ) from error


def _for_one_platform(exported: Any) -> str:
    known = [each for each in _PLATFORMS if each in exported.platforms]
    index = exported.platforms.index(known[0]) if known else 0
    text: str = exported.mlir_module()
    return text.replace(_PLATFORM_INDEX, f"{_PLATFORM_INDEX}, fused.platform = {index}")


def with_pallas_as_text(program: str | bytes) -> str | bytes:
    """JAX embeds a Pallas kernel as bytecode, which only the jaxlib that wrote it surely reads."""
    if isinstance(program, str):
        return _PALLAS_BYTECODE.sub(_as_text, program) if _PALLAS_CALL in program else program
    if _PALLAS_CALL.encode() not in program:
        return program
    return _PALLAS_BYTECODE.sub(_as_text, program.decode("latin-1")).encode("latin-1")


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
