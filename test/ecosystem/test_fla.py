"""The `fla-core` package (flash-linear-attention) as it is published, against its own references.

Its kernels chain many small products, with transposes, scans and masks between them.
"""

import importlib
import os
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
import triton

with warnings.catch_warnings():
    # It looks for a GPU as it is imported.
    warnings.simplefilter("ignore")
    import fla.modules

pytestmark = pytest.mark.usefixtures("target", "poisoned")
thorough = pytest.mark.thorough


@pytest.fixture(autouse=True)
def _one_configuration(monkeypatch, request):
    """Tuning would compile dozens for each kernel, and check the results of only the best."""
    prune = triton.runtime.Autotuner.prune_configs
    chance = random.Random(request.node.name + os.environ.get("HEDDLE_TEST_SEED", ""))

    def pick(tuner, keywords):
        monkeypatch.setattr(tuner, "cache", {})
        most = 1024 // triton.runtime.driver.active.get_current_target().warp_size
        return [chance.choice([each for each in prune(tuner, keywords) if each.num_warps <= most])]

    monkeypatch.setattr(triton.runtime.Autotuner, "prune_configs", pick)


class Inputs:
    """By the names that the package gives them. The length is no multiple of a chunk."""

    def __init__(self, dtype, length, heads, size):
        self.dtype, self.shape = dtype, (1, length, heads, size)

    def __getitem__(self, name):
        x = torch.randn(self.shape)
        value = {
            "q": x,
            "v": x,
            "k": F.normalize(x, dim=-1),
            "beta": x[..., 0].sigmoid(),
            "decay": F.logsigmoid(x[..., 0]) / 4,
            "decays": F.logsigmoid(x) / 4,
            "small": F.normalize(x, dim=-1) / 2,
            "bonus": x[0, 0],
            "state": torch.randn(1, self.shape[2], self.shape[3], self.shape[3]),
        }[name]
        return value.to(torch.float32 if name == "state" else self.dtype).requires_grad_()


@pytest.fixture(
    params=[
        pytest.param((torch.float16, 100, 2, 64), id="f16-64"),
        pytest.param((torch.bfloat16, 150, 1, 128), id="bf16-128", marks=thorough),
        pytest.param((torch.float32, 70, 2, 48), id="f32-48", marks=thorough),
    ]
)
def inputs(request):
    return Inputs(*request.param)


def find(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"fla.ops.{module}"), name)


def heads_first(function):
    def call(**keywords):
        moved = {
            name: x.transpose(1, 2)
            if name not in ("initial_state", "u", "output_final_state")
            else x
            for name, x in keywords.items()
        }
        output, *rest = function(**moved)
        return output.transpose(1, 2), *rest

    return call


def renamed(function, **names):
    return lambda **keywords: function(**{names.get(n, n): x for n, x in keywords.items()})


def first(function):
    return lambda **keywords: function(**keywords)[0]


def dplr(q, k, v, a, b, gk, initial_state, output_final_state):
    state, outputs = initial_state, []
    for t in range(q.shape[1]):
        mixed = (state * a[:, t, :, :, None]).sum(-2, keepdim=True) * b[:, t, :, :, None]
        state = state * gk[:, t, :, :, None].exp() + mixed
        state = state + k[:, t, :, :, None] * v[:, t, :, None, :]
        outputs.append((q[:, t, :, :, None] * state).sum(-2) * q.shape[-1] ** -0.5)
    return torch.stack(outputs, 1), state


STATE = {"initial_state": "state"}
gated_delta_rule = find("gated_delta_rule.naive.naive_recurrent_gated_delta_rule")
gla = find("gla.naive.naive_recurrent_gla")
simple_gla = find("simple_gla.naive.naive_recurrent_simple_gla")
delta_rule = heads_first(find("delta_rule.naive.delta_rule_recurrence"))
rwkv6 = renamed(heads_first(find("rwkv6.recurrent_naive.naive_recurrent_rwkv6")), r="q")

