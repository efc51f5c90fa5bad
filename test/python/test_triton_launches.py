"""How a launch's arguments and options reach a kernel."""

from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle

pytestmark = pytest.mark.triton_versions


@pytest.fixture(autouse=True)
def _simulator():
    with heddle.triton.activate("sm_80", "sim"):
        yield


@triton.jit
def put(out, value):
    tl.store(out, value)


@triton.jit
def double(x, BLOCK: tl.constexpr):
    at = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, (tl.load(at).to(tl.float32) * 2).to(x.dtype.element_ty))


@pytest.mark.parametrize("value", [0, 1, -5, 2**31, -(2**40), 2**64 - 1, True, False, 0.375])
def test_python_scalars(value):
    dtype = {bool: np.bool_, float: np.float32}.get(
        type(value), np.uint64 if value > 0 else np.int64
    )
    out = heddle.triton.from_numpy(np.full(1, not value, dtype))
    put[(1,)](out, value)
    assert out.item() == value


def test_annotated_scalars():
    @triton.jit
    def put_all(
        out, a: tl.int8, b: tl.uint16, c: tl.int1, d: tl.float16, e: tl.bfloat16, f: tl.float64
    ):
        values = (a, b, c, d, e, f)
        for i in tl.static_range(6):
            tl.store(out + i, values[i].to(tl.float64))

    out = torch.zeros(6, dtype=torch.float64)
    put_all[(1,)](out, -128, 65535, True, 0.1, 0.1, 0.1)
    assert out.tolist() == [-128, 65535, 1, np.float16(0.1), ml_dtypes.bfloat16(0.1), 0.1]
    with pytest.raises(heddle.KernelFault, match="must be i8, but is 300"):
        put_all[(1,)](out, 300, 65535, True, 0.1, 0.1, 0.1)


def test_tuples_none_and_constants_among_the_arguments():
    @triton.jit
    def mix(nothing, SIZES: tl.constexpr, nested, pair, last=7):
        tl.static_assert(nothing is None)
        tl.store(nested[1][0], nested[0] + nested[1][1] + nested[2] + SIZES[1] + last)
        tl.store(pair.out, pair.value)

    first, second = torch.zeros(1, dtype=torch.int32), torch.zeros(1)
    pair = namedtuple("Pair", ["value", "out"])(2.5, second)
    mix[(1,)](None, (8, 9000), (1, (first, 20), 300), pair=pair)
    assert (first.item(), second.item()) == (9328, 2.5)


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", float("nan"))])
def test_a_descriptor_made_on_the_host(padding, fill):
    @triton.jit
    def corner(source, out, row):
        block = source.load([row, 0])
        tl.store(out + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8), block + source.shape[0])

    x, out = torch.arange(60.0).reshape(5, 12)[:, :6], torch.zeros(4, 8)
    corner[(1,)](TensorDescriptor.from_tensor(x, [4, 8], padding), out, 2)
    expected = torch.nn.functional.pad(x[2:], (0, 2, 0, 1), value=fill) + 5
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_numpy_arrays(dtype):
    x = np.arange(8).astype(dtype)
    double[(2,)](heddle.triton.from_numpy(x), 4)
    assert x.tolist() == list(range(0, 16, 2))


def test_a_reinterpreted_tensor():
    x = torch.ones(4, dtype=torch.float16)
    double[(1,)](triton.reinterpret(x.view(torch.int16), tl.float16), 4)
    assert x.tolist() == [2] * 4


def test_a_fault_names_the_python_line():
    whole = torch.ones(9)
    double[(2,)](whole[1:2], 4)
    assert whole.tolist() == [1] + [2] * 8
    line = double.fn.__code__.co_firstlineno + 3
    with pytest.raises(heddle.KernelFault, match=rf"test_triton_launches.py:{line}:\d+: error"):
        double[(3,)](whole[1:2], 4)


def test_a_compiled_kernel_holds_its_arguments_to_their_specialisation():
    x = torch.ones(8)
    compiled = double.warmup(x, 4, grid=(1,))
    compiled[(1, 1, 1)](x, 4)
    assert x.tolist() == [2] * 4 + [1] * 4
    with pytest.raises(heddle.KernelFault, match="aligned to 16 bytes"):
        compiled[(1, 1, 1)](x[1:], 4)


def test_an_empty_grid_and_the_launch_hooks():
    names, hooks = [], triton.knobs.runtime.launch_enter_hook
    hooks.add(hook := lambda metadata: names.append(metadata.get()["name"]))
    double[(0,)](torch.ones(0), 4)
    hooks.remove(hook)
    assert names == ["double"]


def test_options_that_are_honoured():
    @triton.jit
    def fused(x):
        tl.store(x, tl.load(x) * tl.load(x + 1) + tl.load(x + 2))

    def ptx(**options):
        return fused.warmup(torch.float32, grid=(1,), **options).asm["ptx"]

    assert "ntid 256" in ptx(num_warps=8, num_stages=0)
    assert ".maxnreg 40" in ptx(maxnreg=40)
    assert "fma.rn" in ptx(enable_fp_fusion=True)
    assert "mul.rn" in ptx(enable_fp_fusion=False)
    assert ptx(waves_per_eu=2, matrix_instr_nonkdim=16, kpack=2, num_ctas=2) == ptx()


