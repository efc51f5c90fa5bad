import os
import re
import subprocess
import sys

import pytest

FOLDER = os.environ.get("HEDDLE_TIMINGS")


@pytest.mark.skipif(not FOLDER, reason="HEDDLE_TIMINGS names no folder of published timings")
@pytest.mark.parametrize(("name", "every"), [("inductor_mm_h100", 41), ("liger_h100", 4)])
def test_problems_that_were_not_fitted_are_estimated_well(root, name, every):
    command = [root / "bench/published.py", FOLDER, "--sets", name, "--every", str(every)]
    printed = subprocess.check_output([sys.executable, *command], text=True)
    assert float(re.findall(r"([\d.]+)%", printed)[0]) <= 15
