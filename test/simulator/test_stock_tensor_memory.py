"""Calibration on stock Triton's code for Blackwell's tensor memory, pairs and gathers."""

import re

import pytest
import torch
import triton
import triton.language as tl
from launch import Launch
from stock import run_stock
from stock_triton import launch_stock
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from workloads import WORKLOADS

import heddle

pytestmark = pytest.mark.filterwarnings("error::heddle.KernelWarning")


@pytest.fixture(autouse=True)
def _without_fences(monkeypatch):
    """Stock Triton has no tcgen05.fence anywhere."""
    torch.manual_seed(0)
    monkeypatch.setenv("HEDDLE_SUPPRESS", "tcgen05-fence")


def run_gluon(kernel, args, constants, **options):
    launch = Launch(kernel, (1,), args, constants, (), tuple, 0, options)
    compiled = launch.compile_with_stock_triton("sm_100")
    launch_stock(compiled, (1,), args)
    return compiled.asm["ptx"]


@gluon.jit
def places(LAYOUT: gl.constexpr):
    rows = gl.arange(0, 128, gl.SliceLayout(1, LAYOUT))
    return rows[:, None] * 32 + gl.arange(0, 32, gl.SliceLayout(0, LAYOUT))[None, :]


@gluon.jit
def pass_through(x, y, STORE: gl.constexpr, LOAD: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryLayout([128, 32], col_stride=1)
    cells = blackwell.allocate_tensor_memory(gl.int32, [128, 32], layout)
    cells.store(gl.load(x + places(cells.get_reg_layout(instr_variant=STORE))))
    loaded: gl.constexpr = cells.get_reg_layout(instr_variant=LOAD)
    gl.store(y + places(loaded), cells.load(loaded))


@pytest.mark.parametrize(
    ("store", "load"), [("32x32b", "16x64b"), ("16x128b", "32x32b"), ("32x32b", "16x256b")]
)
def test_the_shapes_of_loads_and_stores_agree(store, load):
    x = torch.arange(128 * 32, dtype=torch.int32)
    y = torch.zeros_like(x)
    ptx = run_gluon(pass_through, (x, y), {"STORE": store, "LOAD": load})
    assert f"st.sync.aligned.{store}" in ptx
    assert f"ld.sync.aligned.{load}" in ptx
    assert torch.equal(y, x)


@gluon.jit
def turn_bytes(x, y, STORED: gl.constexpr, LOADED: gl.constexpr, ORDER: gl.constexpr):
    layout: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, ORDER)
    tile = gl.allocate_shared_memory(gl.int8, [128, 32], layout, gl.load(x + places(STORED)))
    gl.store(y + places(LOADED), tile.load(LOADED))


PLAIN = gl.BlockedLayout([1, 1], [32, 1], [4, 1], [0, 1])
ACCUMULATOR = gl.NVMMADistributedLayout([2, 0], [4, 1], [16, 8])


@pytest.mark.parametrize(
    ("stored", "loaded", "instruction"),
    [
        (PLAIN, gl.DotOperandLayout(0, ACCUMULATOR, 4), "ldmatrix.sync.aligned.m16n16"),
        (ACCUMULATOR, PLAIN, "stmatrix.sync.aligned.m16n8"),
    ],
)
def test_matrices_of_bytes_are_transposed(stored, loaded, instruction):
    x = torch.randint(-128, 128, (128, 32), dtype=torch.int8)
    y = torch.zeros_like(x)
    constants = {"STORED": stored, "LOADED": loaded, "ORDER": (0, 1)}
    assert instruction in run_gluon(turn_bytes, (x, y), constants)
    assert torch.equal(y, x)


