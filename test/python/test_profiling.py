import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
import triton
import triton.language as tl
import triton.profiler.language as pl
from workloads import WORKLOADS

import heddle


@triton.jit
def strided(x, out, STRIDE: tl.constexpr):
    at = tl.arange(0, 128)
    value = tl.load(x + at * STRIDE)  # </script><img src=x onerror="document.title='&amp;'"> é
    tl.store(out + at, value)


@triton.jit
def scoped(a, b, out, steps, NAME: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for step in range(steps):
        pl.enter_scope("fetch")
        x, y = tl.load(a + step * 4096 + at), tl.load(b + step * 4096 + at)
        pl.exit_scope("fetch")
        total = tl.dot(x, y, total)
    with pl.scope(NAME):
        tl.store(out + at, total)


@triton.jit
def unbalanced(out):
    pl.exit_scope("never")
    tl.store(out, 1.0)


def line_of(kernel, offset):
    return kernel.fn.__code__.co_firstlineno + offset


def profile_strided():
    with heddle.profiler.profile() as profile:
        for _ in range(2):
            strided[(1,)](torch.ones(1024), torch.empty(128), STRIDE=8)
    return profile


def test_the_manual_shows_the_uncoalesced_access_in_its_example_and_the_cure(root, tmp_path):
    example, page = root / "examples/row_sums.py", tmp_path / "page.html"
    variables = os.environ | {"HEDDLE_DEVICE": "sim", "HEDDLE_PROFILE": str(page)}
    done = subprocess.run([sys.executable, example], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    manual = (root / "docs/profiling.md").read_text()

    def traffic(text):
        """Without the instructions, which any change to the compiler may move."""
        return re.findall(r"(\S+) +(\S+) +\S+ +\S+ +row_sums\.py:\d+ +(.*tl\.load.*)", text)

    assert traffic(done.stderr) == traffic(manual)
    assert [row[:2] for row in traffic(manual)] == [("4,096", "32,768"), ("4,096", "4,096")]
    (note,) = re.findall(r"row_sums\.py:\d+: note: .*", done.stderr)
    assert "uncoalesced: 8.0 sectors" in note and note in manual
    assert "by_tiles" in page.read_text()


def test_a_kernel_that_ran_before_is_profiled_with_its_layouts():
    with heddle.triton.activate("sm_80", "sim"):
        strided[(1,)](torch.ones(1024), torch.empty(128), STRIDE=8)
        (kernel,) = profile_strided().kernels
    assert (kernel["name"], kernel["target"], kernel["launches"]) == ("strided", "sm_80", 2)
    (load,) = [line for line in kernel["lines"] if line["line"] == line_of(strided, 3)]
    assert (load["used_sectors"], load["global_sectors"]) == (32, 256)
    tile = load["tiles"][0]
    assert (tile["op"], tile["lane"], tile["warp"]) == ("load", [1, 2, 4, 8, 16], [32, 64])


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx950"])
def test_a_profile_sums_to_the_counters_of_a_plain_run(target):
    launch = WORKLOADS["matmul_128x128"](False, "cpu")
    with heddle.triton.activate(target, "sim"):
        heddle.simulator.reset_counters()
        launch.run()
        plain = heddle.simulator.counters()
        with heddle.profiler.profile() as profile:
            launch.run()
    (kernel,) = profile.kernels
    for name in "warp_instructions", "global_sectors", "shared_bank_conflicts", "matrix_flops":
        assert sum(line[name] for line in kernel["lines"]) == kernel["total"][name] == plain[name]
    (product,) = [line for line in kernel["lines"] if line["matrix_flops"]]
    assert "tl.dot" in product["text"]


def test_source_text_stays_text_in_the_page(tmp_path):
    profile_strided().save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<img" not in page and not re.search(r"https?:", page)
    data = re.search(r'id="profile">(.*?)</script>', page, re.DOTALL)[1]
    assert any("</script><img" in line["text"] for line in json.loads(data)["kernels"][0]["lines"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs a browser")
def test_a_browser_draws_the_page(tmp_path):
    profile_strided().save(tmp_path / "page.html")
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}",
        "--dump-dom",
    ]
    drawn = subprocess.check_output([*browser, tmp_path / "page.html"], text=True, timeout=120)
    assert "&lt;/script&gt;&lt;img" in drawn and "<title>Heddle profile</title>" in drawn
    assert re.search(r'<canvas [^>]*aria-label="The layout of 128 f32"[^>]*width="[1-9]', drawn)


def run_scoped(name="store"):
    a, b = torch.randn(2, 5, 64, 64).half()
    out = torch.full((64, 64), torch.nan)
    compiled = scoped[(1,)](a, b, out, 5, NAME=name)
    torch.testing.assert_close(out, (a.float() @ b.float()).sum(0), rtol=1e-4, atol=1e-3)
    return compiled.asm["llir"]


def spans(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx950", "gfx1100"])
def test_scopes_are_timed_in_the_schedule_that_runs_without_them(target, tmp_path, capsys):
    name = 'a "name" $0\n{%'
    with heddle.triton.activate(target, "sim"):
        plain = run_scoped(name)
        with heddle.profiler.trace(tmp_path / "trace.json"):
            traced = run_scoped(name)
        assert run_scoped(name) == plain and "heddle.begin" not in plain

    def schedule(code):
        calls = "\n".join(re.findall(r"\bcall .*", code))
        return re.findall(r"\b(?:cp\.async|w?g?mma|mfma|m?bar(?:rier)?|fence|load\.lds)\b", calls)

    assert schedule(plain)
    assert sorted(schedule(traced)) == sorted(schedule(plain))
    events = spans(tmp_path / "trace.json")
    assert {event["name"] for event in events} == {"fetch", name}
    assert {event["cat"] for event in events} == {"instructions"}
    assert len({event["tid"] for event in events if event["name"] == name and event["dur"]}) == 4
    assert "instructions, not time" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["sm_80", "sm_90a", "gfx950"])
def test_loops_and_stages_are_timed_without_scopes(target, tmp_path):
    path = tmp_path / "trace.json"
    with heddle.triton.activate(target, "sim"), heddle.profiler.trace(path, loops=True):
        run_scoped()
    events = spans(path)
    assert {"fill a stage", "wait for a full stage"} <= {event["name"] for event in events}
    products = [event for event in events if event["name"] == "dot"]
    own = [event for event in events if event["tid"] == products[0]["tid"]]
    (loop,) = [event for event in own if event["name"] == f"loop at line {line_of(scoped, 4)}"]
    iterations = [event["dur"] for event in own if event["name"] == "iteration"]
    assert len(iterations) == 5 and 0 < sum(iterations) <= loop["dur"]
    assert len(products) == 4 * 5


@triton.jit
def nested(x, steps):
    for step in range(steps):
        with pl.scope("outer"), pl.scope("inner"):
            tl.store(x + tl.program_id(0) * steps + step, 1.0)


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_an_amd_trace_leaves_out_its_own_instructions_and_what_has_no_room(
    target, tmp_path, capsys
):
    path, x = tmp_path / "trace.json", torch.zeros(1500)
    with heddle.triton.activate(target, "sim"), heddle.profiler.trace(path):
        nested[(300,)](x, 5, num_warps=2)
    outer, inner = ([e["dur"] for e in spans(path) if e["name"] == n] for n in ("outer", "inner"))
    assert x.all() and outer == inner and len(outer) == 512 * 5
    with heddle.triton.activate(target, "sim"), heddle.profiler.trace(path):
        nested[(1,)](x, 1500, num_warps=2)
    assert len(spans(path)) == 2 * 2048 and "cut off" in capsys.readouterr().err


def test_misuse_is_explained(tmp_path):
    with heddle.triton.activate("sm_80", "sim"), heddle.profiler.trace(tmp_path / "trace.json"):
        message = f':{line_of(unbalanced, 2)}:\\d+: error: the scope "never" was not entered'
        with pytest.raises(heddle.CompileError, match=message):
            unbalanced[(1,)](torch.zeros(1))
        with pytest.raises(RuntimeError, match="already"), heddle.profiler.profile():
            pass
