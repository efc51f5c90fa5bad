"""FAMILIES[name](large, device) makes a Launch: one kernel for each family that bench/production has."""

import math
from functools import partial

import attention_kernels
import matmul_kernels
import recurrence_kernels
import torch
from batches import (chunks, gates, integers, listed, normal, paged, quantised, ragged, route, scales,
                     sort_into_blocks, spans, starts)
from launch import ROUNDING, Launch, Launches, poisoned
from references import (attend, attend_packed, attention_gradients, attention_tolerance, chunk_outputs,
                        chunk_states, dequantise, nibbles, routed_matmul)
from triton import cdiv

ROUNDED_ONCE = ROUNDING[torch.bfloat16]
ROUNDED_OPERAND = attention_tolerance(torch.bfloat16)
SCALE = 128**-0.5


def options(warps: int, stages: int) -> dict[str, int]:
    return {"num_warps": warps, "num_stages": stages}


def sequences(large: bool) -> list[int]:
    return ragged(8, 512, 3072) if large else [333, 1, 128, 70]


def packed_attention(large: bool, device: str) -> Launch:
    lengths, (heads, groups) = sequences(large), (32, 8) if large else (4, 2)
    q = normal(sum(lengths), heads, 128, device=device)
    k, v = normal(2, sum(lengths), groups, 128, device=device)
    args = (q, k, v, poisoned(*q.shape, like=q), starts(lengths, device), SCALE)
    return Launch(attention_kernels.packed, (cdiv(max(lengths), 128), heads, len(lengths)), args,
                  {"HQ": heads, "HK": groups, "D": 128, "BM": 128, "BN": 64}, 3,
                  lambda: attend_packed(q, k, v, SCALE, lengths)[0], ROUNDED_OPERAND, options(8, 3), by_row=True)


def attention_backward(large: bool, device: str) -> Launch:
    lengths, heads = sequences(large), 16 if large else 2
    q, k, v, do = normal(4, sum(lengths), heads, 128, device=device)
    o, sums = attend_packed(q, k, v, SCALE, lengths)
    sums, delta = (x.float().contiguous() for x in (sums, (o * do).sum(-1)))
    args = (q, k, v, do, sums, delta, torch.zeros(q.shape, device=device), *poisoned(2, *q.shape, like=q),
            starts(lengths, device), SCALE)
    return Launch(attention_kernels.packed_backward, (cdiv(max(lengths), 128), heads, len(lengths)), args,
                  {"H": heads, "D": 128, "BM": 64, "BN": 128}, (6, 7, 8),
                  lambda: attention_gradients(q, k, v, do, delta, SCALE, lengths), ROUNDED_OPERAND,
                  options(8, 2), by_row=True)


def paged_attention(large: bool, device: str) -> Launch:
    new, lengths = (ragged(8, 256, 768), ragged(8, 1024, 4096)) if large else ([150, 1, 37], [450, 65, 37])
    heads, groups = (32, 8) if large else (4, 2)
    pages = paged(lengths, 64, device)
    q = normal(sum(new), heads, 128, device=device)
    k, v = normal(2, pages.count * 64, groups, 128, device=device)
    args = (q, k, v, poisoned(*q.shape, like=q), starts(new, device), integers(lengths, device),
            pages.table, pages.table.stride(0), SCALE)
    return Launch(attention_kernels.paged, (cdiv(max(new), 128), heads, len(new)), args,
                  {"HQ": heads, "HK": groups, "D": 128, "BM": 128, "PAGE": 64}, 3,
                  lambda: attend_packed(q, k, v, SCALE, new, pages.slots)[0], ROUNDED_OPERAND,
                  options(8, 3), by_row=True)


