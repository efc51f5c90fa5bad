"""Files of LLVM IR as they come: what is taken, and how the rest is refused."""

import json

import numpy as np
import pytest
from amd_rig import evaluate, launch, wrap

import heddle

FILL = wrap(
    """%mine = getelementptr float, ptr addrspace(1) %x, i32 %t
  store float %value, ptr addrspace(1) %mine""",
    "ptr addrspace(1) %x, float %value",
)
TRIPLE = 'target triple = "amdgcn-amd-amdhsa"\n'
MFMA = """call <4 x float> @llvm.amdgcn.mfma.f32.16x16x4f32(
    float 1.0, float 1.0, <4 x float> zeroinitializer, i32 {}, i32 0, i32 0)"""


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (FILL, "gfx90a"),
        ("\ufeff" + FILL.replace("\n", "\r\n"), "gfx1201"),
        (FILL.replace(")  {", ') "target-cpu"="gfx950" {'), None),
        ('target triple = "amdgpu9.42-amd-amdhsa"\n' + FILL, None),
    ],
    ids=["plain", "windows", "attribute", "triple"],
)
def test_forms_of_a_file(text, target):
    x = np.zeros(70, np.float32)
    heddle.amdgpu.Kernel(text, target).launch(1, 70, [x, 2.5])
    assert (x == 2.5).all()


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("float f0x3FB8AA3B", np.float32(np.log2(np.e))),
        ("float 1.000000e-01", np.float32(0.1)),
        ("half -inf", np.float16(-np.inf)),
        ("half f0x3C00", np.float16(1)),
        ("half +nan(0x3F)", np.uint16(0x7E3F).view(np.float16)),
        ("double -2.5", np.float64(-2.5)),
    ],
)
def test_floats_as_later_versions_spell_them(constant, expected):
    like = np.full(64, expected)
    assert evaluate(f"%r = freeze {constant}", like).tobytes() == like.tobytes()


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        ("gfx942", "%x = add i32 %t, %nothing", "3:18: error: use of undefined value"),
        ("gfx942", "%x = add i32 %x, 1", r"1:\d+: error: invalid LLVM IR"),
        (
            "gfx942",
            "call i32 @llvm.amdgcn.s.getreg(i32 1)",
            "3:1: .* not support 'llvm.amdgcn.s.getreg'",
        ),
        ("gfx1100", MFMA.format(0), "3:1: error: gfx1100 does not have 'llvm.amdgcn.mfma"),
        ("gfx942", MFMA.format(1), "3:1: .* broadcasts"),
        ("gfx942", 'call void asm "v_nop", ""()', "3:1: .* 'v_nop' in inline assembly"),
        ("gfx942", "call float @__ocml_sin_f32(float 1.0)", "3:1: .* is not defined in this file"),
        ("gfx942", "fadd fp128 poison, poison", "3:1: .* values of type 'fp128'"),
        (
            "gfx1100",
            "call i32 @llvm.amdgcn.mov.dpp(i32 0, i32 322, i32 15, i32 15, i1 0)",
            "no DPP control",
        ),
        ("gfx803", "", "'gfx803' is no AMD target"),
    ],
)
def test_refusals(target, body, message):
    with pytest.raises(heddle.CompileError, match=message):
        launch(body, target, 64, module="declare float @__ocml_sin_f32(float)")


def test_launches_that_the_chip_or_the_kernel_rules_out():
    with pytest.raises(heddle.KernelFault, match="allows at most 128"):
        launch("", threads=256, attributes='"amdgpu-flat-work-group-size"="1,128"')
    uses_lds = wrap(
        "store i8 0, ptr addrspace(3) @big", module="@big = addrspace(3) global [70000 x i8] poison"
    )
    heddle.amdgpu.Kernel(uses_lds, "gfx950").launch(1, 1, [])
    with pytest.raises(heddle.KernelFault, match="gfx942 allows 65536"):
        heddle.amdgpu.Kernel(uses_lds, "gfx942").launch(1, 1, [])
    with pytest.raises(heddle.KernelFault, match="every lane of the warp"):
        launch(MFMA.format(0), threads=32)


def test_the_command(run_heddle, tmp_path):
    (tmp_path / "fill.ll").write_text(TRIPLE + FILL)
    run = "run fill.ll --input 64xf32=0 --input 3"
    run_heddle(f"{run} --target gfx942 --block 64 --check --stats stats.json -o out")
    assert (np.load(tmp_path / "out/arg0.npy") == 3).all()
    assert json.loads((tmp_path / "stats.json").read_text())["global_sectors"] in (8, 9)

    assert "needs a target" in run_heddle(f"{run} --block 64", status=2).stderr
    assert "needs --block" in run_heddle(f"{run} --target gfx942", status=2).stderr
    overrun = run_heddle(f"{run} --target gfx1100 --block 65", status=3)
    assert "fill.ll:5:3: error: out-of-bounds global store" in overrun.stderr
    (tmp_path / "fill.ll").write_text('target triple = "nvptx64-nvidia-cuda"\n' + FILL)
    assert "not for an AMD GPU" in run_heddle(f"{run} --block 64", status=1).stderr
