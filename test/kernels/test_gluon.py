"""Gluon's layouts and shared memory. Triton's own bases are the reference for where things are."""

import random
import re

import numpy
import pytest
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import AMDMFMALayout, AMDWMMALayout
from triton.experimental.gluon.language.nvidia import ampere

import heddle
import heddle.triton

# A kernel that is not compiled as it is written says so.
pytestmark = pytest.mark.filterwarnings("error::heddle.CompileWarning")

ROWS = gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])
COLUMNS = gl.BlockedLayout([2, 1], [16, 2], [1, 4], [0, 1])
MMA = gl.NVMMADistributedLayout([2, 0], [2, 2], [16, 8])
WGMMA = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 32, 16])


@gluon.jit
def indices(M: gl.constexpr, N: gl.constexpr, L: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, L))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, L))[None, :]


thread_of = heddle.triton.ThreadFunction(
    """func.func @f(%unused: i32) -> i32 {
      %thread = gpu.thread_id x
      %number = arith.index_cast %thread : index to i32
      return %number : i32
    }""",
    returns=gl.int32,
)


@gluon.jit
def owners(out, bases, M: gl.constexpr, N: gl.constexpr, L: gl.constexpr):
    at = indices(M, N, L)
    gl.store(out + at, thread_of(at))
    LINEAR: gl.constexpr = gl.to_linear_layout(L, [M, N])
    THREADS: gl.constexpr = LINEAR.lane_bases + LINEAR.warp_bases
    for bit in gl.static_range(len(THREADS)):
        gl.store(bases + bit, THREADS[bit][0] * N + THREADS[bit][1])


def check_owners(run, layout, m, n):
    out, bases = torch.full((m * n,), -1).int(), torch.zeros(10).int()
    run(owners, (1,), out, bases, m, n, layout)
    elements = torch.arange(m * n)
    expected = sum(((elements & basis) != 0) << bit for bit, basis in enumerate(bases.tolist()))
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize(("m", "n"), [(128, 64), (8, 16)])
@pytest.mark.parametrize(
    "layout",
    [
        ROWS,
        COLUMNS,
        MMA,
        WGMMA,
        gl.DotOperandLayout(0, MMA, 2),
        gl.DotOperandLayout(1, MMA, 4),
        gl.DotOperandLayout(0, WGMMA, 2),
        gl.DotOperandLayout(1, ROWS, 0),
        gl.SliceLayout(1, gl.BlockedLayout([1, 2, 2], [4, 2, 4], [2, 2, 1], [2, 0, 1])),
    ],
    ids=lambda layout: type(layout).__name__,
)
def test_each_element_is_in_the_thread_that_triton_says(run, layout, m, n):
    check_owners(run, layout, m, n)


@pytest.mark.parametrize(
    "layout",
    [
        AMDMFMALayout(3, [32, 32, 8], True, [2, 2]),
        AMDMFMALayout(3, [16, 16, 16], False, [2, 2], tiles_per_warp=[2, 2]),
        AMDMFMALayout(3, [16, 16, 4], False, [1, 4], element_bitwidth=64),
        gl.DotOperandLayout(0, AMDMFMALayout(3, [32, 32, 8], False, [2, 2]), 8),
        gl.DotOperandLayout(
            1, AMDMFMALayout(3, [16, 16, 16], True, [2, 2], tiles_per_warp=[1, 2]), 4
        ),
    ],
    ids=lambda layout: type(layout).__name__,
)
def test_each_element_is_in_the_thread_that_triton_says_on_cdna(run_cdna, layout):
    check_owners(run_cdna, layout, 128, 128)


@gluon.jit
def relayout(x, out, sums, FROM: gl.constexpr, TO: gl.constexpr):
    tile = gl.convert_layout(gl.load(x + indices(32, 32, FROM)), TO)
    gl.store(out + indices(32, 32, TO), tile)
    gl.store(sums + gl.arange(0, 32, gl.SliceLayout(1, TO)), gl.sum(tile, axis=1))


@pytest.mark.parametrize("seed", range(4))
def test_random_linear_layouts(run, seed):
    chooser = random.Random(seed)

    def draw():
        bits = [[0, 1 << i] for i in range(5)] + [[1 << i, 0] for i in range(5)]
        chooser.shuffle(bits)
        threads = [bits.pop() if chooser.random() < 0.8 else [0, 0] for _ in range(7)]
        return gl.DistributedLinearLayout(bits, threads[:5], threads[5:], [], [32, 32])

    x = torch.randint(1000, (32, 32)).int()
    out, sums = torch.full_like(x, -1), torch.full_like(x[0], -1)
    run(relayout, (1,), x, out, sums, draw(), draw())
    assert torch.equal(out, x) and torch.equal(sums, x.sum(1).int())


