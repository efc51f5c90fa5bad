"""Runs random programs under the checker, and compares their results with NumPy's."""

import argparse
import contextlib
import os
import sys
import threading
import time
from collections import Counter
from pathlib import Path

os.environ.update(HEDDLE_CHECK="1", HEDDLE_TIMEOUT="120", HEDDLE_CACHE_DIR="", OMP_NUM_THREADS="1")

from differential.running import Failure, Refused, as_test, check, generate, target_of
from differential.shrinking import shrink

import heddle


@contextlib.contextmanager
def watchdog(seed, case, seconds=600):
    """Nothing can interrupt a compilation, so one that hangs ends the run."""

    def give_up():
        print(f"seed {seed} hangs:\n\n{as_test(case, Failure('it hangs'))}", flush=True)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="programs to run")
    parser.add_argument("--targets", default=",".join(heddle.targets()))
    parser.add_argument("--kernel-share", type=float, default=0.65, help="the rest are StableHLO")
    parser.add_argument("--assemble-all", action="store_true", help="and not one in 25")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at a failure")
    parser.add_argument("--no-shrinking", action="store_true")
    parser.add_argument("-o", type=Path, help="a folder for the failures [print them]")
    options = parser.parse_args()

    totals, seed = Counter(), options.first
    while (done := totals["passed"] + totals["failed"]) < options.count:
        case, expected = generate(
            seed, target_of(seed, options.targets.split(",")), options.kernel_share
        )
        case.settings["assembles"] |= options.assemble_all
        try:
            with watchdog(seed, case):
                totals += check(case, expected) + Counter(["passed"])
        except Refused:
            totals["too large for the chip"] += 1
        except Failure as failure:
            totals["failed"] += 1
            print(f"seed {seed} on {case.settings['target']}: {failure}", flush=True)
            if not options.no_shrinking:
                case, failure = shrink(case, failure)
            test = as_test(case, failure)
            if options.o:
                (options.o / f"seed{seed}.mlir").write_text(test)
            else:
                print(f"Save this in test/fuzz/cases, and it is a test:\n\n{test}", flush=True)
            if not options.keep_going:
                break
        seed += 1
        if totals["passed"] + totals["failed"] > done and done % 500 == 499:
            print(f"{done + 1} programs, up to seed {seed - 1}", flush=True)
    print(*(f"{count:7} {what}" for what, count in totals.most_common()), sep="\n")
    print(f"{time.process_time():7.0f} seconds of processor time")
    return totals["failed"] != 0


if __name__ == "__main__":
    sys.exit(main())
