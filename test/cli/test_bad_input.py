"""Files as users really save them, files that are damaged or too large, and bugs in Heddle."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import heddle

SCALE = """func.func @main(%x: tensor<*xi16>) -> tensor<*xi16> {
  %y = stablehlo.add %x, %x : tensor<*xi16>
  return %y : tensor<*xi16>
}"""
LINALG = """func.func @main(%a: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %b = linalg.matmul ins(%a, %a : tensor<4x4xf32>, tensor<4x4xf32>)
                     outs(%a : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %b : tensor<4x4xf32>
}"""
INPUTS = {
    "axpy.ttir": "--input 2 --input 128xf32=random --input 128xf32=1 --input 112",
    "softmax.mlir": "--input 32x1000xf32=random",
    "linalg.mlir": "--input 4x4xf32=random",
    "collectives.mlir": "--input 64xf32=random --input 3x64xf32=0",
}
# NVPTX has no instruction for this, and LLVM gives up with a fatal error.
CRASHING = """gpu.module @kernels {
  gpu.func @kernel(%p: !llvm.ptr, %x: i32) kernel {
    %y = llvm.call_intrinsic "llvm.x86.sse42.crc32.32.32"(%x, %x) : (i32, i32) -> i32
    llvm.store %y, %p : i32, !llvm.ptr
    gpu.return
  }
}"""


@pytest.fixture
def saved(root, tmp_path, run_heddle):
    """Gives one of `INPUTS`, as heddle-opt writes it with these flags."""
    (tmp_path / "linalg.mlir").write_text(LINALG)
    (tmp_path / "softmax.mlir").write_bytes((root / "bench/programs/softmax.mlir").read_bytes())

    def save(name, *flags):
        if not flags:
            return (tmp_path / name).read_bytes()
        return subprocess.check_output([root / "build/bin/heddle-opt", tmp_path / name, *flags])

    return save


@pytest.mark.parametrize("name", INPUTS)
def test_mlir_gives_the_same_result_however_it_was_saved(run_heddle, tmp_path, saved, name):
    forms = [
        b"\xef\xbb\xbf" + saved(name).replace(b"\n", b"\r\n"),
        saved(name, "--mlir-print-debuginfo"),
        saved(name, "--mlir-print-debuginfo", "--mlir-print-op-generic").replace(b"\n", b"\r\n"),
        *([saved(name, "--emit-bytecode")] if name != "softmax.mlir" else []),
    ]
    clean = run_heddle(f"run {name} {INPUTS[name]}").stdout
    for form in forms:
        (tmp_path / "form").write_bytes(form)
        assert run_heddle(f"run form {INPUTS[name]}").stdout == clean != ""


def test_python_takes_bytecode_too(tmp_path, saved):
    (tmp_path / "form").write_bytes(bytecode := saved("linalg.mlir", "--emit-bytecode"))
    a = np.arange(16, dtype=np.float32).reshape(4, 4)
    for source in (tmp_path / "form", bytecode, "\ufeff" + LINALG.replace("\n", "\r\n")):
        np.testing.assert_array_equal(heddle.compile(source, device="sim")(a), a @ a + a)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (2, 3, 4)])
@pytest.mark.parametrize(("dtype", "order"), [("<i2", "F"), (">i2", "C"), (">i2", "F")])
def test_an_array_gives_the_same_result_however_it_was_saved(
    run_heddle, tmp_path, shape, dtype, order
):
    x = np.random.default_rng(0).integers(-999, 999, shape, np.int16)
    np.save(tmp_path / "x", np.array(x, dtype, order=order))
    run_heddle("run - --input x.npy -o .", stdin=SCALE)
    np.testing.assert_array_equal(np.load(tmp_path / "result0.npy"), x + x, strict=True)


@pytest.mark.parametrize("flags", [(), ("--emit-bytecode",)])
def test_truncated_mlir(tmp_path, saved, flags):
    whole = saved("linalg.mlir", *flags)
    for length in range(whole.index(b"{") + 1 if not flags else 4, len(whole) - 1):
        with pytest.raises(heddle.CompileError, match=r"truncated.*copy.* again") as caught:
            heddle.emit(whole[:length], "tile")
        assert caught.type is heddle.CompileError


def test_files_of_the_wrong_kind(run_heddle, tmp_path):
    import jax

    exported = jax.export.export(jax.jit(jax.numpy.sin))(np.ones(3, np.float32))
    (tmp_path / "portable").write_bytes(exported.mlir_module_serialized)
    (tmp_path / "wide").write_text(LINALG, "utf-16")
    message = run_heddle("compile portable --emit asm", 1).stderr
    assert re.match(r"portable:1:1: error: the command cannot read StableHLO.*as text", message)
    assert "UTF-16; save it as UTF-8" in run_heddle("compile wide --emit asm", 1).stderr


def test_arrays_that_do_not_fit(run_heddle, tmp_path):
    def message(status):
        return run_heddle("run - --input x.npy", status, stdin=LINALG).stderr

    np.save(path := tmp_path / "x.npy", np.ones((4, 4)))
    assert re.search("must be an array of f32.* of f64; convert it", message(1))
    np.save(path, np.ones((4, 5), np.float32))
    assert re.search("must have the shape 4x4, but has 4x5; .*compile", message(3))
    whole = path.read_bytes()
    for length in (0, 5, 40, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert re.search("'x.npy' is truncated.*copy it again", message(1))
    with path.open("wb") as file:
        np.savez(file, np.ones(3))
    assert ".npz archive; save each array" in message(1)


@pytest.mark.parametrize(
    ("op", "types"),
    [
        (
            "linalg.batch_matmul ins(%a, %a : !a, !a) outs(%b : !b) -> !b",
            ["tensor<2x2x2xvector<2xf32>>", "tensor<2x2x2xf32>"],
        ),
        (
            "nvgpu.ldmatrix %a[%b, %b] {numTiles = 4 : i32, transpose = false}"
            " : !a -> vector<4x2xindex>",
            ["memref<8x8xf16, 3>", "index"],
        ),
        (
            "nvgpu.device_async_copy %a[%b], %a[%b], 1 : !a to !a",
            ["memref<8xi0, 3>", "index"],
        ),
        (
            "linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%a : !a) outs(%b : !b)",
            ["tensor<2xi32>", "tensor<2xi32>"],
        ),
        ("arith.addi %a, %b {n = array<index: 1>} : !a", ["i32", "i32"]),
        ("affine.apply affine_map<(x) -> (" + "- " * 3000000 + "x)>(%a)", ["index", "index"]),
    ],
    ids=range(6),
)
def test_ops_that_crash_upstream_are_refused_at_their_line(op, types):
    source = "!a = {}\n!b = {}\nfunc.func @main(%a: !a, %b: !b) {{\n  %c = {}\n  return\n}}"
    with pytest.raises(heddle.CompileError, match=r":4:\d+: error: ") as caught:
        heddle.emit(source.format(*types, op), "asm")
    assert caught.type is heddle.CompileError


def calls(depth, each):
    """Functions that each call the next that many times."""
    head = "tt.func {} @f{}() {{\n"
    body = "tt.call @f{}() : () -> ()\n" * each
    functions = [
        head.format("private" if n else "public", n) + body.format(*[n + 1] * each) * (n < depth)
        for n in range(depth + 1)
    ]
    return "".join(function + "tt.return\n}\n" for function in functions)


@pytest.fixture
def run_capped(root, tmp_path):
    """With 1.5 GiB of address space and 20 seconds of processor time. It must be refused."""

    def run(*arguments, source=""):
        (tmp_path / "source").write_text(source)
        command = ["prlimit", f"--as={3 << 29}", "--cpu=20", root / "build/bin/heddle", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1, done.stderr[:1000]
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("module {\n" * 100000, "source:257:8: error: brackets nest more than 256 deep"),
        ("#a = " + "[" * 100000, "brackets nest more than 256 deep"),
        ("!a = " + "tuple<" * 100000, "brackets nest more than 256 deep"),
        (calls(5000, 1), "calls nest more than 256 deep"),
        (calls(60, 2), "more than 1000000 operations"),
        (
            "tt.func public @f() { %a = arith.constant dense<0> : tensor<4096x4096xi8> tt.return }",
            "at most 1048576 elements",
        ),
    ],
    ids=["regions", "attributes", "types", "calls", "inlining", "tile"],
)
def test_a_program_past_a_limit(run_capped, source, message):
    assert message in run_capped("compile", "source", "--emit=asm", source=source)


def test_a_file_past_the_limit(run_capped, tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "larger than the limit of 1073741824" in run_capped("compile", "huge", "--emit=asm")
    assert re.search("limit|out of memory", run_capped("compile", "/dev/zero", "--emit=asm"))


def test_arrays_past_the_limit(run_capped):
    assert "fits in memory" in run_capped("run", "source", f"--input={2**42}xi16=0", source=SCALE)
    for extent, message in [(2**22, "this machine has"), (2**15, "out of memory")]:
        result = f"tensor<{extent}x{extent}xi16>"
        source = f"""func.func @main(%x: tensor<i16>) -> {result} {{
          %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<i16>) -> {result}
          return %y : {result} }}"""
        assert message in run_capped("run", "source", "--device=sim", "--input=1", source=source)


def test_a_crash_of_the_compiler_leaves_a_reproducer(run_heddle, tmp_path, root):
    command = "compile - --emit asm --target sm_86 -o out"
    message = run_heddle(command, 4, stdin=CRASHING, TMPDIR=str(tmp_path)).stderr
    folder = Path(re.search("reproducer in (.*)", message)[1])
    assert (folder / "input.mlir").read_text() == CRASHING and not (tmp_path / "out").exists()
    variables = {"PATH": f"{root}/build/bin:{os.environ['PATH']}", "TMPDIR": tmp_path}
    again = subprocess.run(["sh", folder / "run.sh"], env=variables, capture_output=True, text=True)
    assert again.returncode == 4 and "the compiler crashed" in again.stderr


def test_python_outlives_a_fatal_error_of_llvm(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for _ in range(2):
        with pytest.raises(heddle.InternalError, match="reproducer in"):
            heddle.emit(CRASHING, "asm", "sm_80")
    assert heddle.compile(SCALE, device="sim")(np.array([4], np.int16)) == 8


WATCHING = """
import ctypes, signal, sys, threading, heddle

