"""Gluon's asynchronous work: right when its author waits, and reported when not."""

import contextlib
import runpy

import pytest
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import heddle

# Triton 3.9 has renamed these.
copy = getattr(ampere.async_copy, "async_load", ampere.async_copy.async_copy_global_to_shared)
tma_load = getattr(tma, "async_load", tma.async_copy_global_to_shared)
tma_store = getattr(tma, "async_store", tma.async_copy_shared_to_global)

# A kernel that is not compiled as it is written says so.
pytestmark = pytest.mark.filterwarnings("error::heddle.CompileWarning")

PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))
BOXES = gl.constexpr(gl.NVMMASharedLayout(128, 16))


def reported(kind):
    return (
        pytest.raises(heddle.KernelFault, match=rf"test_gluon_schedules.py:\d+:\d+: error: {kind}")
        if kind
        else contextlib.nullcontext()
    )


@gluon.jit
def row(SIZE: gl.constexpr):
    return gl.arange(0, SIZE, gl.BlockedLayout([4], [32], [gl.num_warps()], [0]))


@gluon.jit
def square(L: gl.constexpr):
    return (
        gl.arange(0, 64, gl.SliceLayout(1, L))[:, None] * 64
        + gl.arange(0, 64, gl.SliceLayout(0, L))[None, :]
    )


@gluon.jit
def new_mbarrier(COUNT: gl.constexpr):
    signal = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(signal, COUNT)
    return signal


@pytest.mark.parametrize(("block", "warps"), [((128, 128, 64), 8), ((64, 64, 32), 4)])
def test_hopper_example(run, root, block, warps):
    example = runpy.run_path(root / "examples/gluon_hopper_matmul.py")
    a, b = torch.randn(136, 200).half(), torch.randn(200, 264).half()
    run.take_over(example["matmul"], "matmul_kernel")
    c = example["matmul"](a, b, block, warps=warps, blocks=2)
    torch.testing.assert_close(c, (a.float() @ b.float()).half(), atol=1e-3, rtol=1e-3)
    for instruction in (
        "wgmma.wait_group.sync.aligned 1",
        "setmaxnreg.dec",
        "cp.async.bulk.tensor",
    ):
        assert instruction in run.ptx


@pytest.mark.triton_versions
@pytest.mark.parametrize(("side", "instruction"), [(128, 32), (64, 16)])
def test_cdna_example(run_cdna, root, side, instruction):
    example = runpy.run_path(root / "examples/gluon_cdna_matmul.py")
    a, b = torch.randn(136, 208).half(), torch.randn(72, 208).half()
    run_cdna.take_over(example["linear"], "matmul_kernel")
    c = example["linear"](a, b, side, instruction)
    torch.testing.assert_close(c, (a.float() @ b.float().T).half(), atol=1e-3, rtol=1e-3)
    assert f"mfma.f32.{instruction}x{instruction}" in run_cdna.llvm
    assert ("load.lds" in run_cdna.llvm) == (run_cdna.target == "gfx950")


@gluon.jit
def summed_rows(x, out, n, PENDING: gl.constexpr):
    ring = gl.allocate_shared_memory(gl.float32, [2, 512], PLAIN)
    copy(ring.index(0), x + row(512), row(512) < n)
    ampere.async_copy.commit_group()
    other = gl.arange(0, 512, gl.BlockedLayout([1], [32], [4], [0]))
    total = gl.zeros_like(other).to(gl.float32)
    for step in range(1, gl.cdiv(n, 512) + 1):
        copy(ring.index(step % 2), x + step * 512 + row(512), step * 512 + row(512) < n)
        ampere.async_copy.commit_group()
        ampere.async_copy.wait_group(PENDING)
        total += ring.index((step - 1) % 2).load(other.type.layout)
    ampere.async_copy.wait_group(0)
    gl.store(out + other, total)


@pytest.mark.triton_versions
@pytest.mark.parametrize(("pending", "fault"), [(1, None), (2, "missing wait")])
def test_groups_of_copies(run_both, pending, fault):
    x, out = torch.randn(2048), torch.full((512,), torch.nan)
    with reported(fault):
        run_both(summed_rows, (1,), x, out, 1904, pending)
        x[1904:] = 0
        torch.testing.assert_close(out, x.view(4, 512).sum(0))
        assert "cp.async.cg" in run_both.ptx


