import json

import ml_dtypes
import numpy as np
import pytest

SCALE = "run scale.ptx --block 32"
AXPY = "run axpy.ttir --input 2"


def test_a_triton_kernel_from_files_to_files(run_heddle, tmp_path):
    x = np.arange(208, dtype=np.float32).reshape(13, 16)
    np.save(tmp_path / "x=1.npy", x)
    done = run_heddle(
        "run --input -3 --input x=1.npy --input 208xf32=1e-5 --input 192 --grid 2 axpy.ttir "
        "-o new/folder --stats stats.json"
    )
    assert done.stderr == "note: running sm_90a code on the simulator\n"
    folder = tmp_path / "new/folder"
    assert sorted(path.name for path in folder.iterdir()) == ["arg1.npy", "arg2.npy"]
    np.testing.assert_array_equal(np.load(folder / "arg1.npy"), x, strict=True)
    expected = np.float32(1e-5) - 3 * np.where(x < 192, x, 0).ravel()
    np.testing.assert_array_equal(np.load(folder / "arg2.npy"), expected, strict=True)

    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats.pop("warp_instructions") > 0
    assert stats == {
        "launches": 1,
        "global_sectors": 3 * 192 * 4 // 32,
        "copy_engine_bytes": 0,
        "shared_bank_conflicts": 0,
        "matrix_flops": 0,
        "peak_device_bytes": 2 * 208 * 4,
    }


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.uint16])
def test_a_gpu_func_takes_shapes_and_both_forms_of_bf16(run_heddle, tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.arange(12).reshape(3, 4).astype(ml_dtypes.bfloat16).view(dtype))
    run_heddle("run rows.mlir --entry last_row --block 4 --input a.npy --input 4xf32=0 -o .")
    assert np.load(tmp_path / "arg1.npy").tolist() == [8, 9, 10, 11]
    assert np.load(tmp_path / "arg0.npy").dtype == np.load(tmp_path / "a.npy").dtype


def test_booleans_and_narrow_integers(run_heddle):
    command = (
        "run rows.mlir --entry choose --block 1 --input 1xi16=0 --input {} --input -7 --input 9"
    )
    assert (
        run_heddle(command.format("true")).stdout == "arg0: 1xi16  min -7  max -7  mean -7  [-7]\n"
    )
    assert run_heddle(command.format("0")).stdout.endswith("[9]\n")


def test_ptx_parameters_get_the_bits_of_their_numbers(run_heddle, tmp_path):
    inputs = f"--input 4xui64=0 --input -1 --input 1.5 --input {2**64 - 2} --input -inf"
    run_heddle(f"run - --block 1 {inputs} -o .", stdin=(tmp_path / "echo.ptx").read_text())
    assert np.load(tmp_path / "arg0.npy").tolist() == [0xFFFF, 0x3FC00000, 2**64 - 2, 0xFFF << 52]


@pytest.mark.parametrize("form", ["plain", "transposed", "big-endian", "version 2"])
def test_every_way_that_numpy_saves_an_array(run_heddle, tmp_path, form):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    saved = {"transposed": np.asfortranarray(x), "big-endian": x.astype(">f4")}.get(form, x)
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, saved, (2, 0) if form == "version 2" else None)
    run_heddle(f"{SCALE} --input x.npy --input 5 --input -1 -o .")
    np.testing.assert_array_equal(
        np.load(tmp_path / "arg0.npy"), np.where(x < 5, -x, x), strict=True
    )


def test_random_data_is_seeded_and_fills_its_range(run_heddle, tmp_path):
    def draw():
        run_heddle(f"{AXPY} --input 4096xf32=random --input 4096xf32=random --input 0 -o .")
        return np.load(tmp_path / "arg1.npy"), np.load(tmp_path / "arg2.npy")

    x, y = draw()
    assert -1 <= x.min() < -0.99 and 0.99 < x.max() <= 1
    assert (x != y).any()
    np.testing.assert_array_equal(draw(), (x, y))


def test_empty_arrays_and_grids(run_heddle, tmp_path):
    run_heddle(f"{SCALE} --input 0x3xf32=random --input 0 --input 1 -o .")
    assert np.load(tmp_path / "arg0.npy").shape == (0, 3)
    assert run_heddle(f"{SCALE} --grid 0 --input f32=4 --input 1 --input 2").stdout.endswith(
        "[4]\n"
    )


