"""Compiles one TTIR file to a cubin, and prints the time and memory that took, as JSON.

compare.py starts it for each measurement, so that no other kernel, compiler or PyTorch is in the
process's memory.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget


def main(path: str, target: dict[str, Any], options: dict[str, Any], repeats: int) -> None:
    runs: list[list[int]] = []
    triton.knobs.compilation.always_compile = True
    triton.knobs.compilation.listener = lambda times, **_: runs.append(
        [microseconds for _, microseconds in times.lowering_stages]
    )
    for _ in range(repeats):
        triton.compile(path, target=GPUTarget(**target), options=options)
    # getrusage would include the peak of the process that started this one.
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    # In both compilers the last stage is the one that runs ptxas.
    measured = {
        "ptx_ms": min(sum(stages[:-1]) for stages in runs) / 1e3,
        "cubin_ms": min(sum(stages) for stages in runs) / 1e3,
        "peak_mb": int(peak_kib) * 1024 / 1e6,
    }
    print(json.dumps(measured))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