@pytest.mark.parametrize(
    "option",
    [
        {"num_ctas": 3},
        {"num_warps": 3},
        {"maxnreg": -1},
        {"warp_size": 64},
        {"ptx_options": "-O0"},
        {"arch": "sm_86"},
        {"extern_libs": {"mine": "mine.bc"}},
    ],
)
def test_options_that_are_refused(option):
    with pytest.raises(heddle.CompileError, match="error: "):
        double[(1,)](torch.ones(4), 4, **option)


@pytest.mark.parametrize("flushes", [False, True])
def test_math_flushes_subnormals_unless_told_not_to(flushes):
    @triton.jit
    def power(x):
        tl.store(x, tl.exp2(tl.load(x)))

    x = torch.tensor([-130.0])
    power[(1,)](x, enable_reflect_ftz=flushes)
    assert x.item() == (0 if flushes else 2.0**-130)


@pytest.mark.parametrize(
    ("target", "warp_size", "keys", "instruction"),
    [
        ("sm_80", 32, ("cubin", "sass"), "LDG"),
        ("gfx942", 64, ("hsaco", "amdgcn"), "s_endpgm"),
        ("gfx1100", 32, ("hsaco", "amdgcn"), "s_endpgm"),
    ],
)
def test_each_vendors_final_code_is_made_on_demand(target, warp_size, keys, instruction):
    with heddle.triton.activate(target, "sim"):
        asm = double[(1,)](torch.ones(4), 4).asm
        assert triton.runtime.driver.active.get_current_target().warp_size == warp_size
    assert not set(keys) & set(asm)
    assert asm[keys[0]].startswith(b"\x7fELF")
    assert instruction in asm[keys[1]]
    with pytest.raises(KeyError):
        asm["hsaco" if "cubin" in keys else "cubin"]


def test_a_cooperative_grid_goes_to_the_driver_as_one(run_python, mock_gpu):
    script = """
import numpy as np, triton, triton.language as tl, heddle
@triton.jit
def count(x):
    tl.atomic_add(x, 1)
heddle.triton.activate("sm_90a", "cuda")
x = heddle.triton.from_numpy(np.zeros(1, np.int32))
count[(3,)](x)
count[(4,)](x, launch_cooperative_grid=True)
try:
    count[(10**6,)](x, launch_cooperative_grid=True)
except heddle.KernelFault as fault:
    print(x[0], fault)
"""
    done = run_python(script, **mock_gpu)
    assert done.stderr.count("keep all blocks resident") == 1
    assert done.stdout.startswith("7 error: cuLaunchCooperativeKernel")


def test_the_autotuner_skips_what_is_refused_and_takes_the_best_estimate():
    configs = [
        triton.Config({"BLOCK": 256}, num_warps=64),
        triton.Config({"BLOCK": 4}),
        triton.Config({"BLOCK": 256}),
    ]
    tuned = triton.autotune(configs, key=[], restore_value=["x"])(double)
    x = torch.ones(256)
    tuned[lambda meta: (256 // meta["BLOCK"],)](x)
    assert tuned.best_config is configs[2]
    assert x.tolist() == [2] * 256


def test_do_bench_runs():
    x = torch.zeros(4)
    assert triton.testing.do_bench(lambda: double[(1,)](x, 4), warmup=0, rep=0) > 0


def test_a_warning_comes_from_the_cache_too():
    from workloads import WORKLOADS

    launch = WORKLOADS["matmul_128x128"](False, "cpu")
    for _ in range(2):
        kernel = triton.jit(launch.kernel.fn)
        with pytest.warns(heddle.CompileWarning, match="stages"):
            kernel.warmup(*launch.args, grid=(1,), **launch.constants, num_stages=9)


@triton.jit
def plain_product(a, b, c, pitch, K):
    r = tl.arange(0, 128)
    acc = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 128):
        x = tl.load(a + r[:, None] * pitch + k + r[None, :])
        acc = tl.dot(x, tl.load(b + (k + r[:, None]) * 128 + r[None, :]), acc)
    tl.store(c + r[:, None] * 128 + r[None, :], acc)


def test_a_kernel_describes_the_variant_of_its_latest_launch():
    a, b, c = torch.ones(128, 272).half(), torch.ones(256, 128).half(), torch.zeros(128, 128)
    with (
        heddle.triton.activate("sm_90a", "sim"),
        pytest.warns(heddle.CompileWarning, match="16"),
    ):
        for pitch, takes_tma in [(264, True), (259, False), (264, True)]:
            heddle.simulator.reset_counters()
            kernel = plain_product[(1,)](a, b, c, pitch, 256)
            assert (heddle.simulator.counters()["copy_engine_bytes"] > 0) == takes_tma
            assert ("cp.async.bulk" in kernel.asm["ptx"]) == takes_tma
            assert ("tile.producer" in kernel.asm["tile"]) == takes_tma
            assert ("one producer" in kernel.metadata.explanation) == takes_tma
            assert f"tile.shared_bytes = {kernel.metadata.shared} " in kernel.asm["tile"]
