"""What the packages' probes of the machine would find on an H100, by the names that they use."""

import contextlib
from types import SimpleNamespace
from typing import Any
from unittest.mock import Mock

import torch
import triton
import triton.language as tl

MULTIPROCESSORS = 132

_PROPERTIES = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    multi_processor_count=MULTIPROCESSORS,
    warp_size=32,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    shared_memory_per_block_optin=232448,
    total_memory=80 << 30,
    gcnArchName="",
)
TORCH_CUDA: dict[str, Any] = {
    "current_device": lambda: 0,
    "device_count": lambda: 1,
    "_get_device_index": lambda *_, **__: 0,
    "_lazy_init": lambda: None,
    "_get_device_properties": lambda _: _PROPERTIES,
}

SUBSTITUTES: dict[str, Any] = {
    "triton": triton,
    "tl": tl,
    "logger": Mock(),
    # vLLM, with none of its variables set
    "current_platform": SimpleNamespace(
        is_cuda=lambda: True,
        is_rocm=lambda: False,
        has_device_capability=lambda capability: capability <= 90,
        get_device_capability=lambda: (9, 0),
        fp8_dtype=lambda: torch.float8_e4m3fn,
    ),
    "envs": SimpleNamespace(
        VLLM_BATCH_INVARIANT=False,
        VLLM_LORA_DISABLE_PDL=False,
        VLLM_LORA_ENABLE_DUAL_STREAM=False,
        VLLM_TUNED_CONFIG_FOLDER=None,
    ),
    "HAS_TRITON": True,
    "TRITON3": True,
    "TRITON_22": True,
    "num_compute_units": lambda _: MULTIPROCESSORS,
    # Launches that have a tuned configuration read it themselves, so that both sizes get the same.
    "get_w8a8_block_fp8_configs": lambda *_: None,
    "get_w8a8_block_int8_configs": lambda *_: None,
    # SGLang
    "_is_cuda": True,
    "_is_hip": False,
    "CUDA_CAPABILITY": (9, 0),
    # fla
    "check_shared_mem": lambda *_: True,
    "IS_NVIDIA_HOPPER": True,
    "IS_NVIDIA_BLACKWELL": False,
    "IS_NPU": False,
    # GemLite
    "IS_HIP": False,
    # FlagGems
    "torch_device_fn": SimpleNamespace(device=contextlib.nullcontext),
    "config_backward": None,
}
