"""`heddle tune`, and the file that it leaves for the compiler."""

import json
import re

import pytest

MATMUL = """
func.func @main(%a: tensor<64x128xf16>, %b: tensor<128x64xf16>, %c: tensor<64x64xf32>)
    -> tensor<64x64xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<64x128xf16>, tensor<128x64xf16>)
                     outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %0 : tensor<64x64xf32>
}"""
INPUTS = "--input 64x128xf16=random --input 128x64xf16=random --input 64x64xf32=0"


@pytest.fixture
def tune(run_heddle, tmp_path):
    (tmp_path / "matmul.mlir").write_text(MATMUL)

    def run(options, **variables):
        done = run_heddle(f"tune matmul.mlir {INPUTS} -o tuned.json {options}", **variables)
        return json.loads((tmp_path / "tuned.json").read_text()), done.stderr

    return run


def test_the_winner_is_labelled_and_then_used(tune, run_heddle):
    # With one multiprocessor, the small tiles that the compiler would choose are a waste.
    saved, notes = tune("--target sm_80 --sim-sms 1 --candidates 9")
    (kernel,) = saved["kernels"].values()
    assert (saved["version"], kernel["target"], kernel["kind"]) == (1, "sm_80", "matmul")
    assert "not a GPU" in kernel["measured_by"]
    before, after = map(float, re.findall(r"([\d.]+) estimated microseconds", notes))
    assert after < before

    explain = "compile matmul.mlir --emit tile --explain --tuning tuned.json --target"
    winner = "rows={rows},columns={columns},depth={depth}".format(**kernel["strategy"])
    assert re.search(f"{winner}.*from the tuning file", run_heddle(f"{explain} sm_80").stderr)
    assert "tuning file" not in run_heddle(f"{explain} sm_90a").stderr


def test_a_gpu_is_timed_and_its_entries_join_the_others(tune, mock_gpu):
    tune("--target sm_86 --device sim --candidates 1")
    saved, notes = tune("--device cuda --candidates 2", **mock_gpu)
    assert "microseconds" in notes
    assert (
        ["not a GPU" in kernel["measured_by"] for kernel in saved["kernels"].values()].count(False)
        == len(saved["kernels"]) - 1
        == 1
    )


def test_an_entry_that_does_not_fit_is_ignored(tune, run_heddle, tmp_path):
    saved, _ = tune("--device sim --candidates 1")
    next(iter(saved["kernels"].values()))["strategy"]["rows"] = 0
    (tmp_path / "tuned.json").write_text("\ufeff" + json.dumps(saved), newline="\r\n")
    done = run_heddle("compile matmul.mlir --emit tile", HEDDLE_TUNING="tuned.json")
    assert "warning: the tuned strategy rows=0" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"version": 2}', "has version 2"), ("[1", "not a tuning file"), (None, "cannot read")],
)
def test_a_bad_file_is_refused(run_heddle, tmp_path, text, message):
    if text:
        (tmp_path / "bad.json").write_text(text)
    done = run_heddle("compile - --emit tile --tuning bad.json", status=1, stdin=MATMUL)
    assert re.match(f"bad.json:1:1: error: .*{message}", done.stderr)
