"""`torch.compile(backend="heddle")`, on CPU tensors."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import heddle
from heddle.triton import _timing

thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def _fresh(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **keywords):
    return torch.compile(function, backend="heddle", **keywords)


def rand(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


class Transformer(nn.Module):
    def __init__(self, layers, words=100, width=32):
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(64, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 2, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, words))

    def forward(self, tokens):
        length = tokens.shape[1] - 1
        x = self.words(tokens[:, :-1]) + self.places(torch.arange(length))
        future = torch.full((length, length), -math.inf).triu(1)
        for layer in self.layers:
            x = layer(x, future, is_causal=True)
        return F.cross_entropy(self.head(x).flatten(0, 1), tokens[:, 1:].flatten())


@pytest.mark.parametrize("layers", [1, pytest.param(3, marks=thorough)])
def test_a_training_step_gives_the_same_gradients(target, layers):
    eager = Transformer(layers)
    ours, tokens = copy.deepcopy(eager), torch.randint(100, (2, 21))
    with heddle.torch.report() as report:
        loss = compiled(ours, fullgraph=True)(tokens)
        loss.backward()
    expected = eager(tokens)
    expected.backward()

    assert set(report.pytorch_ops) <= {"aten.ones_like", "aten._local_scalar_dense"}, report
    torch.testing.assert_close(loss, expected)
    for (name, a), b in zip(ours.named_parameters(), eager.parameters(), strict=True):
        torch.testing.assert_close(a.grad, b.grad, rtol=1e-4, atol=1e-7, msg=name)


@thorough
def test_distilgpt2_generates_the_same_tokens(root, run_python):
    script = (root / "examples/distilgpt2.py").read_text()
    printed = run_python(script, HEDDLE_CHECK="0").stdout
    assert "The same tokens as eager PyTorch" in printed
    assert not any(op in printed for op in ("mm", "attention", "softmax", "norm"))


def test_the_report_names_what_stayed_in_pytorch():
    def function(x):
        y = torch.linalg.cholesky(x @ x.T + torch.eye(8)).relu()
        torch._dynamo.graph_break()
        return torch.compiler.disable(torch.cos)(y)

    x = torch.randn(8, 8)
    with heddle.torch.report() as report:
        got = compiled(function, options={"matmuls": False})(x)
    torch.testing.assert_close(got, function(x))
    assert {"aten.mm", "aten.linalg_cholesky_ex", "aten.cos"} <= set(report.pytorch_ops)
    assert "aten.relu" not in report.pytorch_ops
    assert any("relu" in name for name in report.kernels)
    assert "1  aten.cos" in str(report)


def test_a_target_gets_its_own_code_even_from_the_cache():
    def instructions(target):
        torch.compiler.reset()
        heddle.simulator.reset_counters()
        # Only the later chip has an instruction for this conversion.
        both = compiled(lambda x: (x @ x, x.to(torch.float8_e4m3fn)), options={"target": target})
        got, _ = both(x)
        torch.testing.assert_close(got, (x.float() @ x.float()).half(), rtol=2**-10, atol=1e-4)
        assert heddle.simulator.counters()["matrix_flops"] == 2 * 128**3
        return heddle.simulator.counters()["warp_instructions"]

    x = torch.randn(128, 128).half()
    assert instructions("sm_80") != instructions("sm_90a") != instructions("sm_80")


def test_inputs_of_any_size_and_alignment_are_updated_in_place():
    step = compiled(lambda x, y: x.add_(y.sum()), dynamic=True)
    for start, stop in [(0, 64), (1, 50), (3, 1000)]:
        x, y = torch.zeros(1000), torch.rand(1000)
        expected = x.clone()
        expected[start:stop] += y[start:stop].sum()
        step(x[start:stop], y[start:stop])
        torch.testing.assert_close(x, expected)


def test_a_tensor_with_no_dimensions_may_hold_any_value():
    assert compiled(torch.add)(torch.arange(3), torch.tensor(5)).tolist() == [5, 6, 7]


@pytest.mark.parametrize("length", [200, pytest.param(4, marks=thorough, id="decoding")])
def test_flex_attention_forward_and_backward(target, agree, length):
    def visible(batch, head, row, column):
        return column <= row + 200 - length

    def score(value, batch, head, row, column):
        return value + slopes[head] * (column - row)

    def ours(q, k, v):
        return flex_attention(q, k, v, score, mask, enable_gqa=True)

    def reference(q, k, v):
        row, column = torch.arange(length)[:, None], torch.arange(200)
        bias = score(0, 0, torch.arange(2)[:, None, None], row, column)
        bias = bias.masked_fill(~visible(0, 0, row, column), -math.inf)
        return F.scaled_dot_product_attention(q, k, v, bias, enable_gqa=True)

    slopes, mask = torch.tensor([0.01, 0.02]), create_block_mask(visible, 1, 1, length, 200, "cpu")
    q, k, v = (rand(1, *shape, 32, dtype=torch.half) for shape in [(2, length), *[(1, 200)] * 2])
    with heddle.torch.report() as report:
        agree(compiled(ours, fullgraph=True), reference, q, k, v)
    assert sum("_tem_" in name for name in report.kernels) == 2, report.kernels


def test_flex_attention_under_another_back_end_is_as_it_was():
    heddle.torch.report()
    with pytest.raises(Exception, match="does not support backward on CPU"):
        torch.compile(flex_attention, backend="eager")(*[rand(1, 1, 128, 16)] * 3)


def test_a_bad_index_is_a_fault():
    with pytest.raises(heddle.KernelFault, match="index out of bounds"):
        compiled(lambda x, i: x[i])(torch.ones(8), torch.tensor([3, 8]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "sm_1"}, "sm_1"),
        ({"cpp_wrapper": True}, "does not support the option cpp_wrapper"),
        ({"tagret": "sm_80"}, "tagret"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(torch.sin, options=options)(torch.ones(4))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (4, 256)], key=[])
@triton.jit
def square(x, y, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n)
    tl.store(y + at, value * value, at < n)


def test_a_model_may_launch_triton_kernels_of_its_own():
    def function(x):
        y = torch.empty_like(x)
        square[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x.cos(), y, len(x))
        return y + 1

    x = torch.randn(300)
    torch.testing.assert_close(compiled(function, fullgraph=True)(x), x.cos() ** 2 + 1)


@thorough
def test_tuning_ranks_by_estimate(monkeypatch):
    ranked, estimate = [], _timing.milliseconds_of
    monkeypatch.setattr(_timing, "milliseconds_of", lambda f: ranked.append(f) or estimate(f))
    function = compiled(lambda a, b: (a @ b).softmax(-1), mode="max-autotune-no-cudagraphs")
    a, b = torch.randn(40, 32), torch.randn(32, 48)
    heddle.simulator.reset_counters()
    function(a, b)
    # Only the winners are run.
    assert heddle.simulator.counters()["launches"] == 2 < len(ranked)
    with heddle.torch.report() as report:
        got = function(a, b)
    torch.testing.assert_close(got, (a @ b).softmax(-1))
    assert not report.pytorch_ops


def test_nothing_is_loaded_until_the_back_end_is_named(run_python):
    run_python("""