@pytest.mark.parametrize(
    ("x", "n", "line", "message"),
    [
        ("16xf16=0", "16", 4, "argument 1 must be an array of f32, but --input is '16xf16=0'"),
        ("doubles.npy", "16", 4, "an array of f64"),
        ("7", "16", 4, "must be an array"),
        ("absent.npy", "16", 4, "cannot read 'absent.npy'"),
        ("axpy.ttir", "16", 4, "is not a .npy file"),
        ("cut.npy", "16", 4, "is truncated"),
        ("words.npy", "16", 4, "something other than"),
        ("16xfloat=0", "16", 4, "of the form 128x64xf16=random"),
        ("16xf32=noise", "16", 4, "'random' or a number"),
        (f"{2**62}x4xf32=0", "16", 4, "fits in memory"),
        ("16xf32=0", "15", 6, "argument 3 must be a multiple of 16, but is 15"),
        ("16xf32=0", "16.0", 6, "a number that fits i32"),
        ("16xf32=0", str(2**32), 6, "a number that fits i32"),
        ("16xf32=0", "1xi32=0", 6, "a number of type i32"),
        ("16xf32=0", "16 --input 1", 3, "each of its 4 parameters, but got 5"),
    ],
)
def test_a_wrong_input_is_located_at_its_parameter(run_heddle, tmp_path, x, n, line, message):
    np.save(tmp_path / "doubles.npy", np.zeros(16))
    np.save(tmp_path / "words.npy", np.array(["one"]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "doubles.npy").read_bytes()[:-1])
    done = run_heddle(f"{AXPY} --input {x} --input 16xf32=0 --input {n} --device sim -o out", 1)
    assert done.stderr.startswith(f"axpy.ttir:{line}:") and message in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        (f"{AXPY} --input 16xf32=0 --input 32xf32=0 --input 32", "axpy.ttir:19:"),
        (f"{SCALE} --input 16xf32=0 --input 17 --input 1", "scale.ptx:28:"),
    ],
)
def test_an_access_out_of_bounds_is_located(run_heddle, tmp_path, arguments, place):
    done = run_heddle(f"{arguments} --device sim -o out --stats stats.json", 3)
    assert done.stderr.startswith(place)
    assert not (tmp_path / "out").exists() and not (tmp_path / "stats.json").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run scale.ptx", 2, "needs --block"),
        (f"{SCALE} --grid 1,2,3,4", 2, "expected X[,Y[,Z]]"),
        (f"{SCALE} --grid -1", 2, "expected X[,Y[,Z]]"),
        (f"{SCALE} --device cuda --stats s", 2, "--stats needs the simulator"),
        (f"{SCALE} --device abacus", 2, "unknown device 'abacus'"),
        (f"{SCALE} --device cuda", 1, "cuDeviceGet failed"),
        (f"{SCALE} --device hip", 1, "hipInit failed"),
        (f"{SCALE} --suppress scatter,typo", 2, "there is no warning named 'typo'"),
        (f"{SCALE} --timeout -1", 2, "--timeout"),
        (f"{SCALE} --sim-sms 2 --device cuda", 2, "--sim-sms needs the simulator"),
        (f"{SCALE} --entry other", 1, "scale.ptx:1:1: error: there is no function 'other'"),
        ("run rows.mlir", 1, "the program has last_row, choose"),
        ("run rows.mlir --entry last_row --input 2x4xbf16=0 --input 4xf32=0", 2, "needs a block"),
        ("run rows.mlir --entry last_row --input 2x5xbf16=0 --input 4xf32=0", 1, "must be 4"),
        ("run rows.mlir --entry last_row --input 8xbf16=0 --input 4xf32=0", 1, "must have rank 2"),
        (f"{AXPY} --input 4xf32=0 --input 4xf32=0 --input 0 --block 64", 1, "128 along x, not 64"),
    ],
)
def test_refusals(run_heddle, arguments, status, message):
    assert message in run_heddle(arguments, status).stderr


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ("", {}, ["sm_90a code on the Mock GPU 90", "load cubin"]),
        ("", {"HEDDLE_PTXAS": ""}, ["Mock GPU 90", "load ptx"]),
        ("", {"MOCK_CUDA_FIRST_GPU": "1"}, ["sm_86 code on the Mock GPU 86"]),
        ("", {"MOCK_CUDA_FIRST_GPU": "2"}, ["sm_90a code on the simulator"]),
        ("", {"HEDDLE_DEVICE": "sim"}, ["on the simulator"]),
        ("--target sm_100", {}, ["sm_100a code on the simulator"]),
        ("--shared 60000", {}, ["allow 60000 shared bytes"]),
    ],
)
def test_auto_takes_a_gpu_that_matches(run_heddle, mock_gpu, options, variables, expected):
    inputs = "--input 16xf32=3 --input 16xf32=1 --input 16"
    done = run_heddle(f"{AXPY} {inputs} {options}", **mock_gpu | variables)
    assert "arg2: 16xf32  min 7  max 7" in done.stdout
    for text in expected:
        assert text in done.stderr


def test_a_fault_on_a_gpu_is_status_3(run_heddle, mock_gpu):
    done = run_heddle(f"{SCALE} --input 16xf32=0 --input 17 --input 1", 3, **mock_gpu)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in done.stderr


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_ftz_flushes_subnormals(run_heddle, tmp_path, target):
    inputs = "--input 2 --input 256xf32=1e-40 --input 256xf32=0 --input 256 --grid 2"
    for option, expected in [("", 2 * np.float32(1e-40)), ("--ftz", 0)]:
        run_heddle(f"run axpy.ttir --target {target} {option} {inputs} -o out")
        assert (np.load(tmp_path / "out/arg2.npy") == expected).all()


def test_a_launch_that_falls_back_says_why_and_explains_its_variant(run_heddle, tmp_path):
    (tmp_path / "wrapped.ttir").write_text("""
      tt.func public @wrapped(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
        %one = arith.constant 1 : i64
        %rows = arith.constant 4 : i32
        %pitch = arith.constant 32 : i64
        %zero = arith.constant 0 : i32
        %d = tt.make_tensor_descriptor %x, [%rows, %n], [%pitch, %one] : <f32>, <tensor<4x32xf32>>
        %v = arith.constant dense<2.0> : tensor<4x32xf32>
        tt.descriptor_store %d[%zero, %zero], %v
          : !tt.tensordesc<tensor<4x32xf32>>, tensor<4x32xf32>
        tt.return
      }""")
    for width, falls_back in [(28, False), (27, True)]:
        done = run_heddle(f"run wrapped.ttir --input 4x32xf32=0 --input {width} --explain -o out")
        assert np.load(tmp_path / "out/arg0.npy").sum() == 2 * 4 * width
        assert ("takes the variant 'wrapped_ragged'" in done.stderr) == falls_back
        assert ("warning: this launch takes a slower variant" in done.stderr) == falls_back
