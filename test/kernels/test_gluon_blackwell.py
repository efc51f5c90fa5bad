"""Gluon's tensor memory, tcgen05, TMA gathers and scatters, and cluster launch control."""

import numpy
import pytest
import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import (
    TensorMemoryLayout,
    allocate_tensor_memory,
    mbarrier,
    tcgen05_commit,
    tcgen05_mma,
    tma,
)
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import heddle

pytestmark = pytest.mark.filterwarnings("error::heddle.CompileWarning")


@pytest.fixture
def run(runner_for):
    return runner_for("sm_100")


def poisoned(*shape, dtype=torch.float32):
    return torch.full(shape, 12345).to(dtype)


@gluon.jit
def places(M: gl.constexpr, N: gl.constexpr, L: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, L))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, L))[None, :]


@gluon.jit
def places_of(memory, VARIANT: gl.constexpr = "32x32b"):
    return places(memory.shape[0], memory.shape[1], memory.get_reg_layout(instr_variant=VARIANT))


@gluon.jit
def fetch(x, M: gl.constexpr, N: gl.constexpr):
    return gl.load(x + places(M, N, gl.BlockedLayout([1, 4], [8, 4], [gl.num_warps(), 1], [1, 0])))


@gluon.jit
def staged(x, M: gl.constexpr, N: gl.constexpr, SWIZZLE: gl.constexpr, PADS: gl.constexpr = False):
    bits: gl.constexpr = x.dtype.element_ty.primitive_bitwidth
    layout: gl.constexpr = gl.NVMMASharedLayout(SWIZZLE, bits, fp4_padded=PADS)
    return gl.allocate_shared_memory(x.dtype.element_ty, [M, N], layout, fetch(x, M, N))


@gluon.jit
def new_mbarrier():
    made = mbarrier.allocate_mbarrier()
    mbarrier.init(made, 1)
    return made