# Each op's reference, and its inputs other than q, k and v.
OPS = {
    "attn.parallel_attn": (first(find("attn.naive.naive_parallel_attn")), {}),
    "comba.chunk_comba": (
        find("comba.naive.naive_recurrent_comba"),
        {"p": "small", "g": "decay", "beta": "beta", **STATE},
    ),
    "delta_rule.chunk_delta_rule": (delta_rule, {"beta": "beta", **STATE}),
    "delta_rule.fused_recurrent_delta_rule": (delta_rule, {"beta": "beta", **STATE}),
    "forgetting_attn.parallel_forgetting_attn": (
        find("forgetting_attn.naive.naive_forgetting_attn"),
        {"g": "decay"},
    ),
    "gated_delta_rule.chunk_gated_delta_rule": (
        gated_delta_rule,
        {"g": "decay", "beta": "beta", **STATE},
    ),
    "generalized_delta_rule.chunk_dplr_delta_rule": (
        dplr,
        {"a": "small", "b": "small", "gk": "decays", **STATE},
    ),
    "gla.chunk_gla": (renamed(gla, g="gk"), {"g": "decays", **STATE}),
    "gla.fused_recurrent_gla": (gla, {"gk": "decays", **STATE}),
    "gsa.chunk_gsa": (
        find("gsa.naive.naive_recurrent_gsa"),
        {"s": "v", "g": "decays"},
    ),
    "kda.chunk_kda": (
        find("kda.naive.naive_recurrent_kda"),
        {"g": "decays", "beta": "beta", **STATE},
    ),
    "rwkv6.chunk_rwkv6": (rwkv6, {"w": "decays", "u": "bonus", **STATE}),
    "rwkv6.fused_recurrent_rwkv6": (rwkv6, {"w": "decays", "u": "bonus", **STATE}),
    "simple_gla.chunk_simple_gla": (simple_gla, {"g": "decay", **STATE}),
    "simple_gla.fused_chunk_simple_gla": (simple_gla, {"g": "decay", **STATE}),
    "simple_gla.fused_recurrent_simple_gla": (simple_gla, {"g": "decay", **STATE}),
    "simple_gla.parallel_simple_gla": (first(simple_gla), {"g": "decay"}),
    "stickbreaking_attn.parallel_stickbreaking_attn": (
        find("stickbreaking_attn.naive.naive_stickbreaking_attn"),
        {},
    ),
}
QUICK = ["attn.parallel_attn", "simple_gla.chunk_simple_gla"]


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=() if op in QUICK else thorough) for op in OPS]
)
def test_op(agree, inputs, op):
    if op == "delta_rule.chunk_delta_rule" and inputs.dtype == torch.float32:
        pytest.skip("the package refuses f32 here")
    reference, extra = OPS[op]
    kinds = {"r" if "rwkv" in op else "q": "q", "k": "k", "v": "v"} | extra
    options = {"output_final_state": True} if "initial_state" in kinds else {}

    def by_name(function):
        return lambda *tensors: function(**dict(zip(kinds, tensors, strict=True)), **options)

    tensors = [inputs[kind] for kind in kinds.values()]
    agree(by_name(find(op)), by_name(reference), *tensors, tf32=inputs.dtype == torch.float32)


@thorough
def test_sequences_of_different_lengths(agree):
    inputs, starts = Inputs(torch.float16, 200, 2, 64), [0, 15, 100, 200]

    def each_alone(*tensors):
        pieces = zip(*(x.tensor_split(starts[1:-1], 1) for x in tensors), strict=True)
        return torch.cat([gated_delta_rule(q, k, v, beta, g)[0] for q, k, v, g, beta in pieces], 1)

    chunked = find("gated_delta_rule.chunk_gated_delta_rule")
    agree(
        lambda *tensors: chunked(*tensors, cu_seqlens=torch.tensor(starts)),
        each_alone,
        *(inputs[kind] for kind in ("q", "k", "v", "decay", "beta")),
    )


def with_weight(module):
    return lambda weight, *x: torch.func.functional_call(module, {"weight": weight}, x)


@thorough
def test_gated_norm(agree, inputs):
    size = inputs.shape[-1]
    agree(
        with_weight(fla.modules.FusedRMSNormGated(size)),
        lambda weight, x, gate: F.rms_norm(x, (size,), weight, 1e-5) * F.silu(gate),
        inputs["bonus"][0],
        inputs["q"],
        inputs["v"],
    )


@thorough
def test_short_convolution(agree, inputs):
    x = inputs["q"].flatten(2)
    size = x.shape[-1]
    agree(
        with_weight(fla.modules.ShortConvolution(size, 4)),
        lambda weight, x: F.silu(F.conv1d(F.pad(x.mT, (3, 0)), weight, groups=size).mT),
        torch.randn(size, 1, 4, dtype=x.dtype, requires_grad=True),
        x,
    )


@thorough
def test_an_unchanged_script_that_tunes(target, run_python):
    """The package looks up the back end's name in PyTorch, as it is imported."""
    script = """
import torch
from fla.ops.simple_gla import chunk_simple_gla, naive

q, k, v = torch.randn(3, 1, 100, 1, 32).half()
decay = -torch.rand(1, 100, 1)
expected, _ = naive.naive_recurrent_simple_gla(q, k, v, decay)
most = 3 * 2**-11 * expected.abs().max().item()
torch.testing.assert_close(chunk_simple_gla(q, k, v, decay)[0], expected, atol=most, rtol=0)
"""
    run_python(script, HEDDLE_DEVICE="sim", HEDDLE_TARGET=target, HEDDLE_ALIAS="1")
