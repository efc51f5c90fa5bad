import os
import re
import signal
import subprocess

import pytest


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("tile", "tile."), ("thread", "gpu.func"), ("llvm", "define "), ("asm", ".entry axpy")],
)
def test_each_level_goes_to_standard_output_or_a_file(run_heddle, tmp_path, kind, expected):
    printed = run_heddle(f"compile axpy.ttir --emit {kind}").stdout
    assert expected in printed
    assert run_heddle(f"compile axpy.ttir --emit {kind} -o 'out put'").stdout == ""
    assert (tmp_path / "out put").read_text() == printed


def test_the_target_comes_from_the_option_the_environment_or_the_gpu(run_heddle, mock_gpu):
    def target(options="", **variables):
        ptx = run_heddle(f"compile axpy.ttir --emit asm {options}", **variables).stdout
        return ptx.split(".target")[1].split()[0]

    ampere = mock_gpu | {"MOCK_CUDA_FIRST_GPU": "1"}
    assert target() == "sm_90a"
    assert target(**ampere) == "sm_86"
    assert target(HEDDLE_TARGET="sm_89", **ampere) == "sm_89"
    assert target("--target sm_90", HEDDLE_TARGET="sm_89") == "sm_90a"


def test_standard_input_and_the_number_of_warps(run_heddle, tmp_path):
    source = (tmp_path / "axpy.ttir").read_text()
    assert "ntid 64" in run_heddle("compile - --emit asm --num-warps 2", stdin=source).stdout
    assert run_heddle("compile - --emit asm", 1, stdin="\n  }").stderr.startswith("<stdin>:")


def test_a_cubin_needs_ptxas(run_heddle, tmp_path):
    command = "compile axpy.ttir --emit binary -o axpy.cubin"
    assert "needs ptxas" in run_heddle(command, 1, HEDDLE_PTXAS="").stderr
    assert "cannot run nowhere" in run_heddle(command, 1, HEDDLE_PTXAS="nowhere").stderr
    assert "rejects" in run_heddle(command, 4, HEDDLE_PTXAS="/bin/false").stderr
    assert not (tmp_path / "axpy.cubin").exists()
    run_heddle(command)
    assert (tmp_path / "axpy.cubin").read_bytes().startswith(b"\x7fELF")


def test_explanations_and_dumps(run_heddle, tmp_path):
    command = "compile square.ttir --emit asm"
    assert run_heddle(command).stderr == ""
    explanation = run_heddle(f"{command} --explain").stderr
    assert explanation.startswith("square.ttir:")
    assert run_heddle(command, HEDDLE_EXPLAIN="1", HEDDLE_DUMP="a/b").stderr == explanation
    dumped = sorted(path.name.split(".", 3)[3] for path in (tmp_path / "a/b").iterdir())
    assert dumped == ["input.mlir", "ll", "ptx", "thread.mlir", "tile.mlir"]


@pytest.mark.parametrize("target", ["sm_90a", "gfx942", "ascend910b"])
def test_the_ir_after_a_pass_and_the_times_of_passes(run_heddle, target):
    command = f"compile axpy.ttir --emit asm --target {target}"
    plain = run_heddle(command)
    everything = run_heddle(f"{command} --print-ir-after all")
    assert everything.stdout == plain.stdout
    passes = set(re.findall(r"IR Dump After \S+ \(([\w-]+)\)", everything.stderr))
    assert {"import-triton", "tile-raise-blocks"} <= passes
    named = run_heddle(f"{command} --print-ir-after {','.join(passes)}")
    assert named.stderr == everything.stderr
    two = run_heddle(f"{command} --print-ir-after import-triton --print-ir-after tile-raise-blocks")
    assert "(import-triton)" in two.stderr and "tile.block" in two.stderr
    assert "(cse)" not in two.stderr
    assert "no pass 'raise' runs" in run_heddle(f"{command} --print-ir-after raise", 2).stderr
    times = run_heddle(f"{command} --time-passes").stderr
    assert times.count("Total Execution Time") == 1
    assert "RaiseBlocks" in times and "Machine code" in times


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [("%program, %c128", "%program %c128", "9:"), ("tt.store", "tt.teleport", "24:")],
)
def test_bad_ir_is_located_and_spoils_no_file(run_heddle, tmp_path, old, new, place):
    (tmp_path / "bad.ttir").write_text((tmp_path / "axpy.ttir").read_text().replace(old, new))
    (tmp_path / "out").write_text("earlier")
    before = set(tmp_path.iterdir())
    message = run_heddle("compile bad.ttir --emit asm -o out", 1).stderr
    assert message.startswith(f"bad.ttir:{place}") and ": error: " in message
    assert (tmp_path / "out").read_text() == "earlier"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "subcommand is required"),
        ("compile", 2, "FILE is required"),
        ("compile axpy.ttir --emit prose", 2, "unknown output kind 'prose'"),
        ("compile axpy.ttir --emit asm --target sm_10", 2, "unknown target 'sm_10'"),
        ("compile axpy.ttir --emit asm --target sm_80,sm_86", 2, "takes one target"),
        ("compile axpy.ttir --emit asm --num-warps 3", 2, "--num-warps"),
        ("compile axpy.ttir --emit binary", 2, "needs -o"),
        ("compile axpy.ttir", 2, "--emit library needs -o"),
        ("compile axpy.ttir --emit fatbin --target sm_80,sm_10 -o x", 2, "unknown target"),
        ("compile axpy.ttir --emit asm --target gfx942 --num-warps 32", 1, "at most 16 warps"),
        ("compile absent.mlir --emit asm", 1, "absent.mlir:1:1: error: cannot read"),
        ("compile . --emit asm", 1, "Is a directory"),
        ("compile scale.ptx --emit asm", 1, "compiled already"),
        ("compile axpy.ttir --emit asm -o no/such/folder", 1, "cannot write 'no/such/folder'"),
    ],
)
def test_refusals(run_heddle, arguments, status, message):
    assert message in run_heddle(arguments, status).stderr


def test_a_pipe_is_written_to_and_not_replaced(run_heddle, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    run_heddle("compile axpy.ttir --emit asm -o pipe")
    assert b".entry axpy" in os.read(reader, 1 << 16)
    os.close(reader)


def test_a_crash_is_status_4(root, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    command = [root / "build/bin/heddle", "compile", tmp_path / "pipe", "--emit", "asm"]
    # Opening the pipe waits until the command is reading it.
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process, open(tmp_path / "pipe", "w"):
        process.send_signal(signal.SIGSEGV)
        assert b"a bug" in process.communicate()[1]
    assert process.returncode == 4
