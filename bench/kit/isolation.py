"""Runs a function in a process of its own, so that a kernel's fault or hang ends only that."""

import contextlib
import fcntl
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import TypeVar

Result = TypeVar("Result")

# A process cannot fork once it has started CUDA. This server only imports, which takes seconds, and
# forks a child for each call.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["torch", "triton"])


@dataclass(frozen=True)
class Failure:
    summary: str
    detail: str = ""


def stream_isolated(generator: Callable[[], Iterator[Result]]) -> Iterator[Result | Failure]:
    """What the generator yields, and then a `Failure` if it did not end well. All is pickled."""
    # The server does not inherit the path, and Triton imports Heddle if that is installed.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    receiver, sender = _processes.Pipe(duplex=False)
    child = _processes.Process(target=_serve, args=(sender, generator))
    child.start()
    sender.close()
    try:
        while (result := receiver.recv()) is not None:
            yield result
    except EOFError:
        child.join()
        if child.exitcode == -signal.SIGALRM:
            yield Failure("hung", "no answer within the time limit")
        else:
            yield Failure("crashed", f"the process ended with code {child.exitcode}")
    finally:
        child.kill()
        child.join()


def run_isolated(timeout: float, function: Callable[[], Result]) -> Result | Failure:
    [result] = stream_isolated(partial(_once, timeout, function))
    return result


@contextlib.contextmanager
def limit(seconds: float) -> Iterator[None]:
    """Ends this process if the block takes longer, even in a call that never returns to Python."""
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-6))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def alone(lock: str) -> Iterator[None]:
    """One process at a time. The system releases the file's lock if its holder dies."""
    with open(lock, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _once(timeout: float, function: Callable[[], Result]) -> Iterator[Result]:
    with limit(timeout):
        result = function()
    yield result


def _serve(sender: Connection, generator: Callable[[], Iterator[object]]) -> None:
    try:
        for result in generator():
            sender.send(result)
    except AssertionError as mismatch:
        sender.send(Failure("wrong", str(mismatch)))
    except Exception:
        sender.send(Failure("failed", traceback.format_exc(limit=-3)))
    sender.send(None)
