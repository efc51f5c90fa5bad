"""Gluon kernels whose programs are clusters of several blocks."""

import pytest
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import blackwell, hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

import heddle

pytestmark = pytest.mark.filterwarnings("error::heddle.CompileWarning")

ROWS, COLUMNS, COPIES = [[1, 0], [2, 0]], [[0, 2], [0, 1]], [[0, 0], [0, 0]]
QUARTERS, SOME_COPIES = [[0, 1], [1, 0]], [[0, 0], [1, 0]]


def blocked(cga):
    return gl.BlockedLayout([1, 2], [4, 8], [2, 2], [1, 0], cga)


def poisoned(*shape):
    return torch.full(shape, 12345.0)


def refused(words):
    return pytest.raises(heddle.CompileError, match=rf"clusters.py:\d+:\d+: error: .*{words}")


@gluon.jit
def places(M: gl.constexpr, N: gl.constexpr, L: gl.constexpr):
    rows = gl.arange(0, M, gl.SliceLayout(1, L))
    return rows[:, None] * N + gl.arange(0, N, gl.SliceLayout(0, L))[None, :]


@gluon.jit
def update(x, FROM: gl.constexpr, TO: gl.constexpr, SHARED: gl.constexpr):
    """In place, so a store by a second copy would race with that block's load."""
    x += (gl.program_id(1) * gl.num_programs(0) + gl.program_id(0)) * 32 * 64
    tile = gl.load(x + places(32, 64, FROM))
    if SHARED is None:
        tile = gl.convert_layout(tile, TO)
    else:
        tile = gl.allocate_shared_memory(gl.float32, [32, 64], SHARED, tile).load(TO)
    gl.barrier(cluster=True)
    gl.store(x + places(32, 64, TO), tile + places(32, 64, TO))


@pytest.mark.parametrize(
    ("source", "result", "shared"),
    [
        (ROWS, ROWS, None),
        (ROWS, COLUMNS, None),
        (COPIES, QUARTERS, None),
        (COLUMNS, SOME_COPIES, None),
        (ROWS, QUARTERS, COLUMNS),
    ],
)
def test_tiles_move_between_blocks(run, source, result, shared):
    x = torch.randn(2, 3, 32, 64)
    expected = x + torch.arange(2048).view(32, 64)
    buffer = shared and gl.SwizzledSharedLayout(2, 1, 4, [1, 0], shared)
    run(update, (3, 2), x, blocked(source), blocked(result), buffer, num_ctas=4)
    assert torch.equal(x, expected)
    assert ("ld.shared::cluster" in run.ptx) == (source != result)


@gluon.jit
def greater(value, place, other, other_place):
    return gl.maximum(value, other), gl.where(value > other, place, other_place)


@gluon.jit
def reductions(x, sums, winners, total, L: gl.constexpr):
    at = places(32, 64, L)
    tile = gl.load(x + at)
    of_rows = gl.sum(tile, 1)
    gl.store(sums + gl.arange(0, 32, gl.SliceLayout(1, L)), of_rows)
    _, winner = gl.reduce((tile, at), 0, greater)
    gl.store(winners + gl.arange(0, 64, gl.SliceLayout(0, L)), winner // 64)
    gl.store(total, gl.sum(of_rows, 0))


@pytest.mark.parametrize("cga", [QUARTERS, SOME_COPIES, COLUMNS + ROWS])
def test_reductions_span_the_cluster(run, cga):
    x = torch.randperm(2048).view(32, 64).float()
    sums, winners, total = poisoned(32), poisoned(64), poisoned(1)
    run(reductions, (1,), x, sums, winners, total, blocked(cga), num_ctas=2 ** len(cga))
    assert torch.equal(sums, x.sum(1))
    assert torch.equal(winners.long(), x.argmax(0))
    assert total == x.sum()


@gluon.jit
def tickets(counter, counters, out, L: gl.constexpr):
    at = places(32, 64, L)
    halves = gl.arange(0, 64, gl.SliceLayout(0, L))
    before = gl.atomic_add(counters + halves, 1)
    gl.store(out + at, gl.atomic_add(counter, 1) + before[None, :] + 0 * at)


def test_one_copy_updates_and_all_see_the_result(run):
    counter, counters = torch.tensor([1000]).int(), torch.randint(0, 99, (64,)).int()
    before, out = counters.clone(), poisoned(32, 64).int()
    run(tickets, (1,), counter, counters, out, blocked(QUARTERS), num_ctas=4)
    assert counter == 1001
    assert torch.equal(counters, before + 1)
    assert torch.equal(out, (before + 1000).expand(32, 64))


@gluon.jit
def buffer_for(source):
    return gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)


