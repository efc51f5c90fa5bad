"""Tells the binding's launcher where the compiled kernel's arguments are among a launch's."""

from __future__ import annotations

import functools
import operator
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import triton

import heddle
from heddle import _memory

# Where a value is among the arguments: an index, then one more for each tuple around it.
Path = tuple[int, ...]
Launch = Callable[..., None]

# A launcher gets a grid of three, a stream, the function, two kinds of metadata, two hooks, and
# then the kernel's arguments.
_STREAM, _FUNCTION, _METADATA, _ENTER_HOOK, _FIRST_ARGUMENT = 3, 4, 6, 7, 9


@dataclass(frozen=True)
class SimulatedLaunch:
    """What Triton handed to a kernel's launcher."""

    name: str
    launcher: Launch
    given: tuple[Any, ...]

    @property
    def arrays(self) -> Iterator[Any]:
        return _arrays_among(self.given[_FIRST_ARGUMENT:])

    @property
    def metadata(self) -> dict[str, Any]:
        """What the kernel's `launch_metadata` says, if a hook is there to be told."""
        return dict(lazy.get()) if (lazy := self.given[_METADATA]) else {}

    @property
    def likeness(self) -> tuple[Any, ...]:
        """Equal for launches of one kernel that differ only in their arrays' places and values."""
        numbers = [each for each in self.given[_FIRST_ARGUMENT:] if isinstance(each, int)]
        shapes = [tuple(each.shape) for each in self.arrays]
        return self.launcher, *self.given[:_STREAM], *numbers, *shapes

    def without_hooks(self) -> SimulatedLaunch:
        given = (*self.given[:_ENTER_HOOK], None, None, *self.given[_FIRST_ARGUMENT:])
        return SimulatedLaunch(self.name, self.launcher, given)

    def make(self) -> None:
        """Goes through every interceptor."""
        proceed = functools.partial(self.launcher, *self.given)
        for interceptor in interceptors:
            proceed = functools.partial(interceptor, self, proceed)
        proceed()


# Each gets every launch on the simulator, with a function that makes it. The last is outermost.
interceptors: list[Callable[[SimulatedLaunch, Callable[[], None]], None]] = []


def _arrays_among(values: tuple[Any, ...]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _arrays_among(value)
        elif hasattr(value, "block_shape") or hasattr(value, "data_ptr"):
            is_wrapped = hasattr(value, "block_shape") or _memory.is_reinterpreted(value)
            yield value.base if is_wrapped else value


def make_launcher(source: Any, metadata: Any, simulated: bool) -> Launch:
    locate = _memory.on_simulator if simulated else _memory.on_gpu
    leaves = [(path, _kind_of(name)) for path, name in _run_time_leaves(source)]
    direct = None if simulated else getattr(sys.modules.get("torch"), "Tensor", None)
    native = heddle._native.Launcher(
        leaves, locate, direct, metadata.launch_cooperative_grid
    ).launch
    name = metadata.name
    launch = (lambda *given: SimulatedLaunch(name, native, given).make()) if simulated else native
    descriptors = dict(_f32_descriptors(source))
    if not descriptors or metadata.heddle_rounded_descriptors:
        return launch
    return _heed_rounding(launch, descriptors, source, metadata)


def _f32_descriptors(source: Any) -> Iterator[tuple[int, Path]]:
    """Where each is among the parameters of the IR, and among the arguments."""
    index = 0
    for path, name in _run_time_leaves(source):
        descriptor = re.match(r"tensordesc<(\w+)\[(.*?)\]", name)
        if descriptor and descriptor[1] == "fp32":
            yield index, path
        index += 1 + 2 * len(descriptor[2].split(",")) if descriptor else 1


def _heed_rounding(
    launch: Launch, descriptors: dict[int, Path], source: Any, metadata: Any
) -> Launch:
    """Triton does not specialise a kernel on `round_f32_to_tf32`, so its launcher does."""

    @functools.cache
    def variant_for(rounded: tuple[int, ...]) -> Any:
        options = metadata._asdict() | {"heddle_rounded_descriptors": rounded}
        return triton.compile(getattr(source, "path", source), metadata.target, options)

    def dispatch(*given: Any) -> None:
        def rounds(path: Path) -> bool:
            descriptor: Any = functools.reduce(operator.getitem, path, given[_FIRST_ARGUMENT:])
            return getattr(descriptor, "round_f32_to_tf32", False)

        rounded = tuple(index for index, path in descriptors.items() if rounds(path))
        if not rounded:
            return launch(*given)
        variant = variant_for(rounded)
        # Asking for `run` loads the function.
        variant.run(*given[:_FUNCTION], variant.function, *given[_FUNCTION + 1 :])

    return dispatch


def _kind_of(name: str) -> heddle._native.Kind:
    kinds = heddle._native.Kind
    if name.startswith("*"):
        return kinds.POINTER
    if name.startswith("tensordesc"):
        return kinds.DESCRIPTOR
    if name.startswith(("f", "bf")):
        return kinds.FLOAT
    return kinds.BOOLEAN if name in ("i1", "u1") else kinds.INTEGER


def _run_time_leaves(source: Any) -> Iterator[tuple[Path, str]]:
    """The path and type of each value that was not compiled in as a constant."""
    constants = getattr(source, "constants", {})

    def walk(kind: Any, path: Path, declared: Path) -> Iterator[tuple[Path, str]]:
        if kind == "constexpr" or declared in constants:
            return
        if isinstance(kind, tuple):
            for index, member in enumerate(kind):
                yield from walk(member, (*path, index), (*declared, index))
        else:
            yield path, kind

    # A launch follows the signature's order, and constants are keyed by the function's. A kernel
    # compiled from a file has no function, and numbers its parameters.
    for index, (name, kind) in enumerate(source.signature.items()):
        position = source.fn.arg_names.index(name) if isinstance(name, str) else name
        yield from walk(kind, (index,), (position,))
