"""The timing model's error on measurements that others have published.

FOLDER holds them as .csv files, and Inductor's matmul as matmul.py. docs/timing.md names their
sources. Gluon's rows also need its tutorials, from a checkout of Triton, and Triton 3.6.
Stock Triton compiles each kernel, so nothing here depends on Heddle's compiler.
"""

import argparse
import csv
import importlib
import mmap
import statistics
import sys
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import common
import torch
import triton
from capture import capture
from launch import Launch
from stock_triton import estimate_stock

import heddle

Row = dict[str, str]
# A problem's name, whether the rates were fitted on it, and each of its rows' launch and time.
Problem = tuple[str, bool, Iterator[tuple[Launch, float]]]

MAP_NORESERVE = 0x4000
SHAPE = ("set", "m", "n", "k", "dtype_a", "stride_am", "stride_ak", "stride_bk", "stride_bn")


def untouched(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    """An array that takes no memory. Some are larger than this machine's."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
    memory = mmap.mmap(-1, torch.Size(shape).numel() * dtype.itemsize, flags)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def inductor(rows: list[Row], is_fitted: Callable[[int], bool]) -> Iterator[Problem]:
    template = importlib.import_module("matmul")

    def launch_of(row: Row) -> tuple[Launch, float]:
        sizes = {name: int(row[name]) for name in template.CONSTANTS}
        m, n, k, dtype = sizes["m"], sizes["n"], sizes["k"], getattr(torch, row["dtype_a"])
        arrays = tuple(untouched(size, dtype=dtype) for size in (m * k, k * n, m * n))
        grid = (triton.cdiv(m, sizes["block_m"]) * triton.cdiv(n, sizes["block_n"]),)
        options = {name: int(row[name]) for name in ("num_warps", "num_stages")}
        triton.knobs.language.fp32_default = "tf32" if row["tf32"] == "1" else "ieee"
        return Launch(template.matmul, grid, arrays, sizes, 2, tuple, 0, options), float(row["us"])

    for index, (key, group) in enumerate(groupby(rows, lambda row: [row[k] for k in SHAPE])):
        yield " ".join([str(index), *key[1:5]]), is_fitted(index), map(launch_of, list(group))


def liger(rows: list[Row]) -> Iterator[Problem]:
    """The large sizes: the small ones may be bound by the host."""
    for row in (row for row in rows if float(row["us_p50"]) > 40):
        found = capture(_call_of_liger(row["kernel"], row["mode"], int(row["x"])))
        launch = found.expect("", tuple, 0)
        name = f"{row['kernel']} {row['mode']} {row['x']}"
        yield name, row["kernel"] == "relu_squared", iter([(launch, float(row["us_p50"]))])


def _call_of_liger(kernel: str, mode: str, width: int) -> Callable[[], object]:
    def op(module: str, name: str) -> Any:
        return getattr(importlib.import_module(f"liger_kernel.ops.{module}"), name)

    def wide(*rows: int) -> torch.Tensor:
        return untouched(*rows, width, dtype=torch.float32)

    def narrow(*rows: int) -> torch.Tensor:
        return untouched(*rows, width, dtype=torch.bfloat16)

    calls: dict[str, Callable[[], object]] = {
        "layer_norm": lambda: op(kernel, "layer_norm_forward")(wide(4096), wide(), wide(), 1e-6),
        "relu_squared": lambda: op(kernel, f"relu_squared_{mode}")(
            *(narrow(4096) for _ in range(1 if mode == "forward" else 2))
        ),
        "fused_add_rms_norm": lambda: op(kernel, "fused_add_rms_norm_forward")(
            wide(2048), wide(2048), wide(), 1e-6, 0.0, "llama"
        ),
        "megatron_rms_norm": lambda: op("rms_norm", "rms_norm_forward")(
            narrow(4096), narrow(), 1e-6, 0.0, "llama", None
        ),
        "megatron_swiglu": lambda: op("swiglu", "LigerFusedGateUpSiLUMulFunction").apply(
            narrow(8192, 2).flatten(1), False
        ),
    }
    return calls[kernel]


def gluon(rows: list[Row]) -> Iterator[Problem]:
    """Blackwell's rows. Those with the longest K are the ones that were fitted on."""
    for row in (row for row in rows if row["gpu"] == "blackwell"):
        keys = ("kernel", "k", "block_k", "num_buffers", "num_warps", "other")
        yield " ".join(row[key] for key in keys), row["k"] == "16384", map(_tutorial, [row])


def _tutorial(row: Row) -> tuple[Launch, float]:
    """What a matmul of Gluon's tutorial 7 or 8 launches on a B200, and its measured time."""
    pairs = (pair.split("=") for pair in row["other"].split(";") if pair)
    settings = {name: int(value) for name, value in pairs}
    sizes = [int(row[name]) for name in ("block_m", "block_n", "block_k", "num_buffers")]
    if "SUBTILE_FACTOR" in settings:
        sizes.append(settings["SUBTILE_FACTOR"])
    m, n, k = (int(row[size]) for size in "mnk")
    arrays = [untouched(*shape, dtype=torch.float16) for shape in ((m, k), (k, n), (m, n))]
    arguments = [*arrays, *sizes, int(row["num_warps"])]

    count = int(heddle.timing.rates("b200")["multiprocessors"])
    with (
        mock.patch("triton.runtime.driver"),
        mock.patch.multiple(
            torch.cuda,
            get_device_capability=lambda: (10, 0),
            get_device_properties=lambda _: SimpleNamespace(multi_processor_count=count),
        ),
    ):
        persistence = importlib.import_module("07-persistence")
        specialized = importlib.import_module("08-warp-specialization")
        if "GROUP_SIZE_M" in settings:
            arguments.append(persistence.GroupedPersistentTileScheduler(settings["GROUP_SIZE_M"]))
        elif row["kernel"] != "matmul_pipelined":
            arguments.append(persistence.PersistentTileScheduler)
        function = getattr(persistence if row["tutorial"] == "07" else specialized, row["kernel"])
        return capture(lambda: function(*arguments)).expect("", tuple, 0), float(row["us"])


# Each file's GPU, and its problems.
SETS: dict[str, tuple[str, Callable[[list[Row]], Iterator[Problem]]]] = {
    "inductor_mm_h100": ("h100-hbm2e", lambda rows: inductor(rows, lambda i: i % 6 not in (2, 4))),
    "inductor_mm_a100_core": ("a100", lambda rows: inductor(rows, lambda i: i % 3 == 0)),
    "liger_h100": ("h100-sxm", liger),
    "gluon_tutorials": ("b200", gluon),
}


def judge(launches: Iterator[tuple[Launch, float]], gpu: str) -> tuple[list[float], float]:
    """Each row's error, and how much longer than the best the one with the best estimate takes."""
    pairs = []
    for launch, measured in launches:
        try:
            pairs.append((estimate_stock(launch, gpu).estimated_us, measured))
        except RuntimeError as error:
            # Today's Triton asks for more than the measured one did.
            if "bytes of shared memory" not in str(error):
                raise
    best = min(measured for _, measured in pairs)
    return [abs(estimated / measured - 1) for estimated, measured in pairs], min(pairs)[1] / best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--sets", nargs="+", choices=SETS)
    parser.add_argument("--tutorials", type=Path, metavar="DIR", help="holds Gluon's tutorials")
    parser.add_argument("--fitted", action="store_true", help="the problems that were fitted on")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth problem")
    options = parser.parse_args()
    if "gluon_tutorials" in (options.sets or []) and not options.tutorials:
        parser.error("gluon_tutorials needs --tutorials")
    sys.dont_write_bytecode = True
    sys.path += [str(path) for path in (options.folder, options.tutorials) if path]
    # The tutorials need another Triton than the others were estimated with.
    usual = [name for name in SETS if (name == "gluon_tutorials") == bool(options.tutorials)]

    summary = []
    for name in options.sets or usual:
        gpu, problems_of = SETS[name]
        with open(options.folder / f"{name}.csv") as file:
            problems = [
                p for p in problems_of(list(csv.DictReader(file))) if p[1] == options.fitted
            ]
        errors, picks = [], []
        for problem, _, launches in problems[options.every // 2 :: options.every]:
            own, pick = judge(launches, gpu)
            errors += own
            picks.append(pick)
            print(name, problem, f"{statistics.fmean(own):.1%} {pick:.3f}", file=sys.stderr)
        figures = [f"{statistics.fmean(errors):.1%}", f"{statistics.fmean(picks):.3f}"]
        summary.append([name, gpu, str(len(picks)), str(len(errors)), *figures])
    print(common.table(["set", "GPU", "problems", "rows", "mean error", "pick / best"], summary))


if __name__ == "__main__":
    main()
