"""The parts of `make bench-production`, on code of our own: nothing is downloaded."""

import json
import subprocess
import sys

import packages
import pytest
import resources
import torch
from assembly import BARRIER, SYNCHRONOUS, Assembly, count
from capture import capture

import heddle

PACKAGE = {
    "__init__.py": "import missing_dependency\n",
    "helpers.py": """
import missing_dependency
import triton

if _is_hip:
    FACTOR = missing_dependency.factor()
else:
    FACTOR = triton.language.constexpr(3)

@triton.jit
def scale(x):
    return x * FACTOR
""",
    "ops.py": """
import torch
from missing_dependency import tl, triton, tuner
from .helpers import *

@tuner(missing_dependency.configurations())
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def kernel(x, EVEN: tl.constexpr, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, scale(tl.load(x + i, i < n)), i < n)

def wrapper(x: missing_dependency.Tensor):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y=torch.zeros_like(x), n=len(x))
    return missing_dependency.finish()
""",
}

# The second loop's latch comes before its header, and a wait inside it is a loop too.
PTX = """
.entry k() {
    .loc 1 3 0
    ld.global.b32 %r1, [%rd1];
$FILL:
    .loc 1 5 0
    @%p1 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r2], [%rd2];
    bar.sync 0;
    @%p1 bra $FILL;
    bra.uni $HEAD;
$LATCH:
    .loc 1 7 0
    @%p2 ld.global.nc.v4.b32 { %r3, %r4, %r5, %r6 }, [%rd3]; // bar.sync
    bar.warp.sync -1;
$HEAD:
    { wait: mbarrier.try_wait.shared::cta.b64 p, [%r7], 0; @!p bra wait; }
    barrier.sync 1, 128;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f1}, %rd4, %rd5;
    @%p3 bra $LATCH;
    .loc 1 9 0
    cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd2], [%r2];
    ret;
}
.file 1 "/somewhere/k.py"
"""


def test_a_launch_comes_from_a_package_that_cannot_be_imported(tmp_path, monkeypatch):
    (tmp_path / "sample").mkdir()
    for name, text in PACKAGE.items():
        (tmp_path / "sample" / name).write_text(text)
    monkeypatch.setenv(packages.FOLDER_VARIABLE, str(tmp_path))
    x, wrapper = torch.arange(100.0), packages.module("sample.ops").wrapper

    launch = capture(lambda: wrapper(x), BLOCK=64, num_warps=2).expect("y", lambda: 3 * x, 0)
    assert (launch.grid, launch.args[1], launch.constants) == ((2,), False, {"BLOCK": 64})
    assert launch.options == {"num_warps": 2}
    assert launch.outputs[0].isnan().all()
    with heddle.triton.activate("sm_90a", "sim"):
        launch.run()
    launch.check()
    assert tmp_path / "sample/helpers.py" in packages.files_read
    assert tmp_path / "sample/__init__.py" not in packages.files_read
    with pytest.raises(FileNotFoundError, match=r"run bench/production/fetch\.py"):
        packages.table("sample/absent.json")


def test_loops_and_loads_are_read_from_assembly():
    assembly = Assembly(PTX)
    assert assembly.loads() == {"k.py:3": ["ld"], "k.py:5": ["TMA"], "k.py:7": ["ld"]}
    [loop] = assembly.main_loops()
    assert [each.place for each in loop if each.way] == ["k.py:7"]
    assert (count(SYNCHRONOUS, loop), count(BARRIER, loop)) == (1, 1)


@pytest.mark.parametrize(
    ("registers", "warps", "shared_bytes", "blocks"),
    [(32, 4, 0, 16), (168, 4, 0, 3), (169, 4, 0, 2), (64, 4, 115712, 2), (64, 4, 115713, 1)],
)
def test_blocks_on_a_multiprocessor(registers, warps, shared_bytes, blocks):
    assert resources.blocks_per_multiprocessor("sm_90a", registers, warps, shared_bytes) == blocks


def test_the_report_has_both_compilers_figures(root, tmp_path):
    path, name = tmp_path / "figures.json", "fp8_block_matmul"
    options = ["--only", name, "--repeats", "1", "--json", path]
    printed = subprocess.check_output(
        [sys.executable, root / "bench/production/report.py", *options], text=True
    )

    figures = json.loads(path.read_text())
    for target in ("sm_90a", "gfx942"):
        ours, stock = figures[target][name]
        assert f"{ours['warp_instructions']:,} / {stock['warp_instructions']:,}" in printed
        assert f" {ours['warp_instructions'] / stock['warp_instructions']:.2f} |" in printed
        assert min(stock["barriers"], stock["blocks"], ours["blocks"], len(ours["loads"])) > 0
    ours, stock = figures["sm_90a"][name]
    assert ours["producer"] and ["TMA"] in ours["loads"].values()
    assert not stock["producer"] and ["cp.async"] in stock["loads"].values()
    # Stock Triton has no fp8 on sm_80, which must not end the run.
    ours, stock = figures["sm_80"][name]
    assert "error" not in ours and "fp8" in stock["error"]
    assert f"{name} fails under stock" in printed
