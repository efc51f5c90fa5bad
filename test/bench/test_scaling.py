import re
import subprocess
import sys


def test_it_prints_a_row_for_a_kernel_and_for_a_tensor_program(root):
    options = ["--only", "transpose", "40_fused_ops", "--repeats", "1"]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/scaling.py", *options], text=True
    )
    rows = re.findall(r"\| (\w+) +\| +[\d,]+ / [\d,]+ \| +\d+\.\d \|", printed)
    assert rows == ["transpose", "40_fused_ops"]
