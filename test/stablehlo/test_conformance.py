"""The StableHLO project's test files, from the folder that HEDDLE_STABLEHLO names."""

import os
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
}


def is_as_accurate(name, case, result):
    """No farther from the truth than 3 ULP, the file's own values, or a reordered sum may be."""
    listed = name in (FOLDER / "rounding_sensitive.txt").read_text().split()
    kind = next((kind for kind in REFERENCES if name.startswith(kind)), None)
    expected = case.expected[0]
    if not listed or not kind or (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return False
    function, terms = REFERENCES[kind]
    inputs = [x.astype(np.float64) for x in case.inputs]
    truth, eps = function(*inputs), float(ml_dtypes.finfo(result.dtype).eps)
    ulp = np.ldexp(eps, np.frexp(truth)[1] - 1)
    reordered = terms * eps / 2 * function(*map(np.abs, inputs))
    allowed = np.maximum.reduce([3 * ulp, abs(expected.astype(np.float64) - truth), reordered])
    return (abs(result.astype(np.float64) - truth) <= allowed).all()


def test_the_folder_has_files():
    assert FILES


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_file(path, target):
    case = cases.load(path)
    results = run(case.program, *case.inputs, target=target)
    results = list(results) if isinstance(results, tuple) else [results]
    assert case.accepts(results) or is_as_accurate(path.name, case, results[0])