import sys, torch
assert "heddle" in torch.compiler.list_backends()
assert "heddle.torch" not in sys.modules and "heddle._native" not in sys.modules
""")


@thorough
def test_stock_inductor_still_works_in_the_same_process():
    x, before = torch.randn(16, 16), triton.runtime.driver._active
    for backend in ("heddle", "inductor", "heddle"):
        heddle.simulator.reset_counters()
        got = torch.compile(lambda x: (x @ x).tanh(), backend=backend)(x)
        torch.testing.assert_close(got, (x @ x).tanh())
        assert bool(heddle.simulator.counters()["launches"]) == (backend == "heddle")
    assert triton.runtime.driver._active is before


@thorough
def test_dropout_uses_one_mask_forward_and_backward():
    x = torch.ones(4096, requires_grad=True)
    y = compiled(lambda x: F.dropout(x, 0.25))(x)
    y.sum().backward()
    assert torch.equal(x.grad, y)
    assert 0.2 < (y == 0).float().mean() < 0.3


def convolutions(x, w, v, bias):
    x = F.batch_norm(F.conv2d(x, w, padding=1), None, None, training=True)
    return F.adaptive_avg_pool2d(F.conv2d(F.max_pool2d(x.relu(), 2), v, bias, stride=2), 2)


def special(x):
    return torch.erf(x) + x.atan() + x.abs().log1p() + x.expm1() + (x * x + 1) ** x + x.sinh()


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


# One for each kind of kernel that Inductor writes.
PROGRAMS = {
    "attention": (attention, lambda: [rand(1, h, 40, 32, dtype=torch.half) for h in (4, 2, 2)]),
    "bf16": (
        lambda x, w: F.silu(F.rms_norm(x, (96,)) @ w),
        lambda: [rand(70, 96, dtype=torch.bfloat16), rand(96, 130, dtype=torch.bfloat16)],
    ),
    "buckets": (
        lambda x, edges: x * torch.bucketize(x, edges),
        lambda: [rand(300), torch.linspace(-2, 2, 11)],
    ),
    "concatenation": (
        lambda a, b: F.pad(torch.cat([a.T, b]).roll(3, 0).flip(1), (2, 1), "reflect"),
        lambda: [rand(33, 70), rand(5, 33)],
    ),
    "convolutions": (
        convolutions,
        lambda: [rand(2, 3, 14, 14), rand(8, 3, 3, 3), rand(4, 8, 3, 3), rand(4)],
    ),
    "extremes": (lambda x: (*x.max(1), x.argmin(0), (x > 3).any().int()), lambda: [rand(37, 2100)]),
    "f64": (lambda x: (x.double() @ x.double().T).sin().mean(0).float(), lambda: [rand(9, 50)]),
    "integers": (
        lambda x, i: x * (i // 7 + i % -3 + (i >> 2 ^ i)),
        lambda: [rand(200), torch.randint(-99, 99, (200,))],
    ),
    "interpolation": (
        lambda x: F.interpolate(x, (13, 17), mode="bilinear"),
        lambda: [rand(1, 3, 8, 9)],
    ),
    "long reductions": (
        lambda x: (*torch.var_mean(x, 1), x.logsumexp(1), x.square().sum()),
        lambda: [rand(3, 40000)],
    ),
    "long rows": (lambda x: x.softmax(1), lambda: [rand(300, 9000).detach()]),
    "scans": (lambda x: (x.cumsum(1), x.logcumsumexp(0), x.cummax(1)[0]), lambda: [rand(6, 3000)]),
    "long scan": (lambda x: x.cumsum(0), lambda: [rand(100000)]),
    "scatter": (
        lambda x, i: torch.zeros(10, 8).index_add(0, i, x).gather(0, i[:, None].expand(-1, 8)),
        lambda: [rand(50, 8), torch.randint(10, (50,))],
    ),
    "sort": (lambda x: x.sort(stable=True), lambda: [rand(5, 100)]),
    "special functions": (special, lambda: [rand(500)]),
}


@thorough
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(target, agree, name):
    function, make_inputs = PROGRAMS[name]
    agree(compiled(function, fullgraph=True), function, *make_inputs())
