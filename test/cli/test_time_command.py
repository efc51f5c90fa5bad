import json

import pytest

N = 1 << 22
AXPY = f"axpy.ttir --grid {N // 128} --input 2 --input {N}xf32=1 --input {N}xf32=0 --input {N}"
SMALL = "axpy.ttir --grid 2 --input 2 --input 256xf32=1 --input 256xf32=0 --input 256"
MLP = """func.func @main(%x: T, %w: T) -> T {
  %h = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (T, T) -> T
  %y = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0] : (T, T) -> T
  return %y : T
}""".replace("T", "tensor<1024x1024xf16>")
HALVING = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %half = stablehlo.constant dense<0.5> : tensor<f32>
  %y = stablehlo.while(%a = %x) : tensor<f32> cond {
    %more = stablehlo.compare GT, %a, %one : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %b = stablehlo.multiply %a, %half : tensor<f32>
    stablehlo.return %b : tensor<f32>
  }
  return %y : tensor<f32>
}"""


@pytest.fixture
def stats(run_heddle):
    return lambda arguments, **variables: json.loads(
        run_heddle(f"time {arguments} --stats -", **variables).stdout
    )


def test_it_prints_the_estimate_that_it_saves(run_heddle, tmp_path):
    printed = run_heddle(f"time {SMALL} --stats stats.json").stdout
    saved = json.loads((tmp_path / "stats.json").read_text())
    assert saved["bound_by"] == "launch overhead"
    assert printed.startswith(
        f"estimate for h100-sxm: {saved['estimated_us']:.1f} us, bound by launch"
    )


def test_a_gpu_implies_its_target_and_a_file_changes_its_rates(stats, tmp_path):
    (tmp_path / "slow.json").write_text('{"base": "a100", "rates": {"dram_gbs": 100}}')
    slow = stats(f"{AXPY} --gpu slow.json")
    assert (slow["bound_by"], slow["notes"]) == ("memory bandwidth", [])
    assert slow["estimated_us"] == pytest.approx(3 * 4 * N / 100e3, rel=0.05)
    assert stats(f"{SMALL} --target sm_80")["gpu"] == "a100"
    assert stats(SMALL, HEDDLE_GPU="b200")["notes"] == []
    assert "rates are those of a100" in stats(f"{SMALL} --target sm_89")["notes"][0]


def test_a_tensor_program_is_the_sum_of_its_launches(stats, tmp_path):
    (tmp_path / "mlp.mlir").write_text(MLP)
    whole = stats("mlp.mlir --input 1024x1024xf16=1 --input 1024x1024xf16=1")
    first, second = whole["launches"]
    assert whole["estimated_us"] == pytest.approx(first["estimated_us"] + second["estimated_us"])
    # The second finds its operands in L2.
    assert second["dram_bytes"] < first["dram_bytes"] / 2
    assert second["busy"]["tensor cores"] > first["busy"]["tensor cores"] > 0.1


def test_a_loop_that_depends_on_results_takes_its_real_course(stats, tmp_path):
    (tmp_path / "halving.mlir").write_text(HALVING)
    short, long = (stats(f"halving.mlir --input {x}")["estimated_us"] for x in (4, 1e30))
    assert long > short


def test_without_ptxas_it_says_what_it_assumes(stats):
    assert stats(SMALL)["launches"][0]["registers"] > 0
    assert "64 registers" in stats(SMALL, HEDDLE_PTXAS="")["notes"][0]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--gpu h300", 2, "one of a100, b200"),
        ("--gpu absent.json", 1, "absent.json"),
        ("--target gfx942", 2, "no timing model for gfx942"),
        ("--gpu a100 --target sm_90a", 2, "compile it for sm_80"),
        ("--device cuda", 2, "leave out --device"),
        ("-o out", 2, "-o"),
    ],
)
def test_what_cannot_be_estimated_is_refused(run_heddle, options, status, message):
    assert message in run_heddle(f"time {SMALL} {options}", status).stderr
