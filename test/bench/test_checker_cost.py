import re
import subprocess
import sys


def test_it_prints_a_row_of_times_and_ratios(root):
    options = ["--only", "transpose, 1M", "--repeats", "1"]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/checker_cost.py", *options], text=True
    )
    assert re.search(r"\| transpose, 1M( \| +\d+\.\d){4} \|", printed)
