"""The ways to do a workload: Heddle with some optimisations off, stock Triton, and libraries."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import kernels
import torch
import torch.nn.functional as F
import triton
from isolation import Failure, run_isolated
from launch import Launch
from launch_sets import warm_up
from stock_triton import launch_stock
from torch.nn.attention import SDPBackend, sdpa_kernel

import heddle

Run = Callable[[], object]

HEDDLE, STOCK, LIBRARY = "Heddle", "stock", "library"
# Before the optimisations that a variant of Heddle does without.
WITHOUT = "without "


@dataclass(frozen=True)
class Machine:
    name: str
    target: str
    simulated: bool
    versions: str

    @property
    def device(self) -> str:
        """As PyTorch names it."""
        return "cpu" if self.simulated else "cuda"

    def activate(self) -> "heddle.triton.Activation":
        return heddle.triton.activate(self.target, "sim" if self.simulated else "cuda")

    def print_heading(self, legend: str) -> None:
        print(f"{self.name}, {self.target}, {self.versions}. {legend}")
        if self.simulated:
            print("These are a CPU's times at small sizes. They say nothing about a GPU's.")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--target", help="the GPU's own by default")


def find_machine(arguments: argparse.Namespace) -> Machine:
    # The time allows for importing PyTorch, which is slow on a cold disk.
    machine = run_isolated(300, partial(describe_machine, arguments.target, arguments.device))
    if isinstance(machine, Failure):
        sys.exit(f"{machine.detail}\nThe device cannot be used. Without a GPU, pass --device sim.")
    return machine


def describe_machine(target: str | None, device: str) -> Machine:
    active = heddle.triton.activate(target, device)
    versions = f"Triton {triton.__version__}, PyTorch {torch.__version__}"
    return Machine(active.device, active.target, active.simulated, versions)


class Compiled:
    """A launch that Heddle or stock Triton has compiled."""

    def __init__(self, machine: Machine, contender: str, launch: Launch) -> None:
        if contender.startswith(WITHOUT):
            disabled = {"heddle_disable": contender.removeprefix(WITHOUT)}
            launch = replace(launch, options=launch.options | disabled)
        self.launch: Run = launch.run
        if contender == STOCK and machine.simulated:
            self.kernel = launch.compile_with_stock_triton(machine.target)
            self.launch = partial(launch_stock, self.kernel, launch.grid, launch.args)
            self.driver = None
            return
        triton.runtime.driver.set_active(None)
        if contender != STOCK:
            machine.activate()
        self.driver = triton.runtime.driver.active
        self.kernel = warm_up(launch)
        # Stock Triton builds a launcher in C here, which should not keep the GPU waiting.
        self.kernel._init_handles()

    def run(self) -> None:
        triton.runtime.driver.set_active(self.driver)
        self.launch()

    def resources(self) -> dict[str, int]:
        return {
            "registers": getattr(self.kernel, "n_regs", 0),
            "local_bytes": 4 * getattr(self.kernel, "n_spills", 0),
            "shared_bytes": self.kernel.metadata.shared,
        }


def library_for(launch: Launch) -> tuple[str, Run] | None:
    """What stands for the best that the chip can do, and its name."""
    tensors = [argument for argument in launch.args if isinstance(argument, torch.Tensor)]
    if launch.kernel in (kernels.matmul, kernels.matmul_tma):
        return "cuBLAS", partial(torch.matmul, *tensors[:2], out=tensors[2])
    if launch.kernel is kernels.linear_gelu:
        return "cuBLAS, gelu", lambda: F.gelu(F.linear(*tensors[:3]))
    if launch.kernel is kernels.attention:
        return "cuDNN", partial(_attend, *tensors[:3])
    if launch.kernel not in vars(kernels).values():
        return None
    # A copy reads and writes each byte, so half as many make the same traffic.
    words = sum(tensor.nbytes for tensor in tensors) // 2 // 4
    source = torch.randn(words, device=tensors[0].device)
    return "copy", partial(torch.empty_like(source).copy_, source)


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> None:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if q.is_cuda else SDPBackend.MATH):
        # PyTorch takes its fused kernels only for inputs with a batch dimension.
        F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)
