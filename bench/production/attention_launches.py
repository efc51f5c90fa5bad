"""Attention over packed sequences, paged caches and lists of blocks, and its gradients."""

import math
from functools import partial
from typing import Any

import torch
from batches import integers, normal, paged, quantised, ragged, scales, starts
from capture import capture
from launch import ROUNDING, Launch, Launches
from packages import module
from references import (
    SINGLE_TOLERANCE,
    attend,
    attend_packed,
    attention_gradients,
    attention_tolerance,
)
from triton import cdiv

TOLERANCE = attention_tolerance(torch.bfloat16)
SCALE = 128**-0.5
LOG2_E = math.log2(math.e)
SGLANG = "sglang.srt.layers.attention.triton_ops"


def llama_heads(large: bool) -> tuple[int, int]:
    """Llama 3 8B's query heads and key heads, or one group of them."""
    return (32, 8) if large else (4, 1)


def prompts(large: bool) -> list[int]:
    return ragged(8, 512, 3072) if large else [333, 70]


def new_and_cached(large: bool) -> tuple[list[int], list[int]]:
    """Tokens of each request of a chunked prefill."""
    return (ragged(8, 256, 768), ragged(8, 1024, 3072)) if large else ([150, 37], [300, 90])


def pack(x: Any) -> Any:
    """[batch, head, token, ...] as packed sequences."""
    return x.transpose(1, 2).flatten(0, 1)


def unpack(batch: int, x: Any) -> Any:
    return x.unflatten(0, (batch, -1)).transpose(1, 2).contiguous()


def vllm_unified(decode: bool, large: bool, device: str) -> Launch:
    heads, groups = llama_heads(large)
    if decode:
        cached = ragged(128, 512, 3072) if large else [700, 333, 45]
        new = [1] * len(cached)
    else:
        new, cached = new_and_cached(large) if large else ([50, 13], [200, 90])
    lengths = [a + b for a, b in zip(new, cached, strict=True)]
    pages = paged(lengths, 16, device)
    q = normal(sum(new), heads, 128, device=device)
    k, v = normal(pages.count, 2, 16, groups, 128, device=device).unbind(1)
    one = torch.ones(1, device=device)
    call = partial(
        module("vllm.v1.attention.ops.triton_unified_attention").unified_attention,
        *(q, k, v, torch.empty_like(q), starts(new, device), max(new)),
        *(integers(lengths, device), max(lengths), SCALE, True, (-1, -1), pages.table, 0),
        *(None, one, one),
    )

    def reference() -> Any:
        return attend_packed(q, k.flatten(0, 1), v.flatten(0, 1), SCALE, new, pages.slots)[0]

    return capture(call).expect("output_ptr", reference, TOLERANCE)


def _after_prefix(
    q: Any, fresh: Any, caches: Any, scale: float, new: list[int], slots: list[Any]
) -> Any:
    """Each request sees its rows of the caches, and then its own fresh keys and values."""
    own = (len(caches[0]) + torch.arange(len(q), device=q.device)).split(new)
    k, v = (torch.cat(pair) for pair in zip(caches, fresh, strict=True))
    keys = [torch.cat(pair) for pair in zip(slots, own, strict=True)]
    return attend_packed(q, k, v, scale, new, keys)[0]


def vllm_prefix_prefill(large: bool, device: str) -> Launch:
    (heads, groups), (new, cached) = llama_heads(large), new_and_cached(large)
    lengths = [a + b for a, b in zip(new, cached, strict=True)]
    pages = paged(lengths, 16, device)
    q = normal(sum(new), heads, 128, device=device)
    fresh = normal(2, sum(new), groups, 128, device=device)
    caches = normal(2, pages.count * 16, groups, 128, device=device)
    k_cache = caches[0].view(-1, 16, groups, 16, 8).permute(0, 2, 3, 1, 4).contiguous()
    v_cache = caches[1].view(-1, 16, groups, 128).permute(0, 2, 3, 1).contiguous()
    one = torch.ones(1, device=device)
    call = partial(
        module("vllm.v1.attention.ops.prefix_prefill").context_attention_fwd,
        *(q, *fresh, torch.empty_like(q), "auto", k_cache, v_cache, pages.table),
        *(starts(new, device), integers(lengths, device), max(lengths), max(new), one, one),
    )
    slots = [rows[:count] for rows, count in zip(pages.slots, cached, strict=True)]
    reference = partial(_after_prefix, q, fresh, caches, SCALE, new, slots)
    return capture(call).expect("Out", reference, TOLERANCE)


