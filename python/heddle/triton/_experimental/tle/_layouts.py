"""TLE's layouts of buffers. No program can observe one, so Heddle takes them and makes its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self


class layout:
    def __init__(self, *fields: Any, **named: Any) -> None:
        pass

    @classmethod
    def make_default(cls, *fields: Any, **named: Any) -> Self:
        return cls()

    # A kernel may name only functions that Triton knows.
    make_default.__func__.__triton_builtin__ = True  # type: ignore[attr-defined]

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return type(self).__name__


class shared_layout(layout):
    def make_permute(self, dims: Any) -> Self:
        return self


class swizzled_shared_layout(shared_layout):
    pass


class nv_mma_shared_layout(shared_layout):
    pass


class tensor_memory_layout(shared_layout):
    pass


@dataclass(frozen=True)
class scope:
    """A kind of memory."""

    name: str
