"""Causal, grouped-query attention over packed sequences: an ordinary Triton kernel, which Heddle
compiles for Hopper, runs and checks.

It runs on a Hopper GPU if there is one, else on the simulator, and needs only NumPy and Triton.
"""

import sys
from itertools import pairwise

import numpy as np
import triton
import triton.language as tl

import heddle


@triton.jit
def flash_attention(
    q, k, v, out, starts, scale,
    HEADS: tl.constexpr, GROUPS: tl.constexpr, DIM: tl.constexpr,
    ROWS: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """softmax(q kᵀ · scale) v for ROWS queries of one head of one sequence."""
    first, head, sequence = tl.program_id(0) * ROWS, tl.program_id(1), tl.program_id(2)
    begin = tl.load(starts + sequence)
    length = tl.load(starts + sequence + 1) - begin
    if first >= length:
        return
    features = tl.arange(0, DIM)[None, :]
    rows = first + tl.arange(0, ROWS)[:, None]
    own = ((begin + rows) * HEADS + head) * DIM + features
    queries = tl.load(q + own, rows < length, other=0.0)

    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, DIM), tl.float32)
    for start in range(0, tl.minimum(first + ROWS, length), KEYS):
        at = start + tl.arange(0, KEYS)
        shared = ((begin + at[:, None]) * GROUPS + head // (HEADS // GROUPS)) * DIM + features
        keys = tl.load(k + shared, at[:, None] < length, other=0.0)
        values = tl.load(v + shared, at[:, None] < length, other=0.0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(at[None, :] <= rows, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), values, mixed * decay[:, None])
        peak = new_peak
    tl.store(out + own, mixed / total[:, None], rows < length)


def reference(q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float) -> np.ndarray:
    """For one sequence, as [token, head, feature]."""
    k, v = (x.astype(np.float64).repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.where(np.tri(len(q)), np.einsum("qhd,khd->hqk", q, k) * scale, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.asarray(np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v))


def main() -> int:
    heads, groups, dim, lengths = 4, 2, 64, [300, 17, 130]
    scale = dim**-0.5
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    random = np.random.default_rng(0)
    q, k, v = (
        random.standard_normal((sum(lengths), count, dim)).astype(np.float16)
        for count in (heads, groups, groups)
    )
    out = np.full_like(q, np.nan)

    with heddle.triton.activate(target="sm_90a") as active:
        arrays = [*map(heddle.triton.from_numpy, (q, k, v, out)), heddle.triton.from_numpy(starts)]
        grid = (triton.cdiv(max(lengths), 128), heads, len(lengths))
        kernel = flash_attention[grid](
            *arrays, scale, HEADS=heads, GROUPS=groups, DIM=dim, ROWS=128, KEYS=64, num_warps=8
        )

    ptx = kernel.asm["ptx"]
    print(
        f"Compiled flash attention for {active.target}: {len(ptx.splitlines())} lines of PTX, "
        f"{ptx.count('wgmma.mma_async')} wgmma and {ptx.count('cp.async.bulk.tensor')} TMA "
        f"instructions, {'a' if 'setmaxnreg' in ptx else 'no'} producer warpgroup, "
        f"{kernel.metadata.shared} bytes of shared memory."
    )
    print(f"Ran {heads} heads over sequences of {lengths} tokens on the {active.device}.")
    if active.simulated:
        for name, count in heddle.simulator.counters().items():
            print(f"  {name:<22}{count:>12,}")

    expected = np.concatenate(
        [reference(q[a:b], k[a:b], v[a:b], scale) for a, b in pairwise(starts)]
    )
    error = np.linalg.norm(out - expected) / np.linalg.norm(expected)
    # Rounding the weights and the result to f16 accounts for about 3e-4.
    right = bool(error < 1e-3)
    print(f"Relative error against NumPy in f64: {error:.1e}. {'Right' if right else 'WRONG'}.")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
