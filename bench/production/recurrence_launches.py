"""Mamba 2 and gated linear attention, a chunk at a time over packed sequences."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from batches import chunks, gates, integers, normal, ragged, scales, starts
from capture import capture
from launch import ROUNDING, Launch, Launches
from packages import module
from references import SINGLE_TOLERANCE, attention_tolerance, chunk_outputs, chunk_states

TOLERANCE = attention_tolerance(torch.bfloat16)
MAMBA = "vllm.model_executor.layers.mamba.ops"


def sequences(large: bool) -> list[int]:
    return ragged(8, 512, 3072) if large else [530, 100]


class MambaBatch:
    """A prefill of Codestral Mamba."""

    def __init__(self, large: bool, device: str) -> None:
        heads, groups = (128, 8) if large else (2, 1)
        self.lengths = sequences(large)
        self.chunks = chunks(self.lengths, 256)
        self.sizes = [rows.stop - rows.start for _, rows in self.chunks]
        tokens = sum(self.lengths)
        self.x = normal(tokens, heads, 64, device=device)
        self.b, self.c = normal(2, tokens, groups, 128, device=device, scale=128**-0.25)
        self.dt = scales(tokens, heads, device=device, around=0.1)
        self.gates = gates(self.lengths, 256, heads, 1, device=device)
        self.values = self.x.double() * self.dt[..., None]

    def padded(self, x: Any) -> Any:
        """[chunk, token, ...], in which a short chunk repeats its last token."""
        ends = torch.tensor([(r.start, r.stop - 1) for _, r in self.chunks], device=x.device)
        return x[(ends[:, :1] + torch.arange(256, device=x.device)).minimum(ends[:, 1:])]

    def steps_and_decays(self) -> list[Any]:
        natural = self.gates[..., 0] * math.log(2)
        return [self.padded(x).permute(2, 0, 1).contiguous() for x in (self.dt, natural)]


def mamba_chunk_state(large: bool, device: str) -> Launch:
    batch = MambaBatch(large, device)
    call = partial(
        module(f"{MAMBA}.ssd_chunk_state")._chunk_state_fwd,
        *(batch.b, batch.x, *batch.steps_and_decays(), starts(batch.sizes, device)),
    )

    def reference() -> Any:
        return chunk_states(batch.b, batch.values, batch.gates, batch.sizes, 256)[1].mT

    blocks = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 128, "BLOCK_SIZE_K": 64}
    captured = capture(call, **blocks, num_warps=4, num_stages=2)
    return captured.expect("states_ptr", reference, TOLERANCE)


def mamba_chunk_scan(large: bool, device: str) -> Launch:
    batch = MambaBatch(large, device)
    heads, owners = batch.x.shape[1], integers([owner for owner, _ in batch.chunks], device)
    after = normal(len(owners), heads, 64, 128, device=device, scale=0.3)
    skip = scales(heads, device=device, around=1)
    pairs = torch.einsum("cmgd,cngd->cgmn", *(batch.padded(x).double() for x in (batch.c, batch.b)))
    call = partial(
        module(f"{MAMBA}.ssd_chunk_scan")._chunk_scan_fwd,
        *(pairs.float().contiguous(), batch.x, *batch.steps_and_decays(), batch.c, after),
        *(starts(batch.sizes, device), torch.empty_like(batch.x), owners, skip),
    )

    def reference() -> Any:
        continues = F.pad(owners[1:] == owners[:-1], (1, 0))
        before = after.roll(1, 0).mT * continues[:, None, None, None]
        y = chunk_outputs(batch.c, batch.b, batch.values, batch.gates, before, batch.lengths, 256)
        return y + batch.x.double() * skip[:, None]

    blocks = {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 32}
    captured = capture(call, **blocks, num_warps=4, num_stages=2)
    return captured.expect("out_ptr", reference, TOLERANCE)


def mamba_decode(large: bool, device: str) -> Launch:
    """One step of each request's state, in place."""
    requests, heads, groups = (64, 128, 8) if large else (3, 4, 2)
    state = normal(requests + 1, heads, 64, 128, device=device, dtype=torch.float32)
    first = state.clone()
    # Slot 0 stands for padding.
    slots = torch.randperm(requests, device=device).int() + 1
    x, dt = normal(requests, heads, 64, device=device), normal(requests, heads, 1, device=device)
    b, c = normal(2, requests, groups, 128, device=device)
    rate, skip, bias = scales(3, heads, 1, device=device, around=1)
    call = partial(
        module(f"{MAMBA}.mamba_ssm").selective_state_update,
        *(state, x, dt.expand_as(x), (-rate)[..., None].expand(heads, 64, 128), b, c),
        *(skip.expand(heads, 64), bias.expand(heads, 64)),
        dt_softplus=True,
        state_batch_indices=slots,
        out=torch.full_like(x, math.nan),
    )

    def reference() -> Any:
        step = F.softplus(dt.double() + bias)
        into, out_of = (
            y.double().repeat_interleave(heads // groups, 1)[:, :, None] for y in (b, c)
        )
        last = first.double()
        last[slots] = last[slots] * (-rate * step).exp()[..., None] + (step * x)[..., None] * into
        return last, (last[slots] * out_of).sum(-1) + x.double() * skip

    tolerances = (SINGLE_TOLERANCE, ROUNDING[x.dtype])
    return capture(call).expect("state_ptr out_ptr", reference, tolerances, fill=None)


def _keys(tokens: int, heads: int, device: str) -> Any:
    return normal(1, tokens, heads, 128, device=device, scale=128**-0.5)


def fla_delta_states(large: bool, device: str) -> Launch:
    """The gated delta rule, at Qwen3 Next's sizes."""
    lengths, (heads, groups) = sequences(large), (32, 16) if large else (2, 1)
    k = _keys(sum(lengths), groups, device)
    w = 0.5 * k.repeat_interleave(heads // groups, 2)
    u = normal(1, sum(lengths), heads, 128, device=device)
    g = gates(lengths, 64, heads, 1, device=device)
    call = partial(
        module("fla.ops.common.chunk_delta_h").chunk_gated_delta_rule_fwd_h,
        *(k, w, u, g[None, ..., 0]),
        output_final_state=True,
        cu_seqlens=starts(lengths, device),
    )

    def reference() -> Any:
        before, last, corrected = chunk_states(k[0], u[0], g, lengths, 64, w[0])
        return before[None], last, corrected[None]

    captured = capture(call, BV=64, num_warps=4, num_stages=3)
    # Two operands are rounded: the state, and the corrected values.
    return captured.expect("h ht v_new", reference, math.sqrt(2) * TOLERANCE)


def fla_gated_states(large: bool, device: str) -> Launch:
    """Gated linear attention, with a decay for each feature."""
    lengths, heads = sequences(large), 16 if large else 1
    k, v = _keys(sum(lengths), heads, device), normal(1, sum(lengths), heads, 128, device=device)
    g = gates(lengths, 64, heads, 128, device=device)
    call = partial(
        module("fla.ops.common.chunk_h").chunk_fwd_h,
        *(k, v),
        gk=g[None],
        output_final_state=True,
        cu_seqlens=starts(lengths, device),
    )

    def reference() -> Any:
        before, last, _ = chunk_states(k[0], v[0], g, lengths, 64)
        return before[None], last

    captured = capture(call, BK=64, BV=64, num_warps=4, num_stages=3)
    return captured.expect("h ht", reference, TOLERANCE)


def fla_chunk_outputs(large: bool, device: str) -> Launch:
    lengths, (heads, groups) = sequences(large), (32, 16) if large else (2, 1)
    q, k = normal(1, sum(lengths), groups, 128, device=device), _keys(sum(lengths), groups, device)
    v = normal(1, sum(lengths), heads, 128, device=device)
    h = normal(1, len(chunks(lengths, 64)), heads, 128, 128, device=device, scale=0.5)
    g = gates(lengths, 64, heads, 1, device=device)
    call = partial(
        module("fla.ops.common.chunk_o").chunk_fwd_o,
        *(q, k, v, h, g[None, ..., 0]),
        cu_seqlens=starts(lengths, device),
    )

    def reference() -> Any:
        return chunk_outputs(q[0], k[0], v[0], g, h[0], lengths, 64)[None] * 128**-0.5

    captured = capture(call, BK=64, BV=64, num_warps=4, num_stages=3)
    return captured.expect("o", reference, TOLERANCE)


LAUNCHES: Launches = {
    "vllm_mamba_chunk_state": mamba_chunk_state,
    "vllm_mamba_chunk_scan": mamba_chunk_scan,
    "vllm_mamba_decode": mamba_decode,
    "fla_delta_states": fla_delta_states,
    "fla_gated_states": fla_gated_states,
    "fla_chunk_outputs": fla_chunk_outputs,
}
