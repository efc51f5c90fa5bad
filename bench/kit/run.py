"""Checks each workload under Heddle, and times it beside stock Triton and a library.

The exit status is 0 if Heddle got every workload right.
"""

import argparse
import dataclasses
import json
import os
import sys
from functools import partial
from pathlib import Path

from isolation import Failure, run_isolated

import binding

BENCH = Path(__file__).resolve().parent.parent
# An unpacked kit has the layout of a checkout.
sys.path[1:1] = [str(BENCH), str(BENCH / "workloads"), str(BENCH.parent / "python")]

HEADER = ["workload", "check", "Heddle ms", "stock ms", "library ms", "library"]
HEADER += ["stock / Heddle", "library / Heddle"]

Time = float | Failure


@dataclasses.dataclass(frozen=True)
class Row:
    workload: str
    heddle: Time
    stock: Time
    library: Time
    library_name: str

    def cells(self) -> list[str]:
        def show(time: Time) -> str:
            return time.summary if isinstance(time, Failure) else f"{time:.4f}"

        def speedup(other: Time) -> str:
            if isinstance(other, Failure) or isinstance(self.heddle, Failure):
                return "-"
            return f"{other / self.heddle:.2f}"

        return [
            self.workload,
            "FAILED" if isinstance(self.heddle, Failure) else "right",
            *map(show, (self.heddle, self.stock, self.library)),
            self.library_name,
            *map(speedup, (self.stock, self.library)),
        ]


def main() -> int:
    # It would send stock Triton's launches through Heddle too.
    os.environ.pop("HEDDLE_DEVICE", None)
    import contenders
    import table
    import variants
    from workloads import WORKLOADS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--target", help="the GPU's own by default")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS, metavar="NAME")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one measurement")
    parser.add_argument("--json", type=Path, help="also write the results here, as they come")
    parser.add_argument(
        "--variants", action="store_true", help="also time each optimisation switched off"
    )
    arguments = parser.parse_args()

    binding.build_if_missing(BENCH.parent / "python/heddle", BENCH.parent)
    describe = partial(contenders.describe_machine, arguments.target, arguments.device)
    # This one also waits for PyTorch to be imported, which is slow on a cold disk.
    machine = run_isolated(300, describe)
    if isinstance(machine, Failure):
        sys.exit(f"{machine.detail}\nThe device cannot be used. Without a GPU, pass --device sim.")

    rows = []
    ratios: dict[str, dict[str, float]] = {}
    wrong_variants = False
    for workload in arguments.only:
        print(f"{workload}...", file=sys.stderr, flush=True)
        ours = run_isolated(arguments.timeout, partial(contenders.time_heddle, machine, workload))
        stock = run_isolated(arguments.timeout, partial(contenders.time_stock, machine, workload))
        best = run_isolated(arguments.timeout, partial(contenders.time_library, machine, workload))
        for who, time in (("Heddle", ours), ("stock Triton", stock), ("the library", best)):
            if isinstance(time, Failure):
                print(f"{workload}: {who} {time.summary}: {time.detail}", file=sys.stderr)
        library, name = (best, "") if isinstance(best, Failure) else best
        rows.append(Row(workload, ours, stock, library, name))
        if arguments.variants:
            found = run_isolated(
                4 * arguments.timeout, partial(variants.time_variants, machine, workload)
            )
            if isinstance(found, Failure):
                print(f"{workload}: a variant {found.summary}: {found.detail}", file=sys.stderr)
                wrong_variants = True
            else:
                ratios[workload] = found
        if arguments.json:
            report = {"machine": machine, "rows": rows, "variants": ratios}
            arguments.json.write_text(json.dumps(report, default=vars, indent=2) + "\n")

    print(f"{machine.name}, {machine.target}, {machine.versions}. Above 1, Heddle is faster.")
    if machine.simulated:
        print("These are a CPU's times at small sizes. They say nothing about a GPU's.")
    print(table.render(HEADER, [row.cells() for row in rows]))
    if ratios:
        print("\nAbove 1, the optimisation pays.", variants.render(ratios), sep="\n")
    return int(wrong_variants or any(isinstance(row.heddle, Failure) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