@gluon.jit
def load_both(a, b, left, right, landed, depth):
    mbarrier.expect(landed, a.nbytes_per_cta + b.nbytes_per_cta)
    tma.async_load(a, [0, depth], landed, left, multicast=True)
    tma.async_load(b, [depth, 0], landed, right, multicast=True)


def describe(array, block, cga):
    return TensorDescriptor.from_tensor(array, block, gl.NVMMASharedLayout(64, 16, cga_layout=cga))


def operands(m, n, k):
    a, b = torch.randint(-3, 4, (m, k)), torch.randint(-3, 4, (k, n))
    return a.half(), b.half(), (a @ b).float()


@gluon.jit
def hopper_matmul(a, b, out, L: gl.constexpr):
    left, right, landed = buffer_for(a), buffer_for(b), mbarrier.allocate_mbarrier()
    mbarrier.init(landed, 1)
    total = gl.zeros([128, 64], gl.float32, L)
    for i in range(2):
        load_both(a, b, left, right, landed, 32 * i)
        mbarrier.wait(landed, i)
        total = hopper.warpgroup_mma(left, right, total)
        gl.barrier(cluster=True)
    gl.store(out + places(128, 64, L), total)


def test_multicast_feeds_wgmma(run):
    (a, b, expected), out = operands(128, 64, 64), poisoned(128, 64)
    maps = describe(a, [128, 32], [[0, 0], [1, 0]]), describe(b, [32, 64], [[0, 1], [0, 0]])
    layout = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, 32, 16], QUARTERS)
    run(hopper_matmul, (1,), *maps, out, layout, num_ctas=4)
    assert torch.equal(out, expected)
    assert "multicast::cluster" in run.ptx


@gluon.jit
def feed(a, b, left, right, landed, used, steps):
    for i in range(steps):
        mbarrier.wait(used, i % 2 ^ 1)
        load_both(a, b, left, right, landed, 32 * i)


@gluon.jit
def multiply(left, right, total, landed, used, done, steps):
    for i in range(steps):
        mbarrier.wait(landed, i % 2)
        blackwell.tcgen05_mma(left, right, total, use_acc=i > 0, multicast=True, mbarriers=[used])
    blackwell.tcgen05_commit(done, descs=[left, right])
    mbarrier.wait(done, 0)


@gluon.jit
def blackwell_matmul(a, b, out, steps, L: gl.constexpr):
    M: gl.constexpr = a.block_shape[0]
    N: gl.constexpr = b.block_shape[1]
    left, right = buffer_for(a), buffer_for(b)
    total = blackwell.allocate_tensor_memory(gl.float32, [M, N], L)
    landed = mbarrier.allocate_mbarrier(two_ctas=L.two_ctas)
    used, done = mbarrier.allocate_mbarrier(), mbarrier.allocate_mbarrier()
    commits: gl.constexpr = blackwell.tcgen05_mma_barrier_count([left, right], True, L.two_ctas)
    mbarrier.init(landed, 1)
    mbarrier.init(used, commits)
    mbarrier.init(done, commits)
    gl.warp_specialize(
        [
            (multiply, (left, right, total, landed, used, done, steps)),
            (feed, (a, b, left, right, landed, used, steps)),
        ],
        [1],
    )
    gl.store(out + places(M, N, total.get_reg_layout()), total.load())


@pytest.mark.parametrize(
    ("rows", "block", "pairs", "of_a", "of_b", "of_sums"),
    [
        (256, (128, 128), True, [[1, 0]], [[0, 1]], [[1, 0]]),
        (128, (64, 128), True, [[1, 0]], [[0, 1]], [[1, 0]]),
        (256, (128, 64), True, [[1, 0], [0, 0]], [[0, 1], [0, 2]], [[1, 0], [0, 1]]),
        (256, (128, 128), False, [[1, 0]], [[0, 0]], [[1, 0]]),
    ],
)
def test_tcgen05_across_blocks(runner_for, rows, block, pairs, of_a, of_b, of_sums):
    run = runner_for("sm_100")
    (a, b, expected), out = operands(rows, 128, 96), poisoned(rows, 128)
    maps = describe(a, [rows, 32], of_a), describe(b, [32, 128], of_b)
    layout = blackwell.TensorMemoryLayout(block, 1, of_sums, pairs)
    run(blackwell_matmul, (1,), *maps, out, 3, layout, num_ctas=2 ** len(of_a))
    assert torch.equal(out, expected)
    assert ("mma.cta_group::2" in run.ptx) == pairs