def test_a_copy_that_cannot_be_asynchronous_says_so(run):
    x, out = torch.randn(512).half()[1:], torch.full((256,), torch.nan).half()

    @gluon.jit
    def kernel(x, out):
        buffer = gl.allocate_shared_memory(gl.float16, [256], PLAIN)
        copy(buffer, x + row(256))
        ampere.async_copy.commit_group()
        ampere.async_copy.wait_group(0)
        gl.store(out + row(256), buffer.load(row(256).type.layout))

    with pytest.warns(match="this copy goes through registers"):
        run(kernel, (1,), x, out)
    assert torch.equal(out, x[:256])


@gluon.jit
def produce(x, count, buffer, full, free, scale, WAITS: gl.constexpr):
    for step in range(count):
        mbarrier.wait(free, (step & 1) ^ 1, pred=WAITS)
        copy(buffer, x + step * scale * 512 + row(512))
        ampere.async_copy.mbarrier_arrive(full)
        ampere.mbarrier.arrive(full)


@gluon.jit
def consume(count, buffer, full, free):
    total = gl.zeros_like(row(512)).to(gl.float32)
    for step in range(count):
        mbarrier.wait(full, step & 1)
        total += buffer.load(total.type.layout)
        ampere.mbarrier.arrive(free)
    # Triton 3.6 takes only a tuple from a partition.
    return (total,)


@gluon.jit
def find_largest(x, out, skip):
    if skip:
        return
    gl.store(out, gl.max(gl.load(x + row(1024)), 0))


@gluon.jit
def handed_over(x, counts, out, largest, WARPS: gl.constexpr, WAITS: gl.constexpr):
    buffer = gl.allocate_shared_memory(gl.float32, [512], PLAIN)
    for lap in range(2):
        full, free, count = new_mbarrier(1), new_mbarrier(1), gl.load(counts + lap)
        (total,) = gl.warp_specialize(
            [
                (consume, (count, buffer, full, free)),
                (produce, (x, count, buffer, full, free, lap + 1, WAITS)),
                (find_largest, (x, largest + lap, lap == 0)),
            ],
            [WARPS, 2],
            [48, 24],
        )
        mbarrier.invalidate(full)
        mbarrier.invalidate(free)
        gl.store(out + lap * 512 + row(512), total)


@pytest.mark.triton_versions
@pytest.mark.parametrize(("warps", "waits"), [(1, True), (4, True), (1, False)])
def test_partitions_in_a_loop(run_both, warps, waits):
    x, out, largest = torch.randn(6, 512), torch.full((2, 512), torch.nan), torch.zeros(2)
    with reported(not waits and "(missing wait|mbarrier misuse|shared-memory race)"):
        run_both(handed_over, (1,), x, torch.tensor([4, 3]).int(), out, largest, warps, waits)
        torch.testing.assert_close(out, torch.stack([x[:4].sum(0), x[::2].sum(0)]))
        assert largest.tolist() == [0, x[:2].max()]


@gluon.jit
def moved(source, target, column, MISTAKE: gl.constexpr):
    buffer = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
    signal = new_mbarrier(1)
    mbarrier.expect(signal, source.block_type.nbytes + (16 if MISTAKE == "bytes" else 0))
    tma_load(source, [0, column], signal, buffer)
    mbarrier.wait(signal, 0, pred=MISTAKE != "load")
    tma_store(target, [0, 0], buffer)
    if MISTAKE == "store":
        buffer.store(
            gl.zeros([64, 64], gl.float16, gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0]))
        )
    tma.store_wait(0)
    mbarrier.invalidate(signal)


def describe(array, **options):
    return TensorDescriptor.from_tensor(array, [64, 64], BOXES.value, **options)


@pytest.mark.triton_versions
@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", torch.nan)])
def test_descriptors_from_the_host(run, padding, fill):
    x, out = torch.randn(50, 80).half(), torch.ones(64, 64).half()
    run(moved, (1,), describe(x, padding=padding), describe(out), 32, "")
    expected = torch.full_like(out, fill)
    expected[:50, :48] = x[:, 32:]
    torch.testing.assert_close(out, expected, equal_nan=True, atol=0, rtol=0)
    assert ("tensormap.replace" in run.ptx) == (padding == "nan")


@pytest.mark.parametrize(
    ("mistake", "fault"),
    [("load", "missing wait"), ("store", "overwritten while in use"), ("bytes", ".*deadlock")],
)
def test_mistakes_with_tma(run, mistake, fault):
    x = torch.randn(64, 64).half()
    with reported(fault):
        run(moved, (1,), describe(x), describe(x.clone()), 0, mistake)


