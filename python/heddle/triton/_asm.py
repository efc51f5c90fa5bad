"""The entries of `kernel.asm` that take long to make, and so wait until they are asked for."""

import functools
import re
from typing import Any

import triton

import heddle
from heddle import _compiler


@functools.cache
def offer_on_demand() -> None:
    texts = triton.compiler.compiler.AsmDict
    missing = texts.__missing__

    def find(asm: dict[str, Any], key: str) -> Any:
        made = _make(asm, key) if "jit" in asm else None
        return missing(asm, key) if made is None else asm.setdefault(key, made)

    texts.__missing__ = find


def _make(asm: dict[str, Any], key: str) -> str | bytes | None:
    if key == "bundle":
        return heddle._native.with_every_variant(asm["jit"])
    source = "ptx" if "ptx" in asm else "llir"
    if (source, key) not in (("ptx", "cubin"), ("llir", "amdgcn"), ("llir", "hsaco")):
        return None
    target = re.findall(r'tile\.target = "(\w+)"', asm["tile"])[0]
    job = _compiler.make_job("", target, "kernel")
    return job.assembly_of(asm[source]) if key == "amdgcn" else job.binary_of(asm[source])