def handlers():
    actions = [(ctypes.c_void_p * 32)() for _ in range(32)]
    for number, action in enumerate(actions):
        ctypes.CDLL(None).sigaction(number, None, action)
    return tuple(action[0] for action in actions)

def work():
    for target in ("sm_90a", "gfx942"):
        heddle.emit(open(sys.argv[1]).read(), "binary", target)
    heddle.compile(sys.argv[2], device="sim")

signal.alarm(1000)
seen, thread = {handlers()}, threading.Thread(target=work)
thread.start()
while thread.is_alive():
    seen.add(handlers())
assert len(seen | {handlers()}) == 1 and signal.alarm(0) > 0
"""


def test_the_library_leaves_signals_alone(root, tmp_path):
    command = [sys.executable, "-c", WATCHING, root / "test/inputs/axpy.ttir", SCALE]
    variables = os.environ | {"HEDDLE_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_crash_elsewhere_leaves_the_command(root, tmp_path):
    os.mkfifo(pipe := tmp_path / "it's a pipe")
    command = [root / "build/bin/heddle", "compile", pipe, "--emit=tile"]
    with (
        subprocess.Popen(
            command, env={"TMPDIR": tmp_path}, stderr=subprocess.PIPE, text=True
        ) as process,
        pipe.open("w"),
    ):
        process.send_signal(signal.SIGSEGV)
        message = process.communicate()[1]
    assert process.returncode == 4
    pipe.unlink()
    pipe.write_text(LINALG)
    assert b"plan.launch" in subprocess.check_output(
        ["sh", re.search("reproducer (.*)", message)[1]]
    )
