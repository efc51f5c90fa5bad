import re
import subprocess
import sys


def test_ten_blocks_launch_ten_times_as_often(root):
    options = ["--only", "gpt2_block", "gpt2_block_x10", "--repeats", "1", "--alone"]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/beside_iree.py", *options], text=True
    )
    one, ten = map(int, re.findall(r"\| gpt2_block\w* +\|[^|]+\| +(\d+) /", printed))
    assert ten == 10 * one > 0
    assert "times as long as one" in printed
