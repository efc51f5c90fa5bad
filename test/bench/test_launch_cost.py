import subprocess
import sys


def test_it_launches_on_the_idle_driver(root, monkeypatch):
    monkeypatch.setenv("HEDDLE_CHECK", "0")
    command = [sys.executable, root / "bench/launch_cost.py", "vadd", "matmul_128x128"]
    rows = subprocess.check_output(command, text=True).splitlines()[-2:]
    tensor_maps = {row.split("|")[1].strip(): int(row.split("|")[2]) for row in rows}
    assert tensor_maps["vadd"] == 0 < tensor_maps["matmul_128x128"]