def block_sparse_attention(large: bool, device: str) -> Launch:
    """A tile of queries sees the keys beside it, and half of the earlier tiles."""
    length, heads = (6144, 16) if large else (720, 2)
    q, k, v = normal(3, length, heads, 128, device=device)
    tokens = torch.arange(length, device=device)
    behind = tokens[::128, None] // 128 - tokens[None, ::64] // 128
    chosen = (behind == 0) | (behind > 0) & (torch.rand(heads, *behind.shape, device=device) < 0.5)
    args = (q, k, v, poisoned(*q.shape, like=q), *listed(chosen), length, SCALE)
    return Launch(attention_kernels.block_sparse, (cdiv(length, 128), heads), args,
                  {"H": heads, "D": 128, "BM": 128, "BN": 64}, 3,
                  lambda: attend(q, k, v, SCALE, chosen[:, tokens // 128][..., tokens // 64])[0],
                  ROUNDED_OPERAND, options(8, 3), by_row=True)


def moe_gathered(large: bool, device: str) -> Launch:
    tokens, experts, n, k = (2048, 8, 7168, 4096) if large else (150, 3, 272, 528)
    x, w = normal(tokens, k, device=device), normal(experts, n, k, device=device)
    choices = route(tokens, experts, 2, device)
    order = sort_into_blocks(choices, experts, 128)
    args = (x, w, poisoned(tokens, 2, n, like=x), *order, choices.numel(), n, k)
    return Launch(matmul_kernels.gathered, (cdiv(n, 256), len(order.experts)), args,
                  {"TOP": 2, "BM": 128, "BN": 256, "BK": 64}, 2,
                  lambda: routed_matmul(x, choices, lambda expert: w[expert]), ROUNDED_ONCE, options(8, 3))


def grouped_matmul(large: bool, device: str) -> Launch:
    sizes, n, k, programs = (ragged(16, 0, 2048), 4096, 4096, 132) if large else ([200, 0, 45, 128], 272, 528, 3)
    x, w = normal(sum(sizes), k, device=device), normal(len(sizes), n, k, device=device)
    args = (x, w, poisoned(len(x), n, like=x), starts(sizes, device), len(sizes), n, k)
    return Launch(matmul_kernels.grouped, (programs,), args, {"BM": 128, "BN": 256, "BK": 64}, 2,
                  lambda: torch.cat([x[rows].double() @ each.double().T for rows, each in zip(spans(sizes), w)]),
                  ROUNDED_ONCE, options(8, 3))


def eight_bit_matmul(blocks: bool, large: bool, device: str) -> Launch:
    """fp8 with a scale for each block, or int8 with one for each row."""
    m, n, k = (4096, 8192, 7168) if large else (208, 400, 1152)
    dtype = torch.float8_e4m3fn if blocks else torch.int8
    x, w = quantised(m, k, device=device, dtype=dtype), quantised(n, k, device=device, dtype=dtype)
    x_scales = scales(m, k // 128 if blocks else 1, device=device)
    w_scales = scales(*((cdiv(n, 128), k // 128) if blocks else (n, 1)), device=device)
    args = (x, w, x_scales, w_scales, poisoned(m, n, like=x_scales).bfloat16(), m, n, k)
    kernel, constants = ((matmul_kernels.block_scaled, {"BM": 128, "B": 128}) if blocks else
                         (matmul_kernels.int8, {"BM": 128, "BN": 128, "BK": 128}))
    return Launch(kernel, (cdiv(m, 128) * cdiv(n, 128),), args, constants, 4,
                  lambda: dequantise(x, x_scales) @ dequantise(w, w_scales).T, ROUNDED_ONCE, options(8, 3))


def int4_matmul(large: bool, device: str) -> Launch:
    m, n, k = (512, 14336, 4096) if large else (80, 272, 1152)
    x = normal(m, k, device=device)
    w = torch.randint(256, (n, k // 2), dtype=torch.uint8, device=device)
    steps = scales(k // 128, n, device=device, dtype=x.dtype)
    args = (x, w, steps, poisoned(m, n, like=x), m, n, k)
    return Launch(matmul_kernels.int4, (cdiv(m, 64) * cdiv(n, 128),), args, {"BM": 64, "BN": 128, "GROUP": 128}, 3,
                  lambda: x.double() @ dequantise(nibbles(w, 1).int() - 8, steps.T).to(x.dtype).double().T,
                  ROUNDED_ONCE, options(4, 3))


def lora(large: bool, device: str) -> Launch:
    lengths, (n, k) = sequences(large), (4096, 4096) if large else (400, 528)
    adapters = [request % 3 for request in range(len(lengths))]
    x, a, b = normal(sum(lengths), k, device=device), normal(3, 32, k, device=device), normal(3, n, 32, device=device)

    def reference() -> torch.Tensor:
        return torch.cat([x[rows].double() @ a[adapter].double().T @ b[adapter].double().T
                          for rows, adapter in zip(spans(lengths), adapters)])

    args = (x, a, b, poisoned(len(x), n, like=x), starts(lengths, device), integers(adapters, device), n, k)
    return Launch(matmul_kernels.lora, (cdiv(max(lengths), 64), len(lengths)), args,
                  {"RANK": 32, "BM": 64, "BN": 128, "BK": 128}, 3, reference, ROUNDED_OPERAND,
                  options(4, 3), by_row=True)


def mamba_scan(large: bool, device: str) -> Launch:
    lengths, (heads, groups) = sequences(large), (128, 8) if large else (4, 2)
    x = normal(sum(lengths), heads, 64, device=device)
    b, c = normal(2, sum(lengths), groups, 128, device=device)
    dt, rates = scales(sum(lengths), heads, device=device, around=0.05), -scales(heads, device=device, around=0.25)

    def reference() -> torch.Tensor:
        steps, values = (dt.double() * rates / math.log(2))[..., None], x.double() * dt[..., None]
        g = torch.cat([steps[rows].cumsum(0) for _, rows in chunks(lengths, 64)])
        return chunk_outputs(c, b, values, g, chunk_states(b, values, g, lengths, 64)[0], lengths, 64)

    args = (x, dt, rates, b, c, poisoned(*x.shape, like=x), starts(lengths, device))
    # What a chunk takes from earlier ones is rounded twice.
    return Launch(recurrence_kernels.mamba_scan, (heads, len(lengths)), args,
                  {"H": heads, "GROUPS": groups, "D": 64, "STATE": 128, "CHUNK": 64}, 5,
                  reference, math.sqrt(2) * ROUNDED_OPERAND, options(4, 2), by_row=True)


def chunked_recurrence(large: bool, device: str) -> Launch:
    lengths, heads = sequences(large), 32 if large else 2
    k, u = normal(sum(lengths), heads, 128, device=device, scale=SCALE), normal(sum(lengths), heads, 128, device=device)
    w, g = 0.5 * k, gates(lengths, 64, heads, 1, device=device)
    counts = [cdiv(length, 64) for length in lengths]
    args = (k, w, u, g, poisoned(sum(counts), heads, 128, 128, like=k), poisoned(*u.shape, like=u),
            starts(lengths, device), starts(counts, device))
    # Two operands are rounded: the state, and the corrected values.
    return Launch(recurrence_kernels.delta_states, (2, heads, len(lengths)), args,
                  {"H": heads, "D": 128, "BV": 64, "CHUNK": 64}, (4, 5),
                  lambda: chunk_states(k, u, g, lengths, 64, w)[::2], math.sqrt(2) * ROUNDED_OPERAND,
                  options(4, 3), by_row=True)


FAMILIES: Launches = {
    "packed_attention": packed_attention,
    "attention_backward": attention_backward,
    "paged_attention": paged_attention,
    "block_sparse_attention": block_sparse_attention,
    "moe_gathered": moe_gathered,
    "grouped_matmul": grouped_matmul,
    "fp8_block_matmul": partial(eight_bit_matmul, True),
    "int8_matmul": partial(eight_bit_matmul, False),
    "int4_matmul": int4_matmul,
    "lora": lora,
    "mamba_scan": mamba_scan,
    "chunked_recurrence": chunked_recurrence,
}
