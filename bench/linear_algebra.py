"""Factorisations and Fourier transforms in f32: launches, estimated time, and time to compile.

Compile times are processor times from JAX's lowered program: for Heddle to PTX, and for JAX's CPU
back end, which calls LAPACK and so has little to compile.
"""

from collections.abc import Callable
from typing import Any

import common
import jax
import jax.numpy as jnp
import numpy as np

import heddle

GPU, TARGET = "h100-sxm", "sm_90a"
# A function and its argument's shape. An iteration is simulated whole, so its matrix is small.
CASES: dict[str, tuple[Callable[[Any], Any], list[tuple[int, ...]]]] = {
    "cholesky": (jnp.linalg.cholesky, [(1024, 32, 32), (1024, 1024)]),
    "solve": (lambda a: jnp.linalg.solve(a, a[..., :1]), [(1024, 32, 32), (1024, 1024)]),
    "qr": (jnp.linalg.qr, [(1024, 32, 32), (512, 512)]),
    "eigh": (jnp.linalg.eigh, [(32, 32)]),
    "svd": (jnp.linalg.svd, [(32, 32)]),
    "rfft": (jnp.fft.rfft, [(2048, 1024), (512, 4096)]),
}


def measure(name: str, shape: tuple[int, ...]) -> list[str]:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    if name == "cholesky":
        x += shape[-1] * np.eye(shape[-1], dtype=x.dtype)
    traced = jax.jit(CASES[name][0]).trace(x)
    lowered = traced.lower(lowering_platforms=("cuda",))
    ours = common.processor_seconds(lambda: heddle.emit(lowered, "asm", TARGET, fallbacks=False))
    theirs = common.processor_seconds(traced.lower().compile)
    program = heddle.compile(lowered, TARGET, "sim")
    with heddle.timing.estimate(GPU, run=name in ("eigh", "svd")) as made:
        program(x)
    cells = [str(len(made.launches)), f"{made.estimated_us:,.0f}"]
    compiling = f"{ours * 1e3:.0f} / {theirs * 1e3:.0f}"
    return [f"`{name}`", "x".join(map(str, shape)), *cells, compiling]


def main() -> None:
    names = common.make_parser(__doc__, CASES).parse_args().only
    # JAX starts its CPU back end outside the times.
    jax.jit(jnp.sin)(1.0)
    rows = [measure(name, shape) for name in names for shape in CASES[name][1]]
    print(f"Estimates for {GPU}.\n")
    header = ["Function", "Shape", "Launches", "Estimate, µs", "Compile, ms: Heddle / JAX's CPU"]
    print(common.table(header, rows))


if __name__ == "__main__":
    main()
