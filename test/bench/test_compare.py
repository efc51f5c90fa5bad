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


def test_it_reads_both_compilers_code_objects(root, tmp_path):
    figures = tmp_path / "figures.json"
    options = ["--only", "matmul_128x128", "--target", "gfx950", "--repeats", "1"]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/compare_amd.py", *options, "--json", figures], text=True
    )

    ours, stock = json.loads(figures.read_text())["gfx950"]["matmul_128x128"]
    assert f"{ours['loop_instructions']} / {stock['loop_instructions']}" in printed
    assert ours["loop_flops"] == stock["loop_flops"] > 0
    assert ours["loop_instructions"] <= stock["loop_instructions"]
    assert ours["spills"] <= stock["spills"] and ours["occupancy"] >= stock["occupancy"] > 0
