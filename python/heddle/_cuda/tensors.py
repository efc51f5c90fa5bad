"""Runs each of PyTorch's functions on the CPU, and has its results say that they are on `cuda`."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device, checkpoint

from heddle._cuda import memory, operators
from heddle._cuda.memory import Place
from heddle._patching import Patches, assigned

DEVICE = torch.device("cuda", 0)

# In a backward pass or a compiled graph, where C++ makes tensors that Python has not seen.
_is_inside = ContextVar("is_inside", default=False)
# While Inductor compiles, which must see CPU tensors as what they are.
is_suspended = ContextVar("is_suspended", default=False)


def is_strict() -> bool:
    """Whether a tensor that seems to be the host's surely is, so that a misuse can be refused."""
    return not (_is_inside.get() or is_suspended.get())


def entered() -> contextlib.AbstractContextManager[object]:
    """PyTorch takes a mode off its stack while that handles a function. This puts ours back."""
    modes = torch.overrides._get_current_function_mode_stack()
    return contextlib.nullcontext() if any(type(each) is _Mode for each in modes) else _Mode()


def tensors_among(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple | list) and type(value) is not torch.Size:
            yield from tensors_among(value)


def _place_of(tensor: Any) -> Place:
    storage = memory.storage_of(tensor)
    if storage is None:
        return Place.HOST
    return memory.settle(storage, Place.CUDA if _is_inside.get() else Place.HOST)


def place_for(inputs: Iterable[Any]) -> Place | None:
    """Where a function of these values puts its results. None if there is no tensor among them."""
    places = {_place_of(tensor) for tensor in tensors_among(inputs)}
    return Place.CUDA if Place.CUDA in places else Place.HOST if places else None


def _settle(results: Iterable[Any], place: Place) -> None:
    for tensor in tensors_among(results):
        if (storage := memory.storage_of(tensor)) is not None:
            memory.settle(storage, place)


def _kind_of(device: Any) -> str:
    if isinstance(device, int):
        device = f"cuda:{device}"
    if isinstance(device, str):
        device = torch.device(device)
    if device.type == "cuda" and device.index:
        raise RuntimeError(f"error: invalid device ordinal: the simulator is cuda:0, not {device}")
    return str(device.type)


def _on_cpu(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any, Any, str]:
    """The call for the CPU, and the kind of device that it asked for. Dynamo traces this."""
    asked = ""
    if func is Tensor.cuda:
        asked = _kind_of((args[1] if len(args) > 1 else kwargs.get("device")) or "cuda")
        memory_format = kwargs.get("memory_format", torch.preserve_format)
        func, args, kwargs = Tensor.to, (args[0], "cpu"), {"memory_format": memory_format}
    elif func is Tensor.cpu:
        asked = "cpu"
    elif func is Tensor.to and len(args) > 1 and isinstance(args[1], (str, int, torch.device)):
        asked = _kind_of(args[1])
        if asked == "cuda":
            args = (args[0], "cpu", *args[2:])
    elif kwargs.get("device") is not None and func is not torch._C._nn._parse_to:
        asked = _kind_of(kwargs["device"])
        if asked == "cuda":
            kwargs = {**kwargs, "device": "cpu"}
    if kwargs.get("pin_memory"):
        kwargs, asked = {**kwargs, "pin_memory": False}, "pinned"
    return func, args, kwargs, asked


_PLACES = {"cuda": Place.CUDA, "cpu": Place.HOST, "pinned": Place.PINNED}
_MOVES = (Tensor.to, Tensor.cpu, Tensor.type_as, torch.as_tensor, torch.asarray)


