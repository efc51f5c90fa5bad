"""What only a GPU can show of each launch, at its small size, and of a model under torch.compile.

The exit status is 0 if nothing failed. Bits that differ from the simulator's are no failure, since
atomics and the special functions may differ.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from functools import partial

import bootstrap  # noqa: F401
import contenders
import launch_sets
import torch
from contenders import Machine
from isolation import Failure, run_isolated
from measure import Problem

import heddle

NEEDS_GPU = "needs a GPU"


def run_once(machine: Machine, name: str) -> Problem:
    machine.activate()
    problem = Problem(name, False, machine.device)
    problem.check(problem.launch.run)
    return problem


def compare_bits(machine: Machine, name: str) -> str:
    problem, twin = run_once(machine, name), Problem(name, False, "cpu")
    twin.initial = problem.initial
    with heddle.triton.activate(machine.target, "sim"):
        twin.run_afresh(twin.launch.run)
    pairs = zip(problem.memory, twin.memory, strict=True)
    different = sum(int((there.cpu() != here).sum()) for there, here in pairs)
    return f"{different} bytes differ" if different else "same"


def replay_graph(machine: Machine, name: str) -> str:
    if machine.simulated:
        return NEEDS_GPU
    problem = run_once(machine, name)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        problem.launch.run()
    problem.check(graph.replay)
    return "right"


def sanitize(machine: Machine, name: str) -> str:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if machine.simulated or not tool:
        return NEEDS_GPU if machine.simulated else "not installed"
    # PyTorch's own pool would hide an access just past an array.
    variables = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    once = [__file__, "--target", machine.target, "--once", name]
    # `timeout` ends the tool if the time limit ends this process.
    command = ["timeout", "300", tool, "--error-exitcode", "9", sys.executable, *once]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
    return "clean"


def compile_model(machine: Machine) -> str:
    device = machine.device
    layers = [torch.nn.Linear(64, 128), torch.nn.GELU(), torch.nn.LayerNorm(128)]
    model, x = torch.nn.Sequential(*layers).to(device), torch.randn(48, 64, device=device)
    compiled = torch.compile(
        model, backend=heddle.torch.backend, options={"target": machine.target}
    )
    results = []
    for run in (compiled, model):
        y = run(x)
        results.append([y, *torch.autograd.grad((y * y[0]).sum(), list(model.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2)
    return "right"


CHECKS = {
    "simulator's bits": compare_bits,
    "CUDA graph": replay_graph,
    "compute-sanitizer": sanitize,
}


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    contenders.add_options(parser)
    launch_sets.add_options(parser)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one check")
    parser.add_argument("--deadline", type=float, default=540, help="start no check after it")
    parser.add_argument("--once", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        run_once(contenders.describe_machine(arguments.target, arguments.device), arguments.once)
        return 0
    machine = contenders.find_machine(arguments)

    # The slowest kind comes last, so that the deadline cuts only that.
    work = [("model", "torch.compile", partial(compile_model, machine))] + [
        (name, kind, partial(check, machine, name))
        for kind, check in CHECKS.items()
        for name in launch_sets.names(arguments.sets)
    ]
    failures = 0
    for name, kind, run in work:
        if not launch_sets.matches(name, arguments.only):
            continue
        is_late = time.monotonic() - start > arguments.deadline
        result = "not run" if is_late else run_isolated(arguments.timeout, run)
        if isinstance(result, Failure):
            failures += 1
            result = f"FAILED, {result.summary}: {result.detail}"
        print(f"{name}, {kind}: {result}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