word_at = heddle.triton.ThreadFunction(
    """define i16 @f(ptr addrspace(3) %buffer, i32 %offset) {
      %at = getelementptr i16, ptr addrspace(3) %buffer, i32 %offset
      %word = load i16, ptr addrspace(3) %at
      ret i16 %word
    }""",
    returns=gl.int16,
)


@gluon.jit
def places(offsets, out, bases, M: gl.constexpr, N: gl.constexpr, L: gl.constexpr, S: gl.constexpr):
    at = indices(M, N, L)
    buffer = gl.allocate_shared_memory(gl.int16, [M, N], S, at.to(gl.int16))
    gl.store(out + at, word_at(buffer, gl.load(offsets + at)))
    if bases is not None:
        OFFSETS: gl.constexpr = gl.to_linear_layout(S, [M, N]).offset_bases
        for bit in gl.static_range(len(OFFSETS)):
            gl.store(bases + bit, OFFSETS[bit][0] * N + OFFSETS[bit][1])


@pytest.mark.parametrize(
    ("m", "n", "layout"),
    [
        (32, 64, gl.SwizzledSharedLayout(8, 2, 4, [1, 0])),
        (32, 16, gl.SwizzledSharedLayout(2, 1, 32, [0, 1])),
        (32, 128, gl.NVMMASharedLayout(128, 16)),
        (32, 512, gl.NVMMASharedLayout(0, 16)),
        (64, 512, gl.NVMMASharedLayout(64, 16, transposed=True)),
        (512, 32, gl.NVMMASharedLayout(32, 16)),
    ],
)
def test_each_element_is_at_the_offset_that_triton_says(run, m, n, layout):
    offsets = torch.arange(m * n).int()
    out, bases = torch.full((m * n,), -1).short(), torch.zeros(16).int()
    run(
        places,
        (1,),
        offsets,
        out,
        bases,
        m,
        n,
        gl.BlockedLayout([1, 8], [8, 4], [4, 1], [1, 0]),
        layout,
    )
    expected = torch.zeros_like(offsets)
    for bit, basis in enumerate(bases.tolist()):
        expected ^= (offsets >> bit & 1) * basis
    assert torch.equal(out, expected.short())


def test_padding_takes_its_room(run):
    layout = gl.PaddedSharedLayout.with_identity_for([[32, 2], [128, 8]], [16, 32], [1, 0])
    elements, out = torch.arange(512).int(), torch.full((512,), -1).short()
    run(
        places,
        (1,),
        elements + elements // 32 * 2 + elements // 128 * 8,
        out,
        None,
        16,
        32,
        ROWS,
        layout,
    )
    assert torch.equal(out, elements.short())


@gluon.jit
def swap_quarters(
    x, out, stage, L: gl.constexpr, S: gl.constexpr, M: gl.constexpr, N: gl.constexpr
):
    ring = gl.allocate_shared_memory(gl.float16, [3, 64, 64], S)
    whole = ring.index(stage)
    whole.store(gl.load(x + indices(64, 64, L)))
    first = whole.slice(0, M).slice(N, N, dim=1)
    second = whole.permute([1, 0]).slice(64 - M, M, dim=1).slice(64 - N, N).permute([1, 0])
    for _ in range(stage + 1):
        first, second = second, first
    kept = first.load(L)
    first.store(second.load(L) * 2)
    second.store(kept)
    gl.store(out + indices(64, 64, L), whole.load(L))


@pytest.mark.parametrize(("m", "n"), [(32, 16), (16, 32)])
@pytest.mark.parametrize(
    "shared",
    [
        gl.NVMMASharedLayout(128, 16),
        gl.SwizzledSharedLayout(2, 1, 16, [1, 0]),
        gl.PaddedSharedLayout.with_identity_for([[64, 8]], [64, 64], [1, 0]),
    ],
    ids=lambda layout: type(layout).__name__,
)
def test_slices_of_a_stage_that_a_loop_swaps(run, shared, m, n):
    x = torch.randn(64, 64).half()
    out, expected = torch.full_like(x, torch.nan), x.clone()
    run(swap_quarters, (1,), x, out, 2, MMA, shared, m, n)
    expected[-m:, -n:], expected[:m, n : 2 * n] = 2 * x[:m, n : 2 * n], x[-m:, -n:]
    assert torch.equal(out, expected)


@gluon.jit
def by_index(x, picks, gathered, counts, L: gl.constexpr):
    at = indices(32, 16, L)
    pick = gl.load(picks + at)
    buffer = gl.allocate_shared_memory(
        gl.int32, [32, 16], gl.SwizzledSharedLayout(1, 1, 8, [1, 0]), gl.load(x + at)
    )
    gl.store(gathered + at, buffer.gather(pick, axis=0))
    buffer.atomic_scatter_add(at, pick, axis=0, mask=at % 3 > 0)
    buffer.scatter(buffer.load(L), 15 - at % 16, axis=1)
    gl.store(counts + at, buffer.load(L))


