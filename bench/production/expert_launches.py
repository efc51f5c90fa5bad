"""Mixtures of experts: matmuls whose rows are gathered and whose weights depend on the row."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import triton.language as tl
from batches import normal, quantised, route, scales, sort_into_blocks, spans, starts
from capture import capture
from launch import ROUNDING, Launch, Launches
from packages import module, table
from references import dequantise, nibbles, routed_matmul
from triton import cdiv

TOLERANCE = ROUNDING[torch.bfloat16]
H100 = "device_name=NVIDIA_H100_80GB_HBM3"
VLLM = "vllm.model_executor.layers.fused_moe.fused_moe"
VLLM_TABLES = "vllm/model_executor/layers/fused_moe/configs"
LIGER = "liger_kernel.ops.fused_moe_kernels"


def vllm_moe(tokens: int, large: bool, device: str) -> Launch:
    """The first matmul of Mixtral 8x7B on one of four GPUs."""
    config = table(f"{VLLM_TABLES}/E=8,N=3584,{H100}.json")[str(tokens)]
    experts, n, k = (8, 7168, 4096) if large else (3, 272, 1040)
    tokens = tokens if large else config["BLOCK_SIZE_M"] + 3
    x = normal(tokens, k, device=device)
    w = normal(experts, n, k, device=device, scale=k**-0.5)
    choices = route(tokens, experts, 2, device)
    call = partial(
        module(VLLM).invoke_fused_moe_triton_kernel,
        *(x, w, x.new_empty(tokens, 2, n), None, None, None),
        *sort_into_blocks(choices, experts, config["BLOCK_SIZE_M"]),
        *(False, 2, config, tl.bfloat16, False, False, False, False, False),
    )
    reference = partial(routed_matmul, x, choices, lambda expert: w[expert])
    return capture(call).expect("c_ptr", reference, TOLERANCE)


def vllm_moe_fp8(tokens: int, large: bool, device: str) -> Launch:
    """The first matmul of MiniMax M2 on one of four GPUs, with scales for blocks of 128."""
    name = f"E=256,N=384,{H100},dtype=fp8_w8a8,block_shape=[128,128].json"
    config = table(f"{VLLM_TABLES}/{name}")[str(tokens)]
    experts, top, n, k = (256, 8, 768, 3072) if large else (3, 2, 256, 1536)
    tokens = tokens if large else config["BLOCK_SIZE_M"] + 3
    x = quantised(tokens, k, device=device, dtype=torch.float8_e4m3fn)
    w = quantised(experts, n, k, device=device, dtype=torch.float8_e4m3fn)
    x_scales = scales(tokens, k // 128, device=device)
    w_scales = scales(experts, n // 128, k // 128, device=device)
    choices = route(tokens, experts, top, device)
    call = partial(
        module(VLLM).invoke_fused_moe_triton_kernel,
        *(x, w, x.new_empty(tokens, top, n, dtype=torch.bfloat16), x_scales, w_scales, None),
        *sort_into_blocks(choices, experts, config["BLOCK_SIZE_M"]),
        *(False, top, config, tl.bfloat16, True, False, False, False, False, [128, 128]),
    )

    def reference() -> Any:
        rows = dequantise(x, x_scales)
        return routed_matmul(rows, choices, lambda expert: dequantise(w[expert], w_scales[expert]))

    return capture(call).expect("c_ptr", reference, TOLERANCE)


def vllm_moe_int4(large: bool, device: str) -> Launch:
    """The first matmul of Qwen3 30B A3B, with GPTQ's groups of 128."""
    tokens, experts, top, n, k = (1024, 128, 8, 1536, 2048) if large else (67, 3, 2, 128, 512)
    x = normal(tokens, k, device=device)
    w = torch.randint(256, (experts, n, k // 2), dtype=torch.uint8, device=device)
    w_scales = scales(experts, n, k // 128, device=device, dtype=x.dtype)
    choices = route(tokens, experts, top, device)
    config = {"BLOCK_SIZE_M": 64, "GROUP_SIZE_M": 1, "SPLIT_K": 1}
    call = partial(
        module(VLLM).invoke_fused_moe_wna16_triton_kernel,
        *(x, w, x.new_empty(tokens, top, n), w_scales, None, None),
        *sort_into_blocks(choices, experts, 64),
        *(False, top, config, tl.bfloat16, False, True, [0, 128]),
    )

    def weight_of(expert: int) -> Any:
        return dequantise(nibbles(w[expert], 1).int() - 8, w_scales[expert]).to(x.dtype)

    return capture(call).expect("c_ptr", partial(routed_matmul, x, choices, weight_of), TOLERANCE)


def sglang_moe_down(descriptor: bool, large: bool, device: str) -> Launch:
    """The second matmul of Qwen3 30B A3B, which also applies the router's weights."""
    tables = "sglang/srt/layers/moe/fused_moe_triton/configs/triton_3_2_0"
    config = table(f"{tables}/E=128,N=768,{H100}.json")["4096"]
    tokens, experts, top, n, k = (4096, 128, 8, 2048, 768) if large else (131, 3, 2, 272, 768)
    x = normal(tokens * top, k, device=device)
    w = normal(experts, n, k, device=device, scale=k**-0.5)
    choices = route(tokens, experts, top, device)
    shares = scales(tokens, top, device=device, around=1 / top)
    kernels = module("sglang.srt.layers.moe.fused_moe_triton.fused_moe_triton_kernels")
    call = partial(
        kernels.invoke_fused_moe_kernel,
        *(x, w, None, x.new_empty(tokens, top, n), None, None, None, shares, choices),
        *sort_into_blocks(choices, experts, config["BLOCK_SIZE_M"]),
        *(True, 1, config, tl.bfloat16, False, False, False, False, False),
        b_use_tma=descriptor,
    )

    def reference() -> Any:
        products = routed_matmul(x, choices.view(-1, 1), lambda expert: w[expert])
        return products.view(tokens, top, n) * shares[..., None]

    return capture(call).expect("c_ptr", reference, TOLERANCE)


def _liger_batch(large: bool, device: str) -> tuple[Any, Any, list[int], int]:
    """Qwen3 30B A3B in training: tokens, their order by expert, the counts and the inner size."""
    tokens, experts, top, inner, hidden = (
        (4096, 128, 8, 768, 2048) if large else (300, 3, 2, 144, 528)
    )
    choices = route(tokens, experts, top, device).flatten()
    order = (choices.argsort(stable=True) // top).int()
    counts = choices.bincount(minlength=experts).tolist()
    return normal(tokens, hidden, device=device), order, counts, inner


def liger_moe_swiglu(large: bool, device: str) -> Launch:
    x, order, counts, inner = _liger_batch(large, device)
    hidden, groups = x.shape[1], spans(counts)
    w = normal(len(counts), 2 * inner, hidden, device=device, scale=hidden**-0.5)
    tiles = [(row, e) for e, rows in enumerate(groups) for row in range(rows.start, rows.stop, 64)]
    first_rows, owners = torch.tensor(tiles, dtype=torch.int32, device=device).T.contiguous()
    before, after = x.new_empty(len(order), 2 * inner), x.new_empty(len(order), inner)

    def call() -> None:
        module(LIGER)._fused_up_proj_swiglu_kernel[len(tiles), cdiv(inner, 128)](
            *(x, w, order, starts(counts, device), first_rows, owners, before, after),
            *(hidden, inner, *x.stride(), *w.stride(), *before.stride(), *after.stride()),
        )

    def reference() -> Any:
        both = torch.cat([x[order[r]].double() @ w[e].double().T for e, r in enumerate(groups)])
        return both, F.silu(both[:, :inner]) * both[:, inner:]

    captured = capture(call, BLOCK_M=64, BLOCK_N=128, BLOCK_K=64, num_warps=4, num_stages=4)
    return captured.expect("pre_act_ptr post_act_ptr", reference, TOLERANCE)


def liger_moe_weight_gradient(large: bool, device: str) -> Launch:
    """The sum runs over an expert's gathered rows, so its length is ragged."""
    x, order, counts, inner = _liger_batch(large, device)
    hidden = x.shape[1]
    incoming = normal(len(order), 2 * inner, device=device)
    dw = x.new_empty(len(counts), 2 * inner, hidden)

    def call() -> None:
        module(LIGER)._moe_bwd_dW1_kernel[len(counts) * cdiv(hidden, 128), cdiv(2 * inner, 128)](
            *(x, incoming, order, starts(counts, device), dw, hidden, inner),
            *(*x.stride(), *incoming.stride(), *dw.stride()),
        )

    def reference() -> Any:
        return torch.stack([incoming[r].double().T @ x[order[r]].double() for r in spans(counts)])

    captured = capture(call, BLOCK_M=128, BLOCK_N=128, BLOCK_K=32, num_warps=4, num_stages=2)
    return captured.expect("dW1_ptr", reference, TOLERANCE)


LAUNCHES: Launches = {
    "vllm_moe_prefill": partial(vllm_moe, 2048),
    "vllm_moe_decode": partial(vllm_moe, 32),
    "vllm_moe_fp8_prefill": partial(vllm_moe_fp8, 4096),
    "vllm_moe_fp8_decode": partial(vllm_moe_fp8, 64),
    "vllm_moe_int4": vllm_moe_int4,
    "sglang_moe_down": partial(sglang_moe_down, False),
    "sglang_moe_descriptor": partial(sglang_moe_down, True),
    "liger_moe_swiglu": liger_moe_swiglu,
    "liger_moe_weight_gradient": liger_moe_weight_gradient,
}
