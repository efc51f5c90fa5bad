"""Checks each tensor program under Heddle, and times it beside a library, torch.compile and JAX.

The exit status is 0 if Heddle got every program right. A missing peer shows as failed.
"""

import importlib
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import bootstrap  # noqa: F401
import common
import contenders
import timing
import torch
from isolation import Failure, run_isolated
from tensor_programs import PROGRAMS

import heddle

CONTENDERS = ["Heddle", "hand-written", "library", "torch.compile", "JAX"]


def measure(machine: contenders.Machine, name: str, contender: str) -> float:
    torch.manual_seed(0)
    program = PROGRAMS[name](not machine.simulated, machine.device)
    run: Callable[[], Any]
    if contender == "Heddle":
        device = "sim" if machine.simulated else "cuda"
        compiled = heddle.compile(program.source(pinned=False), machine.target, device)
        run = partial(compiled, *program.inputs)
    elif contender == "hand-written":
        machine.activate()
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
    parser = common.make_parser(__doc__, PROGRAMS)
    contenders.add_options(parser)
    parser.add_argument("--peers", nargs="*", choices=CONTENDERS[1:], default=CONTENDERS[1:])
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one measurement")
    arguments = parser.parse_args()
    machine = contenders.find_machine(arguments)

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

    machine.print_heading("Milliseconds.")
    print("The library is cuBLAS, or PyTorch's own softmax or attention.")
    print(common.table(["program", "Heddle", *arguments.peers], rows))
    return status


if __name__ == "__main__":
    sys.exit(main())