@gluon.jit
def pair_from_registers(a, b, out):
    """No barrier is written between the threads' stores and the other block's MMA."""
    rows: gl.constexpr = gl.BlockedLayout([1, 2], [4, 8], [4, 1], [1, 0], [[1, 0]])
    halves: gl.constexpr = gl.NVMMASharedLayout(64, 16, cga_layout=[[0, 1]])
    right = gl.allocate_shared_memory(
        gl.float16, [32, 64], halves, gl.load(b + places(32, 64, rows))
    )
    layout: gl.constexpr = blackwell.TensorMemoryLayout((128, 64), 1, [[1, 0]], True)
    left = blackwell.allocate_tensor_memory(gl.float16, [256, 32], layout)
    total = blackwell.allocate_tensor_memory(gl.float32, [256, 64], layout)
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(done, 1)
    left.store(gl.load(a + places(256, 32, left.get_reg_layout())))
    blackwell.tcgen05_mma(left, right, total, use_acc=False, mbarriers=[done])
    mbarrier.wait(done, 0)
    gl.store(out + places(256, 64, total.get_reg_layout()), total.load())


def test_a_pair_waits_for_the_stores_of_both(runner_for):
    (a, b, expected), out = operands(256, 64, 32), poisoned(256, 64)
    runner_for("sm_100")(pair_from_registers, (1,), a, b, out, num_ctas=2)
    assert torch.equal(out, expected)


@gluon.jit
def announce(x, out, L: gl.constexpr):
    """The first block's store reaches the others by its arrivals alone."""
    told = mbarrier.allocate_mbarrier()
    mbarrier.init(told, 1)
    gl.store(x, 7.0)
    mbarrier.arrive(told, from_cta=0)
    mbarrier.wait(told, 0)
    gl.store(out + places(32, 64, L), gl.load(x))


def test_one_block_arrives_for_all(run):
    out = poisoned(32, 64)
    run(announce, (1,), poisoned(1), out, blocked(ROWS), num_ctas=4)
    assert (out == 7).all()


@gluon.jit
def add(a, b):
    return a + b


@gluon.jit
def running_sums(x, L: gl.constexpr):
    at = x + places(32, 64, L)
    gl.store(at, gl.associative_scan(gl.load(at), 0, add))


def test_a_scan_stays_in_its_block(run):
    x = torch.randint(0, 9, (32, 64)).float()
    expected = x.cumsum(0)
    run(running_sums, (1,), x, blocked(COLUMNS), num_ctas=4)
    assert torch.equal(x, expected)
    with refused("another block of the cluster holds"):
        run(running_sums, (1,), x, blocked(ROWS), num_ctas=4)


@gluon.jit
def row_by_row(x, sums, winners, total, L: gl.constexpr):
    for i in range(3):
        reductions(x + 2048 * i, sums + 32 * i, winners + 64 * i, total + i, L)


@gluon.jit
def side_by_side(x, sums, winners, total, L: gl.constexpr):
    later = (x + 3 * 2048, sums + 3 * 32, winners + 3 * 64, total + 3)
    gl.warp_specialize(
        [
            (row_by_row, (x, sums, winners, total, L)),
            (row_by_row, (later[0], later[1], later[2], later[3], L)),
        ],
        [4],
    )


def test_each_partition_has_cluster_barriers_of_its_own(run):
    x = torch.stack([torch.randperm(2048) for _ in range(6)]).view(6, 32, 64).float()
    sums, winners, total = poisoned(6, 32), poisoned(6, 64), poisoned(6)
    run(side_by_side, (1,), x, sums, winners, total, blocked(QUARTERS), num_ctas=4)
    assert torch.equal(sums, x.sum(2))
    assert torch.equal(winners.long(), x.argmax(1))
    assert torch.equal(total, x.sum((1, 2)))


@gluon.jit
def idle():
    pass


@gluon.jit
def announce_in_a_partition(x, L: gl.constexpr):
    gl.warp_specialize([(announce, (x, x, L)), (idle, ())], [1])


def test_what_cannot_be_a_cluster_is_refused(run, runner_for):
    x = torch.zeros(32, 64)
    with refused("before warp_specialize"):
        run(announce_in_a_partition, (1,), x, blocked(ROWS), num_ctas=4)
    with refused("needs clusters"):
        runner_for("sm_80")(running_sums, (1,), x, blocked(COLUMNS), num_ctas=4)
