"""Programs go through `heddle.compile` to the simulator's checker. JAX's CPU is the reference."""

import re
import warnings
from dataclasses import dataclass

import jax
import jax.export
import numpy as np
import pytest

import heddle
import heddle.simulator

TOLERANCE = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCE |= {"complex128": TOLERANCE["float64"], "complex64": TOLERANCE["float32"]}


@pytest.fixture(autouse=True)
def _no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", heddle.KernelWarning)
        warnings.simplefilter("error", heddle.CompileWarning)
        yield


@dataclass
class Runner:
    """Keeps the counters of its last call."""

    target: str

    def __post_init__(self):
        self.rng = np.random.default_rng(0)

    def random(self, *shape, dtype="float32"):
        if jax.numpy.issubdtype(jax.numpy.dtype(dtype), np.integer):
            return self.rng.integers(-100, 100, shape).astype(dtype)
        if jax.numpy.dtype(dtype).kind == "c":
            return (self.rng.standard_normal((*shape, 2)) @ np.array([1, 1j])).astype(dtype)
        return self.rng.standard_normal(shape).astype(dtype)

    def source(self, function, *args, **strategy):
        """An argument is an array, or what stands for arrays of several shapes."""
        text = jax.export.export(jax.jit(function, keep_unused=True))(*args).mlir_module()
        return pin(text, strategy)

    def compile(self, text, **options):
        program = heddle.compile(text, self.target, "sim", **options)

        def call(*args):
            heddle.simulator.reset_counters()
            results = program(*args)
            self.counters = heddle.simulator.counters()
            return results

        return call

    def __call__(self, function, *args, launches=None, **strategy):
        self.text = self.source(function, *args, **strategy)
        self.check(self.compile(self.text)(*args), jax.jit(function)(*args))
        assert launches in (None, self.counters["launches"])

    def tile(self):
        return heddle.emit(self.text, "tile", self.target, fallbacks=False).decode()

    @staticmethod
    def check(results, expected):
        """Each element is right to its type's tolerance, of itself plus the mean magnitude."""
        for result, wanted in zip(jax.tree.leaves(results), jax.tree.leaves(expected), strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            tolerance = TOLERANCE.get(wanted.dtype.name)
            if tolerance is None:
                np.testing.assert_array_equal(result, wanted)
                continue
            wide = complex if wanted.dtype.kind == "c" else float
            result, wanted = np.asarray(result, wide), np.asarray(wanted, wide)
            finite = np.abs(wanted[np.isfinite(wanted)])
            floor = tolerance * finite.mean() if finite.size else 0
            np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=floor)


def pin(text, strategy):
    if not strategy:
        return text
    fields = ", ".join(f"{name} = {value}" for name, value in strategy.items())
    attributes = f" attributes {{fused.strategy = {{{fields}}}}} {{"
    return re.sub(r"(@main\(.*) \{$", lambda m: m[1] + attributes, text, count=1, flags=re.M)


@pytest.fixture
def run():
    return Runner("sm_90a")


@pytest.fixture(params=["sm_80", "sm_90a"])
def run_both(request):
    return Runner(request.param)


@pytest.fixture(params=["sm_80", "sm_90a", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"])
def run_all(request):
    return Runner(request.param)
