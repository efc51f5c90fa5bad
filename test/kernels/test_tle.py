"""TLE: asynchronous loads, local buffers and their pointers, `dsa`, and raw regions."""

import inspect
import runpy
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import heddle
from heddle.triton import ThreadFunction

with heddle.triton.activate("sm_90a", "sim"):
    import triton.experimental.tle.language as tle

pytestmark = pytest.mark.triton_versions
both_ways = pytest.mark.parametrize("disable", ["", "forwarding"])


def poison(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan if dtype.is_floating_point else 123, dtype=dtype)


@triton.jit
def grid_of(ROWS: tl.constexpr, COLUMNS: tl.constexpr, stride):
    return tl.arange(0, ROWS)[:, None] * stride + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def staged_matmul(a, b, c, K, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    left = tle.gpu.alloc([SIDE, DEPTH], tl.float16)
    layout: tl.constexpr = tle.gpu.swizzled_shared_layout.make_default(2)
    right = tle.gpu.alloc([DEPTH, SIDE], tl.float16, layout=layout, scope=tle.gpu.smem)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for k in tle.gpu.pipeline(0, K, DEPTH, num_stages=3):
        tle.gpu.copy(a + k + grid_of(SIDE, DEPTH, K), left, [SIDE, DEPTH])
        tle.gpu.copy(b + k * SIDE + grid_of(DEPTH, SIDE, SIDE), right, [DEPTH, SIDE])
        total = tl.dot(tle.gpu.local_load(left), tl.load(tle.gpu.local_ptr(right)), total)
    tl.store(c + grid_of(SIDE, SIDE, SIDE), total)


@triton.jit
def plain_matmul(a, b, c, K, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for k in tl.range(0, K, DEPTH, num_stages=3):
        left = tl.load(a + k + grid_of(SIDE, DEPTH, K))
        total = tl.dot(left, tl.load(b + k * SIDE + grid_of(DEPTH, SIDE, SIDE)), total)
    tl.store(c + grid_of(SIDE, SIDE, SIDE), total)


@triton.jit
def double_buffered_matmul(a, b, c, K, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    stages = tle.gpu.alloc([2, SIDE, DEPTH], tl.float16)
    tle.gpu.copy(a + grid_of(SIDE, DEPTH, K), stages.slot(0), [SIDE, DEPTH])
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for i in range(K // DEPTH):
        if (i + 1) * DEPTH < K:
            ahead = a + (i + 1) * DEPTH + grid_of(SIDE, DEPTH, K)
            tle.gpu.copy(ahead, stages.slot((i + 1) % 2), [SIDE, DEPTH])
        right = tl.load(b + i * DEPTH * SIDE + grid_of(DEPTH, SIDE, SIDE))
        total = tl.dot(tle.gpu.local_load(stages.slot(i % 2)), right, total)
    tl.store(c + grid_of(SIDE, SIDE, SIDE), total)


def multiply(run, kernel, **options):
    a, b, c = torch.randn(64, 160).half(), torch.randn(160, 64).half(), poison(64, 64)
    run(kernel, (1,), a, b, c, 160, 64, 32, **options)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-3, rtol=1e-3)


def test_copies_into_a_product_are_scheduled_like_loads(run_either):
    multiply(run_either, plain_matmul)
    expected = run_either.counters, run_either.shared_bytes
    multiply(run_either, staged_matmul)
    assert (run_either.counters, run_either.shared_bytes) == expected


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "sm_100", "gfx942"])
def test_a_product_of_buffers_that_stay(runner_for, target):
    run = runner_for(target)
    multiply(run, staged_matmul, heddle_disable="forwarding")
    assert run.tile.count("tile.as_written") >= 2
    # Threads read their operands straight from those, and copy them nowhere else.
    loop = run.tile.partition("scf.for")[2].partition("tile.dot")[0]
    assert target in ("sm_90a", "sm_100") or loop.count("tile.shared_store") == 2
    multiply(run, double_buffered_matmul)


@triton.jit
def running_sums(x, out, steps, n, SIDE: tl.constexpr):
    """Each iteration adds its tile to the transpose of the sum so far, in the first n rows."""
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    total = tle.gpu.alloc([SIDE, SIDE], x.dtype.element_ty, init_value=1)
    for step in tle.gpu.pipeline(steps, num_stages=2):
        tile = tl.load(x + step * SIDE * SIDE + grid_of(SIDE, SIDE, SIDE))
        turned = tl.load(tle.gpu.local_ptr(total, (columns, rows)))
        tl.store(tle.gpu.local_ptr(total), turned + tile, rows < n)
    tle.gpu.copy(total, out + grid_of(SIDE, SIDE, SIDE), [SIDE, SIDE])


@pytest.mark.parametrize(("side", "dtype"), [(1, torch.int64), (4, torch.int8), (32, torch.half)])
def test_a_buffer_that_a_loop_carries(run_either, side, dtype):
    x, out = torch.randint(-9, 9, (3, side, side)).to(dtype), poison(side, side, dtype=dtype)
    n, expected = side // 2 + 1, torch.ones(side, side, dtype=dtype)
    run_either(running_sums, (1,), x, out, 3, n, side)
    for tile in x:
        expected[:n] = (expected.T + tile)[:n]
    assert torch.equal(out, expected)
    assert "shared_index" not in run_either.tile


@triton.jit
def masked_round_trip(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    pointers = tle.gpu.local_ptr(tle.gpu.alloc([BLOCK], tl.float32), (at,))
    for first in range(0, n, BLOCK):
        inside = first + at < n
        tl.store(pointers, tl.load(x + first + at, inside), inside)
        tl.store(out + first + at, tl.load(pointers, inside, -1.0))


@both_ways
def test_masks(run_either, disable):
    x, out = torch.randn(150), poison(192)
    run_either(masked_round_trip, (1,), x, out, 150, 64, heddle_disable=disable)
    assert torch.equal(out, torch.cat([x, -torch.ones(42)]))
    assert run_either.shared_bytes == (256 if disable else 0)


@triton.jit
def pick_rows(table, rows, out, ROWS: tl.constexpr, WIDTH: tl.constexpr, PICKS: tl.constexpr):
    held = tle.gpu.alloc([ROWS, WIDTH], table.dtype.element_ty)
    tle.gpu.copy(table + grid_of(ROWS, WIDTH, WIDTH), held, [ROWS, WIDTH])
    chosen = tl.load(rows + tl.arange(0, PICKS))[:, None]
    pointers = tle.gpu.local_ptr(held, chosen * WIDTH + tl.arange(0, WIDTH)[None, :])
    tl.store(out + grid_of(PICKS, WIDTH, WIDTH), tl.load(pointers, chosen >= 0, 1))


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float64])
def test_a_gather_of_rows_moves_vectors(run_either, dtype):
    table, rows = torch.randn(16, 64).relu().to(dtype), torch.randint(-3, 16, (32,))
    out = poison(32, 64, dtype=dtype)
    run_either(pick_rows, (1,), table, rows, out, 16, 64, 32)
    assert torch.equal(out, torch.where(rows[:, None] >= 0, table[rows], 1).to(dtype))
    assert run_either.is_amd or "ld.shared.v" in run_either.ptx


