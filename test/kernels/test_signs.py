"""Signed remainders and quotients in addresses are right for any dividend, and keep vectors."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

T = 512


@triton.jit
def place(pid, i, a, b, n, T: tl.constexpr, HOW: tl.constexpr):
    if HOW == "product":
        at = (pid * a * T + i) % n
    elif HOW == "sum":
        at = (a + pid * T + i) % n
    elif HOW == "shift":
        at = ((pid << b) * T + i) % n
    elif HOW == "quotient":
        at = ((pid + 2) // a * T + i) % n
    elif HOW == "rest":
        at = ((a - pid) * T + i) % n
    elif HOW == "wide":
        at = ((pid * a * T).to(tl.int64) + i) % n
    elif HOW == "narrowed":
        at = (pid.to(tl.int64) * a * T + i).to(tl.int32) % n
    elif HOW == "rows":
        at = (pid * a * T + i) // n % 4 * 16 + i % 16
    else:
        at = i
        for _ in range(b):
            at += a
        at %= n
    return at


@triton.jit(do_not_specialize=["b"])
def gather(x, y, a, b, n, T: tl.constexpr, HOW: tl.constexpr):
    pid, i = tl.program_id(0), tl.arange(0, T)
    tl.store(y + pid * T + i, tl.load(x + place(pid, i, a, b, n, T, HOW)))


def expected(how, a, b, n):
    pid, i = np.arange(4)[:, None], np.arange(T)

    def wrap(value):
        return value.astype(np.int32).astype(np.int64)

    if how == "rows":
        return np.fmod(np.trunc(wrap(pid * a * T + i) / n).astype(int), 4) * 16 + i % 16
    first = {
        "sum": a + pid * T,
        "shift": (pid << b) * T,
        "quotient": np.trunc((pid + 2) / a).astype(int) * T,
        "rest": (a - pid) * T,
        "carried": 0 * pid + a * b,
    }.get(how, pid * a * T)
    return np.fmod(wrap(first + i), n)


# Arguments that keep each dividend at or above zero, and others, of the same kind, that do not.
CASES = {
    "product": ((3, 0), (3000001, 0)),
    "sum": ((32, 0), (-640, 0)),
    "shift": ((2, 3), (2, 21)),
    "quotient": ((2, 0), (-2, 0)),
    "rest": ((3, 0), (2, 0)),
    "wide": ((3, 0), (-3, 0)),
    "narrowed": ((3, 0), (3000001, 0)),
    "rows": ((3, 0), (3000001, 0)),
    "carried": ((32, 3), (2**30, 3)),
}


@pytest.mark.parametrize("how", CASES)
def test_each_launch_gets_the_remainder_as_written(run_either, how):
    x, instructions = torch.randn(160), []
    for a, b in CASES[how]:
        y, at = torch.full((4, T), torch.nan), expected(how, a, b, 64)
        run_either(gather, (4,), x[80:], y, a, b, 64, T, how)
        assert torch.equal(y, x[80 + at])
        assert (at.min() < 0) == bool(instructions)
        assert run_either.is_amd or ("ld.global.v4" in run_either.ptx) != bool(instructions)
        instructions.append(run_either.counters["warp_instructions"])
    assert instructions[0] < instructions[1]


@triton.jit
def copy_and_tag(x, y, tags, n, T: tl.constexpr):
    pid, i = tl.program_id(0), tl.arange(0, T)
    tl.store(y + pid * T + i, tl.load(x + (pid * T + i) % n))
    tl.store(tags + pid * T + i, ((pid << 30) + i) % 16)


def test_a_remainder_that_addresses_nothing_costs_no_vectors(run):
    x, y, tags = torch.randn(1024), torch.zeros(4 * T), torch.zeros(4, T, dtype=torch.int32)
    run(copy_and_tag, (4,), x, y, tags, 1024, T)
    assert torch.equal(y, x.repeat(2))
    dividends = ((np.arange(4)[:, None] << 30) + np.arange(T)).astype(np.int32)
    np.testing.assert_array_equal(tags, np.fmod(dividends, 16))
    # Scalar loads in a vector's layout would touch each sector four times.
    assert run.counters["global_sectors"] == 3 * 4 * T * 4 // 32 and "ld.global.v4" in run.ptx


@triton.jit
def cycle(x, y, n, T: tl.constexpr):
    i = tl.arange(0, T)
    tl.store(y + i, tl.load(x + i % n))


def test_a_proved_sign_needs_no_variant(run):
    x, y = torch.randn(48), torch.zeros(T)
    run(cycle, (1,), x, y, 48, T)
    assert torch.equal(y, x[torch.arange(T) % 48])
    assert "ld.global.v4" in run.ptx and "_signed" not in run.tile


@triton.jit
def unroll_ring(x, y, length, n, T: tl.constexpr):
    for first in range(0, tl.load(length), T):
        at = first + tl.arange(0, T)
        tl.store(y + at, tl.load(x + at % n))


def test_a_counter_is_not_negative_wherever_its_loop_ends(run):
    x, y = torch.randn(48), torch.zeros(3 * T)
    run(unroll_ring, (1,), x, y, torch.tensor([3 * T], dtype=torch.int32), 48, T)
    assert torch.equal(y, x[torch.arange(3 * T) % 48])
    assert "ld.global.v4" in run.ptx and "_signed" not in run.tile


@triton.jit
def grouped(a, b, c, M, N, K, WIDE: tl.constexpr):
    """Tiles in bands of eight rows, with edges that wrap. WIDE has the columns in 64 bits."""
    pid, rows, columns = tl.program_id(0), tl.cdiv(M, 64), tl.cdiv(N, 64)
    first = pid // (8 * columns) * 8
    height = tl.minimum(rows - first, 8)
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    m = (first + pid % (8 * columns) % height) * 64 + i
    n = pid % (8 * columns) // height * 64 + (i.to(tl.int64) if WIDE else i)
    left, right = a + (m % M)[:, None] * K + k, b + k[:, None] * N + (n % N)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for _ in tl.range(0, K, 32, warp_specialize=True):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += 32
        right += 32 * N
    tl.store(c + m[:, None] * N + n, total, (m[:, None] < M) & (n < N))


@pytest.mark.parametrize("wide", [False, True])
def test_a_matmul_whose_edges_wrap_keeps_its_fast_loads(run_both, wide):
    a, b = torch.randint(-3, 4, (600, 96)).half(), torch.randint(-3, 4, (96, 80)).half()
    c = torch.zeros(600, 80)
    run_both(grouped, (20,), a, b, c, 600, 80, 96, wide)
    assert torch.equal(c, a.float() @ b.float())
    if run_both.target == "sm_90a":
        assert run_both.counters["copy_engine_bytes"] >= 20 * 2 * 64 * 96 * 2
    else:
        assert "ld.global" not in run_both.ptx
