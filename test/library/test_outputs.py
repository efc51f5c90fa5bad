"""What `heddle compile` and `heddle.triton.export` write."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import triton
import triton.language as tl

import heddle

AXPY = "--input 2 --input 256xf32=3 --input 256xf32=1 --input 256 --grid 2"


@pytest.mark.parametrize(
    ("kind", "name"), [("library", "libaxpy.so"), ("object", "axpy.o"), ("fatbin", "axpy.fatbin")]
)
def test_the_same_input_gives_the_same_bytes(run_heddle, tmp_path, kind, name):
    amd = "" if kind == "fatbin" else "gfx942,"
    for folder, targets in [("one", f"{amd}sm_80,sm_90a"), ("two", f"sm_90,{amd}sm_80,sm_80")]:
        (tmp_path / folder).mkdir()
        run_heddle(f"compile axpy.ttir --emit {kind} --target {targets} -o {folder}/{name}")
    one, two = ({f.name: f.read_bytes() for f in (tmp_path / x).iterdir()} for x in ("one", "two"))
    assert one == two
    assert set(one) == ({name} if kind == "fatbin" else {name, "axpy.h"})


def test_run_takes_a_library_and_picks_its_target(run_heddle, mock_gpu):
    run_heddle("compile axpy.ttir --target sm_90a -o libaxpy.so", **mock_gpu)
    for option, target in [("", "sm_90a"), ("--target sm_89", "sm_89")]:
        done = run_heddle(f"run libaxpy.so {AXPY} {option}")
        assert f"running {target} code" in done.stderr and "min 7  max 7" in done.stdout
    assert "mock: load cubin" in run_heddle(f"run libaxpy.so {AXPY}", **mock_gpu).stderr
    refused = run_heddle(f"run libaxpy.so {AXPY} --target sm_80", 1)
    assert "has code for sm_89, sm_90a, not sm_80" in refused.stderr


def test_an_amd_gpu_takes_the_code_for_its_own_chip(run_heddle, mock_amd_gpu, tmp_path):
    run_heddle("compile axpy.ttir --target sm_80,gfx942,gfx1100 -o libaxpy.so")
    for chip in ("gfx942", "gfx1100"):
        done = run_heddle(f"run libaxpy.so {AXPY}", **mock_amd_gpu(chip, tmp_path / "libaxpy.so"))
        assert f"{chip} code on the Mock {chip}" in done.stderr and "min 7  max 7" in done.stdout
    refused = run_heddle(f"run libaxpy.so {AXPY} --device hip", 1, **mock_amd_gpu("gfx950"))
    assert "gfx950" in refused.stderr
    refused = run_heddle("compile axpy.ttir --emit fatbin --target sm_80,gfx942 -o fat", 1)
    assert "only code for NVIDIA" in refused.stderr


def test_other_binaries_and_a_missing_compiler_are_refused(run_heddle, tmp_path):
    run_heddle("compile axpy.ttir --emit binary -o axpy.cubin")
    assert "not a library from" in run_heddle("run axpy.cubin", 1).stderr
    (tmp_path / "cut.so").write_bytes((tmp_path / "axpy.cubin").read_bytes()[:100])
    assert "damaged" in run_heddle("run cut.so", 1).stderr
    assert "set CC" in run_heddle("compile axpy.ttir -o liba.so", 1, CC="no-such-cc").stderr
    assert not list(tmp_path.glob("*a.[sh]*"))


def test_nvidias_tools_read_a_fat_binary(run_heddle, call, tmp_path):
    run_heddle("compile axpy.ttir --emit fatbin --target sm_80,sm_90a -o axpy.fatbin")
    dump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    for option, suffix in [("-lelf", "cubin"), ("-lptx", "ptx")]:
        listed = call(dump, option, tmp_path / "axpy.fatbin")
        assert re.findall(rf"(sm_\w+)\.{suffix}", listed) == ["sm_80", "sm_90a"]
    assert call(dump, "-ptx", tmp_path / "axpy.fatbin").count(".entry axpy") == 2


@pytest.mark.parametrize(
    ("file", "function"),
    [("3 é*x\"'$(y),z", r"a*/ \22b\0A??/"), ("static", "assert"), ("size", "t"), ("m", "load")],
)
def test_odd_names_give_a_valid_header(run_heddle, call, root, tmp_path, file, function):
    text = (tmp_path / "axpy.ttir").read_text().replace("@axpy", f'@"{function}"')
    (tmp_path / "odd.ttir").write_text(re.sub(r"(%a: f32)", r'\1 loc("new*/")', text))
    run_heddle(f"compile odd.ttir --target sm_80 -o {shlex.quote(f'lib{file}.so')}")
    header = tmp_path / f"{file}.h"
    for language in (["-xc", "-std=c99"], ["-xc++"]):
        call("cc", *language, "-fsyntax-only", "-pedantic", "-Werror", f"-I{root}/runtime", header)
    exported = call("nm", "-D", "--defined-only", "-j", tmp_path / f"lib{file}.so").split()
    assert sorted(exported) == sorted(re.findall(r"HeddleStatus (\w+)\(", header.read_text()))
    assert len(exported) == 2
    assert "min 7  max 7" in run_heddle(f"run {shlex.quote(f'lib{file}.so')} {AXPY}").stdout


@triton.jit
def gather(x, y, n, stride, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + offsets, tl.load(x + offsets * stride, offsets < n) * factor, offsets < n)


def export_gather(path, grid):
    x = heddle.triton.from_numpy(np.zeros(16, "f"))
    heddle.triton.export(gather, path, [(x, x, 1024, 1, 2.0)], grid, "sm_80", BLOCK=512)


def test_an_exported_kernel_has_its_grid_and_its_variants(run_heddle, tmp_path):
    export_gather(tmp_path / "libk.so", lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),))
    assert "grid" not in (tmp_path / "k.h").read_text()
    x = np.random.default_rng(0).random(4096, "f")
    np.save(tmp_path / "x.npy", x)
    work = {}
    for n, stride in [(1024, 1), (1023, 1), (1024, 3)]:
        inputs = " --input ".join(["", "x.npy", "1024xf32=-1", str(n), str(stride), "2"])
        run_heddle(f"run libk.so {inputs} -o out --stats stats.json")
        expected = np.r_[2 * x[::stride][:n], [-1] * (1024 - n)]
        np.testing.assert_array_equal(np.load(tmp_path / "out/arg1.npy"), expected)
        stats = (tmp_path / "stats.json").read_text()
        work[n, stride] = int(re.findall(r'"warp_instructions": (\d+)', stats)[0])
    assert work[1024, 1] < min(work[1023, 1], work[1024, 3])


def test_a_grid_that_cannot_be_traced_is_left_to_the_caller(tmp_path):
    with pytest.raises(heddle.CompileError, match="cannot compare"):
        export_gather(tmp_path / "libk.so", lambda meta: (min(meta["n"], 4),))
    export_gather(tmp_path / "libk.so", None)
    assert "gridX" in (tmp_path / "k.h").read_text()


COMPLEX_PROGRAM = r"""
#include "spectrum.h"
#include <complex.h>
#include <stdio.h>

