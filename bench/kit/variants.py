"""What each optimisation is worth: a workload's time with that one switched off."""

import time

import common
from contenders import HEDDLE, WITHOUT
from measure import Cell, Cells, Job, measure

import heddle

# From the last schedule to the first, since each rests on those after it.
SUSPECTS = ["ping-pong", "overlap", "clusters", "persistent-blocks", "specialized-warps"]
SUSPECTS += ["bulk-stores", "copy-engine"]


def features() -> list[str]:
    """The name of every optimisation. The compiler lists them when it refuses another."""
    try:
        heddle.emit("tt.func public @empty() { tt.return }", "tile", "sm_80", disable="?")
    except heddle.CompileError as refusal:
        return str(refusal).partition("the features are ")[2].splitlines()[0].split(", ")
    raise AssertionError("the compiler accepts an unknown feature")


def find_culprit(job: Job, deadline: float) -> Cells:
    """Switches more and more off, until a workload that has failed passes."""
    cells: Cells = {}
    for names in [*(SUSPECTS[: count + 1] for count in range(len(SUSPECTS))), features()]:
        if time.monotonic() > deadline or any(isinstance(cell, Cell) for cell in cells.values()):
            break
        cells |= measure(job, [WITHOUT + ",".join(names)])
    return cells


def render(results: dict[str, Cells]) -> str:
    rows = []
    for workload, cells in results.items():
        default = cells.get(HEDDLE)
        for name, cell in cells.items():
            if not name.startswith(WITHOUT):
                continue
            shown = "right" if isinstance(cell, Cell) else cell.summary
            if isinstance(cell, Cell) and isinstance(default, Cell):
                shown = f"{cell.ms / default.ms:.3f}"
            rows.append([workload, name.removeprefix(WITHOUT), shown])
    return common.table(["workload", "switched off", "time / default"], rows) if rows else ""
