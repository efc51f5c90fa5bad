"""An ordinary Triton flash-attention kernel, compiled by Heddle for Hopper, run and checked.

It runs on a Hopper GPU if there is one, else on the simulator, and needs only NumPy and Triton.
"""

import sys

import numpy as np
import triton
import triton.language as tl

import heddle


@triton.jit
def flash_attention(
    q, k, v, out, length, scale, DIM: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr
):
    """softmax(q kᵀ · scale) v for one head and ROWS queries. The scores never reach memory."""
    features = tl.program_id(1) * length * DIM + tl.arange(0, DIM)[None, :]
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    queries = tl.load(q + features + rows * DIM, rows < length, other=0.0)

    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, DIM), tl.float32)
    for start in range(0, length, KEYS):
        at = start + tl.arange(0, KEYS)
        keys = tl.load(k + features + at[:, None] * DIM, at[:, None] < length, other=0.0)
        values = tl.load(v + features + at[:, None] * DIM, at[:, None] < length, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(at[None, :] < length, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * decay[:, None])
        peak = new_peak
    tl.store(out + features + rows * DIM, mixed / total[:, None], rows < length)


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float) -> np.ndarray:
    scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) * scale
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True) @ v.astype(np.float64))


def main() -> int:
    heads, length, dim = 2, 300, 64
    scale = dim**-0.5
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((heads, length, dim)).astype(np.float16) for _ in range(3))
    out = np.full_like(q, np.nan)

    with heddle.triton.activate(target="sm_90a") as active:
        arrays = map(heddle.triton.from_numpy, (q, k, v, out))
        grid = (triton.cdiv(length, 64), heads)
        kernel = flash_attention[grid](*arrays, length, scale, DIM=dim, ROWS=64, KEYS=64)

    ptx = kernel.asm["ptx"]
    print(
        f"Compiled flash attention for {active.target}: {len(ptx.splitlines())} lines of PTX, "
        f"{ptx.count('wgmma.mma_async')} wgmma instructions, "
        f"{kernel.metadata.shared} bytes of shared memory."
    )
    print(f"Ran {heads} heads of {length} tokens on the {active.device}.")
    if active.simulated:
        for name, count in heddle.simulator.counters().items():
            print(f"  {name:<22}{count:>12,}")

    expected = reference(q, k, v, scale)
    error = np.linalg.norm(out - expected) / np.linalg.norm(expected)
    # Rounding the weights and the result to f16 accounts for about 3e-4.
    right = bool(error < 1e-3)
    print(f"Relative error against NumPy in f64: {error:.1e}. {'Right' if right else 'WRONG'}.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
