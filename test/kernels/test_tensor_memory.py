"""Unchanged kernels on sm_100: accumulators in tensor memory, and the warps that issue MMAs."""

import random
import warnings

import pytest
import torch
import triton
import triton.language as tl
from families import FAMILIES
from test_dot import E4M3, E5M2, check_exact, multiply, small_integers, tile_at
from workloads import WORKLOADS

import heddle

# With issuers, with the leader beside a producer's absence, and with threads' own copies.
SCHEDULES = ["", "specialized-warps", "copy-engine"]


@pytest.fixture
def run(runner_for):
    return runner_for("sm_100")


@pytest.mark.parametrize("seed", range(30))
def test_types_shapes_and_orientations(run, seed):
    choose = random.Random(seed).choice
    dtype = [torch.float16, torch.bfloat16, torch.float32, torch.int8, E4M3][seed % 5]
    m, n = choose([(64, 8), (64, 64), (64, 256), (128, 16), (128, 128), (256, 64), (64, 512)])
    check_exact(
        run, dtype, m, n, choose([32, 64]), choose([0, 1]), choose([0, 1]),
        other=choose([E4M3, E5M2]) if dtype == E4M3 else None, steps=choose([1, 2, 5]),
        num_warps=choose([4, 8, 16]), num_stages=choose([1, 2]), heddle_disable=choose(SCHEDULES),
    )  # fmt: skip
    assert "tcgen05.mma" in run.ptx


def test_half_accumulator(run):
    a, b = (small_integers(2, 64, 64, dtype=torch.float16) for _ in range(2))
    c = small_integers(64, 64, dtype=torch.float16)
    assert torch.equal(multiply(run, a, b, c), c.double())
    assert "tcgen05.mma" in run.ptx


@pytest.mark.parametrize(
    ("target", "dtype", "options"),
    [
        ("sm_103", torch.int8, {}),
        ("sm_100", torch.float16, {"num_warps": 2}),
        ("sm_100", torch.float16, {"heddle_disable": "tensor-memory"}),
    ],
)
def test_warps_multiply_where_tcgen05_cannot(runner_for, target, dtype, options):
    run = runner_for(target)
    check_exact(run, dtype, 128, 64, 64, **options)
    assert "mma.sync" in run.ptx and "tcgen05" not in run.ptx


@triton.jit
def step_of(a, b, step, T: tl.constexpr):
    at = step * T * T
    return tl.load(tile_at(a + at, T, T)), tl.load(tile_at(b + at, T, T))


