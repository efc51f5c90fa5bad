"""Dense matmuls: quantised, persistent, through descriptors, and LoRA's."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from batches import integers, normal, quantised, ragged, scales, starts
from capture import capture
from h100 import MULTIPROCESSORS
from launch import ROUNDING, Launch, Launches
from packages import module, table
from references import SINGLE_TOLERANCE, dequantise, nibbles, routed_matmul

TOLERANCE = ROUNDING[torch.bfloat16]
VLLM = "vllm.model_executor.layers.quantization"


def _block_scaled(
    wrapper: Any, dtype: Any, m: int, n: int, k: int, device: str, **config: int
) -> Launch:
    a, b = quantised(m, k, device=device, dtype=dtype), quantised(n, k, device=device, dtype=dtype)
    a_scales = scales(m, k // 128, device=device)
    b_scales = scales(n // 128, k // 128, device=device)
    call = partial(wrapper, a, b, a_scales, b_scales, [128, 128], torch.bfloat16)
    return capture(call, **config).expect(
        "C", lambda: dequantise(a, a_scales) @ dequantise(b, b_scales).T, TOLERANCE
    )


def vllm_fp8_blocks(tokens: int, n: int, large: bool, device: str) -> Launch:
    """Projections of DeepSeek V3."""
    name = f"N={n},K=7168,device_name=NVIDIA_H100_80GB_HBM3,dtype=fp8_w8a8,block_shape=[128,128]"
    config = table(f"{VLLM.replace('.', '/')}/utils/configs/{name}.json")[str(tokens)]
    sizes = (tokens, n, 7168) if large else (min(tokens, 208), 256, 1536)
    wrapper = module(f"{VLLM}.utils.fp8_utils").w8a8_triton_block_scaled_mm
    return _block_scaled(wrapper, torch.float8_e4m3fn, *sizes, device, **config)


def sglang_int8_blocks(large: bool, device: str) -> Launch:
    sizes = (4096, 4608, 7168) if large else (208, 256, 1536)
    wrapper = module("sglang.srt.layers.quantization.int8_kernel").w8a8_block_int8_matmul
    return _block_scaled(wrapper, torch.int8, *sizes, device)


def vllm_int8(large: bool, device: str) -> Launch:
    """A scale for each token and each channel."""
    m, n, k = (4096, 14336, 4096) if large else (208, 272, 1552)
    a = quantised(m, k, device=device, dtype=torch.int8)
    b = quantised(n, k, device=device, dtype=torch.int8)
    a_scales, b_scales = scales(m, 1, device=device), scales(n, 1, device=device)
    wrapper = module(f"{VLLM}.compressed_tensors.triton_scaled_mm").triton_scaled_mm
    return capture(partial(wrapper, a, b.T, a_scales, b_scales, torch.bfloat16)).expect(
        "c_ptr", lambda: dequantise(a, a_scales) @ dequantise(b, b_scales).T, TOLERANCE
    )


def _words(*shape: int, device: str) -> Any:
    return torch.randint(-(2**31), 2**31, shape, device=device).int()


def _summed_in_half(steps: int) -> float:
    """Each step rounds a partial sum. The worst element is six deviations out."""
    return float(ROUNDING[torch.float16] * (1 + 6 * 0.55 * (steps / 2) ** 0.5))


def vllm_awq(large: bool, device: str) -> Launch:
    (m, n, k), splits = (64, 14336, 4096) if large else (40, 64, 2048), 8
    a = normal(m, k, device=device, dtype=torch.float16)
    packed, zeros = _words(k, n // 8, device=device), _words(k // 128, n // 8, device=device)
    steps = scales(k // 128, n, device=device, dtype=a.dtype)
    call = partial(module(f"{VLLM}.awq_triton").awq_gemm_triton, a, packed, steps, zeros, splits)

    def reference() -> Any:
        values, offsets = (nibbles(x, 1, [0, 4, 1, 5, 2, 6, 3, 7]) for x in (packed, zeros))
        w = dequantise(values - offsets.repeat_interleave(128, 0), steps).half().double()
        rows, columns = a.double().view(m, -1, splits, 32), w.view(-1, splits, 32, n)
        return torch.einsum("misk,iskn->smn", rows, columns)

    return capture(call).expect("c_ptr", reference, _summed_in_half(k // splits // 16))


def gemlite_int4(split: bool, large: bool, device: str) -> Launch:
    sizes = (32, 3584, 18944) if split else (1024, 4096, 14336)
    tuned = table("gemlite/configs/h100.json")["GEMM_SPLITK" if split else "GEMM"]
    config = {
        key: value
        for key, value in tuned[str((*sizes, 128, 8, 104))].items()
        if key[0].isupper() or key in ("num_warps", "num_stages")
    }
    m, n, k = sizes if large else (32, 256, 2048) if split else (256, 256, 1024)
    a = normal(m, k, device=device, dtype=torch.float16)
    packed = _words(k // 8, n, device=device)
    steps = scales(k // 128, n, device=device, dtype=a.dtype)
    offsets = -scales(k // 128, n, device=device, around=7.5 / 32, dtype=a.dtype)
    name, types = "gemm_splitK" if split else "gemm", module("gemlite.dtypes").DType
    half, single = types.FP16.value, types.FP32.value
    call = partial(
        getattr(module(f"gemlite.triton_kernels.{name}_kernels"), f"{name}_forward"),
        *(a, packed, steps, offsets, None, 4, 128, 15, 8, half, half, single, half),
        channel_scale_mode=0,
        W_group_mode=4,
        data_contiguous=True,
        type_id=104,
    )

    def reference() -> Any:
        w = dequantise(nibbles(packed, 0), steps) + offsets.repeat_interleave(128, 0)
        return a.double() @ w.half().double()

    captured = capture(call, **config, NUM_STAGES=config["num_stages"])
    if config.get("SPLIT_K", 1) > 1:
        return captured.expect("c_ptr", reference, _summed_in_half(2 * config["SPLIT_K"]), fill=0)
    return captured.expect("c_ptr", reference, ROUNDING[a.dtype])


def vllm_persistent(large: bool, device: str) -> Launch:
    """The batch-invariant linear layer. The small size has few blocks, so that each loops too."""
    m, n, k = (4096, 14336, 4096) if large else (400, 272, 528)
    a, b = normal(m, k, device=device), normal(n, k, device=device)
    wrapper = module("vllm.model_executor.layers.batch_invariant").matmul_persistent
    blocks = MULTIPROCESSORS if large else 4
    captured = capture(partial(wrapper, a, b.T), NUM_SMS=blocks)
    captured.grid = (blocks,)
    return captured.expect("c_ptr", lambda: a.double() @ b.double().T, TOLERANCE)


def gems_matmul_descriptor(large: bool, device: str) -> Launch:
    m, n, k = (4096, 14336, 4096) if large else (208, 272, 1040)
    a, b = normal(m, k, device=device), normal(n, k, device=device)
    hopper = module("flag_gems.runtime.backend._nvidia.hopper.ops.mm")
    call = partial(hopper.general_mm, a, b.T, a.new_empty(m, n), m, n, k)
    captured = capture(call, BLOCK_M=256, BLOCK_N=128, BLOCK_K=64, num_warps=8, num_stages=4)
    hopper.matmul_tma_set_block_size_hook(captured.arguments)
    return captured.expect("c_desc", lambda: a.double() @ b.double().T, TOLERANCE)


def _adapters(large: bool, device: str) -> tuple[list[int], list[int], Any]:
    """The requests' lengths and adapters, and each token's adapter."""
    lengths = ragged(16, 256, 1536) if large else [70, 45, 30]
    adapters = [request % (8 if large else 2) for request in range(len(lengths))]
    by_token = integers(adapters, device).repeat_interleave(integers(lengths, device))
    return lengths, adapters, by_token


def _vllm_lora_batch(by_token: Any, device: str) -> tuple[Any, ...]:
    counts = by_token.bincount().tolist()
    return (
        *(by_token, by_token.argsort(stable=True).int(), integers(counts, device)),
        *(starts(counts, device), integers(range(len(counts)), device)),
        *(torch.tensor([False]), torch.tensor([len(counts)])),
    )


def vllm_lora_shrink(large: bool, device: str) -> Launch:
    (_, adapters, by_token), k = _adapters(large, device), 14336 if large else 2048
    x = normal(len(by_token), k, device=device)
    w = normal(max(adapters) + 1, 32, k, device=device, scale=k**-0.5)
    call = partial(
        module("vllm.lora.ops.triton_ops.lora_shrink_op")._lora_shrink,
        *(x, [w], torch.empty(1, len(x), 32, device=device)),
        *(*_vllm_lora_batch(by_token, device), 0.5),
    )

    def reference() -> Any:
        return 0.5 * routed_matmul(x, by_token[:, None], lambda a: w[a]).transpose(0, 1)

    # The wrapper keeps weights by their address, which may be that of an earlier launch's.
    return capture(call, lora_ptr=w).expect("out_ptr", reference, SINGLE_TOLERANCE, fill=0)


def vllm_lora_expand(large: bool, device: str) -> Launch:
    (_, adapters, by_token), n = _adapters(large, device), 4096 if large else 400
    x = normal(1, len(by_token), 32, device=device, dtype=torch.float32)
    w = normal(max(adapters) + 1, 1, n, 32, device=device, scale=32**-0.5)
    base = normal(len(by_token), n, device=device)
    call = partial(
        module("vllm.lora.ops.triton_ops.lora_expand_op")._lora_expand,
        *(x, [w], base.clone(), *_vllm_lora_batch(by_token, device)),
        add_inputs=True,
    )

    def reference() -> Any:
        return base + routed_matmul(x[0].to(w.dtype), by_token[:, None], lambda a: w[a, 0])[:, 0]

    # It rounds the matmul's result, which may be four times the mean where the sum cancels.
    return capture(call, lora_ptr=w).expect("out_ptr", reference, 4 * TOLERANCE, fill=None)


def sglang_lora_shrink(large: bool, device: str) -> Launch:
    (lengths, adapters, by_token), k = _adapters(large, device), 14336 if large else 2064
    x = normal(len(by_token), k, device=device)
    w = normal(max(adapters) + 1, 32, k, device=device, scale=k**-0.5)
    batch = SimpleNamespace(
        bs=len(lengths),
        max_len=max(lengths),
        seg_lens=integers(lengths, device),
        seg_indptr=starts(lengths, device),
        weight_indices=integers(adapters, device),
        lora_ranks=integers([32] * len(w), device),
    )
    call = partial(module("sglang.srt.lora.triton_ops.sgemm_lora_a").sgemm_lora_a_fwd, x, w, batch)
    return capture(call).expect(
        "output", lambda: routed_matmul(x, by_token[:, None], lambda a: w[a])[:, 0], TOLERANCE
    )


LAUNCHES: Launches = {
    "vllm_fp8_blocks_prefill": partial(vllm_fp8_blocks, 4096, 4608),
    "vllm_fp8_blocks_decode": partial(vllm_fp8_blocks, 64, 36864),
    "sglang_int8_blocks": sglang_int8_blocks,
    "vllm_int8": vllm_int8,
    "vllm_awq_int4": vllm_awq,
    "gemlite_int4_prefill": partial(gemlite_int4, False),
    "gemlite_int4_decode": partial(gemlite_int4, True),
    "vllm_persistent_matmul": vllm_persistent,
    "gems_matmul_descriptor": gems_matmul_descriptor,
    "vllm_lora_shrink": vllm_lora_shrink,
    "vllm_lora_expand": vllm_lora_expand,
    "sglang_lora_shrink": sglang_lora_shrink,
}
