"""What each optimisation is worth: a workload's time with that one switched off."""

import time

import table
from contenders import HEDDLE, WITHOUT
from measure import Cell, Cells, Job, measure

FEATURES = [
    "copy-engine",
    "bulk-stores",
    "specialized-warps",
    "persistent-blocks",
    "clusters",
    "overlap",
    "ping-pong",
    "matrix-stores",
    "packed-math",
    "warp-reductions",
    "vector-atomics",
    "cache-hints",
    "peeling",
    "unrolling",
    "ranges",
    "sinking",
    "near-accesses",
    "direct-loads",
    "register-transposes",
    "gathering-producers",
    "extra-stages",
    "apart-arrays",
    "prefetching",
    "rematerialization",
    "repeated-loads",
    "swapped-operands",
    "tensor-memory",
    "scaled-instructions",
    "held-operands",
    "work-stealing",
    "extra-warps",
    "forwarding",
]


# From the last schedule to the first, since each rests on those after it.
SUSPECTS = ["ping-pong", "overlap", "clusters", "persistent-blocks", "specialized-warps"]
SUSPECTS += ["bulk-stores", "copy-engine"]


def find_culprit(job: Job, deadline: float) -> Cells:
    """Switches more and more off, until a workload that has failed passes."""
    cells: Cells = {}
    for names in [*(SUSPECTS[: count + 1] for count in range(len(SUSPECTS))), FEATURES]:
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
    return table.render(["workload", "switched off", "time / default"], rows) if rows else ""
