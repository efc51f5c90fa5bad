"""Estimates the benchmark launches at their real sizes, under Heddle and under stock Triton.

Where bench/timings has a measurement of a launch, the estimate's error stands beside it. Those were
made with Triton 3.6, so put that on PYTHONPATH to compare stock's.
"""

import argparse
import fnmatch
import json
import statistics
import sys
import warnings
from pathlib import Path

sys.path.insert(1, str(Path(__file__).parent / "workloads"))
sys.path.insert(1, str(Path(__file__).parent / "production"))
sys.path.insert(1, str(Path(__file__).parent / "kit"))

import measure
import table
import torch
from launch import Launch
from stock_triton import estimate_stock

import heddle

CONTENDERS = ["Heddle", "stock"]


def estimate(launch: Launch, contender: str, gpu: str) -> heddle.timing.Estimate:
    if contender == "stock":
        return estimate_stock(launch, gpu)
    with heddle.timing.estimate(gpu) as result, warnings.catch_warnings():
        warnings.simplefilter("ignore", heddle.CompileWarning)
        launch.run()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", default="h100-sxm")
    parser.add_argument("--sets", nargs="+", choices=measure.SETS, default=measure.SETS[:1])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--small", action="store_true", help="the sizes that the tests use")
    parser.add_argument("--verbose", action="store_true", help="print each estimate in full")
    options = parser.parse_args()
    timings = Path(__file__).parent / "timings" / f"{options.gpu}.json"
    known = timings.exists() and not options.small
    measured = json.loads(timings.read_text())["workloads"] if known else {}

    rows, speedups = [], []
    errors: dict[str, list[float]] = {contender: [] for contender in CONTENDERS}
    for name, make in (
        entry for each in options.sets for entry in measure.launches_of(each).items()
    ):
        if not any(fnmatch.fnmatch(name, pattern) for pattern in options.only):
            continue
        torch.manual_seed(0)
        launch, row, times = make(not options.small, "cpu"), [name], []
        for contender in CONTENDERS:
            result = estimate(launch, contender, options.gpu)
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
    print(table.render(["launch", *header, "stock / Heddle"], rows))
    print(f"Geometric mean of stock / Heddle: {statistics.geometric_mean(speedups):.3f}")
    for contender, each in errors.items():
        if each:
            print(f"Mean error for {contender}: {statistics.fmean(map(abs, each)):.1%}")


if __name__ == "__main__":
    main()
