"""The escape hatch: functions in MLIR or LLVM IR that a kernel's threads call."""

import runpy

import pytest
import torch
import triton
import triton.language as tl

import heddle
from heddle.triton import ThreadFunction

pytestmark = pytest.mark.triton_versions


def test_example(run_either, root):
    example = runpy.run_path(root / "examples/thread_functions.py")
    x, edges = torch.randn(2048), torch.randn(256).sort().values
    buckets, steps = torch.full((2048,), -1).int(), torch.full((2048,), 99).char()
    run_either(example["bucket_kernel"], (2,), x, edges, buckets, steps, 1024)
    fours = torch.bucketize(x, edges, right=True).view(-1, 4)
    assert buckets.tolist() == fours.flatten().tolist()
    assert (
        steps.tolist() == fours.diff(prepend=0 * fours[:, :1]).clamp(-128, 127).flatten().tolist()
    )


@triton.jit
def apply(x, out, F: tl.constexpr, SIZE: tl.constexpr):
    tl.store(out + tl.arange(0, SIZE), F(tl.load(x + tl.arange(0, SIZE))))


def scaled(factor):
    return ThreadFunction(
        f"""func.func @f(%x: f32) -> f32 {{
          %factor = arith.constant {factor} : f32
          %sine = math.sin %x : f32
          %y = arith.mulf %sine, %factor : f32
          return %y : f32
        }}""",
        returns=tl.float32,
    )


@pytest.mark.parametrize("size", [8, 1024])
def test_the_source_is_part_of_the_kernel_s_key(run_either, size):
    x, out = torch.randn(size), torch.full((size,), torch.nan)
    for factor in (2.0, 3.0):
        run_either(apply, (1,), x, out, scaled(factor), size)
        torch.testing.assert_close(out, x.sin() * factor)


@triton.jit
def both(x, out, F: tl.constexpr, G: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(out + at, F(G(F(tl.load(x + at)))))


def test_two_sources_may_use_one_name(run):
    x, out = torch.randn(64), torch.full((64,), torch.nan)
    run(both, (1,), x, out, scaled(2.0), scaled(3.0))
    torch.testing.assert_close(out, 2 * (3 * (2 * x.sin()).sin()).sin())


SPLIT = """\ufeffdefine internal i32 @number() {\r
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()\r
  ret i32 %thread\r
}\r
define {<2 x half>, <2 x i32>} @split(<2 x half> %x, ptr %count, i32 %step) {\r
  %old = atomicrmw add ptr %count, i32 %step monotonic\r
  %swapped = shufflevector <2 x half> %x, <2 x half> poison, <2 x i32> <i32 1, i32 0>\r
  %thread = call i32 @number()\r
  %low = insertelement <2 x i32> poison, i32 %thread, i32 0\r
  %threads = insertelement <2 x i32> %low, i32 %thread, i32 1\r
  %first = insertvalue {<2 x half>, <2 x i32>} poison, <2 x half> %swapped, 0\r
  %all = insertvalue {<2 x half>, <2 x i32>} %first, <2 x i32> %threads, 1\r
  ret {<2 x half>, <2 x i32>} %all\r
}\r
"""


@triton.jit
def in_pairs(x, threads, count, F: tl.constexpr):
    at = tl.arange(0, 16)[:, None] * 32 + tl.arange(0, 32)[None, :]
    swapped, owners = F(tl.load(x + at), count, 3)
    tl.store(x + at, swapped)
    tl.store(threads + at, owners + tl.load(count))


def test_a_file_with_vectors_a_pointer_and_two_results(run, tmp_path):
    path = tmp_path / "split.ll"
    path.write_bytes(SPLIT.encode())
    x, threads, count = (
        torch.randn(256, 2).half(),
        torch.full((512,), -1).int(),
        torch.zeros(1).int(),
    )
    expected = x.flip(1)
    run(in_pairs, (1,), x, threads, count, ThreadFunction(path, returns=[tl.float16, tl.int32]))
    assert torch.equal(x, expected)
    assert threads.tolist() == [i // 2 % 128 + 3 * 256 for i in range(512)]


def rotation(barrier):
    return ThreadFunction(
        f"""func.func @rotate(%tile: memref<128xf32, #gpu.address_space<workgroup>>) {{
          %thread = gpu.thread_id x
          %next = affine.apply affine_map<(i) -> ((i + 33) mod 128)>(%thread)
          %x = memref.load %tile[%next] : memref<128xf32, #gpu.address_space<workgroup>>
          {barrier}
          memref.store %x, %tile[%thread] : memref<128xf32, #gpu.address_space<workgroup>>
          return
        }}""",
        "rotate",
        shared=[0],
    )


def test_a_shared_tile_comes_back_changed(run_either):
    warps = 128 // triton.runtime.driver.active.get_current_target().warp_size
    x, out = torch.randn(128), torch.full((128,), torch.nan)
    run_either(apply, (1,), x, out, rotation("gpu.barrier"), 128, num_warps=warps)
    assert torch.equal(out, x.roll(-33))


def test_a_race_in_the_function_is_reported_at_its_line(run):
    with pytest.raises(heddle.KernelFault, match=r"<rotate>:[46]:\d+: error: shared-memory race"):
        run(apply, (1,), torch.randn(128), torch.zeros(128), rotation(""), 128)


IDENTITY = "func.func @f(%x: {0}) -> {0} {{ return %x : {0} }}"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (
            "func.func @f(%x: f32) -> f32 {\n return %y : f32 }",
            {},
            r">:2:9: error: use of undeclared",
        ),
        ("define float @f(float %x) {\n ret i32 0 }", {}, r">:2:6: error: value doesn't match"),
        (IDENTITY.format("i32"), {}, "has 'i32' for argument 0, which cannot take tensor<128xf32>"),
        (IDENTITY.format("vector<256xf32>"), {}, "cannot take tensor<128xf32>"),
        (IDENTITY.format("f32"), {"name": "g"}, "defines no function 'g'"),
        (IDENTITY.format("f32"), {"returns": tl.float16}, "returns 'f32', which cannot give"),
        (IDENTITY.format("f32") + "func.func @g() { return }", {}, "has 2 public functions"),
        (
            "func.func @f(%x: f32, %y: f32) -> f32 { return %x : f32 }",
            {},
            "takes 2 arguments, not 1",
        ),
        (
            "func.func @f(%x: memref<128xf32, 3>) { return }",
            {"returns": tl.int32},
            "not what `returns` and `shared` say",
        ),
    ],
)
def test_mistakes_name_the_call(run, source, options, message):
    function = ThreadFunction(source, **{"returns": tl.float32} | options)
    with pytest.raises(heddle.CompileError, match=message) as caught:
        run(apply, (1,), torch.randn(128), torch.zeros(128), function, 128)
    assert f"test_thread_functions.py:{apply.fn.__code__.co_firstlineno + 2}:" in str(caught.value)
