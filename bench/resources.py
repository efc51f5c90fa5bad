"""What ptxas makes of a kernel. Both compilers' PTX goes to the same ptxas: stock Triton's."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from code_objects import round_up
from launch import Launch
from launch_sets import warm_up
from triton.backends.nvidia.compiler import get_ptxas

import heddle

# Of one multiprocessor. The driver keeps 1 KiB of shared memory for each block.
SHARED_BYTES = {"sm_80": 164 << 10, "sm_90a": 228 << 10, "sm_100": 228 << 10, "sm_120": 100 << 10}
REGISTERS, WARPS, BLOCKS, SCHEDULERS, RESERVED_BYTES = 65536, 64, 32, 4, 1024


@dataclass(frozen=True)
class Resources:
    registers: int
    spill_bytes: int
    # Warnings, and notes such as that wgmma was serialised.
    complaints: list[str]


def ptxas_for(target: str) -> str:
    return str(get_ptxas(int(target.removeprefix("sm_").removesuffix("a"))).path)


def assemble(ptx: str, target: str) -> Resources:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        # The code for sm_100 says sm_100a.
        chip = target + "a" if f".target {target}a" in ptx else target
        command = [ptxas_for(target), "--verbose", "--gpu-name", chip, "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    log = done.stdout + done.stderr
    if done.returncode != 0:
        raise RuntimeError(f"ptxas rejects the PTX for {target}:\n{log}")
    return Resources(
        registers=max(map(int, re.findall(r"Used (\d+) registers", log))),
        spill_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        complaints=re.findall(r".*(?:warning|Performance Loss|serialized|\(C75\d\d\)).*", log),
    )


def blocks_per_multiprocessor(target: str, registers: int, warps: int, shared_bytes: int) -> int:
    # Each scheduler has its own registers, and hands them to warps in steps of 8 for each lane.
    by_registers = REGISTERS // SCHEDULERS // (32 * round_up(registers, 8)) * SCHEDULERS
    by_memory = SHARED_BYTES[target] // round_up(shared_bytes + RESERVED_BYTES, 128)
    return min(min(by_registers, WARPS) // warps, by_memory, BLOCKS)


def compile_with_heddle(launch: Launch, target: str) -> Any:
    with heddle.triton.activate(target, "sim"):
        return warm_up(launch)
