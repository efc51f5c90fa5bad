"""What `kernel[grid](...)` costs the host, beside stock Triton. It needs a C compiler and no GPU.

Both launch for sm_90a on a driver that does nothing, in turns and in one process. PyTorch cannot
start CUDA on that driver, so both get the same two trivial functions for its device and its stream.
"""

import argparse
import contextlib
import itertools
import os
import tempfile
import timeit
from collections.abc import Callable
from typing import Any

import common
import torch
import triton
from launched_kernels import CASES
from triton.backends.nvidia.driver import CudaDriver

import heddle

LAUNCHES = 1000
# More lists of arguments than Heddle remembers launches or tensor maps.
UNREMEMBERED = 5000


def use_idle_driver(folder: str) -> None:
    common.load_idle_driver(folder)
    # Triton links its launcher against it.
    os.environ["TRITON_LIBCUDA_PATH"] = folder
    torch.cuda.is_initialized = lambda: True
    torch.cuda.current_device = torch._C._cuda_getCurrentRawStream = int
    torch.cuda.get_device_capability = lambda device: (9, 0)
    triton.runtime.driver.set_active(CudaDriver())


def measure(name: str, distinct: int, rounds: int) -> tuple[float, float, Any]:
    """Microseconds under stock Triton and under Heddle, and Heddle's kernel."""
    kernel, grid, make_arguments = CASES[name]
    lists = [make_arguments(index) for index in range(distinct)]
    best, compiled = [float("inf")] * 2, None
    contenders: list[Callable[[], Any]] = [
        contextlib.nullcontext,
        lambda: heddle.triton.activate("sm_90a", "cuda"),
    ]
    # A shared machine has slow spells, so the two take turns and each keeps its best.
    arguments = itertools.cycle(lists)
    for _, (index, contender) in itertools.product(range(rounds), enumerate(contenders)):
        with contender():
            compiled = kernel[grid](*next(arguments))
            scope = {"kernel": kernel, "grid": grid, "arguments": arguments}
            seconds = timeit.timeit(
                "kernel[grid](*next(arguments))", number=LAUNCHES, globals=scope
            )
        best[index] = min(best[index], seconds / LAUNCHES * 1e6)
    return best[0], best[1], compiled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=40)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        use_idle_driver(folder)
        for name in options.cases or CASES:
            cells = []
            for distinct in (1, UNREMEMBERED):
                stock, ours, compiled = measure(name, distinct, options.rounds)
                cells += [f"{stock:.2f}", f"{ours:.2f}", f"{ours / stock:.2f}"]
            maps = compiled.asm["tile"].count("plan.tensor_map ")
            rows.append([name, str(len(compiled.src.signature)), str(maps), *cells])
    costs = ["stock µs", "Heddle µs", "ratio"]
    header = ["kernel", "arguments", "tensor maps", *costs, f"new pointers: {costs[0]}", *costs[1:]]
    print(common.table(header, rows))


if __name__ == "__main__":
    main()
