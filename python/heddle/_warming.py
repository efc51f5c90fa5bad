"""Compiles variants before a launch needs them, so that no request of a server waits for one."""

import contextlib
import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import heddle


class Loaded(Protocol):
    def warm(self) -> None:
        """Compiles whatever a later launch could need. Any thread may ask."""


_loaded: weakref.WeakSet[Loaded] = weakref.WeakSet()
_was_warmed = False
_lock = threading.Lock()
# Each process has its own, since a thread does not survive a fork.
_queues: dict[int, queue.Queue[Callable[[], object]]] = {}


def warm() -> None:
    """Compiles every variant of the kernels and programs in use, and returns when that is done.

    From then on, whatever else they need is compiled in the background where that is possible.
    """
    global _was_warmed
    _was_warmed = True
    wait()
    with _lock:
        loaded = list(_loaded)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda each: each.warm(), loaded))


def is_serving() -> bool:
    return _was_warmed or heddle._native.environment_flag("HEDDLE_BACKGROUND")


def note(loaded: Loaded) -> None:
    with _lock:
        is_new = loaded not in _loaded
        _loaded.add(loaded)
    if is_new and is_serving():
        in_background(loaded.warm)


def in_background(job: Callable[[], object]) -> None:
    with _lock:
        if os.getpid() not in _queues:
            jobs = _queues[os.getpid()] = queue.Queue()
            # A daemon, so that the process may end with work left.
            threading.Thread(target=_work, args=(jobs,), name="heddle", daemon=True).start()
    _queues[os.getpid()].put(job)


def wait() -> None:
    """Until the background has nothing left to do."""
    if jobs := _queues.get(os.getpid()):
        jobs.join()


def _work(jobs: queue.Queue[Callable[[], object]]) -> None:
    while True:
        # A launch that needs the result gets the same failure, and has a caller to tell.
        with contextlib.suppress(Exception):
            jobs.get()()
        jobs.task_done()