@gluon.jit
def added_up(x, rows, out):
    batch = gl.program_id(0)
    source = tma.make_tensor_descriptor(
        x + batch * 4096, [gl.load(rows + batch), 64], [64, 1], [64, 64], BOXES
    )
    buffer, signal = gl.allocate_shared_memory(gl.float16, [64, 64], BOXES), new_mbarrier(1)
    mbarrier.expect(signal, 8192)
    tma_load(source, [0, 0], signal, buffer)
    mbarrier.wait(signal, 0)
    tma.async_atomic_add(out, [0, 0], buffer)
    tma.store_wait(0)


def test_descriptors_that_the_kernel_makes_and_adds_to(run):
    x, rows = torch.randint(-9, 9, (3, 64, 64)).half(), torch.tensor([64, 5, 40]).int()
    out = torch.ones(64, 64).half()
    run(added_up, (3,), x, rows, describe(out))
    assert torch.equal(out, 1 + (x * (torch.arange(64) < rows[:, None])[..., None]).sum(0))


@gluon.jit
def group_product(
    a, b, c, keeps, S: gl.constexpr, IN_REGISTERS: gl.constexpr, PENDING: gl.constexpr
):
    SUMS: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, gl.num_warps() // 4], [16, 32, 16])
    x = gl.load(a + square(gl.DotOperandLayout(0, SUMS, 2)))
    left = gl.allocate_shared_memory(gl.float16, [64, 64], S, x)
    right = gl.allocate_shared_memory(gl.float16, [64, 64], S, gl.load(b + square(SUMS)))
    sums = hopper.warpgroup_mma_init(gl.load(c + square(SUMS)))
    if IN_REGISTERS:
        sums = hopper.warpgroup_mma(x, right, sums, use_acc=keeps > 0, is_async=True)
    else:
        for k in gl.static_range(0, 64, 32):
            sums = hopper.warpgroup_mma(
                left.slice(k, 32, dim=1),
                right.slice(k, 32),
                sums,
                use_acc=keeps + k > 0,
                is_async=True,
            )
    gl.store(c + square(SUMS), hopper.warpgroup_mma_wait(PENDING, deps=[sums]))


def check_group_product(run, layout, *, keeps=2, in_registers=False, pending=0, warps=4):
    a, b, c = torch.randn(64, 64).half(), torch.randn(64, 64).half(), torch.randn(64, 64)
    expected = a.float() @ b.float() + (c if keeps else 0)
    run(group_product, (1,), a, b, c, keeps, layout, in_registers, pending, num_warps=warps)
    torch.testing.assert_close(c, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.triton_versions
@pytest.mark.parametrize(
    ("swizzle", "transposed", "options"),
    [
        (128, False, {}),
        (128, True, {"keeps": 0}),
        (128, False, {"warps": 8}),
        (64, True, {"in_registers": True}),
        (32, False, {"keeps": 0, "warps": 8}),
    ],
)
def test_wgmma_reads_slices_in_place(run, swizzle, transposed, options):
    check_group_product(run, gl.NVMMASharedLayout(swizzle, 16, transposed=transposed), **options)
    assert "wgmma" in run.ptx and run.shared_bytes <= 16384


def test_a_wait_whose_accumulator_is_then_overwritten(run):
    @gluon.jit
    def repeat(a, c, count):
        SUMS: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 32, 16])
        operand = gl.allocate_shared_memory(gl.float16, [64, 64], BOXES, gl.load(a + square(SUMS)))
        sums = hopper.warpgroup_mma_init(gl.zeros([64, 64], gl.float32, SUMS))
        for _ in range(count):
            dropped = hopper.warpgroup_mma_wait(0, deps=[sums])
            sums = hopper.warpgroup_mma(operand, operand, dropped, use_acc=False, is_async=True)
        gl.store(c + square(SUMS), hopper.warpgroup_mma_wait(0, deps=[sums]))

    a, c = torch.randn(64, 64).half(), torch.zeros(64, 64)
    run(repeat, (1,), a, c, 2)
    torch.testing.assert_close(c, a.float() @ a.float(), atol=1e-4, rtol=1e-4)


def test_sums_that_are_read_too_early(run):
    with reported("missing wait"):
        check_group_product(run, BOXES.value, pending=1)


def test_a_buffer_that_wgmma_cannot_read_is_copied(run):
    with pytest.warns(match="the operands of this MMA are copied"):
        check_group_product(run, gl.NVMMASharedLayout(0, 16))