@triton.jit
def flows(a, b, out, steps, every, FLOW: tl.constexpr, T: tl.constexpr):
    """Each way in which an accumulator can pass through control flow."""
    out += tl.program_id(0) * 8 * T * T
    total, other = tl.zeros((T, T), tl.float32), tl.full((T, T), 1, tl.float32)
    if FLOW == "while":
        step = 0
        while step < steps:
            x, y = step_of(a, b, step, T)
            total = tl.dot(x, y, total)
            step += 1
    for step in range(0 if FLOW == "while" else steps):
        x, y = step_of(a, b, step, T)
        if FLOW == "branch":
            if step % every == 0:
                total = tl.dot(x, y, total)
        elif FLOW == "flattened":
            total = tl.dot(x, y, total)
            if step % every == every - 1:
                tl.store(tile_at(out + (2 + step // every) * T * T, T, T), total)
                total = tl.zeros((T, T), tl.float32)
        elif FLOW == "swapped":
            total, other = tl.dot(x, y, other), tl.dot(y, x, total)
        elif FLOW == "added twice":
            other = tl.dot(y, x, total)
            total = tl.dot(x, y, total)
        elif FLOW == "chained":
            total = tl.dot(y, x, tl.dot(x, y, total))
        elif FLOW == "read each time":
            total = tl.dot(x, y, total)
            other += total
        elif FLOW == "rewritten":
            total = tl.dot(x, y, -total)
        elif FLOW == "fed back":
            total = tl.dot((total % 4).to(tl.float16), y, tl.dot(x, y))
        elif FLOW == "as a right operand":
            total = tl.dot(x, (tl.dot(x, y) % 4).to(tl.float16), total)
        elif FLOW == "dropped":
            part = tl.dot(x, y)
            if step % every == 0:
                other += tl.dot(y, x, part)
        elif FLOW == "decides":
            total = tl.dot(x, y, total)
            if tl.sum(total) > 0:
                other = tl.dot(y, x, other)
    tl.store(tile_at(out, T, T), total)
    tl.store(tile_at(out + T * T, T, T), other)


def follow(a, b, steps, every, flow):
    out = torch.zeros(8, *a.shape[1:], dtype=torch.float64)
    total, other = out[0].clone(), out[0] + 1
    for step, (x, y) in enumerate(zip(a.double()[:steps], b.double()[:steps], strict=True)):
        before, xy, yx = total, x @ y, y @ x
        total = {
            "branch": total + xy * (step % every == 0),
            "swapped": other + xy,
            "chained": total + xy + yx,
            "rewritten": xy - total,
            "fed back": total.fmod(4) @ y + xy,
            "as a right operand": total + x @ xy.fmod(4),
            "dropped": total,
        }.get(flow, total + xy)
        other = {
            "swapped": before + yx,
            "added twice": before + yx,
            "read each time": other + total,
            "dropped": other + (xy + yx) * (step % every == 0),
            "decides": other + yx * (total.sum() > 0),
        }.get(flow, other)
        if flow == "flattened" and step % every == every - 1:
            out[2 + step // every], total = total, torch.zeros_like(total)
    out[0], out[1] = total, other
    return out


@pytest.mark.parametrize("disabled", SCHEDULES[:2])
@pytest.mark.parametrize(
    "flow",
    ["while", "branch", "flattened", "swapped", "added twice", "chained", "read each time",
     "rewritten", "fed back", "as a right operand", "dropped", "decides"],
)  # fmt: skip
def test_accumulators_follow_control_flow(flow, disabled, run):
    a, b = (small_integers(7, 64, 64, dtype=torch.float16) for _ in range(2))
    with heddle.triton.activate("sm_100", "sim", sim_sms=1):
        for steps in (7, 0, 2):
            out = torch.zeros(5, 8, 64, 64)
            run(flows, (5,), a, b, out, steps, 3, flow, 64, heddle_disable=disabled)
            assert torch.equal(out.double(), follow(a, b, steps, 3, flow).expand_as(out))
    assert "tcgen05.mma" in run.ptx


@triton.jit
def three_sums(a, b, out, steps, N: tl.constexpr):
    first, second = tl.zeros((128, N), tl.float32), tl.zeros((128, N), tl.float32)
    third = tl.zeros((128, N), tl.float32)
    for step in range(steps):
        x = tl.load(tile_at(a + step * 128 * 16, 128, 16))
        y = tl.load(tile_at(b + step * 16 * N, 16, N))
        first, second, third = tl.dot(x, y, first), tl.dot(-x, y, second), tl.dot(x + x, y, third)
    tl.store(tile_at(out, 128, N), first + 2 * second + 4 * third)


def test_accumulators_that_do_not_fit_take_turns(run):
    a = small_integers(3, 128, 16, dtype=torch.float16)
    b, out = small_integers(3, 16, 256, dtype=torch.float16), torch.zeros(128, 256)
    run(three_sums, (1,), a, b, out, 3, 256, num_warps=8)
    assert torch.equal(out.double(), 7 * (a.double() @ b.double()).sum(0))
    assert "mma.sync" not in run.ptx


@triton.jit
def ragged_rows(a, b, lengths, out, T: tl.constexpr):
    program = tl.program_id(0) + tl.num_programs(0) * tl.program_id(1)
    total = tl.zeros((T, T), tl.float32)
    for step in range(tl.load(lengths + program)):
        x, y = step_of(a, b, step, T)
        total = tl.dot(x, y, total)
    tl.store(tile_at(out + program * T * T, T, T), total)
    tl.store(lengths + program, 0)


@pytest.mark.parametrize("target", ["sm_100", "sm_120"])
def test_blocks_take_over_programs_of_unknown_length(runner_for, target):
    run = runner_for(target)
    a, b = (small_integers(6, 128, 128, dtype=torch.int8).half() for _ in range(2))
    lengths = torch.randint(0, 7, (12,), dtype=torch.int32)
    sums = torch.cat([torch.zeros(1, 128, 128), (a.float() @ b.float()).cumsum(0)])
    expected, out = sums[lengths], torch.full((12, 128, 128), torch.nan)
    with heddle.triton.activate(target, "sim", sim_sms=2):
        run(ragged_rows, (4, 3), a, b, lengths, out, 128, num_warps=8, num_stages=1)
    assert torch.equal(out, expected) and not lengths.any()
    assert "clusterlaunchcontrol.try_cancel" in run.ptx


@pytest.mark.parametrize("target", ["sm_100", "sm_120"])
@pytest.mark.parametrize(
    "name", [*FAMILIES, *(n for n in WORKLOADS if n.startswith(("matmul", "linear", "attention")))]
)
def test_workloads(runner_for, name, target):
    run, launch = runner_for(target), (WORKLOADS | FAMILIES)[name](False, "cpu")
    with heddle.triton.activate(target, "sim", sim_sms=4), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*stages do not fit", heddle.CompileWarning)
        run(launch.kernel, launch.grid, *launch.args, **launch.constants, **launch.options)
    launch.check()
    if name in WORKLOADS:
        assert run.counters["copy_engine_bytes"] and ("tcgen05" in run.ptx) == (target == "sm_100")
