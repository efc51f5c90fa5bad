"""Makes a Launch of what a package's own wrapper would launch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

from launch import Launch, tensor_of
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import KernelInterface


@dataclass
class Captured(Exception):
    """It is raised to leave the wrapper, whose later steps would need the kernel's results."""

    kernel: Any
    grid: tuple[int, ...]
    arguments: dict[str, Any]
    options: dict[str, Any]

    def expect(
        self,
        outputs: str,
        reference: Callable[[], Any],
        tolerance: float | tuple[float, ...],
        fill: float | None = float("nan"),
    ) -> Launch:
        """Fills the parameters that `outputs` names, unless the kernel reads them too."""
        names, values = list(self.arguments), list(self.arguments.values())
        positional = 1 + max(p.num for p in self.kernel.params if not p.is_constexpr)
        if fill is not None:
            for name in outputs.split():
                tensor_of(self.arguments[name]).fill_(fill)
        return Launch(
            self.kernel,
            self.grid,
            tuple(values[:positional]),
            dict(zip(names[positional:], values[positional:], strict=True)),
            tuple(map(names.index, outputs.split())),
            reference,
            tolerance,
            self.options,
            by_row=True,
        )


def capture(call: Callable[[], object], name: str = "", /, **configuration: Any) -> Captured:
    """The first launch in `call` of a kernel whose name ends so. No kernel runs.

    `configuration` stands for an autotuner's choice, and overrides the wrapper's keywords.
    """

    def record(kernel: Any, grid: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        given = dict(zip(kernel.arg_names, args, strict=False)) | keywords | configuration
        while isinstance(kernel, Heuristics):
            for key, heuristic in kernel.values.items():
                given[key] = heuristic(given)
            kernel = kernel.fn
        if kernel.__name__.endswith(name):
            options = {key: given.pop(key) for key in list(given) if key not in kernel.arg_names}
            bound = kernel.signature.bind(**given)
            bound.apply_defaults()
            extents = grid(bound.arguments) if callable(grid) else grid
            raise Captured(kernel, tuple(extents), bound.arguments, options)

    def subscript(kernel: Any, grid: Any) -> Callable[..., None]:
        return lambda *args, **keywords: record(kernel, grid, args, keywords)

    try:
        with mock.patch.object(KernelInterface, "__getitem__", subscript):
            call()
    except Captured as captured:
        return captured.with_traceback(None)
    raise LookupError(f"no kernel whose name ends in '{name}' was launched")
