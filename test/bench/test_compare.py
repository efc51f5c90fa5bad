import json
import subprocess
import sys


def test_it_prints_both_compilers_figures(root, tmp_path):
    figures = tmp_path / "figures.json"
    options = ["--only", "attention_128", "--target", "sm_90a", "--repeats", "1", "--json", figures]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/compare.py", *options], text=True
    )

    ours, stock = json.loads(figures.read_text())["sm_90a"]["attention_128"]
    for key in ("registers", "shared_bytes", "warp_instructions", "global_sectors"):
        assert min(ours[key], stock[key]) > 0
        assert f"{ours[key]:,} / {stock[key]:,}" in printed
    assert ours["matrix_flops"] == stock["matrix_flops"]
    assert 0 < ours["ptx_ms"] < ours["cubin_ms"]
    assert ours["peak_mb"] < 500
