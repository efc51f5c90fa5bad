"""Checks each tensor program under Heddle, and times it beside a library, torch.compile and JAX.

The exit status is 0 if Heddle got every program right. A missing peer shows as failed.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isolation import Failure, run_isolated

import binding

if TYPE_CHECKING:
    from contenders import Machine

BENCH = Path(__file__).resolve().parent.parent
sys.path[1:1] = [str(BENCH), str(BENCH / "workloads"), str(BENCH.parent / "python")]

CONTENDERS = ["Heddle", "hand-written", "library", "torch.compile", "JAX"]


def measure(machine: "Machine", name: str, contender: str) -> float:
    import timing
    import torch
    from tensor_programs import ODD_PROGRAMS, PROGRAMS

    import heddle

    torch.manual_seed(0)
    device = "sim" if machine.simulated else "cuda"
    program = (PROGRAMS | ODD_PROGRAMS)[name](not machine.simulated, device.replace("sim", "cpu"))
    run: Callable[[], Any]
    if contender == "Heddle":
        compiled = heddle.compile(program.source(pinned=False), machine.target, device)
        run = partial(compiled, *program.inputs)
    elif contender == "hand-written":
        heddle.triton.activate(machine.target, device)
        run = program.launch.run
    elif contender == "library":
        run = partial(program.library, *program.inputs)
    elif contender == "torch.compile":
        run = partial(torch.compile(program.in_torch), *program.inputs)
    else:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        jax = importlib.import_module("jax")
        arrays = [jax.dlpack.from_dlpack(tensor) for tensor in program.inputs]
        function = jax.jit(partial(program.in_jax, jax))

        # JAX has a stream of its own, which PyTorch's events do not see.
        def run() -> Any:
            return function(*arrays).block_until_ready()

    result = run()
    program.launch.check(None if result is None else torch.from_dlpack(result))
    return timing.median_times([run], machine.simulated)[0]


def main() -> int:
    os.environ.pop("HEDDLE_DEVICE", None)
    import contenders
    import table
    from tensor_programs import ODD_PROGRAMS, PROGRAMS

    names = list(PROGRAMS | ODD_PROGRAMS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--target", help="the GPU's own by default")
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--peers", nargs="*", choices=CONTENDERS[1:], default=CONTENDERS[1:])
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one measurement")
    arguments = parser.parse_args()

    binding.build_if_missing(BENCH.parent / "python/heddle", BENCH.parent)
    describe = partial(contenders.describe_machine, arguments.target, arguments.device)
    machine = run_isolated(300, describe)
    if isinstance(machine, Failure):
        sys.exit(f"{machine.detail}\nThe device cannot be used. Without a GPU, pass --device sim.")

    rows, status = [], 0
    for name in arguments.only:
        rows.append([name])
        for contender in ["Heddle", *arguments.peers]:
            time = run_isolated(arguments.timeout, partial(measure, machine, name, contender))
            rows[-1].append(time.summary if isinstance(time, Failure) else f"{time:.4f}")
            if isinstance(time, Failure):
                print(f"{name}: {contender} {time.summary}: {time.detail}", file=sys.stderr)
                status |= contender == "Heddle"
        print(*rows[-1], file=sys.stderr, flush=True)

    print(f"{machine.name}, {machine.target}, {machine.versions}. Milliseconds.")
    print("The library is cuBLAS, or PyTorch's own softmax or attention.")
    if machine.simulated:
        print("These are a CPU's times at small sizes. They say nothing about a GPU's.")
    print(table.render(["program", "Heddle", *arguments.peers], rows))
    return status


if __name__ == "__main__":
    sys.exit(main())
