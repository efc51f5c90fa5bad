"""The StableHLO project's test files, from the folder that HEDDLE_STABLEHLO names."""

import json
import os
import re
from pathlib import Path

import cases
import ml_dtypes
import numpy as np
import pytest
from programs import run

FOLDER = Path(os.environ.get("HEDDLE_STABLEHLO", "/nonexistent"))
FILES = sorted(FOLDER.glob("testdata/*.mlir"))
pytestmark = pytest.mark.skipif("HEDDLE_STABLEHLO" not in os.environ, reason="no HEDDLE_STABLEHLO")

# For files that another order of a sum, or another math library, takes past their tolerance: the
# function in float64, and how many terms it sums.
REFERENCES = {
    "cumsum": (lambda x: x.cumsum(0), 8),
    "dot_general": (np.matmul, 3),
    "tanh": (np.tanh, 0),
    "sin_complex": (np.sin, 0),
    "pow_complex": (np.power, 0),
    "cumprod_complex": (lambda x: x.cumprod(0), 16),
}


def transform_of(program):
    kind, lengths = re.search(r"type = +(\w+), length = (\[.*?\])", program).groups()
    lengths = json.loads(lengths)
    return lambda x: getattr(np.fft, f"{kind.lower()}n")(x, lengths, range(-len(lengths), 0))


def is_as_accurate(path, case, result):
    """No farther from the truth than 3 ULP, the file's own values, or a reordered sum may be."""
    if "complex<" in case.program:
        listed = "RUN-DISABLED" in path.read_text()
    else:
        listed = path.name in (FOLDER / "rounding_sensitive.txt").read_text().split()
    kind = next((kind for kind in [*REFERENCES, "fft"] if path.name.startswith(kind)), None)
    expected = case.expected[0]
    if not listed or not kind or (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return False
    wide = np.clongdouble if "complex<" in case.program else np.float64
    inputs = [x.astype(wide if x.dtype.kind == "c" else wide(0).real.dtype) for x in case.inputs]
    eps = float(ml_dtypes.finfo(result.dtype).eps)
    if kind == "fft":
        # Each element is a sum over all, so the error is judged as a whole.
        truth = transform_of(case.program)(*inputs)
        return np.linalg.norm(result - truth) <= 3 * eps * np.linalg.norm(truth)
    function, terms = REFERENCES[kind]
    truth = function(*inputs)
    ulp = np.ldexp(eps, np.frexp(abs(truth))[1] - 1)
    reordered = terms * eps / 2 * function(*map(np.abs, inputs))
    allowed = np.maximum.reduce([3 * ulp, abs(expected.astype(wide) - truth), reordered])
    return (abs(result.astype(wide) - truth) <= allowed).all()


def test_the_folder_has_files():
    assert FILES


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, target):
    case = cases.load(path)
    results = run(case.program, *case.inputs, target=target)
    results = list(results) if isinstance(results, tuple) else [results]
    assert case.accepts(results) or is_as_accurate(path, case, results[0])
