"""The launches of the matmuls in Gluon's tutorials 7 and 8, which must be on `sys.path`.

The tutorials that were timed are written for Triton 3.6.
"""

import importlib
from collections.abc import Sequence
from types import SimpleNamespace
from unittest import mock

import torch
from capture import capture
from launch import Launch

import heddle


def launch_of_tutorial(row: dict[str, str], arrays: Sequence[torch.Tensor]) -> Launch:
    """What the row's function launches on a B200."""
    settings = {
        name: int(value)
        for name, value in (pair.split("=") for pair in row["other"].split(";") if pair)
    }
    sizes = [int(row[name]) for name in ("block_m", "block_n", "block_k", "num_buffers")]
    if "SUBTILE_FACTOR" in settings:
        sizes.append(settings["SUBTILE_FACTOR"])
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
        return capture(lambda: function(*arguments)).expect("", tuple, 0)
