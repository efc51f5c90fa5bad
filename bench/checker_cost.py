"""What the checker costs: the time of a checked simulation over that of a plain one."""

import os
import time

import common
import kernels
import torch
from launch import Launch, poisoned
from workloads import WORKLOADS

import heddle

SIDE = 1024


def long_streams() -> dict[str, Launch]:
    """At their small sizes these kernels are over so soon that Python's launch hides the cost."""
    x = torch.randn(SIDE, SIDE)
    bins = torch.randint(64, (SIDE * SIDE // 4,), dtype=torch.int32)
    n, counts = bins.numel(), torch.zeros(64, dtype=torch.int32)
    y, block = poisoned(SIDE, SIDE, like=x), {"BLOCK": SIDE}
    atomic = {"BINS": 64, "LOCAL": False, **block}
    cases = {
        "vadd, 1M": (kernels.vadd, (SIDE,), (x, x.clone(), y, x.numel()), block),
        "softmax, 1M": (kernels.softmax, (SIDE,), (x, y, SIDE, SIDE), block),
        "transpose, 1M": (kernels.transpose, (SIDE // 64,) * 2, (x, y, SIDE, SIDE), {"T": 64}),
        "histogram_atomic, 256K": (kernels.histogram, (n // SIDE,), (bins, counts, n), atomic),
    }
    # They are only timed, so they need no reference.
    return {name: Launch(*case, 0, None, 0) for name, case in cases.items()}


def measure(launch: Launch, checked: bool, repeats: int) -> tuple[float, float]:
    """The least seconds by the clock, and of processor time over all threads."""
    os.environ["HEDDLE_CHECK"] = str(int(checked))
    walls, processors = [], []
    for _ in range(repeats):
        wall, processor = time.perf_counter(), time.process_time()
        launch.run()
        walls.append(time.perf_counter() - wall)
        processors.append(time.process_time() - processor)
    return min(walls), min(processors)


def main() -> None:
    launches = {name: make(False, "cpu") for name, make in WORKLOADS.items()} | long_streams()
    parser = common.make_parser(__doc__, launches)
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--repeats", type=int, default=5, help="the fastest run counts")
    arguments = parser.parse_args()

    rows = []
    with heddle.triton.activate(arguments.target, "sim"):
        for name in arguments.only:
            launches[name].run()  # compiles it
            plain, checked = (
                measure(launches[name], on, arguments.repeats) for on in (False, True)
            )
            ratios = (f"{slow / fast:.1f}" for slow, fast in zip(checked, plain, strict=True))
            rows.append([name, f"{plain[0] * 1e3:.1f}", f"{checked[0] * 1e3:.1f}", *ratios])
    print(common.table(["Workload", "Plain ms", "Checked ms", "Ratio", "Processor ratio"], rows))


if __name__ == "__main__":
    main()