@gluon.jit
def multiply_in_a_pair(a, b, c, ROWS: gl.constexpr):
    layout: gl.constexpr = blackwell.TensorMemoryLayout(
        (ROWS // 2, 64), col_stride=1, cga_layout=((1, 0),), two_ctas=True
    )
    total = blackwell.allocate_tensor_memory(gl.float32, [ROWS, 64], layout)
    left = gl.allocate_shared_memory(gl.float16, a.block_shape, a.layout)
    right = gl.allocate_shared_memory(gl.float16, b.block_shape, b.layout)
    full, empty = mbarrier.allocate_mbarrier(two_ctas=True), mbarrier.allocate_mbarrier()
    mbarrier.init(full, count=1)
    mbarrier.init(empty, count=1)
    for i in range(3):
        mbarrier.expect(full, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [0, 32 * i], full, left)
        tma.async_load(b, [32 * i, 0], full, right)
        mbarrier.wait(full, i & 1)
        blackwell.tcgen05_mma(left, right, total, use_acc=i > 0, mbarriers=[empty])
        mbarrier.wait(empty, i & 1)
    result = total.load()
    rows = gl.arange(0, ROWS, gl.SliceLayout(1, result.type.layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, result.type.layout))
    gl.store(c + rows[:, None] * 64 + columns[None, :], result)


@pytest.mark.parametrize("rows", [128, 256])
def test_a_pair_of_blocks_multiplies(rows):
    def describe(array, box, split):
        layout = gl.NVMMASharedLayout.get_default_for(box, gl.float16, cga_layout=[split])
        return TensorDescriptor.from_tensor(array.half(), box, layout)

    a, b = torch.randint(-3, 4, (rows, 96)), torch.randint(-3, 4, (96, 64))
    c = torch.empty(rows, 64)
    args = describe(a, [rows, 32], (1, 0)), describe(b, [32, 64], (0, 1)), c
    ptx = run_gluon(multiply_in_a_pair, args, {"ROWS": rows}, num_ctas=2)
    assert "tcgen05.mma.cta_group::2" in ptx
    assert torch.equal(c.long(), a @ b)


@triton.jit
def move_rows(source, result, indices):
    loader = tl.make_tensor_descriptor(source, [40, 48], [48, 1], [1, 32])
    storer = tl.make_tensor_descriptor(result, [40, 48], [48, 1], [1, 32])
    rows = tl.arange(0, 16)
    storer.scatter(loader.gather(tl.load(indices + rows), 32), tl.load(indices + 16 + rows), 16)


def test_rows_are_gathered_and_scattered_across_the_edges():
    source, result = torch.randn(40, 48).half(), torch.ones(40, 48).half()
    indices = torch.randperm(48)[:32].int()
    ptx = run_stock(move_rows, "sm_100", [source, result, indices], {})
    assert "gather4" in ptx
    assert "scatter4" in ptx
    expected = torch.ones(48, 48).half()
    expected[indices[16:], 16:] = torch.nn.functional.pad(source, (0, 16, 0, 8))[indices[:16], 32:]
    assert torch.equal(result, expected[:40])


# A statement with its guard. A wait on an mbarrier goes with the branch that repeats it.
SYNCHRONISATION = re.compile(
    r"(?:@!?%?\w+\s+)?\b(mbarrier\.try_wait[^;]*;[^;]*|(?:tcgen05\.(?:wait|commit|dealloc)"
    r"|fence\.proxy\.async)[^;]*);"
)


def is_redundant(ptx, found):
    """The kinds of mutant that run and are still right. Only attention has any."""
    before, statement, after = ptx[: found.start()], found[1], ptx[found.end() :]
    if statement.startswith("tcgen05.wait"):
        # It comes again before the next MMA of P and V, the one with A in tensor memory.
        return statement in re.split(r"tcgen05\.mma\S* \[[^]]*\], \[", after)[0]
    if statement.startswith("fence.proxy"):
        # No copy has landed since the last one.
        return "cp.async.wait" not in before.rpartition(statement)[2]
    # A commit covers all earlier MMAs, so the wait for Q times K has covered P times V.
    since = before.rpartition("mbarrier.try_wait")[2]
    return statement.startswith("mbarrier") and "tcgen05.mma" not in since and "tcgen05.ld" in since


@pytest.mark.parametrize("name", ["matmul_128x128", "matmul_descriptor", "attention_64"])
def test_each_wait_commit_and_fence_is_missed(name):
    launch = WORKLOADS[name](False, "cpu")
    compiled = launch.compile_with_stock_triton("sm_100")
    ptx = compiled.asm["ptx"]

    def is_reported(found, replacement):
        mutant = ptx[: found.start()] + replacement + ptx[found.end() :]
        try:
            launch_stock(compiled, launch.grid, launch.args, mutant)
        except (heddle.KernelFault, heddle.KernelWarning):
            return True
        launch.check()
        return False

    statements = list(SYNCHRONISATION.finditer(ptx))
    survivors = [
        found for found in statements if not is_reported(found, "") and is_reported(found, "trap;")
    ]
    assert [found[0] for found in survivors if not is_redundant(ptx, found)] == []
    assert {"commit", "wait", "dealloc"} <= {
        re.split("[.:]", found[1])[1] for found in statements if found not in survivors
    }
