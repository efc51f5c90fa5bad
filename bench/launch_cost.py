"""What a launch costs the host, beyond Triton's own dispatch. It needs a C compiler and no GPU.

Each workload is launched for sm_90a on a driver that does nothing: once as it is, and once with a
launcher that returns at once, which leaves Triton's Python alone.
"""

import ctypes
import itertools
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import table

import heddle

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH / "workloads"))

LAUNCHES, ROUNDS = 200, 100
# More lists of arguments than a kernel remembers launches.
UNREMEMBERED = 1000


def load_idle_driver() -> None:
    """Heddle then finds it by its name."""
    with tempfile.NamedTemporaryFile() as library:
        options = ["-O1", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library.name]
        subprocess.run(["cc", BENCH / "idle_driver.c", *options], check=True)
        ctypes.CDLL(library.name)


def measure(name: str) -> list[str]:
    from workloads import WORKLOADS

    launch = WORKLOADS[name](False, "cpu")
    start, keywords = launch.kernel[launch.grid], launch.constants | launch.options
    compiled = start(*launch.args, **keywords)
    count = next(i for i, argument in enumerate(launch.args) if isinstance(argument, int))
    before, number, after = launch.args[:count], launch.args[count], launch.args[count + 1 :]

    def cost(distinct: int) -> tuple[float, float]:
        lists = itertools.cycle([(*before, number + 16 * i, *after) for i in range(distinct)])
        timer = timeit.Timer(lambda: start(*next(lists), **keywords))
        # A function in C, so that the dispatch is not charged for a frame of Python's.
        launchers = ["".format, launcher]
        rounds = []
        for _ in range(ROUNDS):
            times = []
            for compiled._run in launchers:
                times.append(timer.timeit(LAUNCHES) / LAUNCHES * 1e6)
            rounds.append(times)
        # A shared machine has slow spells, which stretch both alike.
        dispatch = min(alone for alone, _ in rounds)
        return dispatch, dispatch * (
            statistics.median(whole / alone for alone, whole in rounds) - 1
        )

    launcher = compiled.run
    (dispatch, repeated), (_, fresh) = cost(1), cost(UNREMEMBERED)
    maps = str(compiled.asm["tile"].count("plan.tensor_map "))
    return [name, maps, f"{dispatch:.1f}", f"{repeated:.2f}", f"{fresh:.2f}"]


def main() -> None:
    from workloads import WORKLOADS

    load_idle_driver()
    with heddle.triton.activate("sm_90a", "cuda"):
        rows = [measure(name) for name in sys.argv[1:] or WORKLOADS]
    header = ["workload", "tensor maps", "dispatch µs", "Heddle µs", "with new arguments"]
    print(table.render(header, rows))


if __name__ == "__main__":
    main()
