"""Code that each thread runs for itself: mapped functions and inline assembly."""

import pytest
import torch
import triton
import triton.language as tl

import heddle


@triton.jit
def steps_to_one(n, limit):
    if n < 1:
        return -1, n
    steps = 0
    while (n != 1) & (steps < limit):
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n


@triton.jit
def collatz(x, steps, ends, limit, T: tl.constexpr):
    i = tl.arange(0, T)
    count, end = tl.map_elementwise(steps_to_one, tl.load(x + i), tl.full((T,), limit, tl.int32))
    tl.store(steps + i, count - tl.min(count))
    tl.store(ends + i, end)


@pytest.mark.triton_versions
@pytest.mark.parametrize("size", [8, 512])
def test_each_element_takes_its_own_path(run_either, size):
    x, (steps, ends) = torch.arange(size, dtype=torch.int32), torch.full((2, size), -9)
    run_either(collatz, (1,), x, steps, ends, 20, size)
    for start in range(size):
        n, count = start, 0 if start else -1
        while n > 1 and count < 20:
            n, count = n // 2 if n % 2 == 0 else 3 * n + 1, count + 1
        assert (steps[start], ends[start]) == (count + 1, n)


@triton.jit
def place_of(key, table):
    low, high = 0, 256
    while low < high:
        middle = (low + high) // 2
        if tl.load(table + middle) < key:
            low = middle + 1
        else:
            high = middle
    return low


@triton.jit
def search(keys, table, places):
    i = tl.arange(0, 256)
    tl.store(table + i, i * 3.0)
    tl.store(places + i, tl.map_elementwise(place_of, tl.load(keys + i), table + i * 0))
    tl.store(table + i, -1.0)


def test_a_mapped_function_loads_what_its_program_stored(run):
    keys, table, places = torch.rand(256) * 800, torch.zeros(256), torch.full((256,), -1)
    run(search, (1,), keys, table, places)
    assert torch.equal(places, torch.searchsorted(torch.arange(256) * 3.0, keys))


@triton.jit
def both_ways(a0, a1, b0, b1):
    return a0 + b0, a1 + b1, (a0 * b0).to(tl.float16), (a1 * b1).to(tl.float16)


@triton.jit
def in_pairs(a, b, sums, products, T: tl.constexpr):
    i = tl.arange(0, T)
    added, multiplied = tl.map_elementwise(both_ways, tl.load(a + i), tl.load(b + i), pack=2)
    tl.store(sums + i, added)
    tl.store(products + i, multiplied)


@pytest.mark.parametrize("size", [64, 1024])
def test_a_mapped_function_takes_a_pack(run_either, size):
    (a, b), (sums, products) = torch.randn(2, size), torch.full((2, size), torch.nan)
    run_either(in_pairs, (1,), a, b, sums, products, size)
    assert torch.equal(sums, a + b)
    assert torch.equal(products, (a * b).half().float())


@triton.jit
def summed(x):
    return tl.sum(x + tl.arange(0, 64))


@triton.jit
def sum_each(x):
    i = tl.arange(0, 64)
    tl.store(x + i, tl.map_elementwise(summed, i))


def test_a_mapped_function_cannot_need_other_threads(run):
    with pytest.raises(heddle.CompileError, match=r"test_thread_code.py:\d+:\d+: error.*threads"):
        run(sum_each, (1,), torch.zeros(64))


@triton.jit
def packed(codes, halves, doubled, widened, T: tl.constexpr):
    i = tl.arange(0, T)
    flipped, twice = tl.inline_asm_elementwise(
        "not.b32 $0, $3; add.f16x2 $1, $4, $4; add.f16x2 $2, $5, $5;",
        "=r,=r,=r,r,r,r",
        [tl.load(codes + i), tl.load(halves + i)],
        (tl.float8e5, tl.float16),
        is_pure=True,
        pack=4,
    )
    tl.store(doubled + i, twice)
    tl.store(widened + i, flipped.to(tl.uint8, bitcast=True))


@pytest.mark.triton_versions
@pytest.mark.parametrize("size", [32, 2048])
def test_assembly_takes_and_yields_packed_registers(run, size):
    codes, halves = torch.randint(256, (size,), dtype=torch.uint8), torch.randn(size).half()
    doubled, widened = torch.full((size,), torch.nan), torch.full((size,), -1)
    run(packed, (1,), codes, halves, doubled, widened, size)
    assert torch.equal(doubled, halves.float() * 2)
    assert torch.equal(widened, (~codes).long())


@triton.jit
def with_effects(x, blocks, T: tl.constexpr):
    pointers = x + tl.program_id(0) * T + tl.arange(0, T)
    text: tl.constexpr = "ld.global.b32 $0, [$1]; add.s32 $0, $0, 5; st.global.b32 [$1], $0;"
    tl.inline_asm_elementwise(text, "=r,l", [pointers], tl.int32, is_pure=False, pack=1)
    block = tl.inline_asm_elementwise("mov.u32 $0, %ctaid.x;", "=r", [], tl.int32, True, 1)
    tl.store(blocks + tl.program_id(0), block)


def test_assembly_with_effects_runs_once_for_each_element(run):
    x, blocks = torch.arange(3 * 256, dtype=torch.int32), torch.full((3,), -1)
    run(with_effects, (3,), x, blocks, 256)
    assert x.tolist() == list(range(5, 5 + 3 * 256))
    assert blocks.tolist() == [0, 1, 2]


@triton.jit
def spelled(x, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    tl.store(x, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(x)], tl.int32, True, 1))


@pytest.mark.parametrize(
    ("text", "constraints"),
    [("mov.b32 $0, $1;", "=r,r,r"), ("mov.b32 $0, ${2};", "=r,r"), ("bra $L;", "=r,r")],
)
def test_malformed_assembly_is_refused(run, text, constraints):
    with pytest.raises(heddle.CompileError, match=r"test_thread_code.py:\d+:\d+: error"):
        run(spelled, (1,), torch.zeros(1, dtype=torch.int32), text, constraints)


@triton.jit
def look_around(times, units, CLOCK: tl.constexpr, UNIT: tl.constexpr):
    tl.store(times + 2 * tl.program_id(0), CLOCK())
    tl.store(units + tl.program_id(0), UNIT())
    tl.store(times + 2 * tl.program_id(0) + 1, CLOCK())


@pytest.mark.parametrize("target", ["sm_80", "gfx942", "gfx1201"])
def test_the_clock_and_the_multiprocessor_can_be_read(target):
    vendor = tl.extra.hip if target.startswith("gfx") else tl.extra.cuda
    clock = vendor.memrealtime if target.startswith("gfx") else vendor.globaltimer
    times, units = torch.full((4, 2), -1), torch.full((4,), -1)
    with heddle.triton.activate(target, "sim"):
        look_around[(4,)](times, units, clock, vendor.smid)
    assert all(0 < start < end for start, end in times.tolist())
    assert units.tolist() == [0, 1, 2, 3]
