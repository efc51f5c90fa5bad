"""With the same tiles, a generated kernel does about as much as the one that a person wrote."""

import subprocess
import sys

import generated
import pytest
import torch
from tensor_programs import PROGRAMS


@pytest.mark.parametrize("name", ["matmul", "softmax", "attention_64"])
def test_instructions_and_sectors(run_both, name):
    torch.manual_seed(0)
    for counter, (ours, by_hand) in generated.compare(
        PROGRAMS[name](False, "cpu"), run_both.target
    ).items():
        assert ours <= 1.1 * by_hand, counter


def test_a_large_odd_matmul_is_on_matrix_instructions(run, monkeypatch):
    # Smaller ones go through the checker.
    monkeypatch.delenv("HEDDLE_CHECK")
    program = PROGRAMS["matmul_999"](False, "cpu")
    program.launch.check(run.compile(program.source(pinned=False))(*program.inputs))
    assert run.counters["matrix_flops"] >= 2 * 999 * 1001 * 1003


def test_the_kit_runs_them(root):
    options = ["--device", "sim", "--only", "softmax", "--peers", "hand-written", "library", "JAX"]
    command = [sys.executable, root / "bench/kit/run_programs.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    name, *times = done.stdout.splitlines()[-1].strip("| ").split("|")
    assert name.strip() == "softmax"
    assert len([time for time in times if float(time) > 0]) == 4