@triton.jit
def tally(keys, values, counts, tops, sums, order, N: tl.constexpr, BINS: tl.constexpr):
    at, bins = tl.arange(0, N), tl.arange(0, BINS)
    key, value = tl.load(keys + at), tl.load(values + at)
    count = tle.gpu.local_ptr(tle.gpu.alloc([BINS], tl.int32, init_value=0), (0,))
    floats = tle.gpu.alloc([2, BINS], tl.float32, init_value=-8.0)
    top, total = tle.gpu.local_ptr(floats, (0, 0)), tle.gpu.local_ptr(floats, (1, 0))
    tl.store(order + at, tl.atomic_add(count + key, 1))
    tl.atomic_max(top + key, value)
    for _ in range(2):
        tl.atomic_add(total + key, value, mask=value > 0)
    first = tl.load(count)
    tl.store(order + N, tl.atomic_cas(count, first, -1))
    tl.atomic_cas(count + 1, -5, -1)
    tl.store(counts + bins, tl.load(count + bins))
    tl.store(tops + bins, tl.load(top + bins))
    tl.store(sums + bins, tl.load(total + bins))


@pytest.mark.parametrize("n", [32, 1024])
def test_atomics(run_either, n):
    keys, values = torch.randint(0, 8, (n,)), torch.randn(n)
    counts, order = poison(8, dtype=torch.int32), poison(n + 1, dtype=torch.int32)
    tops, sums = poison(8), poison(8)
    run_either(tally, (1,), keys, values, counts, tops, sums, order, n, 8)
    expected, start = keys.bincount(minlength=8).tolist(), torch.full((8,), -8.0)
    assert counts.tolist() == [-1, *expected[1:]] and order[n] == expected[0]
    assert [sorted(order[:n][keys == k].tolist()) for k in range(8)] == [
        list(range(count)) for count in expected
    ]
    assert torch.equal(tops, start.scatter_reduce(0, keys, values, "amax"))
    torch.testing.assert_close(sums, start.index_add(0, keys, 2 * values.relu()), atol=1e-3, rtol=0)


