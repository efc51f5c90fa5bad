"""The pytest plug-in with which triton_suite.py runs Triton's tests on the simulator."""

import collections
import contextlib
import gc
import json
import os
import random
import shutil
import signal
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
import triton
import triton_results
from triton_results import FAILED, PASSED, SKIPPED, Result

import heddle.triton
from heddle.triton.driver import HeddleDriver

SETTINGS = json.loads(os.environ["HEDDLE_SUITE"])
LOG, AS_VENDOR = Path(SETTINGS["log"]), SETTINGS["as_vendor"]
CACHE = os.environ["TRITON_CACHE_DIR"]
# As a float of any width it is finite, and too large to be close to a right answer.
POISON = 0x7B


class Launches:
    """What the current case has done, and whether its launches are to do nothing."""

    tried = made = idle = False


class HostForGpu(torch.overrides.TorchFunctionMode):
    """Tensors that a test puts on "cuda" stay on the host, and empty ones are poisoned.

    Otherwise one could hold the right answer, left by an earlier case.
    """

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function is torch.Tensor.cuda:
            return arguments[0]
        if function is torch.Tensor.to:
            arguments = [self.place(each) for each in arguments]
        if "device" in keywords:
            keywords["device"] = self.place(keywords["device"])
        keywords.pop("pin_memory", None)
        result = function(*arguments, **keywords)
        if function in (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty):
            result.untyped_storage().fill_(1 if result.dtype == torch.bool else POISON)
        return result

    @staticmethod
    def place(device):
        is_gpu = isinstance(device, str | torch.device) and str(device).startswith("cuda")
        return "cpu" if is_gpu else device


def poisoned(make):
    def make_poisoned(*arguments, **keywords):
        array = make(*arguments, **keywords)
        if array.dtype.kind in "iuf":
            array.ravel("K").view(np.uint8)[:] = POISON
        return array

    return make_poisoned


def watch_launches():
    run, make_launcher = triton.JITFunction.run, HeddleDriver.launcher_cls

    def watched_run(*arguments, warmup, **keywords):
        Launches.tried |= not warmup
        return run(*arguments, warmup=warmup, **keywords)

    def make_watched_launcher(*arguments):
        launch = make_launcher(*arguments)

        def watched_launch(*arguments):
            Launches.tried = Launches.made = True
            if not Launches.idle:
                launch(*arguments)

        return watched_launch

    triton.JITFunction.run, HeddleDriver.launcher_cls = watched_run, make_watched_launcher


def stand_in_for_gpu(target):
    is_amd = target.arch.startswith("gfx")
    number = int(target.arch[3:-1] if is_amd else target.arch[3:].rstrip("a"))
    torch.cuda.get_device_capability = lambda *_: divmod(number, 10)
    torch.cuda.get_device_name = lambda *_: target.arch
    torch.cuda.synchronize = lambda *_: None
    torch.cuda.device = lambda *_: contextlib.nullcontext()
    if AS_VENDOR:
        from triton import _internal_testing

        backend, arch = ("hip", target.arch) if is_amd else ("cuda", number)
        _internal_testing.get_current_target = lambda: type(target)(backend, arch, target.warp_size)


heddle.triton.activate(SETTINGS["target"], "sim")
watch_launches()
stand_in_for_gpu(triton.runtime.driver.active.get_current_target())
np.empty, np.empty_like = poisoned(np.empty), poisoned(np.empty_like)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Keeps a sample of each function's cases, less those that the log has settled."""
    known, functions = triton_results.read(LOG), collections.defaultdict(list)
    for item in items:
        functions[item.path, item.originalname].append(item)

    def is_due(item):
        result = known.get(item.nodeid)
        return result and result.awaits_vendor if AS_VENDOR else not result or result.awaits_retry

    items.clear()
    for (_, name), cases in functions.items():
        chosen = random.Random(name).sample(
            cases, min(SETTINGS["sample"] or len(cases), len(cases))
        )
        items += filter(is_due, chosen)
    gc.freeze()


@contextlib.contextmanager
def time_limit(seconds):
    """In processor time, so that a verdict does not depend on what else the machine is doing."""
    signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"not done after {seconds} seconds"))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def needs_its_launches(item):
    Launches.idle = True
    try:
        item.runtest()
    except (Exception, pytest.fail.Exception):
        return True
    finally:
        Launches.idle = False
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    # This line stands if the case kills the process.
    triton_results.append(LOG, Result(item.nodeid, FAILED, True, AS_VENDOR, "crashed or hung"))
    with HostForGpu():
        with time_limit(SETTINGS["limit"]):
            yield
        Launches.tried = Launches.made and needs_its_launches(item)


def describe(error, item):
    while isinstance(error, triton.CompilationError) and error.__cause__:
        error = error.__cause__
    lines = [
        f.line for f in traceback.extract_tb(error.__traceback__) if f.filename == str(item.path)
    ]
    message = " ".join(str(error).split())[:160]
    return f"{type(error).__name__}: {message}" + (f" at `{lines[-1][:80]}`" if lines else "")


def pytest_runtest_makereport(item, call):
    if call.when == "teardown" or (call.when == "setup" and not call.excinfo):
        return
    result = Result(item.nodeid, PASSED, Launches.tried, AS_VENDOR)
    if call.excinfo and call.excinfo.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
        result.outcome, result.counts, result.why = SKIPPED, False, str(call.excinfo.value)
    elif call.excinfo:
        result.outcome, result.why = FAILED, describe(call.excinfo.value, item)
    triton_results.append(LOG, result)


def pytest_sessionfinish(session):
    """Failures are in the log. Any status but 0 is left to mean that the run did not end."""
    if session.exitstatus in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = pytest.ExitCode.OK


def pytest_runtest_teardown(item, nextitem):
    Launches.tried = Launches.made = False
    # A whole run would leave gigabytes, and only one function's cases share kernels.
    if not nextitem or nextitem.originalname != item.originalname:
        shutil.rmtree(CACHE, ignore_errors=True)