@gluon.jit
def swap_halves(x, out, stage, M: gl.constexpr, L: gl.constexpr, VARIANT: gl.constexpr):
    ring = allocate_tensor_memory(x.dtype.element_ty, [2, M, 128], L)
    whole = ring.index(stage)
    at = places_of(whole)
    whole.store(gl.load(x + at))
    ring.index(1 - stage).store(gl.zeros_like(at).to(whole.dtype))
    for half in gl.static_range(2):
        part = whole.slice(64 * half, 64)
        to = places_of(part, VARIANT)
        gl.store(out + to // 64 * 128 + to % 64 + 64 * (1 - half), part.load(to.type.layout))


@pytest.mark.parametrize(
    ("rows", "block", "stride", "dtype", "variant", "warps"),
    [
        (128, (128, 128), 1, torch.float32, "32x32b", 4),
        (256, (128, 64), 1, torch.float32, "16x256b", 8),
        (64, (64, 64), 1, torch.float32, "32x32b", 4),
        (128, (64, 128), 1, torch.float16, "16x128b", 4),
        (128, (128, 128), 2, torch.float16, "16x64b", 8),
    ],
)
def test_stages_and_slices(run, rows, block, stride, dtype, variant, warps):
    x, out = torch.randn(rows, 128).to(dtype), poisoned(rows, 128, dtype=dtype)
    layout = TensorMemoryLayout(block, stride)
    run(swap_halves, (1,), x, out, 0, rows, layout, variant, num_warps=warps)
    assert torch.equal(out, x.roll(64, 1))


@gluon.jit
def pairs_and_extremes(x, words, extremes):
    halves = allocate_tensor_memory(gl.float16, [128, 64], TensorMemoryLayout((128, 64), 1))
    halves.store(gl.load(x + places_of(halves)))
    pairs = halves.reinterpret(gl.float32, [128, 32], TensorMemoryLayout((128, 32), 1))
    values, most = pairs.load_max(abs=True)
    gl.store(words + places_of(pairs), values)
    gl.store(extremes + gl.arange(0, 128, most.type.layout), most)


def test_reinterpreted_and_reduced(run):
    x, words, extremes = torch.randn(128, 64).half(), poisoned(128, 32), poisoned(128)
    run(pairs_and_extremes, (1,), x, words, extremes)
    assert torch.equal(words, x.view(torch.float32))
    assert torch.equal(extremes, words.abs().amax(1))


@gluon.jit
def packed(x, out):
    at = places(32, 32, gl.BlockedLayout([1, 4], [8, 4], [4, 1], [1, 0]))
    a, b = gl.load(x + at), gl.load(x + 1024 + at)
    low, high = blackwell.min2(a, b), blackwell.max2(a, b)
    gl.store(
        out + at,
        blackwell.fma2(blackwell.sub2(low, a), blackwell.add2(high, b), blackwell.mul2(a, b)),
    )


def test_packed_arithmetic(run):
    x, out = torch.randint(-9, 9, (2, 32, 32)).half(), poisoned(32, 32, dtype=torch.half)
    run(packed, (1,), x, out)
    a, b = x
    assert torch.equal(out, (a.minimum(b) - a) * (a.maximum(b) + b) + a * b)


@gluon.jit
def multiply_add(a, b, c, out, SIZES: gl.constexpr, BLOCK: gl.constexpr, WAY: gl.constexpr):
    M: gl.constexpr = SIZES[0]
    N: gl.constexpr = SIZES[1]
    K: gl.constexpr = SIZES[2]
    done = new_mbarrier()
    stride: gl.constexpr = 32 // c.dtype.element_ty.primitive_bitwidth
    total = allocate_tensor_memory(c.dtype.element_ty, [M, N], TensorMemoryLayout(BLOCK, stride))
    if WAY == "copy":
        blackwell.tcgen05_copy(staged(c, M, N, 64), total)
    else:
        total.store(gl.load(c + places_of(total)))
    if WAY == "tensor":
        left = allocate_tensor_memory(
            a.dtype.element_ty, [M, K], TensorMemoryLayout((BLOCK[0], K), 1)
        )
        left.store(gl.load(a + places_of(left)))
    else:
        left = staged(a, M, K, 64)
    tcgen05_mma(left, staged(b, N, K, 64).permute((1, 0)), total, mbarriers=[done])
    if WAY != "hasty":
        mbarrier.wait(done, 0)
    gl.store(out + places_of(total), total.load())


def operands(sizes, dtype, sums):
    """Small integers, so that every type and every order of additions is exact."""
    m, n, k = sizes
    a, b, c = (torch.randint(-3, 4, shape) for shape in ((m, k), (n, k), (m, n)))
    return a.to(dtype), b.to(dtype), c.to(sums), poisoned(m, n, dtype=sums), (a @ b.T + c).to(sums)


@pytest.mark.parametrize(
    ("sizes", "block", "dtype", "sums", "way"),
    [
        ((128, 64, 64), (128, 64), torch.float16, torch.float32, "copy"),
        ((256, 64, 32), (128, 32), torch.bfloat16, torch.float32, "tensor"),
        ((64, 128, 32), (64, 64), torch.float32, torch.float32, "shared"),
        ((64, 32, 64), (64, 32), torch.float16, torch.float16, "tensor"),
        ((128, 32, 128), (128, 32), torch.float8_e4m3fn, torch.float32, "shared"),
        ((128, 32, 64), (128, 32), torch.int8, torch.int32, "shared"),
    ],
)
def test_mma(run, sizes, block, dtype, sums, way):
    *arrays, expected = operands(sizes, dtype, sums)
    run(multiply_add, (1,), *arrays, sizes, block, way)
    assert torch.equal(arrays[-1], expected)
    assert run.counters["matrix_flops"] == 2 * numpy.prod(sizes)


def test_a_missing_wait_is_reported(run):
    *arrays, _ = operands((128, 64, 64), torch.float16, torch.float32)
    with pytest.raises(
        heddle.KernelFault, match=r"blackwell.py:\d+:\d+: error: (missing wait|tensor-memory race)"
    ):
        run(multiply_add, (1,), *arrays, (128, 64, 64), (128, 64), "hasty")


def test_an_operand_in_other_lanes_is_refused(run):
    *arrays, _ = operands((64, 128, 32), torch.float16, torch.float32)
    with pytest.raises(heddle.CompileError, match=r"blackwell.py:\d+:\d+: .*accumulator's lanes"):
        run(multiply_add, (1,), *arrays, (64, 128, 32), (64, 64), "tensor")


def test_saved_ir_runs(run, run_heddle, tmp_path):
    *arrays, expected = operands((128, 64, 64), torch.float16, torch.float32)
    compiled = multiply_add[(1,)](*arrays, (128, 64, 64), (128, 64), "copy")
    (tmp_path / "saved.ttgir").write_text(compiled.asm["ttgir"])
    for name, array in zip("abc", arrays, strict=False):
        numpy.save(tmp_path / f"{name}.npy", array.numpy())
    inputs = "--input a.npy --input b.npy --input c.npy --input 128x64xf32=7"
    run_heddle(f"run saved.ttgir --target sm_100 --check {inputs} -o out")
    assert (numpy.load(tmp_path / "out/arg3.npy") == expected.numpy()).all()


@gluon.jit
def scales_from(x, DEPTH: gl.constexpr, COPIES: gl.constexpr):
    scales = allocate_tensor_memory(
        x.dtype.element_ty, [128, DEPTH], blackwell.TensorMemoryScalesLayout()
    )
    if COPIES:
        bases: gl.constexpr = [
            [0, 1],
            [0, 2],
            [32, 0],
            [64, 0],
            [1, 0],
            [2, 0],
            [4, 0],
            [8, 0],
            [16, 0],
            [0, 4],
        ]
        layout: gl.constexpr = gl.SharedLinearLayout(bases[: 7 + DEPTH.bit_length() - 1])
        buffer = gl.allocate_shared_memory(scales.dtype, scales.shape, layout, fetch(x, 128, DEPTH))
        blackwell.tcgen05_copy(buffer, scales)
    else:
        scales.store(gl.load(x + places_of(scales)))
    return scales


@gluon.jit
def scaled(a, b, of_a, of_b, out, A: gl.constexpr, GROUP: gl.constexpr):
    """B has 4-bit floats and comes by TMA, and its scales by a copy."""
    landed, done = new_mbarrier(), new_mbarrier()
    layout: gl.constexpr = gl.NVMMASharedLayout(
        64 if A == "e2m1" else 128, 8, fp4_padded=A != "e2m1"
    )
    right = gl.allocate_shared_memory(gl.uint8, [128, 64], layout)
    mbarrier.expect(landed, 128 * 64)
    tma.async_load(
        tma.make_tensor_descriptor(b, [128, 128], [128, 1], [128, 64], layout),
        [0, 64],
        landed,
        right,
    )
    left = staged(a, 128, 64 if A == "e2m1" else 128, 64)
    total = allocate_tensor_memory(gl.float32, [128, 128], TensorMemoryLayout((128, 128), 1))
    rows, columns = scales_from(of_a, 128 // GROUP, False), scales_from(of_b, 128 // GROUP, True)
    mbarrier.wait(landed, 0)
    blackwell.tcgen05_mma_scaled(
        left, right.permute((1, 0)), total, rows, columns, A, "e2m1", use_acc=False
    )
    tcgen05_commit(done)
    mbarrier.wait(done, 0)
    gl.store(out + places_of(total), total.load())


def random_float4(rows, columns):
    codes = torch.randint(0, 16, (rows, columns))
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
    return (codes[:, ::2] + 16 * codes[:, 1::2]).byte(), values


@pytest.mark.parametrize(("kind", "group"), [("e5m2", 32), ("e2m1", 32), ("e2m1", 16)])
def test_scaled_mma(run, kind, group):
    (a, left), (b, right) = random_float4(128, 128), random_float4(128, 256)
    a = a if kind == "e2m1" else left.to(torch.float8_e5m2)
    powers = torch.randint(-1, 2, (2, 128, 128 // group))
    scales = (powers + 127).byte() if group == 32 else (2.0**powers).to(torch.float8_e4m3fn)
    out = poisoned(128, 128)
    run(scaled, (1,), a, b, *scales, out, kind, group)
    of_a, of_b = (2.0**powers).repeat_interleave(group, 2)
    assert torch.equal(out, (left * of_a) @ (right[:, 128:] * of_b).T)


@gluon.jit
def through_padding(x, out, bytes_out):
    buffer = staged(x, 16, 128, 128, True)
    layout: gl.constexpr = gl.BlockedLayout([1, 2], [4, 8], [4, 1], [1, 0])
    gl.store(out + places(16, 64, layout), buffer.slice(64, 64, dim=1).load(layout))
    raw = buffer.reinterpret(gl.uint8, [16, 256], gl.NVMMASharedLayout(128, 8))
    gl.store(bytes_out + places(16, 256, layout), raw.load(layout))


def test_threads_pad_4_bit_floats(run):
    x = torch.randint(0, 256, (16, 128)).byte()
    out, raw = poisoned(16, 64, dtype=torch.uint8), poisoned(16, 256, dtype=torch.uint8)
    run(through_padding, (1,), x, out, raw)
    assert torch.equal(out, x[:, 64:])
    assert torch.equal(raw.view(16, 16, 2, 8)[:, :, 0], x.view(16, 16, 8))


@gluon.jit
def issue(left, right, sums, ready, free, count):
    for i in range(count):
        mbarrier.wait(free.index(i % 2), i // 2 % 2 ^ 1)
        for again in range(i + 1):
            tcgen05_mma(left, right, sums.index(i % 2), use_acc=again > 0)
        tcgen05_commit(ready.index(i % 2))


@gluon.jit
def drain(out, sums, ready, free, count):
    for i in range(count):
        mbarrier.wait(ready.index(i % 2), i // 2 % 2)
        total = sums.index(i % 2)
        values = total.load()
        mbarrier.arrive(free.index(i % 2))
        gl.store(out + i * 128 * 32 + places_of(total), values)


@gluon.jit
def idle():
    pass


@gluon.jit
def multiples(a, b, out, count):
    ready, free = mbarrier.allocate_mbarrier(2), mbarrier.allocate_mbarrier(2)
    for i in gl.static_range(2):
        mbarrier.init(ready.index(i), 1)
        mbarrier.init(free.index(i), 1)
    sums = allocate_tensor_memory(gl.float32, [2, 128, 32], TensorMemoryLayout((128, 32), 1))
    left, right = staged(a, 128, 32, 64), staged(b, 32, 32, 64).permute((1, 0))
    gl.warp_specialize(
        [
            (idle, ()),
            (issue, (left, right, sums, ready, free, count)),
            (drain, (out, sums, ready, free, count)),
        ],
        [1, 4],
        [24, 128],
    )


def test_partitions_hand_accumulators_over(run):
    a, b, c, _, expected = operands((128, 32, 32), torch.float16, torch.float32)
    out = poisoned(5, 128, 32)
    run(multiples, (1,), a, b, out, 5)
    assert torch.equal(out, torch.arange(1, 6)[:, None, None] * (expected - c))


@gluon.jit
def move_rows(source, scattered, whole, picks, L: gl.constexpr):
    at = gl.arange(0, 32, L)
    buffer = gl.allocate_shared_memory(source.dtype, [32, source.block_shape[1]], source.layout)
    other = gl.allocate_shared_memory(source.dtype, buffer.shape, source.layout)
    landed = new_mbarrier()
    mbarrier.expect(landed, 64 * source.block_type.nbytes)
    tma.async_gather(source, gl.load(picks + at), 16, landed, buffer)
    tma.async_gather(source, at, 0, landed, other)
    mbarrier.wait(landed, 0)
    tma.async_scatter(scattered, gl.load(picks + 32 + at), 0, buffer)
    tma.async_store(whole, [0, 0], other)
    # This is enough for the scatter, in every warp that has a part in it.
    tma.store_wait(1)
    buffer.store(
        gl.zeros(buffer.shape, buffer.dtype, gl.BlockedLayout([1, 1], [4, 8], [4, 1], [1, 0]))
    )
    tma.store_wait(0)


@pytest.mark.parametrize(("columns", "swizzle", "each"), [(16, 32, 4), (128, 128, 16), (32, 0, 8)])
def test_gather_and_scatter(run, columns, swizzle, each):
    x = torch.randn(100, 160).half()
    scattered, whole = (poisoned(32, columns, dtype=torch.half) for _ in range(2))
    picks = torch.cat([torch.randint(0, 120, (32,)), torch.randperm(32)])
    layout = gl.NVMMASharedLayout(swizzle, 16)
    maps = [
        TensorDescriptor.from_tensor(array, [rows, columns], layout)
        for array, rows in ((x, 1), (scattered, 1), (whole, 32))
    ]
    indices = gl.SliceLayout(0, gl.BlockedLayout([1, each], [32, 1], [1, 4], [1, 0]))
    run(move_rows, (1,), *maps, picks.int(), indices)
    padded = torch.cat([x, torch.zeros_like(x)])
    assert torch.equal(scattered[picks[32:]], padded[picks[:32], 16 : 16 + columns])
    assert torch.equal(whole, x[:32, :columns])


@gluon.jit
def take_over(visits, owners):
    copies: gl.constexpr = [[0]] * (gl.num_ctas().bit_length() - 1)
    answer = gl.allocate_shared_memory(gl.int64, [2], gl.SwizzledSharedLayout(1, 1, 1, [0], copies))
    landed = new_mbarrier()
    x, y, phase, goes_on = gl.program_id(0), gl.program_id(1), 0, gl.to_tensor(True)
    while goes_on:
        gl.atomic_add(visits + y * gl.num_programs(0) + x, 1)
        gl.store(
            owners + y * gl.num_programs(0) + x,
            gl.program_id(1) * gl.num_programs(0) + gl.program_id(0),
        )
        mbarrier.expect(landed, 16)
        gl.barrier(cluster=True)
        blackwell.clc.try_cancel(answer, landed)
        mbarrier.wait(landed, phase)
        result = blackwell.clc.load_result(answer)
        x, y, phase, goes_on = (
            result.program_id(0),
            result.program_id(1),
            phase ^ 1,
            result.is_canceled(),
        )


@pytest.mark.parametrize(("target", "blocks"), [("sm_100", 1), ("sm_100", 2), ("sm_120", 1)])
def test_cluster_launch_control(runner_for, monkeypatch, target, blocks):
    monkeypatch.setenv("HEDDLE_SIM_SMS", "2")
    visits, owners = torch.zeros(3, 40).int(), poisoned(3, 40, dtype=torch.int32)
    runner_for(target)(take_over, (40, 3), visits, owners, num_ctas=blocks)
    assert (visits == 1).all()
    assert len(owners.unique()) < owners.numel()


def test_iisan_checks_the_operands_of_tma(run, monkeypatch):
    @gluon.jit
    def load_at(source, column):
        buffer = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
        tma.async_load(source, [0, column], new_mbarrier(), buffer, pred=False)

    monkeypatch.setattr(triton.knobs.compilation, "instrumentation_mode", "iisan")
    source = TensorDescriptor.from_tensor(
        torch.zeros(8, 128).half(), [8, 64], gl.NVMMASharedLayout(128, 16)
    )
    load_at[(1,)](source, 8)
    with pytest.raises(heddle.KernelFault, match="align"):
        load_at[(1,)](source, 3)
