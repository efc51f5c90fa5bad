"""Estimates the benchmark launches at their real sizes, under Heddle and under stock Triton.

Where bench/timings has a measurement of a launch, the estimate's error stands beside it. Those were
made with Triton 3.6, so put that on PYTHONPATH to compare stock's.
"""

import argparse
import json
import statistics
import sys

import common
import launch_sets
from stock_triton import estimate_stock

CONTENDERS = {"Heddle": launch_sets.estimate, "stock": estimate_stock}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="h100-sxm")
    launch_sets.add_options(parser)
    parser.add_argument("--small", action="store_true", help="the sizes that the tests use")
    parser.add_argument("--verbose", action="store_true", help="print each estimate in full")
    options = parser.parse_args()
    timings = common.BENCH / "timings" / f"{options.gpu}.json"
    is_measured = timings.exists() and not options.small
    measured = json.loads(timings.read_text())["workloads"] if is_measured else {}

    rows, speedups = [], []
    errors: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    for name in launch_sets.names(options.sets, options.only):
        launch, row, times = launch_sets.make(name, large=not options.small), [name], []
        for contender, estimate in CONTENDERS.items():
            result = estimate(launch, options.gpu)
            times.append(result.estimated_us)
            row += [f"{result.estimated_us:.1f}", "-", result.bound_by]
            if ms := measured.get(name, {}).get(contender, {}).get("ms"):
                errors[contender].append(result.estimated_us / (1e3 * ms) - 1)
                row[-2] = f"{errors[contender][-1]:+.0%}"
            if options.verbose:
                print(f"{name}, {contender}: {result}", file=sys.stderr)
        speedups.append(times[1] / times[0])
        rows.append([*row, f"{speedups[-1]:.2f}"])
        print(*rows[-1], file=sys.stderr, flush=True)
    if not rows:
        sys.exit("No launch matches --only.")

    header = [word for who in CONTENDERS for word in (f"{who} µs", "error", "bound by")]
    print(f"Estimates for {options.gpu}. Above 1, Heddle is faster.")
    print(common.table(["launch", *header, "stock / Heddle"], rows))
    print(f"Geometric mean of stock / Heddle: {statistics.geometric_mean(speedups):.3f}")
    for contender, each in errors.items():
        if each:
            print(f"Mean error for {contender}: {statistics.fmean(map(abs, each)):.1%}")


if __name__ == "__main__":
    main()
