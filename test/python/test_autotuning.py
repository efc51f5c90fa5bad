"""Triton's autotuner on the simulator, which ranks by work however it is told to measure."""

import time

import pytest
import torch
import triton
import triton.language as tl

import heddle

pytestmark = pytest.mark.triton_versions


@pytest.fixture(autouse=True)
def _simulator():
    with heddle.triton.activate("sm_80", "sim"):
        yield


@triton.heuristics({"WHOLE": lambda given: given["n"] % given["BLOCK"] == 0})
@triton.jit
def add_up(x, total, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at) if WHOLE else tl.load(x + at, at < n, 0)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "measure",
    [
        {},
        {"warmup": 5, "rep": 20},
        {"use_cuda_graph": True},
        {"do_bench": triton.testing.do_bench},
    ],
    ids=lambda measure: ",".join(measure) or "default",
)
def test_the_least_work_wins_though_it_takes_longest(measure):
    slow = triton.Config({"BLOCK": 512}, pre_hook=lambda _: time.sleep(0.01))
    configs = [triton.Config({"BLOCK": 8}), slow, triton.Config({"BLOCK": 64})]
    tuned = triton.autotune(configs, key=["n"], reset_to_zero=["total"], **measure)(add_up)
    x, total = torch.arange(200), torch.zeros(1, dtype=torch.int64)
    tuned[lambda meta: (triton.cdiv(200, meta["BLOCK"]),)](x, total, 200)
    assert tuned.best_config is slow
    assert total == x.sum()
    assert "do_bench" not in vars(tuned)


def test_a_measure_of_the_users_own_decides():
    times = iter([1.0, 2.0])
    configs = [triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 64})]
    tuned = triton.autotune(configs, key=[], do_bench=lambda call, quantiles: next(times))(add_up)
    tuned[lambda meta: (64 // meta["BLOCK"],)](torch.ones(64), torch.zeros(1), 64)
    assert tuned.best_config is configs[0]


def test_do_bench_outside_an_autotuner_gives_milliseconds():
    assert 5 <= triton.testing.do_bench(lambda: time.sleep(0.005), warmup=0, rep=0) < 5000
