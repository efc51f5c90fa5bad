"""The escape hatch: functions in MLIR or LLVM IR that each thread of a kernel calls."""

import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime.jit import JITCallable


class ThreadFunction(JITCallable):  # type: ignore[misc]
    """A function that Triton and Gluon kernels call as they would one of their own.

    `source` is MLIR or LLVM IR, as text or as a path. `name` picks a function if several are
    public. `returns` has the element type of each result. The tiles at the positions in `shared`
    are passed in shared memory, and come back after the results, as the function has left them.
    """

    # Triton hands its builder to a method of one of its values. A builtin would get it too, but
    # would be left out of the kernel's key in the cache.
    __self__ = tl.constexpr(None)

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str = "",
        *,
        returns: Any = (),
        shared: Sequence[int] = (),
    ) -> None:
        if isinstance(source, str):
            self.text, self.file = source, f"<{name or 'thread function'}>"
        else:
            self.text, self.file = Path(source).read_text("utf-8-sig"), os.fspath(source)
        self.name = name
        self.returns = tuple(returns) if isinstance(returns, Sequence) else (returns,)
        if not all(isinstance(each, tl.dtype) for each in self.returns):
            raise TypeError(f"`returns` takes types such as tl.float32, not {returns!r}")
        self.shared = tuple(sorted(set(shared)))
        # What Triton reads of a function that a kernel depends on.
        self.__name__ = self.__qualname__ = self._fn_name = name or "thread_function"
        self.used_global_vals: dict[Any, Any] = {}
        self.signature = None

    def source(self) -> str:
        return self.text

    @functools.cached_property
    def cache_key(self) -> str:
        return _digest(self.source(), self.file, self.name, self.returns, self.shared)

    def __repr__(self) -> str:
        return f"ThreadFunction({self.cache_key})"

    def __call__(self, *arguments: Any, _semantic: Any = None, _generator: Any = None) -> Any:
        if _semantic is None:
            raise RuntimeError("a thread function can be called only from a kernel")
        values = [_to_value(each, _semantic) for each in arguments]
        made = self.emit_call(values, self.shared, _semantic, _generator)
        return tuple(made) if len(made) > 1 else next(iter(made), None)

    def emit_call(
        self, values: list[Any], shared: Sequence[int], semantic: Any, generator: Any
    ) -> list[Any]:
        builder = semantic.builder
        tiles = [i for i, each in enumerate(values) if isinstance(each.type, tl.block_type)]
        if missing := set(shared) - set(tiles):
            raise TypeError(f"`shared` names argument {min(missing)}, which is not a tile")

        like = next((values[i].type for i in tiles if i not in shared), None)
        results = [like.with_element_ty(each) if like else each for each in self.returns]
        results += [values[i].type for i in shared]
        types = [
            [each.handle.get_type() for each in values],
            [each.to_ir(builder) for each in results],
        ]
        symbol = "thread_function_" + _digest(
            self.cache_key, [list(map(str, each)) for each in types]
        )

        module = generator.module
        if module.has_function(symbol):
            function = module.get_function(symbol)
        else:
            # The kernel's builder would put it in the middle of the kernel.
            function = ir.builder(generator.context).get_or_insert_function(
                module, symbol, builder.get_function_ty(*types), "private", True
            )
            fields = {"source": self.source(), "file": self.file, "entry": self.name}
            for key, text in fields.items():
                function.set_attr(f"heddle.{key}", builder.get_string_attr(text))
            module.push_back(function)
        call = builder.call(function, [each.handle for each in values])
        return [semantic.tensor(call.get_result(i), each) for i, each in enumerate(results)]


def _to_value(argument: Any, semantic: Any) -> Any:
    """Gluon's shared memory is a value of Triton's, but no tensor."""
    return argument if hasattr(argument, "handle") else semantic.to_tensor(argument)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
