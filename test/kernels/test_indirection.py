"""Addresses and order that depend on data: gathered rows, tables of pointers, sorts and polls."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import heddle
import heddle.simulator


@triton.jit
def move_rows(x, y, sources, targets, column, R: tl.constexpr, PADDING: tl.constexpr):
    i = tl.arange(0, R)
    read = tl.make_tensor_descriptor(x, [40, 72], [80, 1], [1, 32], PADDING)
    written = tl.make_tensor_descriptor(y, [20, 88], [96, 1], [1, 32])
    written.scatter(read.gather(tl.load(sources + i), column), tl.load(targets + i), column)


@pytest.mark.triton_versions
@pytest.mark.parametrize(("column", "padding"), [(16, "zero"), (64, "zero"), (64, "nan")])
def test_descriptors_gather_and_scatter_rows(run_both, column, padding):
    x, y = torch.randn(40, 80).half(), torch.full((24, 96), 7.0).half()
    sources, targets = torch.randint(-4, 44, (16,)).int(), torch.randperm(24)[:16].int()
    padded, expected = torch.full((48, 96), float(padding.replace("zero", "0"))).half(), y.clone()
    padded[:40, :72] = x[:, :72]
    columns = slice(column, min(column + 32, 88))
    expected[targets[targets < 20], columns] = padded[sources[targets < 20], columns]
    run_both(move_rows, (1,), x, y, sources, targets, column, 16, padding)
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)


@triton.jit
def double_each(table, T: tl.constexpr):
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, T)
    tl.store(row, tl.load(row) * 2)


def test_a_table_of_pointers_reaches_only_what_is_marked(run_either):
    rows = [torch.randn(64), np.ones(64, np.float32), torch.randn(64)]
    expected = [row * 2 for row in rows]
    table = torch.tensor([torch.as_tensor(row).data_ptr() for row in rows])
    with heddle.simulator.reachable(rows[0]), heddle.simulator.reachable(*rows[1:]):
        run_either(double_each, (3,), table, 64)
        np.testing.assert_array_equal(rows, expected)
        with pytest.raises(heddle.KernelFault, match="an array marked as reachable"):
            run_either(double_each, (1,), table, 128)
    with pytest.raises(heddle.KernelFault, match=r"test_indirection.py:\d+"):
        run_either(double_each, (3,), table, 64)


@triton.jit
def shuffle_and_sort(keys, ranked, largest, picked, seed):
    i = tl.arange(0, 4)[:, None] * 64 + tl.arange(0, 64)
    drawn = tl.randint(seed, i)
    tl.store(keys + i, drawn)
    tl.store(ranked + i, tl.sort(drawn, descending=True))
    tl.store(largest + tl.arange(0, 32), tl.topk(drawn, 8).reshape(32))
    even, odd = tl.split(drawn.reshape(4, 32, 2))
    tl.store(picked + i, tl.gather(tl.join(odd, even).reshape(4, 64), i * 5 % 64, 1))


def philox(seed, counter):
    """The first word of Philox 4x32 with ten rounds, from its authors' definition."""
    words, key = [counter, 0, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        first, second = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [second[0] ^ words[1] ^ key[0], second[1], first[0] ^ words[3] ^ key[1], first[1]]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return words[0]


def test_random_numbers_sorted_split_and_gathered(run_either):
    (keys, ranked, picked), largest = torch.full((3, 4, 64), -1), torch.full((4, 8), -1)
    run_either(shuffle_and_sort, (1,), keys, ranked, largest, picked, 2**40 + 17)
    assert (keys % 2**32).flatten().tolist() == [philox(2**40 + 17, i) for i in range(256)]
    assert torch.equal(ranked, keys.sort(descending=True).values)
    assert torch.equal(largest, ranked[:, :8])
    assert torch.equal(picked, keys[:, torch.arange(64) * 5 % 64 ^ 1])


@triton.jit
def relay(flags, data, totals, T: tl.constexpr, G: tl.constexpr):
    tl.extra.cuda.gdc_wait()
    me = tl.program_id(0)
    tl.store(data + me * T + tl.arange(0, T), me + tl.arange(0, T))
    tl.atomic_xchg(flags + me, 1, sem="release")
    tl.atomic_poll(flags + tl.arange(0, G), 1)
    tl.store(totals + me, tl.sum(tl.load(data + tl.arange(0, G * T))))
    tl.extra.cuda.gdc_launch_dependents()


def test_a_cooperative_grid_meets_at_a_poll(run_either):
    flags, data, totals = torch.zeros(8).int(), torch.full((8 * 64,), -1), torch.full((8,), -1)
    run_either(relay, (8,), flags, data, totals, 64, 8, launch_cooperative_grid=True, num_ctas=2)
    assert totals.tolist() == [64 * sum(range(8)) + 8 * sum(range(64))] * 8


@triton.jit
def wait_a_while(flags, seen, nanoseconds):
    i = tl.arange(0, 4)
    tl.store(seen + i, tl.atomic_poll(flags + i, 1, timeout_ns=nanoseconds))
    tl.store(seen + 4, tl.atomic_poll(flags, 1, "relaxed", timeout_ns=nanoseconds))


@pytest.mark.parametrize("nanoseconds", [0, 20000])
def test_a_poll_that_times_out_says_what_it_saw(run, nanoseconds):
    seen = torch.full((5,), -1)
    run(wait_a_while, (1,), torch.tensor([1, 0, 2, 1]), seen, nanoseconds)
    assert seen.tolist() == [1, 0, 0, 1, 1]
