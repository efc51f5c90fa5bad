"""Kernels go through `@triton.jit` to the simulator's checker, and on to the vendor's binary."""

import contextlib
import functools
import os
import warnings

import code_objects
import hardware
import pytest
import resources
import torch
import triton

import heddle.simulator
import heddle.triton

# A file that gets a line for each launch: whether the GPU gave the simulator's bits.
GPU_LOG = os.environ.get("HEDDLE_TEST_GPU")


class Runner:
    """Launches a kernel, and keeps its counters."""

    def __init__(self, target):
        self.target = target
        self.is_amd = target.startswith("gfx")
        self.assembled = set()

    def __call__(self, kernel, grid, *args, **options):
        mirror = GPU_LOG and hardware.Mirror(args, options)
        heddle.simulator.reset_counters()
        compiled = kernel[grid](*args, **options)
        self.counters = heddle.simulator.counters()
        if mirror:
            with pytest.MonkeyPatch.context() as patch, open(GPU_LOG, "a") as log:
                patch.setenv("HEDDLE_CHECK", "0")
                same = mirror.launch(self.target, kernel, grid)
                print("same" if same else "differs", os.environ["PYTEST_CURRENT_TEST"], file=log)
        self.tile, self.llvm = compiled.asm["tile"], compiled.asm["llir"]
        self.shared_bytes = compiled.metadata.shared
        self.ptx = None if self.is_amd else compiled.asm["ptx"]
        if self.llvm in self.assembled:
            return
        if self.is_amd:
            [self.code] = code_objects.read(compiled.asm["hsaco"], self.target).values()
        else:
            assert resources.assemble(self.ptx, self.target).complaints == []
        self.assembled.add(self.llvm)

    def take_over(self, function, name):
        """Makes the launches of a kernel that `function` knows by this name."""
        kernel, run = function.__globals__[name], self

        class Launcher:
            def __getitem__(self, grid):
                return functools.partial(run, kernel, grid)

        function.__globals__[name] = Launcher()


@pytest.fixture(autouse=True)
def _checked(monkeypatch):
    """Heddle's own code gets no leave for habits: a warning fails the test too."""
    monkeypatch.setenv("HEDDLE_CHECK", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.KernelWarning)
        yield


def _runner(target):
    if GPU_LOG and target not in hardware.TARGETS:
        pytest.skip("an H100 does not run this target's code")
    torch.manual_seed(0)
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8))
    with heddle.triton.activate(target, "sim"):
        yield Runner(target)


@pytest.fixture
def run():
    """For code that is the same on every chip, or that only NVIDIA's have."""
    yield from _runner("sm_90a")


@pytest.fixture(params=["sm_80", "sm_90a"])
def run_both(request):
    yield from _runner(request.param)


@pytest.fixture(params=["gfx942", "gfx950"])
def run_cdna(request):
    yield from _runner(request.param)


@pytest.fixture(params=["sm_90a", "gfx942"])
def run_either(request):
    """One chip of each vendor."""
    yield from _runner(request.param)


@pytest.fixture(params=["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"])
def run_all(request):
    yield from _runner(request.param)


@pytest.fixture(params=["sm_80", "sm_90a", "gfx942", "gfx1100"])
def run_each(request):
    """One chip for each kind of matrix instruction."""
    yield from _runner(request.param)


@pytest.fixture(params=["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def run_amd(request):
    yield from _runner(request.param)


@pytest.fixture
def runner_for():
    """For a test that names its own target."""
    with contextlib.ExitStack() as stack:
        yield lambda target: stack.enter_context(contextlib.contextmanager(_runner)(target))