def _call(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # The mode of `set_default_device` lies beneath this one, and would name `cuda` too late.
    default = _device.CURRENT_DEVICE
    if default and kwargs.get("device") is None and func in _device._device_constructors():
        kwargs = {**kwargs, "device": default}
    if torch.is_autocast_enabled("cuda"):
        args = operators.autocast(func, args, kwargs)
    func, args, kwargs, asked = _on_cpu(func, args, kwargs)
    result = func(*args, **kwargs)
    if next(tensors_among([result]), None) is None:
        return result
    inherited, place = place_for([*args, *kwargs.values()]), _PLACES.get(asked)
    if func in _MOVES:
        if len(args) > 1 and isinstance(args[1], Tensor):
            place = _place_of(args[1])
        if place and _needs_copy(memory.storage_of(result), place):
            result = result.clone()
    elif _is_inside.get() and place is not Place.PINNED:
        # Compiled code spells the device "cpu".
        place = place if place is Place.CUDA else inherited or Place.CUDA
    _settle([result], place or inherited or Place.HOST)
    return result


def _needs_copy(storage: Any, place: Place) -> bool:
    """On the CPU, a move yields the tensor itself, or the memory of a NumPy array."""
    if storage is None:
        return False
    known = memory.place_of(storage) or (place if storage.resizable() else Place.HOST)
    return (known is Place.CUDA) != (place is Place.CUDA)


def _to_numpy(func: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if is_strict() and not kwargs.get("force"):
        raise TypeError(
            "can't convert cuda:0 device type tensor to numpy. "
            "Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return func(tensor.clone(), *args, **kwargs)


def _pin(tensor: Any, *_: object) -> Any:
    if _place_of(tensor) is not Place.PINNED:
        _settle([tensor := tensor.clone()], Place.PINNED)
    return tensor


# What differs for a tensor on the device. Each gets PyTorch's function, and then its arguments.
_ON_DEVICE: dict[Any, Callable[..., Any]] = {
    Tensor.device.__get__: lambda *_: DEVICE,
    Tensor.is_cuda.__get__: lambda *_: True,
    Tensor.is_cpu.__get__: lambda *_: False,
    Tensor.get_device: lambda *_: 0,
    Tensor.record_stream: lambda *_: None,
    Tensor.numpy: _to_numpy,
    Tensor.__array__: _to_numpy,
    Tensor.__repr__: lambda func, *a, **k: f"{func(*a, **k).removesuffix(')')}, device='cuda:0')",
}
_ANYWHERE: dict[Any, Callable[..., Any]] = {
    torch.device: torch.device,
    Tensor.pin_memory: _pin,
    Tensor.is_pinned: lambda tensor, *_: _place_of(tensor) is Place.PINNED,
}


class _Mode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling() or is_suspended.get():
            func, args, kwargs, _ = _on_cpu(func, args, kwargs)
            return func(*args, **kwargs)
        if func in _ON_DEVICE and _place_of(args[0]) is Place.CUDA:
            return _ON_DEVICE[func](func, *args, **kwargs)
        if func in _ANYWHERE:
            return _ANYWHERE[func](*args, **kwargs)
        return _call(func, args, kwargs)


def as_compiled_graph(graph: Callable[..., Any]) -> Callable[..., Any]:
    """The graph's results are on the device, unless all its inputs are on the host."""

    def run(*inputs: Any) -> Any:
        place = place_for(inputs) or Place.CUDA
        with assigned(_is_inside if place is Place.CUDA else is_suspended, True):
            results = graph(*inputs)
        _settle(results, place)
        return results

    return run


def _run_backward(engine: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with entered(), assigned(_is_inside, True):
        return engine(*args, **kwargs)


def _start_thread(start: Callable[[Any], None], thread: Any) -> None:
    """Each thread has its own stack of modes."""
    run = thread.run

    def run_in_mode() -> None:
        del thread.run
        with entered():
            run()

    thread.run = run_in_mode
    start(thread)


def install(patches: Patches) -> None:
    # Between two graphs, Dynamo would try to compile the mode and all that it calls.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    frames.set_code_exec_strategy(_Mode.__torch_function__.__code__, skip)
    patches.wrap(torch.autograd, "_engine_run_backward", _run_backward)
    # A hook inside an op sees the CPU, so a checkpoint cannot compare the devices that it saw.
    checks = checkpoint._allowed_determinism_checks_to_fns | {
        "default": lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}
    }
    patches.replace(checkpoint, "_allowed_determinism_checks_to_fns", checks)
    patches.wrap(threading.Thread, "start", _start_thread, "self")