@triton.jit
def fresh_copy(x, N: tl.constexpr):
    return tle.dsa.to_buffer(tl.load(x + tl.arange(0, N)))


@triton.jit
def smooth(source, target, N: tl.constexpr):
    at = tl.arange(0, N)
    before = tl.load(tle.gpu.local_ptr(source, (at - 1,)), at > 0, 0)
    tle.gpu.local_store(target, before + tle.gpu.local_load(source))


@triton.jit
def ping_pong(x, out, steps, N: tl.constexpr):
    current = fresh_copy(x + N, N)
    if steps > 3:
        current = fresh_copy(x, N)
    spare = tle.gpu.alloc([N], tl.int32)
    for _ in range(steps):
        smooth(current, spare, N)
        current, spare = spare, current
    tle.gpu.copy(current, out + tl.arange(0, N), [N])


@pytest.mark.parametrize("steps", [0, 5])
def test_buffers_pass_through_functions_branches_and_loops(run_either, steps):
    x, out = torch.randint(0, 99, (2, 512), dtype=torch.int32), poison(512, dtype=torch.int32)
    run_either(ping_pong, (1,), x, out, steps, 512)
    expected = x[0 if steps > 3 else 1]
    for _ in range(steps):
        expected = expected + torch.cat([torch.zeros(1).int(), expected[:-1]])
    assert torch.equal(out, expected)


@triton.jit(noinline=True)
def place_of(buffer, n):
    if n > 40:
        return tle.gpu.local_ptr(buffer, (0,))
    return tle.gpu.local_ptr(buffer, (n,))


@triton.jit
def leaves_early(x, out, n):
    held = fresh_copy(x, 64)
    if n == 7:
        return
    at = place_of(held, n) + tl.arange(0, 16)
    if x.dtype.element_ty.primitive_bitwidth > 8:
        tl.atomic_add(at, tl.load(at))
    tl.store(out + tl.arange(0, 16), tl.load(at))


@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.half, torch.bfloat16, torch.double])
def test_early_returns_and_narrow_floats(run_either, dtype):
    x, out = torch.randn(64).to(dtype), torch.zeros(16).to(dtype)
    for n, first in [(50, 0), (7, 0), (3, 3)]:
        run_either(leaves_early, (1,), x, out, n)
        assert torch.equal(out.double(), x[first:][:16].double() * min(dtype.itemsize, 2))


