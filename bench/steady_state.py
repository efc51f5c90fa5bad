"""The cost of a main loop alone, from launches that differ only in how long it runs."""

from collections.abc import Callable
from dataclasses import replace

import kernels
from launch import Launch

import heddle


def instructions_per_megaflop(launch: Launch, run: Callable[[Launch], None]) -> float:
    """Warp instructions of all warps, a producer's included. Zero for a kernel without products."""
    if launch.kernel is kernels.attention:
        # Each program has more iterations than the last, so a second difference leaves those.
        weighted = [(w, replace(launch, grid=(count, 1))) for w, count in ((1, 2), (-2, 3), (1, 4))]
    elif "BK" in launch.constants:
        at = launch.kernel.arg_names.index("K")
        weighted = [
            (w, replace(launch, args=(*launch.args[:at], depth, *launch.args[at + 1 :])))
            for w, depth in ((-1, 512), (1, 1024))
        ]
    else:
        return 0
    instructions = flops = 0
    for weight, changed in weighted:
        heddle.simulator.reset_counters()
        run(changed)
        counters = heddle.simulator.counters()
        instructions += weight * counters["warp_instructions"]
        flops += weight * counters["matrix_flops"]
    return 1e6 * instructions / flops
