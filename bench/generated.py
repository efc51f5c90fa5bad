"""Generated kernels beside hand-written ones with the same tiles, by the simulator's counters."""

from collections.abc import Callable

import common
import torch
from tensor_programs import PROGRAMS, TensorProgram

import heddle

COUNTERS = ["warp_instructions", "global_sectors", "matrix_flops"]


def count(program: TensorProgram, run: Callable[[], torch.Tensor | None]) -> dict[str, int]:
    heddle.simulator.reset_counters()
    program.launch.check(run())
    return heddle.simulator.counters()


def compare(program: TensorProgram, target: str) -> dict[str, tuple[int, int]]:
    """Each counter, for the generated kernels and for the hand-written one."""
    compiled = heddle.compile(program.source(pinned=True), target, "sim")
    generated = count(program, lambda: compiled(*program.inputs))
    with heddle.triton.activate(target, "sim"):
        by_hand = count(program, program.launch.run)
    return {name: (generated[name], by_hand[name]) for name in COUNTERS}


def main() -> None:
    parser = common.make_parser(__doc__, PROGRAMS)
    parser.add_argument("--target", nargs="+", default=["sm_80", "sm_90a"])
    arguments = parser.parse_args()

    rows = []
    for name in arguments.only:
        for target in arguments.target:
            torch.manual_seed(0)
            counted = compare(PROGRAMS[name](False, "cpu"), target).values()
            cells = [
                f"{ours:,} ({ours / theirs:.2f})" if theirs else "" for ours, theirs in counted
            ]
            rows.append([name, target, *cells])
    print("Each cell is the generated code's count, and its ratio to the hand-written kernel's.")
    print(common.table(["program", "target", *(c.replace("_", " ") for c in COUNTERS)], rows))


if __name__ == "__main__":
    main()
