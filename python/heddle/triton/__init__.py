"""Heddle as a back end of Triton.

Triton finds `compiler` and `driver` here while it is itself being imported. So these modules load
nothing native, and use little of Triton, until they are called.
"""

from __future__ import annotations

import contextlib
import importlib
import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np

# Before our own modules, so that Triton's search for back ends never finds one half imported.
import triton
import triton.experimental

from heddle import _warming

if TYPE_CHECKING:
    from heddle.triton._export import export
    from heddle.triton._functions import ThreadFunction

__all__ = ["Activation", "Array", "ThreadFunction", "activate", "export", "from_numpy"]

# A script imports TLE before it activates Heddle.
triton.experimental.__path__.append(os.path.join(os.path.dirname(__file__), "_experimental"))


def activate(
    target: str | None = None, device: str = "auto", *, sim_sms: int | None = None
) -> Activation:
    """Sends `@triton.jit` kernels through Heddle from now on, or in a `with`, for that block."""
    return Activation(target, device, sim_sms)


def __getattr__(name: str) -> Any:
    if name == "export":
        return importlib.import_module("heddle.triton._export").export
    if name == "ThreadFunction":
        return importlib.import_module("heddle.triton._functions").ThreadFunction
    raise AttributeError(f"module 'heddle.triton' has no attribute {name!r}")


class Activation:
    """Says where kernels now run: `target`, `device` (its name) and `simulated`."""

    def __init__(self, target: str | None, device: str, sim_sms: int | None = None) -> None:
        from heddle.triton import _hooks
        from heddle.triton.driver import HeddleDriver

        driver = HeddleDriver(target, device, sim_sms, for_good=False)
        placement = driver.placement
        self.target = placement.target
        self.device = placement.name
        self.simulated = placement.simulated

        self._undo = contextlib.ExitStack()
        self._undo.enter_context(_hooks.installed)
        # Reading `active` would make Triton look for a GPU, and raise if there is none.
        self._undo.callback(_switch_to, triton.runtime.driver._active)
        _switch_to(driver)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()


def _switch_to(driver: object) -> None:
    # What compiles in the background does so for the active driver.
    _warming.wait()
    triton.runtime.driver.set_active(driver)


class Array(np.ndarray):
    """A NumPy array with the methods that Triton expects of a tensor, for use without PyTorch."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        strides = tuple(step // self.itemsize for step in self.strides)
        return strides if axis is None else strides[axis]


def from_numpy(array: np.ndarray) -> Array:
    """A view that a kernel can take. On a GPU, each launch copies the array there and back."""
    return array.view(Array)
