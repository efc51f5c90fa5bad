"""Functions of `scf.parallel` loops on memrefs."""

import json

import numpy as np
import pytest

import heddle

START = """!m = memref<?x?xf32>
func.func @f(%x: !m, %y: !m, %scale: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %rows = memref.dim %x, %c0 : !m
  %columns = memref.dim %x, %c1 : !m
  %last = arith.subi %columns, %c1 : index
  %t = memref.alloc(%rows, %columns) : !m
"""
ROWS = "scf.parallel (%i) = (%c0) to (%rows) step (%c1)"
COLUMNS = "scf.parallel (%j) = (%c0) to (%columns) step (%c1)"
BOTH = "scf.parallel (%i, %j) = (%c0, %c0) to (%rows, %columns) step (%c1, %c1)"
SCALE = """{
  %v = memref.load %x[%i, %j] : !m
  %w = arith.mulf %v, %scale : f32
  memref.store %w, %t[%i, %j] : !m
}"""
COPY = "{ %v = memref.load %t[%i, %j] : !m  memref.store %v, %y[%i, %j] : !m }"
MIRROR = """{
  %k = arith.subi %last, %j : index
  %v = memref.load %t[%i, %k] : !m
  memref.store %v, %y[%i, %j] : !m
}"""
SUM = """%total = scf.parallel (%j) = (%c0) to (%columns) step (%c1) init(%scale) -> f32 {
  %v = memref.load %x[%i, %j] : !m
  scf.reduce(%v : f32) { ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    scf.reduce.return %s : f32
  }
}"""
FILL = "{ memref.store %total, %y[%i, %j] : !m }"
ADD = "linalg.add ins(%x, %y : !m, !m) outs(%y : !m)"

# For each: its body, y from x and the old y, and its launches.
PROGRAMS = {
    "inner loops that fuse": (f"{ROWS} {{ {COLUMNS} {SCALE} {COLUMNS} {COPY} }}", "3 * x", 1),
    "inner loops that meet": (
        f"{ROWS} {{ {COLUMNS} {SCALE} {COLUMNS} {MIRROR} }}",
        "3 * x[:, ::-1]",
        1,
    ),
    "nests that fuse": (f"{BOTH} {SCALE} {BOTH} {COPY}", "3 * x", 1),
    "nests that cannot": (f"{BOTH} {SCALE} {BOTH} {MIRROR}", "3 * x[:, ::-1]", 2),
    "an inner reduction": (f"{ROWS} {{ {SUM} {COLUMNS} {FILL} }}", "3 + x.sum(1)[:, None]", 1),
    "a value between launches": (
        f"{SUM.replace('%i,', '%c0,')} {BOTH} {FILL}",
        "3 + x[0].sum()",
        2,
    ),
    "a loop on the host": (f"scf.for %n = %c0 to %c2 step %c1 {{ {ADD} }}", "y + 2 * x", 2),
    "steps": (
        f"""scf.parallel (%i, %j) = (%c0, %c1) to (%rows, %columns) step (%c1, %c2)
            {COPY.replace("%t", "%x")}""",
        "np.where(np.arange(x.shape[1]) % 2, x, y)",
        1,
    ),
}


@pytest.mark.parametrize("shape", [(5, 301), (131, 2)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_loops(run_heddle, tmp_path, name, shape):
    body, formula, launches = PROGRAMS[name]
    (tmp_path / "f.mlir").write_text(f"{START}{body}\nmemref.dealloc %t : !m\nreturn }}")
    x, y = np.random.default_rng(0).integers(-9, 9, (2, *shape)).astype(np.float32)
    np.save(tmp_path / "x", x)
    np.save(tmp_path / "y", y)
    run_heddle("run f.mlir --input x.npy --input y.npy --input 3 --check --stats stats.json -o out")
    expected = np.broadcast_to(eval(formula), shape)
    np.testing.assert_array_equal(np.load(tmp_path / "out/arg1.npy"), expected)
    assert json.loads((tmp_path / "stats.json").read_text())["launches"] == launches


def test_python_takes_no_function_that_writes_its_arguments():
    with pytest.raises(heddle.CompileError, match="one that writes its arguments"):
        heddle.compile(f"{START}{ADD}\nreturn }}", "sm_80", "sim")


def test_empty_loops_and_wrong_shapes(run_heddle, tmp_path):
    text = f"{START}{BOTH} {SCALE} {BOTH} {MIRROR} return }}"
    (tmp_path / "f.mlir").write_text(text.replace("?x?", "?x4").replace(", %columns) :", ") :"))
    run_heddle("run f.mlir --input 0x4xf32=0 --input 0x4xf32=0 --input 3 --check")
    done = run_heddle("run f.mlir --input 2x5xf32=0 --input 2x4xf32=0 --input 3", status=3)
    assert "must have the shape ?x4, but has 2x5" in done.stderr
