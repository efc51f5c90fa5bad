"""What only a GPU can show of each launch, at its small size, and of a model under torch.compile.

The exit status is 0 if nothing failed. Bits that differ from the simulator's are no failure, since
atomics and the special functions may differ.
"""

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isolation import Failure, run_isolated

import binding

if TYPE_CHECKING:
    from contenders import Machine

BENCH = Path(__file__).resolve().parent.parent
sys.path[1:1] = map(
    str, [BENCH, BENCH / "workloads", BENCH / "production", BENCH.parent / "python"]
)

NEEDS_GPU = "needs a GPU"


def _launch(machine: "Machine", group: str, name: str) -> Any:
    import measure
    import torch

    import heddle

    torch.manual_seed(0)
    heddle.triton.activate(machine.target, "sim" if machine.simulated else "cuda")
    return measure.launches_of(group)[name](False, "cpu" if machine.simulated else "cuda")


def _bytes_of(arguments: Any) -> list[Any]:
    import torch
    from launch import tensor_of

    tensors = [each for each in map(tensor_of, arguments) if isinstance(each, torch.Tensor)]
    empty = partial(torch.empty, 0, dtype=torch.uint8)
    return [empty(device=each.device).set_(each.untyped_storage()) for each in tensors]


def compare_bits(machine: "Machine", group: str, name: str) -> str:
    import measure

    import heddle

    launch = _launch(machine, group, name)
    twin = measure.launches_of(group)[name](False, "cpu")
    there, here = (_bytes_of([*each.args, *each.constants.values()]) for each in (launch, twin))
    for source, copy in zip(there, here, strict=True):
        copy.copy_(source)
    launch.run()
    launch.check()
    with heddle.triton.activate(machine.target, "sim"):
        twin.run()
    different = sum(int((a.cpu() != b).sum()) for a, b in zip(there, here, strict=True))
    return f"{different} bytes differ" if different else "same"


def replay_graph(machine: "Machine", group: str, name: str) -> str:
    import torch

    if machine.simulated:
        return NEEDS_GPU
    launch = _launch(machine, group, name)
    memory = _bytes_of([*launch.args, *launch.constants.values()])
    initial = [each.clone() for each in memory]
    launch.run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch.run()
    for each, start in zip(memory, initial, strict=True):
        each.copy_(start)
    graph.replay()
    launch.check()
    return "right"


def sanitize(machine: "Machine", group: str, name: str) -> str:
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if machine.simulated or not tool:
        return NEEDS_GPU if machine.simulated else "not installed"
    # PyTorch's own pool would hide an access just past an array.
    variables = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    once = [__file__, "--target", machine.target, "--once", group, name]
    # `timeout` ends the tool if the time limit ends this process.
    command = ["timeout", "300", tool, "--error-exitcode", "9", sys.executable, *once]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
    return "clean"


def compile_model(machine: "Machine") -> str:
    import torch

    device = "cpu" if machine.simulated else "cuda"
    layers = [torch.nn.Linear(64, 128), torch.nn.GELU(), torch.nn.LayerNorm(128)]
    model, x = torch.nn.Sequential(*layers).to(device), torch.randn(48, 64, device=device)
    from heddle.torch import backend

    compiled = torch.compile(model, backend=backend, options={"target": machine.target})
    results = []
    for run in (compiled, model):
        y = run(x)
        results.append([y, *torch.autograd.grad((y * y[0]).sum(), list(model.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2)
    return "right"


CHECKS: dict[str, Callable[["Machine", str, str], str]] = {
    "simulator's bits": compare_bits,
    "CUDA graph": replay_graph,
    "compute-sanitizer": sanitize,
}


def main() -> int:
    start = time.monotonic()
    os.environ.pop("HEDDLE_DEVICE", None)
    binding.build_if_missing(BENCH.parent / "python/heddle", BENCH.parent)
    import contenders
    import measure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--target", help="the GPU's own by default")
    parser.add_argument("--sets", nargs="+", choices=measure.SETS, default=measure.SETS[:1])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one check")
    parser.add_argument("--deadline", type=float, default=540, help="start no check after it")
    parser.add_argument("--once", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    describe = partial(contenders.describe_machine, arguments.target, arguments.device)
    if arguments.once:
        launch = _launch(describe(), *arguments.once)
        launch.run()
        launch.check()
        return 0
    machine = run_isolated(300, describe)
    if isinstance(machine, Failure):
        sys.exit(f"{machine.detail}\nThe device cannot be used. Without a GPU, pass --device sim.")

    # The slowest kind comes last, so that the deadline cuts only that.
    work = [("model", "torch.compile", partial(compile_model, machine))] + [
        (name, kind, partial(check, machine, group, name))
        for kind, check in CHECKS.items()
        for group in arguments.sets
        for name in measure.launches_of(group)
    ]
    failures = 0
    for name, kind, run in work:
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.only):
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
