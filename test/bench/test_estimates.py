import re
import subprocess
import sys


def test_estimates_stay_near_what_an_h100_measured(root):
    options = ["--sets", "shapes", "--only", "mm_2048x*", "att_128x*"]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/estimates.py", *options], text=True
    )
    errors = re.findall(r"Mean error for \w+: ([\d.]+)%", printed)
    assert len(errors) == 2
    assert max(map(float, errors)) < 15
