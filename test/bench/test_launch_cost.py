import subprocess
import sys


def test_both_launch_on_the_idle_driver(root, monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    command = [sys.executable, root / "bench/launch_cost.py", "--rounds=1", "blend", "matmul"]
    rows = subprocess.check_output(command, text=True).splitlines()[-2:]
    blend, matmul = ([int(cell) for cell in row.split("|")[2:4]] for row in rows)
    assert blend == [25, 0] and matmul[1] > 0