int main(void) {
  HeddleContext context = HEDDLE_CONTEXT_INIT;
  HeddleDevice *device;
  HeddleProgram *program;
  PART complex numbers[4] = {1, 2 * I, 3, 4 - I};
  int64_t shape[] = {4}, resultShape[1];
  uint64_t address;
  if (heddleOpenSimulator(&context, 1, &device) || spectrum_load(&context, device, &program) ||
      heddleAllocate(&context, device, sizeof numbers, &address) ||
      heddleCopyIn(&context, device, address, numbers, sizeof numbers))
    return 1;
  DLTensor x = {(void *)address, {kDLCPU, 0}, 1, {kDLComplex, 16 * sizeof(PART), 1}, shape};
  DLTensor y = {.ndim = 1, .shape = resultShape};
  if (spectrum_main(&context, program, &x, &y) ||
      heddleCopyOut(&context, device, numbers, (uint64_t)y.data, sizeof numbers))
    return 2;
  for (int i = 0; i < y.shape[0] && y.dtype.code == kDLComplex; ++i)
    printf("%g%+gj\n", creal(numbers[i]), cimag(numbers[i]));
}
"""


@pytest.mark.parametrize(("element", "part"), [("f32", "float"), ("f64", "double")])
def test_c_passes_complex_numbers(prefix, call, tmp_path, element, part):
    text = f"""!z = tensor<4xcomplex<{element}>>
    func.func @main(%x: !z) -> !z {{
      %y = stablehlo.fft %x, type = FFT, length = [4] : (!z) -> !z
      return %y : !z
    }}"""
    heddle.export(text, tmp_path / "libspectrum.so", "sm_80")
    (tmp_path / "main.c").write_text(COMPLEX_PROGRAM)
    flags = call(
        "pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/heddle-runtime.pc"
    ).split()
    flags += [f"-DPART={part}", f"-L{tmp_path}", "-lspectrum", "-lheddle_simulator", "-lm"]
    call("cc", tmp_path / "main.c", "-Wl,--no-as-needed", *flags, "-o", tmp_path / "main")
    output = call(tmp_path / "main", LD_LIBRARY_PATH=f"{prefix}/lib:{tmp_path}")
    assert list(map(complex, output.split())) == list(np.fft.fft([1, 2j, 3, 4 - 1j]))
