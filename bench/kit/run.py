"""Checks each workload under Heddle, and times it beside stock Triton and a library.

The exit status is 0 if Heddle got every workload right.
"""

import argparse
import fnmatch
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from isolation import Failure, run_isolated

import binding

if TYPE_CHECKING:
    from measure import Cells

BENCH = Path(__file__).resolve().parent.parent
# An unpacked kit has the layout of a checkout.
sys.path[1:1] = map(
    str, [BENCH, BENCH / "workloads", BENCH / "production", BENCH.parent / "python"]
)

HEADER = ["workload", "check", "Heddle µs", "stock µs", "library µs", "library"]
HEADER += ["stock / Heddle", "library / Heddle"]
COLUMNS = ["Heddle", "stock", "library"]


def speedup(cells: "Cells", peer: str) -> float | None:
    ours, theirs = cells.get("Heddle"), cells.get(peer)
    if not ours or not theirs or isinstance(ours, Failure) or isinstance(theirs, Failure):
        return None
    return theirs.ms / ours.ms


def row_of(workload: str, cells: "Cells") -> list[str]:
    def show(name: str) -> str:
        if not (cell := cells.get(name)):
            return "-"
        return cell.summary if isinstance(cell, Failure) else f"{cell.ms * 1e3:.1f}"

    ours = cells["Heddle"]
    check = "FAILED" if isinstance(ours, Failure) else "right" if ours.repeats else "varies, right"
    ratios = [f"{ratio:.2f}" if (ratio := speedup(cells, peer)) else "-" for peer in COLUMNS[1:]]
    return [
        workload,
        check,
        *map(show, COLUMNS),
        getattr(cells.get("library"), "note", ""),
        *ratios,
    ]


def parse_arguments(sets: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--target", help="the GPU's own by default")
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets[:1])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one step")
    parser.add_argument("--deadline", type=float, default=540, help="start no workload after it")
    parser.add_argument("--jobs", type=int, default=min(12, os.cpu_count() or 1))
    parser.add_argument("--json", type=Path, help="also write the results here, as they come")
    parser.add_argument(
        "--variants",
        nargs="*",
        metavar="NAME[,NAME]",
        help="also time Heddle with these optimisations switched off [each in turn]",
    )
    return parser.parse_args()


def main() -> int:
    start = time.monotonic()
    # It would send stock Triton's launches through Heddle too.
    os.environ.pop("HEDDLE_DEVICE", None)
    binding.build_if_missing(BENCH.parent / "python/heddle", BENCH.parent)
    import contenders
    import measure
    import table
    import variants

    arguments = parse_arguments(measure.SETS)
    describe = partial(contenders.describe_machine, arguments.target, arguments.device)
    # This one also waits for PyTorch to be imported, which is slow on a cold disk.
    machine = run_isolated(300, describe)
    if isinstance(machine, Failure):
        sys.exit(f"{machine.detail}\nThe device cannot be used. Without a GPU, pass --device sim.")
    chosen = {
        workload: name
        for name in arguments.sets
        for workload in measure.launches_of(name)
        if any(fnmatch.fnmatch(workload, pattern) for pattern in arguments.only)
    }
    if not chosen:
        sys.exit(f"No workload of {' or '.join(arguments.sets)} matches --only.")
    switches = [] if arguments.variants is None else arguments.variants or variants.FEATURES

    def run(workload: str, lock: str) -> "Cells":
        if time.monotonic() - start > arguments.deadline:
            return {contenders.HEDDLE: Failure("not run", "the deadline has passed")}
        job = measure.Job(machine, chosen[workload], workload, arguments.timeout, lock)
        cells = measure.measure(job, COLUMNS + [contenders.WITHOUT + name for name in switches])
        if isinstance(ours := cells[contenders.HEDDLE], Failure) and ours.summary != "failed":
            cells |= variants.find_culprit(job, arguments.deadline + start)
        return cells

    results: dict[str, Cells] = {}
    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(arguments.jobs) as pool:
        running = {pool.submit(run, workload, lock.name): workload for workload in chosen}
        for done in as_completed(running):
            workload = running[done]
            cells = results[workload] = done.result()
            print(*row_of(workload, cells), file=sys.stderr, flush=True)
            for who, cell in cells.items():
                if isinstance(cell, Failure):
                    print(f"{workload}: {who} {cell.summary}: {cell.detail}", file=sys.stderr)
            if arguments.json:
                report = {"machine": machine, "workloads": results}
                arguments.json.write_text(json.dumps(report, default=vars, indent=1) + "\n")

    results = {workload: results[workload] for workload in chosen}
    print(f"{machine.name}, {machine.target}, {machine.versions}. Above 1, Heddle is faster.")
    if machine.simulated:
        print("These are a CPU's times at small sizes. They say nothing about a GPU's.")
    print(table.render(HEADER, [row_of(*entry) for entry in results.items()]))
    if ratios := [ratio for cells in results.values() if (ratio := speedup(cells, "stock"))]:
        print(f"Geometric mean of stock / Heddle: {statistics.geometric_mean(ratios):.3f}")
    if rendered := variants.render(results):
        print("\nAbove 1, the optimisation pays.", rendered, sep="\n")
    return any(
        isinstance(cell, Failure) and name not in COLUMNS[1:]
        for cells in results.values()
        for name, cell in cells.items()
    )


if __name__ == "__main__":
    sys.exit(main())
