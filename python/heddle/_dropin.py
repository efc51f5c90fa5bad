"""Sets the process up for code that was written for a GPU."""

import atexit
import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import Any

import heddle
from heddle._patching import Patches

_for_good = Patches()
is_entered = False


def enter() -> None:
    """For the rest of the process. Its children inherit Triton's back end, by the variables."""
    global is_entered
    if is_entered:
        return
    is_entered = True
    atexit.register(_for_good.close)
    os.environ["HEDDLE_DEVICE"] = os.environ.get("HEDDLE_DEVICE") or "auto"
    os.environ.setdefault("HEDDLE_ALIAS", "1")
    if not importlib.util.find_spec("torch"):
        return
    if not importlib.util.find_spec("triton"):
        raise heddle.CompileError("error: Triton is missing; install heddle-gpu[triton]")
    import multiprocessing.spawn

    import torch

    _for_good.wrap(multiprocessing.spawn, "get_preparation_data", _prepare_child, "name")
    if is_simulated():
        _for_good.enter_context(heddle.simulator.as_cuda())
    else:
        _for_good.wrap(torch, "compile", compile_with_heddle, "model")


class _EntersWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return enter, ()


def _prepare_child(prepare: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
    """A child of `multiprocessing` unpickles this before it imports the program."""
    return prepare(name) | {"heddle": _EntersWhenUnpickled()}


def is_simulated() -> bool:
    if heddle.simulator._is_cuda:
        return True
    if os.environ["HEDDLE_DEVICE"] != "sim" and importlib.util.find_spec("torch"):
        import torch

        # This does not start CUDA, so the program may still choose its devices, or fork.
        with warnings.catch_warnings(action="ignore"):
            if torch.cuda.device_count():
                return False
    return heddle._native.Placement("auto", heddle._native.requested_target(""), 0, 0).simulated


def compile_with_heddle(compile: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Wraps `torch.compile`. Inductor by itself would put stock Triton in Heddle's place."""
    if kwargs.get("backend") in (None, "inductor"):
        from heddle.torch._backend import in_place_of_inductor

        kwargs["backend"] = in_place_of_inductor
    return compile(*args, **kwargs)
