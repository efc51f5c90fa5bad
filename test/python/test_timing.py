"""`heddle.timing`, on real kernels at real sizes."""

import json

import pytest
import torch
import triton
import triton.language as tl

import heddle


@triton.jit
def matmul(a, b, c, n, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, 64):
        k = start + tl.arange(0, 64)
        x, y = tl.load(a + rows * n + k[None, :]), tl.load(b + k[:, None] * n + columns)
        total = tl.dot(x, y, total)
    tl.store(c + rows * n + columns, tl.erf(total))


def estimate_matmul(n, gpu=None, **options):
    a, b, c = torch.empty(3, n, n, dtype=torch.float16)
    with heddle.timing.estimate(gpu) as estimate:
        matmul[n // 128, n // 128](a, b, c, n, 128, **options)
    return estimate


def test_a_large_matmul_is_near_each_gpus_peak():
    for gpu, peak in {"h100-sxm": 989, "a100": 312}.items():
        estimate = estimate_matmul(4096, gpu)
        assert 0.4 < 2 * 4096**3 / estimate.estimated_us / 1e6 / peak < 1
        assert str(estimate).startswith(f"estimate for {gpu}: ")
        assert not estimate.stats()["notes"]


def test_a_loop_that_is_not_pipelined_is_slower():
    plain, pipelined = (estimate_matmul(1024, num_stages=stages) for stages in (1, 4))
    assert plain.estimated_us > pipelined.estimated_us + 2
    assert plain.bound_by == "latency"


@triton.jit
def gather(table, indices, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(table + tl.load(indices + at)))


def test_addresses_come_from_the_real_indices_and_nothing_is_written():
    n = 1 << 21
    table, out = torch.ones(n, dtype=torch.int32), torch.zeros(n, dtype=torch.int32)
    times = []
    for indices in torch.arange(n), torch.randperm(n):
        with heddle.timing.estimate() as estimate:
            gather[(n // 1024,)](table, indices.int(), out)
        times.append(estimate.estimated_us)
    assert times[1] > 1.3 * times[0]
    assert not out.any()


@pytest.mark.parametrize("run", [False, True])
def test_it_says_when_it_lacks_a_result(run):
    ones, middle, out = torch.ones(1024, dtype=torch.int32), *torch.zeros(2, 1024).int().unbind()
    middle, out = middle.clone(), out.clone()
    with heddle.timing.estimate(run=run) as estimate:
        gather[(1,)](ones, ones, middle)
        gather[(1,)](ones, middle, out)
    assert len(estimate.launches) == 2
    assert ("pass --run or run=True" in str(estimate), bool(out.all())) == (not run, run)


def test_a_bad_gpu_is_refused_at_once():
    with pytest.raises(heddle.CompileError, match="unknown GPU"), heddle.timing.estimate("h300"):
        pass


def test_a_profile_has_time_by_line_and_a_timeline():
    with heddle.profiler.profile() as profile:
        estimate = estimate_matmul(2048)
    (kernel,) = profile.kernels
    assert kernel["estimate"]["estimated_us"] == pytest.approx(estimate.estimated_us)
    assert sum(line["estimated_us"] for line in kernel["lines"]) == pytest.approx(
        kernel["total"]["estimated_us"]
    )
    assert 0.7 < kernel["total"]["estimated_us"] / estimate.estimated_us < 1
    waiting = max(kernel["lines"], key=lambda line: line["warps_us"].get("wgmma", 0))
    assert "tl.dot" in waiting["text"]
    timeline = kernel["estimate"]["timeline"]
    assert timeline["tensor_cores"][0] == 0 < 80 < max(timeline["tensor_cores"]) <= 100
    assert len(timeline["loads"]) == len(timeline["warpgroups"][0])


def test_overlapped_matmuls_keep_their_own_lines(root, run_python, tmp_path):
    script = (
        f"import runpy; runpy.run_path({str(root / 'examples/flash_attention.py')!r})['main']()"
    )
    page = tmp_path / "page.html"
    run_python(script, HEDDLE_DEVICE="sim", HEDDLE_PROFILE=str(page))
    data = page.read_text().split('id="profile">')[1].split("</script>")[0]
    lines = json.loads(data)["kernels"][0]["lines"]
    first, second = (line["matrix_flops"] for line in lines if line["matrix_flops"])
    assert first == second