def test_gather_scatter_and_atomics_in_shared_memory(run):
    x, picks = torch.randint(99, (32, 16)).int(), torch.randint(32, (32, 16))
    gathered, counts = torch.full_like(x, -1), torch.full_like(x, -1)
    run(by_index, (1,), x, picks.int(), gathered, counts, ROWS)
    at = torch.arange(512).int().view(32, 16)
    assert torch.equal(gathered, x.gather(0, picks))
    assert torch.equal(counts, x.scatter_add(0, picks, at * (at % 3 > 0)).flip(1))


@gluon.jit
def in_registers(a, b, c, SUMS: gl.constexpr, WIDTH: gl.constexpr):
    x = gl.load(a + indices(64, 64, gl.DotOperandLayout(0, SUMS, WIDTH)))
    y = gl.load(b + indices(64, 32, gl.DotOperandLayout(1, SUMS, WIDTH)))
    sums = gl.zeros([64, 32], gl.float32, SUMS)
    if WIDTH == 0:
        sums = gl.dot_fma(x, y, sums)
    elif isinstance(SUMS, AMDMFMALayout):
        sums = gl.amd.cdna3.mfma(x, y, sums)
    elif isinstance(SUMS, AMDWMMALayout):
        sums = (gl.amd.rdna3.wmma if SUMS.version == 1 else gl.amd.rdna4.wmma)(x, y, sums)
    else:
        sums = ampere.mma_v2(x, y, sums)
    gl.store(c + indices(64, 32, SUMS), sums)


def check_product(run, layout, width, dtype=torch.float16):
    a, b = torch.randn(64, 64).to(dtype), torch.randn(64, 32).to(dtype)
    c = torch.full((64, 32), torch.nan)
    run(in_registers, (1,), a, b, c, layout, width)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-4, rtol=1e-4)
    assert run.shared_bytes == 0


@pytest.mark.triton_versions
@pytest.mark.parametrize("width", [2, 8])
def test_mma_takes_its_operands_where_they_are(run_both, width):
    check_product(run_both, MMA, width)
    assert "mma.sync" in run_both.ptx and "shfl" not in run_both.ptx


def test_product_on_multiply_adds(run):
    check_product(run, ROWS, 0, torch.float32)
    assert run.counters["matrix_flops"] == 0


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("side", "depth", "width"), [(32, 8, 4), (16, 16, 8)])
def test_mfma_is_the_one_that_the_layout_names(run_cdna, side, depth, width, transposed):
    check_product(run_cdna, AMDMFMALayout(3, [side, side, depth], transposed, [2, 2]), width)
    assert set(re.findall(r"mfma\.f32\.(\w+)", run_cdna.llvm)) == {f"{side}x{side}x{depth}f16"}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("target", "version", "width"), [("gfx1100", 1, 16), ("gfx1201", 2, 8)])
def test_wmma_layouts(runner_for, target, version, width, transposed):
    run = runner_for(target)
    sums = AMDWMMALayout(version, transposed, [[0, 1], [2, 0]], [[1, 0]])
    for layout in (sums, gl.DotOperandLayout(int(transposed), sums, width)):
        check_owners(run, layout, 128, 64)
    check_product(run, sums, width)
    assert "wmma.f32.16x16x16.f16" in run.llvm


@gluon.constexpr_function
def all_from_second(outputs, inputs):
    return " ".join(f"mov.b32 {each}, {inputs[0][1]};" for each in outputs[0])


@gluon.jit
def second_register(out, L: gl.constexpr):
    at = indices(32, 32, L)
    gl.store(out + at, gl.inline_asm(all_from_second, ("=r", "r"), (at,), at.type, is_pure=True))


def test_assembly_numbers_registers_as_triton_does(run):
    out = torch.full((32, 32), -1).int()
    run(second_register, (1,), out, gl.BlockedLayout([4, 2], [8, 4], [1, 4], [0, 1]))
    second = torch.arange(1024).view(32, 32)[1::4, ::2]
    assert torch.equal(out, second.repeat_interleave(4, 0).repeat_interleave(2, 1).int())


def test_saved_ir_runs_in_either_form(run, run_heddle, tmp_path):
    x = torch.randn(64, 64).half()
    out = torch.empty_like(x)
    compiled = swap_quarters[(1,)](x, out, 2, MMA, gl.NVMMASharedLayout(128, 16), 32, 16)
    (tmp_path / "saved.ttgir").write_text(compiled.asm["ttgir"])
    (tmp_path / "saved.mlir").write_text(compiled.asm["tile"])
    numpy.save(tmp_path / "x.npy", x.numpy())
    for name in ("saved.ttgir", "saved.mlir"):
        run_heddle(f"run {name} --check --input x.npy --input 64x64xf16=0 --input 2 -o {name}.out")
        assert (numpy.load(tmp_path / f"{name}.out/arg1.npy") == out.numpy()).all()
