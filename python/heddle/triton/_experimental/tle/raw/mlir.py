"""Ops for the functions that `dialect` builds."""

from typing import Any

from mlir import ir


def vprintf(format: str, *values: Any) -> None:
    """Prints as C's `printf` does, once for each thread that comes here."""
    attributes = {"format": ir.StringAttr.get(format)}
    ir.Operation.create("gpu.printf", operands=list(values), attributes=attributes)
