"""The one way in which Heddle changes another package: checked first, and undone afterwards.

What is changed is listed in `heddle.triton._hooks`, `heddle.torch._internals` and `heddle._cuda`.
"""

import contextlib
import functools
import inspect
import sys
import threading
import types
from collections.abc import Callable, Iterator, MutableMapping
from contextvars import ContextVar
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder
from typing import Any, TypeVar

from heddle.errors import CompileError

_ABSENT = object()
_Value = TypeVar("_Value")


class Patches(contextlib.ExitStack):
    """Closing it undoes each change, unless someone else has since made one on top."""

    def put(self, owner: object, name: str, value: object) -> None:
        """For an attribute that `owner` may lack."""
        before = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)

        @self.callback
        def undo() -> None:
            if vars(owner).get(name, _ABSENT) is not value:
                return
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

    def put_item(self, mapping: MutableMapping[Any, Any], key: object, value: object) -> None:
        """Unless the key is there already."""
        if key not in mapping:
            mapping[key] = value
            self.callback(mapping.pop, key, None)

    def replace(self, owner: object, name: str, value: object, takes: str = "") -> None:
        """`takes` names the first parameters that the function there now must have."""
        _find(owner, name, takes)
        self.put(owner, name, value)

    def wrap(self, owner: object, name: str, wrapper: Callable[..., Any], takes: str = "") -> None:
        """`wrapper` is given the function that it replaces, and then that function's arguments."""
        stock = _find(owner, name, takes)

        @functools.wraps(stock)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(stock, *args, **kwargs)

        self.put(owner, name, wrapped)

    def redirect(self, owner: object, name: str, wrapper: Callable[..., Any], takes: str) -> None:
        """As `wrap`, but also for those who have imported the function under a name of theirs."""
        function = inspect.unwrap(_find(owner, name, takes))
        stock = copy_of(function)
        self.callback(setattr, function, "__code__", function.__code__)
        self.callback(setattr, function, "__kwdefaults__", function.__kwdefaults__)
        self.put(function, "__wrapped__", stock)
        function.__kwdefaults__ = {"_redirection": functools.partial(wrapper, stock)}
        function.__code__ = _redirected.__code__

    def after_import(self, name: str, action: Callable[[], object]) -> None:
        """Acts now if the module is imported, and else once it is."""
        if name in sys.modules:
            action()
            return

        def withdraw() -> None:
            if finder in sys.meta_path:
                sys.meta_path.remove(finder)

        class Finder(MetaPathFinder):
            def find_spec(self, fullname: str, path: Any, target: object = None) -> Any:
                if fullname != name or not (spec := PathFinder.find_spec(name, path)):
                    return None
                withdraw()
                loader: Any = spec.loader
                execute = loader.exec_module
                loader.exec_module = lambda module: (execute(module), action())
                return spec

        sys.meta_path.insert(0, finder := Finder())
        self.callback(withdraw)


class Shared:
    """Patches that stay for as long as anyone is inside a `with` of this."""

    def __init__(self, install: Callable[[Patches], None]) -> None:
        self._install, self._patches = install, Patches()
        self._lock, self._users = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                try:
                    self._install(self._patches)
                except BaseException:
                    self._patches.close()
                    raise
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            assert self._users > 0, "each exit has had its entry"
            self._users -= 1
            if self._users == 0:
                self._patches.close()


@contextlib.contextmanager
def assigned(variable: ContextVar[_Value], value: _Value) -> Iterator[None]:
    """The variable has this value inside a `with`."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def copy_of(function: Any) -> Any:
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _redirected(*args: Any, _redirection: Callable[..., Any], **kwargs: Any) -> Any:
    return _redirection(*args, **kwargs)


def _find(owner: object, name: str, takes: str) -> Any:
    found: Any = getattr(owner, name, _ABSENT)
    expected = takes.split()
    kind = owner if isinstance(owner, type) else type(owner)
    place = owner.__name__ if inspect.ismodule(owner) else f"{kind.__module__}.{kind.__name__}"
    package = place.partition(".")[0]
    if found is not _ABSENT:
        function = inspect.unwrap(found) if expected else None
        # What someone else has put there may name its parameters as it likes.
        if not inspect.isfunction(function) or function.__module__.partition(".")[0] != package:
            return found
        if list(function.__code__.co_varnames[: len(expected)]) == expected:
            return found
    parameters = f"({', '.join(expected)})" if expected else ""
    raise CompileError(
        f"error: Heddle relies on {place}.{name}{parameters}, "
        f"which this release of {package} lacks; install one that Heddle supports"
    )
