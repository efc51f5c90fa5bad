"""Streams, whose work is done in the order of its calls, and events, which read estimated time."""

from __future__ import annotations

import itertools
import operator
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Self

import torch

import heddle
from heddle._cuda import graphs
from heddle._cuda.device import do_nothing
from heddle._cuda.tensors import DEVICE
from heddle._patching import Patches
from heddle.triton import _launcher

_CUDA = 1  # c10::DeviceType


class Stream(torch.Stream):  # type: ignore[misc]
    device, device_index, device_type, priority = DEVICE, 0, _CUDA, 0
    _ids = itertools.count(1)

    def __new__(cls, *_: object, **__: object) -> Any:
        return super().__new__(cls, device="cpu")

    def __init__(self, device: object = None, priority: int = 0, **named: int) -> None:
        self.priority = priority
        self.cuda_stream = named["stream_id"] if "stream_id" in named else next(self._ids)
        self._outer: list[int] = []

    @property
    def stream_id(self) -> int:
        return self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and other.cuda_stream == self.cuda_stream

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device=cuda:0 cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Self:
        self._outer.append(_current.stream)
        _current.stream = self.cuda_stream
        return self

    def __exit__(self, *exception: object) -> None:
        _current.stream = self._outer.pop()

    def is_capturing(self) -> bool:
        return graphs.is_capturing()

    def query(self) -> bool:
        return True

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    synchronize = wait_event = wait_stream = do_nothing


class ExternalStream(Stream):
    def __init__(self, stream_ptr: int, device: object = None) -> None:
        super().__init__(stream_id=stream_ptr)


class _Current(threading.local):
    stream = 0


_current = _Current()


class _Clock:
    """The estimated time of the launches that were made while an event could still be read."""

    def __init__(self) -> None:
        self.milliseconds = 0.0
        self.readers: weakref.WeakSet[Event] = weakref.WeakSet()

    def intercept(self, launch: _launcher.SimulatedLaunch, make: Callable[[], None]) -> None:
        if not self.readers or heddle.timing._current.get():
            return make()
        with heddle.timing._estimating(heddle._native.Runs.ALL, ranks=True) as estimator:
            make()
        self.milliseconds += estimator.microseconds() / 1e3


_clock = _Clock()


class Event:
    device = DEVICE

    def __init__(self, enable_timing: bool = False, *_: bool, **__: bool) -> None:
        self._is_timed = enable_timing
        self._readings: tuple[float, float] | None = None

    def record(self, stream: object = None) -> None:
        if self._is_timed:
            _clock.readers.add(self)
            self._readings = _clock.milliseconds, time.perf_counter() * 1e3

    def elapsed_time(self, end_event: Event) -> float:
        """An estimate for the launches between the two. If there were none, the host's time."""
        if self._readings is None or end_event._readings is None:
            raise ValueError("error: both events need enable_timing=True, and must be recorded")
        estimated, on_host = map(operator.sub, end_event._readings, self._readings)
        return float(estimated or on_host)

    def query(self) -> bool:
        return True

    synchronize = wait = do_nothing


def install(patches: Patches) -> None:
    def choose(stream_id: int, **_: int) -> None:
        _current.stream = stream_id

    for each in (Stream, ExternalStream, Event):
        patches.replace(torch.cuda, each.__name__, each)
        patches.replace(torch.cuda.streams, each.__name__, each)
    in_c = {
        "_cuda_getCurrentStream": lambda index: (_current.stream, 0, _CUDA),
        "_cuda_getDefaultStream": lambda index: (0, 0, _CUDA),
        "_cuda_getCurrentRawStream": lambda index: _current.stream,
        "_cuda_setStream": choose,
        "_accelerator_getStream": lambda index: Stream(stream_id=_current.stream),
        "_accelerator_setStream": lambda stream: choose(stream.stream_id),
    }
    for name, value in in_c.items():
        patches.put(torch._C, name, value)
    _launcher.interceptors.append(_clock.intercept)
    patches.callback(_launcher.interceptors.remove, _clock.intercept)
