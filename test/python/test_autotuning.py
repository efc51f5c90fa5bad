"""Triton's autotuner on the simulator, which ranks by estimate however it is told to measure."""

import time

import pytest
import torch
import triton
import triton.language as tl
from triton.testing import do_bench

import heddle
from heddle.triton._autotuning import _on_host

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
def test_the_best_estimate_wins_though_it_takes_longest(measure):
    slow = triton.Config({"BLOCK": 512}, pre_hook=lambda _: time.sleep(0.01))
    configs = [triton.Config({"BLOCK": 8}), slow, triton.Config({"BLOCK": 64})]
    tuned = triton.autotune(configs, key=["n"], reset_to_zero=["total"], **measure)(add_up)
    x, total = torch.arange(50_000), torch.zeros(1, dtype=torch.int64)
    tuned[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, total, len(x))
    assert tuned.best_config is slow
    assert total == x.sum()
    assert "do_bench" not in vars(tuned)


def test_a_measure_of_the_users_own_decides():
    times = iter([1.0, 2.0])
    configs = [triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 64})]
    tuned = triton.autotune(configs, key=[], do_bench=lambda call, quantiles: next(times))(add_up)
    tuned[lambda meta: (64 // meta["BLOCK"],)](torch.ones(64), torch.zeros(1), 64)
    assert tuned.best_config is configs[0]


def test_a_limit_ranks_the_latest_winner_and_the_others_in_turn(monkeypatch):
    monkeypatch.setenv("HEDDLE_AUTOTUNE_LIMIT", "2")
    refused = triton.Config({"BLOCK": 256}, num_warps=64)
    configs = [refused, *(triton.Config({"BLOCK": size}) for size in (2, 8, 4, 512))]
    tuned = triton.autotune(configs, key=["n"], reset_to_zero=["total"])(add_up)
    x, total, ranked = torch.ones(50_000), torch.zeros(1), []
    for n in (49_000, 49_500, 50_000):
        tuned[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, total, n)
        ranked.append([config.kwargs["BLOCK"] for config in tuned.configs_timings])
    assert ranked == [[256, 2, 8, 4, 512], [512, 2], [512, 8]]
    assert (tuned.best_config, total) == (configs[4], 50_000)


def test_do_bench_times_the_host_if_nothing_is_launched():
    assert 5 <= do_bench(lambda: time.sleep(0.005), warmup=0, rep=0) < 5000


def test_do_bench_gives_the_estimate_and_runs_what_is_quick():
    x, total = torch.ones(4096), torch.zeros(1)

    def launch():
        add_up[(8,)](x, total.zero_(), 4096, BLOCK=512)

    with heddle.triton.activate("sm_90a", "sim"):
        with heddle.timing.estimate() as estimate:
            launch()
        assert do_bench(launch, quantiles=[0.2, 0.8]) == pytest.approx(
            [estimate.estimated_us / 1e3] * 2
        )
    assert total == 4096


def test_do_bench_skips_what_is_slow_but_only_while_it_runs():
    n = 1 << 30
    x, total = torch.empty(n), torch.zeros(1)

    def launch_and_fail():
        add_up[(n // 512,)](x, total, n, BLOCK=512)
        raise KeyError

    assert do_bench(lambda: add_up[(n // 512,)](x, total, n, BLOCK=512)) > 2
    assert total == 0
    with pytest.raises(KeyError):
        do_bench(launch_and_fail)
    assert heddle.timing._current.get() is None


def test_amd_is_ranked_by_counts():
    configs = [triton.Config({"BLOCK": 2}), triton.Config({"BLOCK": 512})]
    tuned = triton.autotune(configs, key=["n"], reset_to_zero=["total"])(add_up)
    x, total = torch.arange(8192), torch.zeros(1, dtype=torch.int64)
    with heddle.triton.activate("gfx942", "sim"):
        tuned[lambda meta: (len(x) // meta["BLOCK"],)](x, total, len(x))
    assert (tuned.best_config, total) == (configs[1], x.sum())


SCRIPT = """
import torch, triton, triton.language as tl, heddle
from triton.testing import do_bench

@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)

x = torch.zeros(1 << 15, dtype=torch.int32)
grid = lambda meta: (len(x) // meta["BLOCK"],)
"""


def test_do_bench_says_once_that_it_estimates(run_python):
    script = SCRIPT + "print(*(do_bench(lambda: fill[grid](x, 256)) for _ in range(2)))"
    done = run_python(script, HEDDLE_DEVICE="sim", HEDDLE_GPU="h200")
    first, second = map(float, done.stdout.split())
    assert 0.002 < first == second < 0.02
    assert done.stderr.count("do_bench gives an estimate for h200") == 1


def test_a_gpu_times_only_the_best_estimates(run_python, mock_gpu):
    script = """
heddle.triton.activate(device="cuda")
configs = [triton.Config({"BLOCK": block}) for block in (1, 512, 2, 256, 4)]
tuned = triton.autotune(configs, key=[], do_bench=lambda call, quantiles: 1.0)(fill)
tuned[grid](heddle.triton.from_numpy(x.numpy()))
print(*sorted(config.kwargs["BLOCK"] for config in tuned.configs_timings), int(x.sum()))
"""
    done = run_python(SCRIPT + script, HEDDLE_AUTOTUNE_TOP="2", **mock_gpu)
    assert done.stdout.split() == ["256", "512", str(1 << 15)]


def test_stand_ins_keep_views_and_integers():
    table = torch.arange(12).view(3, 4)
    storages = {}
    whole, (column,) = (_on_host(each, storages) for each in (table, (table[:, 1],)))
    assert whole.data_ptr() != table.data_ptr()
    assert column.data_ptr() == whole[0, 1].data_ptr()
    assert column.tolist() == [1, 5, 9]
