"""The launches that the benchmarks measure, by set and name."""

import argparse
import fnmatch
import importlib
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from launch import Launch, Launches

import heddle

# Each names a module, and its table of launches in capitals.
SETS = ["workloads", "shapes", "families", "production"]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS[:1])
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _table_of(group: str) -> Launches:
    return getattr(importlib.import_module(group), group.upper())


def names(sets: Sequence[str], patterns: Sequence[str] = ("*",)) -> list[str]:
    return [name for group in sets for name in _table_of(group) if matches(name, patterns)]


def make(name: str, large: bool = False, device: str = "cpu") -> Launch:
    """With the same data each time, since counters and times can depend on it."""
    launches = next(each for each in map(_table_of, SETS) if name in each)
    torch.manual_seed(0)
    return launches[name](large, device)


def warm_up(launch: Launch) -> Any:
    """The kernel that the active back end compiles for a launch."""
    keywords = launch.constants | launch.options
    return launch.kernel.warmup(*launch.args, grid=launch.grid, **keywords)


def estimate(launch: Launch, gpu: str) -> "heddle.timing.Estimate":
    """Under Heddle."""
    with heddle.timing.estimate(gpu) as result, warnings.catch_warnings():
        warnings.simplefilter("ignore", heddle.CompileWarning)
        launch.run()
    return result
