"""Checks each workload under Heddle, and times it beside stock Triton and a library.

The exit status is 0 if Heddle got every workload right.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import bootstrap  # noqa: F401
import common
import contenders
import launch_sets
import variants
from isolation import Failure
from measure import Cells, Job, measure

HEADER = ["workload", "check", "Heddle µs", "stock µs", "library µs", "library"]
HEADER += ["stock / Heddle", "library / Heddle"]
COLUMNS = ["Heddle", "stock", "library"]


def speedup(cells: Cells, peer: str) -> float | None:
    ours, theirs = cells.get("Heddle"), cells.get(peer)
    if not ours or not theirs or isinstance(ours, Failure) or isinstance(theirs, Failure):
        return None
    return theirs.ms / ours.ms


def row_of(workload: str, cells: Cells) -> list[str]:
    def show(name: str) -> str:
        if not (cell := cells.get(name)):
            return "-"
        return cell.summary if isinstance(cell, Failure) else f"{cell.ms * 1e3:.1f}"

    ours = cells["Heddle"]
    check = "FAILED" if isinstance(ours, Failure) else "right" if ours.repeats else "varies, right"
    ratios = [f"{ratio:.2f}" if (ratio := speedup(cells, peer)) else "-" for peer in COLUMNS[1:]]
    library = getattr(cells.get("library"), "note", "")
    return [workload, check, *map(show, COLUMNS), library, *ratios]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    contenders.add_options(parser)
    launch_sets.add_options(parser)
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
    arguments = parse_arguments()
    machine = contenders.find_machine(arguments)
    chosen = launch_sets.names(arguments.sets, arguments.only)
    if not chosen:
        sys.exit(f"No workload of {' or '.join(arguments.sets)} matches --only.")
    switches = [] if arguments.variants is None else arguments.variants or variants.features()

    def run(workload: str, lock: str) -> Cells:
        if time.monotonic() - start > arguments.deadline:
            return {contenders.HEDDLE: Failure("not run", "the deadline has passed")}
        job = Job(machine, workload, arguments.timeout, lock)
        cells = measure(job, COLUMNS + [contenders.WITHOUT + name for name in switches])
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
    machine.print_heading("Above 1, Heddle is faster.")
    print(common.table(HEADER, [row_of(*entry) for entry in results.items()]))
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