def sglang_prefill(large: bool, device: str) -> Launch:
    (heads, groups), lengths = llama_heads(large), prompts(large)
    q = normal(sum(lengths), heads, 128, device=device)
    k, v = normal(2, sum(lengths), groups, 128, device=device)
    call = partial(
        module(f"{SGLANG}.prefill_attention").context_attention_fwd,
        *(q, k, v, torch.empty_like(q), starts(lengths, device), integers(lengths, device)),
        max(lengths),
    )
    return capture(call).expect("Out", lambda: attend_packed(q, k, v, SCALE, lengths)[0], TOLERANCE)


def sglang_extend(latent: bool, large: bool, device: str) -> Launch:
    """With `latent`, DeepSeek V3's absorbed form on one of eight GPUs."""
    new, cached = new_and_cached(large)
    (heads, groups), features, values = llama_heads(large), 128, 128
    if latent:
        heads, groups, features, values = 16 if large else 1, 1, 576, 512
        new = [count // 3 for count in new]
    pages = paged(cached, 1, device)
    q = normal(sum(new), heads, features, device=device)

    def keys_and_values(tokens: int) -> tuple[Any, Any]:
        k = normal(tokens, groups, features, device=device)
        return k, k[..., :values] if latent else normal(tokens, groups, values, device=device)

    fresh, caches = keys_and_values(sum(new)), keys_and_values(pages.count)
    call = partial(
        module(f"{SGLANG}.extend_attention").extend_attention_fwd,
        *(q, *fresh, q.new_empty(len(q), heads, values), *caches, starts(new, device)),
        *(starts(cached, device), torch.cat(pages.slots), None, True, None, max(new), 1.0, 1.0),
    )
    reference = partial(_after_prefix, q, fresh, caches, features**-0.5, new, pages.slots)
    return capture(call).expect("O_Extend", reference, TOLERANCE)


def _attend_in_splits(
    q: Any, k: Any, v: Any, scale: float, slots: list[Any], splits: int, multiple: int
) -> tuple[Any, ...]:
    """The results and the log-sum-exps of decoding, as [request, head, split]."""
    parts = [
        attend(query[None], k[part], v[part], scale)
        for query, rows in zip(q, slots, strict=True)
        for part in rows.split(cdiv(len(rows), splits * multiple) * multiple)
    ]
    return tuple(
        torch.cat(each).unflatten(0, (len(q), splits)).transpose(1, 2)
        for each in zip(*parts, strict=True)
    )


def _contexts(large: bool) -> tuple[list[int], int]:
    """Lengths that leave none of so many splits empty."""
    return (ragged(64, 2048, 6144), 8) if large else ([500, 203], 2)


def sglang_decode(large: bool, device: str) -> Launch:
    (heads, groups), (lengths, splits) = llama_heads(large), _contexts(large)
    pages = paged(lengths, 1, device)
    q = normal(len(lengths), heads, 128, device=device)
    k, v = normal(2, pages.count, groups, 128, device=device)
    out = torch.empty(len(q), heads, splits, 128, device=device)
    call = partial(
        module(f"{SGLANG}.decode_attention")._decode_grouped_att_m_fwd,
        *(q, k, v, out, out.new_empty(out.shape[:3]), starts(lengths, device)),
        *(torch.cat(pages.slots), integers([splits] * len(q), device), splits, SCALE, 0.0),
    )
    reference = partial(_attend_in_splits, q, k, v, SCALE, pages.slots, splits, 32)
    return capture(call).expect("Att_Out Att_Lse", reference, (TOLERANCE, SINGLE_TOLERANCE))


def vllm_mla_decode(large: bool, device: str) -> Launch:
    """DeepSeek V3 on one of eight GPUs."""
    (lengths, splits), scale = _contexts(large), 576**-0.5
    pages = paged(lengths, 16, device)
    q = normal(len(lengths), 16, 576, device=device)
    cache = normal(pages.count, 16, 1, 576, device=device)
    out = torch.empty(len(q), 16, splits, 513, device=device)
    one = torch.ones(1, device=device)
    call = partial(
        module("vllm.v1.attention.ops.triton_decode_attention")._decode_grouped_att_m_fwd,
        *(q, cache, cache[..., :512], out, pages.table, integers(lengths, device), splits),
        *(scale, 16, 0.0, one, one, True),
    )

    def reference() -> Any:
        k = cache.flatten(0, 1)
        o, lse = _attend_in_splits(q, k, k[..., :512], scale, pages.slots, splits, 1)
        return torch.cat([o, lse[..., None]], -1)

    return capture(call).expect("Att_Out", reference, TOLERANCE)


def sage_int8(large: bool, device: str) -> Launch:
    """It reads past its scales unless the last block of queries spans two blocks of keys."""
    batch, heads, groups, length = (2, 32, 8, 4096) if large else (1, 2, 1, 470)
    q = quantised(batch, heads, length, 128, device=device, dtype=torch.int8)
    k = quantised(batch, groups, length, 128, device=device, dtype=torch.int8)
    v = normal(batch, groups, length, 128, device=device, dtype=torch.float16)
    q_scale = scales(batch, heads, cdiv(length, 128), 1, device=device) * SCALE
    k_scale = scales(batch, groups, cdiv(length, 64), 1, device=device)
    forward = module("sageattention.attn_qk_int8_per_block_causal").forward

    def reference() -> Any:
        queries = q * q_scale.double().repeat_interleave(128, 2)[:, :, :length]
        keys = k * k_scale.double().repeat_interleave(64, 2)[:, :, :length]
        o, _ = attend_packed(*map(pack, (queries, keys, v)), 1 / LOG2_E, [length] * batch)
        return unpack(batch, o)

    # It also accumulates each block of 64 keys in float16, in four steps.
    tolerance = attention_tolerance(v.dtype) + 4 * ROUNDING[v.dtype]
    return capture(partial(forward, q, k, v, q_scale, k_scale)).expect("Out", reference, tolerance)


def fla_attention(large: bool, device: str) -> Launch:
    (heads, groups), lengths = llama_heads(large), prompts(large)
    q = normal(1, sum(lengths), heads, 128, device=device)
    k, v = normal(2, 1, sum(lengths), groups, 128, device=device)
    forward = module("fla.ops.attn.parallel").parallel_attn_fwd
    call = partial(forward, q, k, v, None, None, SCALE, cu_seqlens=starts(lengths, device))

    def reference() -> Any:
        o, lse = attend_packed(q[0], k[0], v[0], SCALE, lengths)
        return o[None], lse[None] * LOG2_E

    return capture(call).expect("o lse", reference, (TOLERANCE, SINGLE_TOLERANCE))


def fla_attention_backward(kernel: str, large: bool, device: str) -> Launch:
    heads, groups = (32, 8) if large else (2, 1)
    lengths = prompts(large)
    q, do = normal(2, 1, sum(lengths), heads, 128, device=device)
    k, v = normal(2, 1, sum(lengths), groups, 128, device=device)
    o, lse = attend_packed(q[0], k[0], v[0], SCALE, lengths)
    delta = (o * do).sum(-1).float().contiguous()
    call = partial(
        module("fla.ops.attn.parallel").parallel_attn_bwd,
        *(q, k, v, o[None], None, (lse[None] * LOG2_E).float().contiguous(), do),
        scale=SCALE,
        cu_seqlens=starts(lengths, device),
    )

    def reference() -> Any:
        dq, dk, dv = attention_gradients(q[0], k[0], v[0], do[0], delta[0], SCALE, lengths)
        return dq[None] if kernel == "dq" else (dk[None], dv[None])

    outputs = "dq" if kernel == "dq" else "dk dv"
    return capture(call, kernel, delta=delta).expect(outputs, reference, TOLERANCE)


def gems_attention_backward(large: bool, device: str) -> Launch:
    """Its loads of `do` have no mask, so the length is a multiple of the block."""
    batch, heads, length = (4, 32, 2048) if large else (1, 2, 384)
    scale, lengths = 64**-0.5, [length] * batch
    q, k, v, do = normal(4, batch, heads, length, 64, device=device, dtype=torch.float16)
    # The wrapper scales the keys and rounds them again.
    rounded = (k * (scale * LOG2_E)).double() / (scale * LOG2_E)
    packed, by_head = [pack(x) for x in (q, rounded, v, do)], partial(unpack, batch)
    o, lse = attend_packed(*packed[:3], scale, lengths)
    delta = (o * packed[3]).sum(-1).float()
    backward = module("flag_gems.ops.attention").scaled_dot_product_attention_backward
    call = partial(backward, do, q, k, v, by_head(o), by_head(lse * LOG2_E).float())
    blocks = {"BLOCK_M1": 32, "BLOCK_N1": 128, "BLOCK_M2": 128, "BLOCK_N2": 32}

    def reference() -> Any:
        return tuple(map(by_head, attention_gradients(*packed, delta, scale, lengths)))

    captured = capture(call, "_attn_bwd", D=by_head(delta), **blocks, num_warps=4, num_stages=3)
    tolerance = attention_tolerance(q.dtype)
    # For dv it multiplies in TF32, which truncates and so doubles the error.
    return captured.expect("DQ DK DV", reference, (tolerance, tolerance, 2 * tolerance))


def fla_sparse_attention(large: bool, device: str) -> Launch:
    """Native sparse attention: each token has its own list of blocks."""
    length, groups, chosen = (4096, 2, 16) if large else (200, 1, 3)
    q = normal(1, length, 16 * groups, 128, device=device)
    k, v = normal(2, 1, length, groups, 128, device=device)
    own = torch.arange(length, device=device) // 64
    ahead = torch.arange(cdiv(length, 64), device=device) - own[:, None, None]
    ranks = torch.rand(length, groups, ahead.shape[-1], device=device) - (ahead > 0).float()
    blocks = (ranks + (ahead == 0)).topk(chosen).indices.sort().values
    forward = module("fla.ops.nsa.parallel").parallel_nsa_fwd
    call = partial(forward, q, k, v, blocks[None].int(), chosen, 64, SCALE)

    def reference() -> Any:
        listed = torch.zeros_like(ranks, dtype=torch.bool).scatter_(2, blocks, True)
        # The kernel scales the queries and rounds them again.
        o, lse = attend(q[0] * SCALE, k[0], v[0], 1, listed[..., own].transpose(0, 1))
        return o[None], lse[None]

    captured = capture(call, num_warps=4, num_stages=2)
    return captured.expect("o lse", reference, (TOLERANCE, SINGLE_TOLERANCE))


LAUNCHES: Launches = {
    "vllm_unified_prefill": partial(vllm_unified, False),
    "vllm_unified_decode": partial(vllm_unified, True),
    "vllm_prefix_prefill": vllm_prefix_prefill,
    "vllm_mla_decode": vllm_mla_decode,
    "sglang_prefill": sglang_prefill,
    "sglang_extend": partial(sglang_extend, False),
    "sglang_mla_extend": partial(sglang_extend, True),
    "sglang_decode": sglang_decode,
    "sage_int8_attention": sage_int8,
    "fla_attention": fla_attention,
    "fla_attention_dq": partial(fla_attention_backward, "dq"),
    "fla_attention_dkv": partial(fla_attention_backward, "dkv"),
    "fla_sparse_attention": fla_sparse_attention,
    "gems_attention_backward": gems_attention_backward,
}
