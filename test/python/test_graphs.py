"""A tensor program's launches are one graph from its second call on, under the mock driver."""

import os
import subprocess
import sys

import pytest

SCRIPT = '''
import sys
import numpy as np
import heddle

program = heddle.compile("""
func.func @main(%x: tensor<32x32xf32>, %steps: index) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %steps step %c1 iter_args(%y = %x) -> tensor<32x32xf32> {
    %z = linalg.matmul ins(%y, %x : tensor<32x32xf32>, tensor<32x32xf32>)
                       outs(%y : tensor<32x32xf32>) -> tensor<32x32xf32>
    scf.yield %z : tensor<32x32xf32>
  }
  return %r : tensor<32x32xf32>
}""", device="cuda")
for seed, steps in enumerate([4, 4, 4, 5]):
    wanted = x = np.random.default_rng(seed).integers(-1, 2, (32, 32)).astype("f")
    for _ in range(steps):
        wanted = wanted + wanted @ x
    np.testing.assert_array_equal(program(x, steps), wanted)
    print("called", file=sys.stderr)
'''


@pytest.mark.parametrize(("setting", "graphs"), [("", [0, 1, 1, 0]), ("0", [0, 0, 0, 0])])
def test_a_run_of_launches_that_recurs_is_a_graph(mock_gpu, setting, graphs):
    variables = os.environ | mock_gpu | {"HEDDLE_GRAPHS": setting}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    calls = done.stderr.split("called")[:-1]
    assert [call.count("launch a graph of 4") for call in calls] == graphs
    assert ["launch on stream" not in call for call in calls] == graphs
    assert "the pool gives back" not in done.stderr
