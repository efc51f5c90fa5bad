"""What is malformed or unsupported gets an error that names its place, and never a crash."""

import random
import re
import subprocess

import pytest

import heddle

TYPES = "!v = tensor<4xf32>  !m = tensor<4x4xf32>  !i = tensor<4xi32>  !s = tensor<f32>"
REFUSED = {
    "stablehlo.fft %m, type = RFFT, length = [4] : (!m) -> !v": "has elements of complex<f32>",
    "stablehlo.custom_call @qr(%m) : (!m) -> !v": "calls 'qr', which Heddle does not have",
    "stablehlo.add %v : !v": "has 1 operands, but needs 2",
    "stablehlo.add %v, %i : (!v, !i) -> !v": "mixes elements of f32 and i32",
    "stablehlo.add %v, %m : (!v, !m) -> !v": r"mismatched shapes \(4\) and \(4, 4\)",
    "stablehlo.not %v : !v": "is not defined on f32",
    "stablehlo.compare UP, %v, %v : (!v, !v) -> !v": "unknown comparison direction",
    "stablehlo.transpose %m, dims = [1, 1] : (!m) -> !v": "needs distinct permutation below 2",
    "stablehlo.reshape %m : (!m) -> !v": r"cannot reshape \(4, 4\) to \(4\)",
    "stablehlo.slice %v [2:6] : (!v) -> !v": r"slice of shape \(4\) at \(2\) that leaves shape",
    "stablehlo.iota : !v": "values for 'iota_dimension'",
    "stablehlo.iota dim 0 : !v": "expected",
    '"stablehlo.iota"() : () -> !v': "values for 'iota_dimension'",
    '"stablehlo.sort"(%v) : (!v) -> !v': "lacks a region",
    "stablehlo.convert %i : (!i) -> tensor<4xcomplex<f16>>": "tensors of .*complex.* not supported",
    "stablehlo.convert %i : (!i) -> tensor<4xi3>": "tensors of .*i3.* are not supported",
    "func.call @main(%v, %m, %i) : (!v, !m, !i) -> !v": "is recursive",
}


@pytest.mark.parametrize("line", REFUSED)
def test_a_refusal_is_located(line):
    text = f"""{TYPES}
    func.func @main(%v: !v, %m: !m, %i: !i) -> !v {{
      %r = {line}
      return %v : !v
    }}"""
    with pytest.raises(heddle.CompileError, match=rf":3:\d+: error: .*{REFUSED[line]}"):
        heddle.emit(text, "tile", "sm_90a")


@pytest.mark.parametrize("op", ["stablehlo.shift_right_logical", "chlo.mulhi"])
def test_a_formula_for_integers_never_sees_a_float(op):
    text = f"""{TYPES}  !narrow = tensor<4xf8E4M3FN>
    func.func @main(%x: !narrow, %i: !i) -> !narrow {{
      %r = {op} %x, %i : (!narrow, !i) -> !narrow
      return %r : !narrow
    }}"""
    with pytest.raises(heddle.CompileError, match="mixes elements of f8E4M3FN and i32"):
        heddle.emit(text, "tile", "sm_90a")


def test_a_transform_that_is_too_long_builds_no_tables():
    length = 2**57
    text = f"""!real = tensor<1x2x{length}xf32>
    !spectrum = tensor<1x2x{length // 2 + 1}xcomplex<f32>>
    func.func @main(%x: !real) -> !spectrum {{
      %r = stablehlo.fft %x, type = RFFT, length = [{length}] : (!real) -> !spectrum
      return %r : !spectrum
    }}"""
    with pytest.raises(heddle.CompileError, match="too many elements"):
        heddle.emit(text, "tile", "sm_90a")


def test_a_combiner_cannot_capture_an_array():
    text = f"""{TYPES}
    func.func @main(%v: !v, %s: !s) -> !s {{
      %r = stablehlo.reduce(%v init: %s) across dimensions = [0] : (!v, !s) -> !s
        reducer(%a: !s, %b: !s) {{ stablehlo.return %s : !s }}
      return %r : !s
    }}"""
    with pytest.raises(heddle.CompileError, match="uses only its arguments and constants"):
        heddle.emit(text, "tile", "sm_90a")


def test_only_elementwise_functions_take_unranked_tensors():
    text = """func.func @main(%x: tensor<*xf32>) -> index {
      %rank = tensor.rank %x : tensor<*xf32>
      return %rank : index
    }"""
    with pytest.raises(heddle.CompileError, match=r":2:\d+: error: .*needs ranked tensors"):
        heddle.emit(text, "tile", "sm_90a")


def mutate(text, rng):
    """Swaps one number, value, op or type for another of its kind."""
    kind = rng.choice([r"(?<=[\[ ])-?\d+(?=[,\]> ])", r"%\w+", r"stablehlo\.\w+", r"tensor<.*?>"])
    old, new = rng.choices(list(re.finditer(kind, text)), k=2)
    if old[0].startswith("tensor"):
        return text.replace(old[0], new[0])
    return text[: old.start()] + new[0] + text[old.end() :]


@pytest.mark.parametrize("name", ["attention", "conv_block", "embed_symbolic"])
def test_damaged_programs_are_refused_or_valid(root, name):
    text, rng = (root / f"bench/programs/{name}.mlir").read_text(), random.Random(0)
    done = subprocess.run(
        [root / "build/bin/heddle-opt", "--split-input-file", "--import-tensors"],
        input="\n// -----\n".join(mutate(text, rng) for _ in range(300)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert "error: 'stablehlo." in done.stderr
    assert not re.search(r"error: '(arith|array|linalg|tensor)\.", done.stderr)
