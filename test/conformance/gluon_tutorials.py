"""Runs the tests in Gluon's Blackwell tutorials, from a Triton checkout, under the checker.

The files are not changed. Only the sizes of their problems are cut down, and each kernel also goes
through ptxas. Cases count as they do for triton_suite.py.
"""

import os
from pathlib import Path

import triton_suite

TUTORIALS = [
    "06-tcgen05.py",
    "07-persistence.py",
    "08-warp-specialization.py",
    "09-tma-gather-scatter.py",
    "10-tcgen05-copy.py",
    "11-tcgen05-mma-scaled.py",
    "12-cluster-launch-control.py",
    "14-multicta.py",
]

if __name__ == "__main__":
    options = triton_suite.parse_arguments(__doc__, "python/tutorials/gluon", TUTORIALS, "sm_100")
    os.environ.setdefault("HEDDLE_CHECK", "1")
    # So few that a persistent block has several tiles.
    os.environ.setdefault("HEDDLE_SIM_SMS", "2")
    bench = Path(__file__).parents[2] / "bench"
    paths = [os.getenv("PYTHONPATH", ""), str(bench), str(bench / "workloads")]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    triton_suite.run_suite(options, "tutorial_plugin")
