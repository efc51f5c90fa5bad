"""The three ways to do a workload. Each function gives milliseconds, and runs in a new process."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import kernels
import torch
import torch.nn.functional as F
import triton
from launch import Launch
from stock_triton import launch_stock
from workloads import WORKLOADS

import heddle

Run = Callable[[], object]


@dataclass(frozen=True)
class Machine:
    name: str
    target: str
    simulated: bool
    versions: str


def describe_machine(target: str | None, device: str) -> Machine:
    active = heddle.triton.activate(target, device)
    versions = f"Triton {triton.__version__}, PyTorch {torch.__version__}"
    return Machine(active.device, active.target, active.simulated, versions)


def time_heddle(machine: Machine, workload: str) -> float:
    heddle.triton.activate(machine.target, "sim" if machine.simulated else "cuda")
    return _check_and_time(machine, workload, lambda launch: launch.run)


def time_stock(machine: Machine, workload: str) -> float:
    def prepare(launch: Launch) -> Run:
        if machine.simulated:
            compiled = launch.compile_with_stock_triton(machine.target)
            return partial(launch_stock, compiled, launch.grid, launch.args)
        return launch.run  # type: ignore[no-any-return]

    return _check_and_time(machine, workload, prepare)


def time_library(machine: Machine, workload: str) -> tuple[float, str]:
    """Also gives the name of what stands for the best that the chip can do."""
    name, run = _library_for(make_launch(machine, workload, large=not machine.simulated))
    run()
    return time_run(machine, run), "PyTorch on the CPU" if machine.simulated else name


def _library_for(launch: Launch) -> tuple[str, Run]:
    tensors = [argument for argument in launch.args if isinstance(argument, torch.Tensor)]
    if launch.kernel in (kernels.matmul, kernels.matmul_tma):
        return "cuBLAS", partial(torch.matmul, *tensors[:2], out=tensors[2])
    if launch.kernel is kernels.linear_gelu:
        return "cuBLAS, gelu", lambda: F.gelu(F.linear(*tensors[:3]))
    if launch.kernel is kernels.attention:
        # PyTorch takes its fused kernels only for inputs with a batch dimension.
        batched = [tensor[None] for tensor in tensors[:3]]
        return "attention", partial(F.scaled_dot_product_attention, *batched, is_causal=True)
    # A copy reads and writes each byte, so half as many make the same traffic.
    words = sum(tensor.nbytes for tensor in tensors) // 2 // 4
    source = torch.randn(words, device=tensors[0].device)
    return "copy", partial(torch.empty_like(source).copy_, source)


def make_launch(machine: Machine, workload: str, large: bool) -> Launch:
    torch.manual_seed(0)
    return WORKLOADS[workload](large, "cpu" if machine.simulated else "cuda")


def _check_and_time(machine: Machine, workload: str, prepare: Callable[[Launch], Run]) -> float:
    # Only the small sizes have ragged edges, and only the large ones fill a GPU.
    for large in (False,) if machine.simulated else (False, True):
        launch = make_launch(machine, workload, large)
        run = prepare(launch)
        run()
        launch.check()
    return time_run(machine, run)


def time_run(machine: Machine, run: Run) -> float:
    if not machine.simulated:
        return float(triton.testing.do_bench(run, warmup=50, rep=300, return_mode="median"))
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3
