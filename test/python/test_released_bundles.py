"""A bundle that an earlier release wrote still runs."""

import numpy as np
import pytest

import heddle
from heddle import _memory, _native


@pytest.mark.parametrize(("depth", "takes_tma"), [(96, True), (0, False)])
def test_version_two_with_both_its_variants(root, depth, takes_tma):
    saved = (root / "test/inputs/matmul.version2.bundle").read_bytes()
    assert saved[8] == 2
    kernel = _native.Placement("sim", "sm_90a", 0, 0).load(saved, "")
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 64 * 96)).astype(np.float16)
    c = np.full((64, 64), np.nan, np.float16)
    heddle.simulator.reset_counters()
    arrays = map(_memory.on_simulator, (a, b, c))
    kernel.launch((1, 1, 1), (0, 0, 0), 0, 0, [*arrays, 64, 64, depth])
    assert np.array_equal(
        c, a[: 64 * depth].reshape(64, depth) @ b[: 64 * depth].reshape(depth, 64)
    )
    assert (heddle.simulator.counters()["copy_engine_bytes"] > 0) == takes_tma
