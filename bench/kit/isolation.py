"""Runs a function in a process of its own, so that a kernel's fault or hang ends only that."""

import multiprocessing
import traceback
from collections.abc import Callable
from dataclasses import dataclass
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


def run_isolated(timeout: float, function: Callable[[], Result]) -> Result | Failure:
    """The function and its result must be picklable."""
    receiver, sender = _processes.Pipe(duplex=False)
    child = _processes.Process(target=_serve, args=(sender, function))
    child.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            return Failure("hung", f"no answer in {timeout:g} s")
        result: Result | Failure = receiver.recv()
        return result
    except EOFError:
        child.join(timeout)
        return Failure("crashed", f"the process ended with code {child.exitcode}")
    finally:
        child.kill()
        child.join(timeout)


def _serve(sender: Connection, function: Callable[[], object]) -> None:
    try:
        sender.send(function())
    except AssertionError as mismatch:
        sender.send(Failure("wrong", str(mismatch)))
    except Exception:
        sender.send(Failure("failed", traceback.format_exc(limit=-3)))
