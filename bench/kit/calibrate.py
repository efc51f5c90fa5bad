"""Measures a GPU's rates for the timing model, and writes them as a file that `--gpu` reads.

Each rate is set so that the estimate of its microbenchmark equals the measurement. With the
results of `run.py --json`, the file also shows the model's error on those launches.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bootstrap  # noqa: F401
import launch_sets
import micro
import torch
from timing import median_times

import heddle

# A rate is looked for within this factor of the base's.
REACH = 8


def estimate_us(run: Callable[[], object], gpu: dict[str, Any]) -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(gpu, file)
        file.flush()
        with heddle.timing.estimate(file.name) as estimate:
            run()
    return estimate.estimated_us


def solve(error_at: Callable[[float], float], low: float, high: float) -> float | None:
    """Where a monotonic function is zero, by bisection of the logarithm."""
    rises = error_at(high) > 0
    if (error_at(low) > 0) == rises:
        return None
    while high / low > 1.005:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if (error_at(middle) > 0) == rises else (middle, high)
    return float(f"{math.sqrt(low * high):.3g}")


def describe_gpu(base: str, target: str) -> dict[str, Any]:
    """What the driver tells, and what follows from the target."""
    properties = torch.cuda.get_device_properties(0)
    shared_kib = properties.shared_memory_per_multiprocessor // 1024
    rates = {
        "multiprocessors": properties.multi_processor_count,
        "max_warps": properties.max_threads_per_multi_processor // 32,
        "shared_kib": shared_kib,
        "l1_kib": shared_kib + 28,
        # A chip with two halves keeps a copy in each of what both read.
        "l2_mib": properties.L2_cache_size / 2**20 * (0.56 if properties.minor == 0 else 0.9),
        "dirty_mib": properties.L2_cache_size / 2**20 * 0.7,
        "float_interval": 2 if target == "sm_80" else 1,
    }
    return {"base": base, "target": target, "rates": rates, "device": properties.name}


def measure_rates(gpu: dict[str, Any], like: str | None, save: Callable[[], None]) -> None:
    rates, known = gpu["rates"], heddle.timing.rates(gpu["base"])
    count = int((known | rates)["multiprocessors"])
    on_host = list(micro.benchmarks("cpu", count, gpu["target"]))
    on_device = on_host if like else micro.benchmarks("cuda", count, gpu["target"])
    for (rate, run), (_, real) in zip(on_host, on_device, strict=True):
        if like:
            with heddle.timing.estimate(like) as estimate:
                run()
            measured = estimate.estimated_us
        else:
            with heddle.triton.activate(gpu["target"], "cuda"):
                real()
                measured = 1e3 * median_times([real], simulated=False)[0]

        def error_at(value: float, rate: str = rate, run: Any = run, us: float = measured) -> float:
            return estimate_us(run, gpu | {"rates": rates | {rate: value}}) - us

        highest = min(known[rate] * REACH, 0.99 if rate == "throttle" else math.inf)
        found = solve(error_at, known[rate] / REACH, highest)
        if found is not None:
            rates[rate] = found
        gpu["microbenchmarks_us"][rate] = round(measured, 2)
        print(f"{rate}: {measured:.1f} us, so", found or "the base's stays", flush=True)
        save()


def measure_errors(gpu: dict[str, Any], results: Path, save: Callable[[], None]) -> None:
    """Only of the project's own launches, which need nothing but the kit."""
    report = json.loads(results.read_text())
    for name in launch_sets.names(["workloads", "shapes"]):
        if ms := report["workloads"].get(name, {}).get("Heddle", {}).get("ms"):
            launch = launch_sets.make(name, large=not report["machine"]["simulated"])
            error = gpu["errors"][name] = round(estimate_us(launch.run, gpu) / ms / 1e3 - 1, 3)
            print(f"{name}: the estimate is off by {error:+.0%}", flush=True)
            save()
    if gpu["errors"]:
        gpu["mean_error"] = round(statistics.fmean(map(abs, gpu["errors"].values())), 3)
        print(f"The mean error is {gpu['mean_error']:.1%}.")
        save()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the .json file to write")
    parser.add_argument("--results", type=Path, help="a file that run.py --json has written")
    parser.add_argument("--like", metavar="GPU", help="with no GPU: take this one's estimates")
    arguments = parser.parse_args()

    if arguments.like:
        _, target, count = heddle._native.describe_gpu(arguments.like, "")
        base = heddle._native.describe_gpu("", target)[0]
        gpu = {"base": base, "target": target, "rates": {"multiprocessors": count}}
        gpu["device"] = f"none: these are estimates for {arguments.like}"
    else:
        try:
            target = heddle.triton.activate(device="cuda").target
        except heddle.CompileError as error:
            sys.exit(f"{error}\nWithout a GPU, try the script with --like h200.")
        gpu = describe_gpu(heddle._native.describe_gpu("", target)[0], target)
    gpu |= {"microbenchmarks_us": {}, "errors": {}}

    def save() -> None:
        arguments.output.write_text(json.dumps(gpu, indent=1) + "\n")

    measure_rates(gpu, arguments.like, save)
    if arguments.results:
        measure_errors(gpu, arguments.results, save)


if __name__ == "__main__":
    main()
