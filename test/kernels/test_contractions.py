"""`vector.contract` in a hand-written kernel."""

import json

import numpy as np
import pytest
from ml_dtypes import bfloat16

DTYPES = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32, "i8": np.int8, "i32": np.int32}


def contract(b_map="(k, n)"):
    maps = ", ".join(f"affine_map<(m, n, k) -> {part}>" for part in ("(m, k)", b_map, "(m, n)"))
    kinds = '["parallel", "parallel", "reduction"]'
    return f"vector.contract {{indexing_maps = [{maps}], iterator_types = {kinds}}}"


def matmul(factor, total, m, n, k, share=32):
    """Each `share` threads add to a tile of C, whose edges may lie outside the arrays."""
    return f"""!a = vector<{m}x{k}x{factor}>  !b = vector<{k}x{n}x{factor}>
    !c = vector<{m}x{n}x{total}>  !in = memref<?x?x{factor}>  !out = memref<?x?x{total}>
    gpu.module @kernels {{ gpu.func @f(%a: !in, %b: !in, %c: !out) kernel {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %step = arith.constant {k} : index
      %pad = arith.constant {"0" if factor == "i8" else "0.0"} : {factor}
      %none = arith.constant {"0" if factor == "i8" else "0.0"} : {total}
      %thread = gpu.thread_id x
      %block = gpu.block_id x
      %row = affine.apply affine_map<(t) -> (t floordiv {share} * {m})>(%thread)
      %column = affine.apply affine_map<(b) -> (b * {n})>(%block)
      %depth = memref.dim %a, %c1 : !in
      %first = vector.transfer_read %c[%row, %column], %none : !out, !c
      %sum = scf.for %k = %c0 to %depth step %step iter_args(%total = %first) -> !c {{
        %x = vector.transfer_read %a[%row, %k], %pad : !in, !a
        %y = vector.transfer_read %b[%k, %column], %pad : !in, !b
        %next = {contract()} %x, %y, %total : !a, !b into !c
        scf.yield %next : !c
      }}
      vector.transfer_write %sum, %c[%row, %column] : !c, !out
      gpu.return
    }} }}"""


@pytest.fixture
def launch(run_heddle, tmp_path):
    """Gives the last array, the flops of matrix instructions, and the messages."""

    def run(text, arrays, options):
        (tmp_path / "f.mlir").write_text(text)
        for number, array in enumerate(arrays):
            np.save(tmp_path / f"{number}", array)
        inputs = " ".join(f"--input {number}.npy" for number in range(len(arrays)))
        done = run_heddle(f"run f.mlir {inputs} {options} --check --stats stats.json -o out")
        flops = json.loads((tmp_path / "stats.json").read_text())["matrix_flops"]
        return np.load(tmp_path / f"out/arg{len(arrays) - 1}.npy"), flops, done.stderr

    return run


def operands(factor, total, m, n, k):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-3, 4, shape) for shape in [(m, k), (k, n), (m, n)])
    return [a.astype(DTYPES[factor]), b.astype(DTYPES[factor]), c.astype(DTYPES[total])], a @ b + c


@pytest.mark.parametrize("tile", [(16, 8, 16), (32, 16, 32), (19, 11, 5)])
@pytest.mark.parametrize(
    ("factor", "total"),
    [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("i8", "i32"), ("f32", "f32")],
)
def test_a_warp_multiplies_on_matrix_instructions(launch, factor, total, tile):
    m, n, k = 2 * tile[0] - 3, 3 * tile[1] - 1, 45
    arrays, expected = operands(factor, total, m, n, k)
    options = "--block 64 --grid 3 --allow-tf32"
    result, flops, messages = launch(matmul(factor, total, *tile), arrays, options)
    np.testing.assert_array_equal(result, expected)
    assert flops >= 2 * m * n * k
    assert "warning" not in messages


@pytest.mark.parametrize(
    ("factor", "share", "reason"), [("f16", 1, "differ between the lanes"), ("f32", 32, "tf32")]
)
def test_other_products_stay_with_their_threads(launch, factor, share, reason):
    arrays, expected = operands(factor, "f32", 64 // share - 1, 3, 9)
    text = matmul(factor, "f32", 2, 3, 2, share)
    result, flops, messages = launch(text, arrays, f"--block {32 // share}")
    np.testing.assert_array_equal(result, expected)
    assert flops == 0
    assert reason in messages


def test_a_product_feeds_another_in_registers(launch):
    read = "vector.transfer_read {}[%c0, %c0], %pad {{in_bounds = [true, true]}} : !in, !h"
    text = f"""!h = vector<16x16xf16>  !f = vector<16x16xf32>  !in = memref<16x16xf16>
    gpu.module @kernels {{ gpu.func @f(%a: !in, %b: !in, %c: memref<16x16xf32>) kernel
        attributes {{known_block_size = array<i32: 32, 1, 1>}} {{
      %c0 = arith.constant 0 : index
      %pad = arith.constant 0.0 : f16
      %zero = arith.constant dense<0.0> : !f
      %x = {read.format("%a")}
      %y = {read.format("%b")}
      %wx = arith.extf %x : !h to !f
      %wy = arith.extf %y : !h to !f
      %s = {contract("(n, k)")} %wx, %wy, %zero : !f, !f into !f
      %positive = arith.maximumf %s, %zero : !f
      %p = arith.truncf %positive : !f to !h
      %t = vector.transpose %x, [1, 0] : !h to !h
      %r = {contract()} %p, %t, %wy : !h, !h into !f
      vector.transfer_write %r, %c[%c0, %c0] : !f, memref<16x16xf32>
      gpu.return
    }} }}"""
    (a, b, c), _ = operands("f16", "f32", 16, 16, 16)
    result, flops, _ = launch(text, [a, b, c], "--target sm_80")
    a, b = a.astype(int), b.astype(int)
    np.testing.assert_array_equal(result, np.maximum(a @ b.T, 0) @ a.T + b)
    assert flops == 2 * 2 * 16**3


@pytest.mark.parametrize(("target", "lanes"), [("gfx942", 64), ("gfx1100", 32), ("gfx1201", 32)])
@pytest.mark.parametrize("tile", [(32, 32, 16), (19, 11, 5)])
@pytest.mark.parametrize(("factor", "total"), [("f16", "f32"), ("bf16", "f32"), ("i8", "i32")])
def test_a_wave_multiplies_on_mfma_or_wmma(launch, run_heddle, factor, total, tile, target, lanes):
    m, n, k = 2 * tile[0] - 3, 3 * tile[1] - 1, 45
    arrays, expected = operands(factor, total, m, n, k)
    options = f"--target {target} --block {2 * lanes} --grid 3"
    result, flops, messages = launch(matmul(factor, total, *tile, lanes), arrays, options)
    np.testing.assert_array_equal(result, expected)
    assert flops >= 2 * m * n * k
    assert "warning" not in messages
    run_heddle(f"compile f.mlir --target {target} --emit binary -o binary")
