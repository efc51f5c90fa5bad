"""Heddle beside stock Triton on production kernels, with no GPU. fetch.py downloads them."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(1, str(Path(__file__).parents[1]))

import common
import compare
from assembly import WAYS
from compare import Figures, Results
from families import FAMILIES
from figures import measure_both
from production import PRODUCTION

COLUMNS = {
    "loop_loads": "loop loads",
    "synchronous_loads": "synchronous",
    "barriers": "loop barriers",
    "spill_bytes": "spill bytes",
    "blocks": "blocks",
    "warp_instructions": "warp instructions",
    "compile_ms": "compiling, ms",
}
# The others are often zero.
AVERAGED = ("blocks", "warp_instructions", "compile_ms")
COMPILERS = ("Heddle", "stock")


def describe_path(figures: Figures) -> str:
    """Such as "wgmma, producer: 2 TMA, 1 ld". A load that takes two ways counts as the first."""
    if "error" in figures:
        return "-"
    taken = Counter(ways[0] for ways in figures["loads"].values())
    loads = ", ".join(f"{taken[way]} {way}" for way in WAYS if taken[way])
    features = ", ".join([*figures["mma"], *["producer"] * figures["producer"]])
    return f"{features}: {loads}" if features else loads


def mean_ratio(compared: Results, key: str) -> float:
    return geometric_mean(ours[key] / stock[key] for ours, stock in compared.values())


def tables(results: Results) -> Iterator[str]:
    paths = [[name, *map(describe_path, pair)] for name, pair in results.items()]
    yield common.table(["launch", "Heddle's loads", "stock's loads"], paths)

    def cell(pair: tuple[Figures, Figures], key: str) -> str:
        return " / ".join(f"{each[key]:,.0f}" if key in each else "-" for each in pair)

    rows = [[name, *(cell(pair, key) for key in COLUMNS)] for name, pair in results.items()]
    compared = {name: pair for name, pair in results.items() if all("error" not in f for f in pair)}
    if compared:
        means = (f"{mean_ratio(compared, key):.2f}" if key in AVERAGED else "" for key in COLUMNS)
        rows.append([f"geometric mean of {len(compared)}", *means])
    yield common.table(["launch", *COLUMNS.values()], rows)

    notes = *losses(compared), *fast_path(results), *errors(results)
    yield "\n".join(f"- {line}" for line in notes)


def has_tma(figures: Figures) -> bool:
    return any("TMA" in ways for ways in figures["loads"].values())


def losses(compared: Results) -> Iterator[str]:
    tests: dict[str, Callable[[Figures, Figures], bool]] = {
        "More spill bytes": lambda ours, stock: ours["spill_bytes"] > stock["spill_bytes"],
        "More synchronous loads": lambda ours, stock: (
            ours["synchronous_loads"] > stock["synchronous_loads"]
        ),
        "Over 1.05 times the instructions": lambda ours, stock: (
            ours["warp_instructions"] > 1.05 * stock["warp_instructions"]
        ),
        "No tcgen05 where stock has it": lambda ours, stock: (
            "tcgen05" in stock["mma"] and "tcgen05" not in ours["mma"]
        ),
        "No TMA where stock has it": lambda ours, stock: has_tma(stock) and not has_tma(ours),
        "Fewer blocks, and no producer": lambda ours, stock: (
            ours["blocks"] < stock["blocks"] and not ours["producer"]
        ),
    }
    for title, loses in tests.items():
        names = [name for name, pair in compared.items() if loses(*pair)]
        yield f"{title}: {', '.join(names) or 'none'}."


def fast_path(results: Results) -> Iterator[str]:
    for name in ("wgmma", "tcgen05"):
        if wide := [ours for ours, _ in results.values() if name in ours.get("mma", ())]:
            served = sum(each["producer"] and has_tma(each) for each in wide)
            yield f"TMA and a producer serve {served} of the {len(wide)} launches that use {name}."


def errors(results: Results) -> Iterator[str]:
    for name, pair in results.items():
        for compiler, figures in zip(COMPILERS, pair, strict=True):
            if "error" in figures:
                yield f"{name} fails under {compiler}. {figures['error'].splitlines()[0]}"


def main() -> None:
    targets = ["sm_90a", "sm_80", "sm_100", "sm_120", "gfx942"]
    everything = compare.report(__doc__, targets, measure_both, tables, PRODUCTION, FAMILIES)
    if any("error" in ours for results in everything.values() for ours, _ in results.values()):
        sys.exit("\nNot every launch is right under Heddle.")


if __name__ == "__main__":
    main()