@triton.jit
def through_descriptors(source, target, columns, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    held = tle.gpu.alloc([ROWS, WIDTH], tl.float32)
    for column in range(0, columns, WIDTH):
        tle.gpu.copy(source, held, [ROWS, WIDTH], [tl.program_id(0) * ROWS, column])
        tle.gpu.local_store(held, tle.gpu.local_load(held) * 2)
        tle.gpu.copy(held, target, [ROWS, WIDTH], [tl.program_id(0) * ROWS, column])


@both_ways
@pytest.mark.filterwarnings("ignore:this launch takes a slower variant")
@pytest.mark.parametrize("in_place", [False, True])
def test_descriptors_take_tma(run_either, disable, in_place):
    x = torch.randn(40, 200)
    out, expected = x if in_place else poison(40, 200), 2 * x
    descriptors = [TensorDescriptor.from_tensor(each, [32, 32]) for each in (x, out)]
    run_either(through_descriptors, (2,), *descriptors, 200, 32, 32, heddle_disable=disable)
    assert torch.equal(out, expected)
    if not run_either.is_amd and not in_place:
        assert "tile.tma_load" in run_either.tile and "tile.tma_store" in run_either.tile


@triton.jit
def shift_in_place(x, flags, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for step in range(n):
        if tl.load(flags + step):
            tile = tle.load(x + at, is_async=True)
            tl.store(x + at, 0.0)
            tl.store(x + (at + 4) % BLOCK, tile + 1)


def test_an_asynchronous_load_ends_before_a_store_to_its_array(run_either):
    x, flags = torch.randn(1024), torch.tensor([1, 0, 1, 1])
    expected = x.roll(12) + 1 + 1 + 1
    run_either(shift_in_place, (1,), x, flags, 4, 1024)
    assert torch.equal(x, expected)
    assert run_either.is_amd or "cp.async" in run_either.ptx


@triton.jit
def column_sums(x, out, rows, FILL: tl.constexpr, ASYNC: tl.constexpr):
    at, total = tl.arange(0, 512), tl.zeros((512,), tl.float32)
    for row in range(rows):
        total += tle.load(x + row * 512 + at, at < 496, FILL, is_async=ASYNC)
    tl.store(out + at, total)


@pytest.mark.parametrize(("fill", "is_async"), [(0, True), (0, False), (1, True)])
def test_asynchronous_loads_run_ahead(run, fill, is_async):
    x, out = torch.randn(7, 512), poison(512)
    run(column_sums, (1,), x, out, 7, fill, is_async)
    x[:, 496:] = fill
    torch.testing.assert_close(out, x.sum(0))
    assert ("stages = 3>" in run.tile) == (is_async and not fill)


@triton.jit
def dsa_combine(x, y, out, rows, columns, OP: tl.constexpr, ROWS: tl.constexpr):
    at = grid_of(8, 64, columns)
    a = tle.dsa.alloc([ROWS, 64], dtype=tl.float32, mem_addr_space=tle.dsa.ascend.UB)
    b = tle.dsa.alloc([ROWS, 64], tl.float32, tle.dsa.ascend.UB)
    c = tle.dsa.alloc([ROWS, 64], tl.float32, tle.dsa.ascend.UB)
    for row in tle.dsa.parallel(0, rows, ROWS):
        size = [tl.minimum(rows - row, ROWS), columns]
        with tle.dsa.hint(inter_no_alias=True):
            tle.dsa.copy(x + row * columns + at, a, size)
            tle.dsa.copy(y + row * columns + at, b, size)
        getattr(tle.dsa, OP)(a, b, c)
        tle.dsa.copy(c, out + row * columns + at, size)


@pytest.mark.parametrize(
    ("op", "rows"), [("add", 8), ("sub", 5), ("mul", 8), ("div", 5), ("max", 8), ("min", 5)]
)
def test_dsa_copies_keep_ragged_edges(run_either, op, rows):
    (x, y), out = torch.randn(2, 19, 50), poison(20, 50)
    run_either(dsa_combine, (1,), x, y, out, 19, 50, op, rows)
    torch.testing.assert_close(out[:19], getattr(torch, op)(x, y))
    assert out[19].isnan().all()


@triton.jit
def dsa_views(x, out, row):
    at = grid_of(16, 32, 32)
    tile = tl.load(x + at)
    part = tle.dsa.extract_slice(tile, [row, 1], [4, 8], [2, 3])
    corner = tle.dsa.extract_element(tile, [row, 31])
    held = tle.dsa.to_buffer(tle.dsa.insert_slice(tile, part * corner, [8, 16], [4, 8], [1, 1]))
    state = tle.dsa.alloc([3, 32], tl.float32, tle.dsa.ascend.L1)
    tle.dsa.copy(tle.dsa.subview(held, [9, 0], [1, 32], [1, 1]), state, [1, 20])
    tle.dsa.copy(state, held, [1, 20])
    tl.store(out + at, tle.dsa.to_tensor(held))


def test_dsa_views(run_either):
    x, out = torch.randn(16, 32), poison(16, 32)
    run_either(dsa_views, (1,), x, out, 3)
    x[8:12, 16:24] = x[3:11:2, 1:25:3] * x[3, 31]
    x[0, :20] = x[9, :20]
    assert torch.equal(out, x)


@pytest.fixture
def examples(root):
    return runpy.run_path(root / "examples/tle_raw.py")


def test_raw_sum_softmax_and_matmul(run_either, examples):
    for name in ("add", "softmax", "matmul"):
        run_either.take_over(examples[name], f"{name}_kernel")
    x, y = torch.randn(2, 3, 1500)
    assert torch.equal(examples["add"](x[0], y[0]), x[0] + y[0])
    torch.testing.assert_close(examples["softmax"](x), x.softmax(1))
    a, b = torch.randn(40, 80).half(), torch.randn(80, 48).half()
    torch.testing.assert_close(examples["matmul"](a, b), a.float() @ b.float(), atol=1e-4, rtol=0)


def test_raw_topk(run_either, examples):
    run_either.take_over(examples["topk"], "topk_kernel")
    x = torch.randn(2, 1000).round(decimals=1)
    chosen = examples["topk"](x, 700).long()
    assert torch.equal(x.gather(1, chosen).sort(descending=True).values, x.topk(700).values)
    assert all(len(set(row)) == 700 for row in chosen.tolist())


def test_raw_print(run_either, examples, capfd):
    run_either(examples["hello_kernel"], (2,), num_warps=1)
    threads = range(64 if run_either.is_amd else 32)
    expected = {f"program {p}, thread {t}" for p in range(2) for t in threads}
    assert set(capfd.readouterr().out.splitlines()) == expected


@triton.jit
def call_on_a_buffer(x, out, F: tl.constexpr):
    at = tl.arange(0, 256)
    held = tle.gpu.alloc([256], tl.int32, init_value=tl.load(x + at))
    tle.raw.call(F, [], [tle.gpu.local_ptr(held, (100,)), tl.load(x)])
    tl.store(out + at, tle.gpu.local_load(held))


BUMP = ThreadFunction("""define void @bump(ptr addrspace(3) %at, i32 %by) {
  %old = atomicrmw add ptr addrspace(3) %at, i32 %by monotonic
  ret void
}""")


def test_a_raw_function_takes_a_local_pointer(run_either):
    x, out = torch.randint(1, 99, (256,), dtype=torch.int32), poison(256, dtype=torch.int32)
    run_either(call_on_a_buffer, (1,), x, out, BUMP)
    x[100] += x[0] * (256 if run_either.is_amd else 128)
    assert torch.equal(out, x)


@triton.jit
def call_on_a_tile(x, out, F: tl.constexpr, N: tl.constexpr):
    held = tle.gpu.alloc([N], tl.float32, init_value=0)
    tle.raw.call(F, [held], [tl.load(x + tl.arange(0, N))])
    tle.gpu.copy(held, out + tl.arange(0, N), [N])


@pytest.fixture
def reverse(root, monkeypatch):
    for name, module in runpy.run_path(root / "test/conformance/jaxlib_mlir.py")[
        "modules"
    ]().items():
        monkeypatch.setitem(sys.modules, name, module)
    from mlir import ir
    from mlir.dialects import arith, memref, nvvm, scf
    from triton.experimental.tle.raw import InOut, Input, dialect

    row = "memref<?xf32, 3>"

    @dialect(name="mlir")
    def reverse(y: InOut[row], x: Input[row]):
        index = ir.IndexType.get()
        length = memref.dim(x, arith.constant(index, 0))
        last = arith.subi(length, arith.constant(index, 1))
        thread = arith.index_cast(index, nvvm.ThreadIdXOp().result)
        for i in scf.for_(thread, length, arith.constant(index, 128)):
            memref.store(memref.load(x, [i]), y, [arith.subi(last, i)])
            scf.yield_([])

    return reverse


def test_a_function_built_with_python_bindings(run, reverse):
    for n in (16, 512):
        x, out = torch.randn(n), poison(n)
        run(call_on_a_tile, (1,), x, out, reverse, n)
        assert torch.equal(out, x.flip(0))


def test_another_vendor_s_op_is_refused_at_its_line(runner_for, reverse):
    lines, first = inspect.getsourcelines(reverse._function)
    line = first + next(i for i, text in enumerate(lines) if "nvvm." in text)
    with pytest.raises(heddle.CompileError, match=rf"test_tle.py:{line}:.*another vendor"):
        runner_for("gfx942")(call_on_a_tile, (1,), poison(16), poison(16), reverse, 16)


@triton.jit
def misuse(x, n, CASE: tl.constexpr):
    at = tl.arange(0, 64)
    held = tle.gpu.alloc([64], tl.float32, init_value=0)
    local = tle.gpu.local_ptr(held)
    if CASE == "global memory; give each":
        tl.store(tl.where(at < n, local, x + at), 1.0)
    elif CASE == "serves only for loads":
        tl.store(x + at, local.to(tl.int64))
    elif CASE == "gets a pointer to global memory":
        tle.raw.call(BUMP, [], [x, n])
    elif CASE == "cannot copy between":
        tle.gpu.copy(x + tl.arange(0, 32), held, [32])
    elif CASE == "powers of two":
        tle.gpu.local_load(tle.gpu.alloc([48], tl.float32))
    elif CASE == "does not lie within":
        tle.dsa.subview(held, [8], [32], [2])
    elif CASE == "bytes of shared memory":
        tl.store(tle.gpu.local_ptr(tle.gpu.alloc([100000], tl.float32), (n,)), 1.0)


@pytest.mark.parametrize(
    "case",
    [
        "global memory; give each",
        "serves only for loads",
        "gets a pointer to global memory",
        "cannot copy between",
        "powers of two",
        "does not lie within",
        "bytes of shared memory",
    ],
)
def test_misuse_is_explained(run, case):
    with pytest.raises((heddle.CompileError, triton.TritonError)) as caught:
        run(misuse, (1,), poison(64), 5, case)
    assert case in str(caught.value).strip().splitlines()[-1 if "^" in str(caught.value) else 0]


def test_what_is_missing_has_a_remedy():
    with pytest.raises(AttributeError, match=r"has no `barrier_wait`.*Gluon"):
        _ = tle.gpu.barrier_wait


@pytest.mark.parametrize("module", [tle.dsa, tle.gpu])
def test_a_star_import_brings_no_helpers(module):
    names = {}
    exec(f"from {module.__name__} import *", names)
    assert {"alloc", "copy", "pipeline"} <= names.keys()
    assert not {"allocate", "builtin", "tl"} & names.keys()


@triton.jit
def overrun():
    tl.store(tle.gpu.local_ptr(tle.gpu.alloc([64], tl.float32)) + 1, 1.0)


def test_an_index_outside_its_buffer(run):
    with (
        pytest.warns(heddle.CompileWarning, match="reaches byte 256 of a local buffer of 256"),
        pytest.raises(heddle.KernelFault, match=r"test_tle.py.*out-of-bounds shared store"),
    ):
        run(overrun, (1,))


def test_stock_triton_on_a_gpu_does_not_find_tle():
    program = """if True:
        import triton, heddle.triton
        triton.runtime.driver.set_active(object())
        try:
            import triton.experimental.tle
        except ImportError as error:
            print(error)
        heddle.triton.activate("sm_90a", "sim")
        import triton.experimental.tle as tle
        print(tle.dsa.ascend.UB.name)
    """
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "call heddle.triton.activate() before this import" in output and "UB" in output
