"""What each optimisation is worth: a workload's time with that one switched off."""

from dataclasses import replace

import contenders
import table
from launch import Launch

import heddle

FEATURES = [
    "copy-engine",
    "bulk-stores",
    "specialized-warps",
    "persistent-blocks",
    "clusters",
    "overlap",
    "ping-pong",
    "matrix-stores",
    "packed-math",
    "warp-reductions",
    "vector-atomics",
    "cache-hints",
    "peeling",
    "unrolling",
    "ranges",
    "sinking",
    "near-accesses",
    "direct-loads",
    "register-transposes",
]


def time_variants(machine: contenders.Machine, workload: str) -> dict[str, float]:
    """Times as multiples of the default's, for each feature that changes the workload's code."""
    heddle.triton.activate(machine.target, "sim" if machine.simulated else "cuda")
    timed = contenders.make_launch(machine, workload, large=not machine.simulated)

    def without(launch: Launch, feature: str) -> Launch:
        return replace(launch, options=launch.options | {"heddle_disable": feature})

    def code(launch: Launch) -> str:
        keywords = launch.constants | launch.options
        return str(launch.kernel.warmup(*launch.args, grid=launch.grid, **keywords).asm["ptx"])

    ratios = {}
    for feature in FEATURES:
        if code(without(timed, feature)) == code(timed):
            continue
        small = without(contenders.make_launch(machine, workload, large=False), feature)
        small.run()
        small.check()
        without(timed, feature).run()
        timed.run()
        # A GPU's clock drifts as it warms, so the default is timed beside each variant.
        ratios[feature] = contenders.time_run(
            machine, without(timed, feature).run
        ) / contenders.time_run(machine, timed.run)
    return ratios


def render(ratios: dict[str, dict[str, float]]) -> str:
    rows = [
        [workload, feature, f"{ratio:.3f}"]
        for workload, features in ratios.items()
        for feature, ratio in sorted(features.items(), key=lambda entry: -entry[1])
    ]
    return table.render(["workload", "switched off", "time / default"], rows)
