"""What a first and a repeated call cost under JAX_PLATFORMS=heddle, beside JAX's CPU back end.

Both back ends are in one process, and take turns. With `--device idle`, Heddle's is a driver that
does nothing, for which `ptxas` assembles each kernel. That needs a C compiler, and no GPU.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import common
import jax
import jax.numpy as jnp
import numpy as np

Function = Callable[..., Any]
SMALL_OPS: list[Function] = [jnp.negative, jnp.square, jnp.exp, jnp.tanh, jnp.sum, jnp.transpose]
CALLS = 2000


def gpt2_block(x: Any, w: dict[str, Any]) -> Any:
    def norm(x: Any, name: str) -> Any:
        return jax.nn.standardize(x) * w[name][0] + w[name][1]

    def linear(x: Any, name: str) -> Any:
        return x @ w[name][1:] + w[name][0]

    q, k, v = (
        y.reshape(*x.shape[:2], -1, 64) for y in jnp.split(linear(norm(x, "n1"), "qkv"), 3, -1)
    )
    x = x + linear(jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape), "out")
    return x + linear(jax.nn.gelu(linear(norm(x, "n2"), "up")), "down")


def milliseconds(work: Function, *arguments: Any) -> float:
    return 1e3 * common.processor_seconds(lambda: jax.block_until_ready(work(*arguments)))


def row_of(title: str, digits: int, cpu: float, ours: float) -> list[str]:
    return [title, f"{cpu:.{digits}f}", f"{ours:.{digits}f}", f"{cpu / ours:.2f}"]


def first_call_of_op(device: Any) -> float:
    """The first call less the second, which only runs."""
    x = jax.device_put(np.ones((8, 24), "f"), device)
    return statistics.mean(milliseconds(op, x) - milliseconds(op, x) for op in SMALL_OPS)


def first_call_of_block(batch: int, tokens: int, device: Any) -> float:
    """All that a first call does but run: at GPT-2's sizes, the simulator would take long."""

    def array(*shape: int) -> Any:
        return jax.ShapeDtypeStruct(shape, "f", sharding=jax.sharding.SingleDeviceSharding(device))

    width = 768
    weights = {"n1": array(2, width), "n2": array(2, width), "out": array(width + 1, width)}
    weights |= {"qkv": array(width + 1, 3 * width), "up": array(width + 1, 4 * width)}
    weights |= {"down": array(4 * width + 1, width)}
    return milliseconds(
        lambda: jax.jit(gpt2_block).lower(array(batch, tokens, width), weights).compile()
    )


def with_cold_caches(measure: Function, device: Any) -> Any:
    jax.clear_caches()
    with tempfile.TemporaryDirectory() as os.environ["HEDDLE_CACHE_DIR"]:
        return measure(device)


def repeated_call(function: Function, device: Any) -> float:
    x = jax.device_put(np.ones(8, "f"), device)
    start = time.thread_time()
    for _ in range(CALLS):
        function(x)
    return (time.thread_time() - start) / CALLS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["sim", "idle"], default="sim")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.device == "idle":
            common.load_idle_driver(folder)
        os.environ["HEDDLE_DEVICE"] = "cuda" if options.device == "idle" else "sim"
        os.environ["HEDDLE_CACHE_DIR"] = folder
        jax.config.update("jax_platforms", "heddle,cpu")
        # Handing a call to another thread would be no part of the CPU back end's dispatch.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        devices = [jax.devices(platform)[0] for platform in ("cpu", "heddle")]
        rows = []
        cases: dict[str, Function] = {"a small op": first_call_of_op}
        for batch, tokens in ((1, 128), (1, 1024), (8, 1024)):
            name = f"a GPT-2 block on {batch} x {tokens} tokens"
            cases[name] = functools.partial(first_call_of_block, batch, tokens)
        for name, measure in cases.items():
            turns = [
                [with_cold_caches(measure, each) for each in devices]
                for _ in range(options.rounds + 1)
            ]
            # The first turn pays for what each back end does once.
            rows.append(row_of(f"First call of {name}, ms", 1, *np.median(turns[1:], 0)))
        if options.device == "idle":
            add = jax.jit(lambda x: x + 1)
            turns = [[repeated_call(add, each) for each in devices] for _ in range(20)]
            rows.append(row_of("Repeated call, µs", 2, *np.min(turns, 0)))
    print(common.table(["", "JAX's CPU", "Heddle", "Times as fast"], rows))


if __name__ == "__main__":
    main()
