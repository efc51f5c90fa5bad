"""Heddle beside stock Triton on the workloads for CDNA, from their code objects and counters."""

from functools import partial

from compare import Figures, measure_both, render, report

KERNEL = {
    "cubin_ms": "TTIR to code object, ms",
    "registers": "registers",
    "spills": "spills",
    "shared_bytes": "LDS bytes",
    "occupancy": "waves per SIMD",
    "shared_bank_conflicts": "bank conflicts",
}
LOOP = {
    "loop_instructions": "loop instructions",
    "loop_flops": "loop FLOPs",
    "per_useful_megaflop": "instructions per useful MFLOP",
    "loop_bank_conflicts": "loop bank conflicts",
}


def measure(name: str, target: str, repeats: int) -> tuple[Figures, Figures]:
    # Two stages are stock Triton's default for AMD.
    ours, stock = measure_both(name, target, repeats, num_stages=2)
    # Work that one compiler has several waves repeat is not useful.
    useful = min(ours["matrix_flops"], stock["matrix_flops"])
    for each in (ours, stock):
        flops = useful and each["loop_flops"] * useful / each["matrix_flops"]
        each["per_useful_megaflop"] = flops and 1e6 * each["loop_instructions"] / flops
    return ours, stock


if __name__ == "__main__":
    report(__doc__, ["gfx942", "gfx950"], measure, partial(render, [KERNEL, LOOP]))
