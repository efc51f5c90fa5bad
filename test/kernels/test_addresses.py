"""Random index arithmetic, against NumPy: whatever is raised or vectorised must read the same."""

import random
import runpy

import numpy as np
import pytest
import torch

SOURCE = """
import triton
import triton.language as tl

@triton.jit
def kernel(x, y, a, b, u, steps):
    pid = tl.program_id(0)
    r, c = tl.arange(0, {rows})[:, None], tl.arange(0, {cols})[None, :]
    p = x + tl.zeros(({rows}, {cols}), tl.int32) + ({first}) + ({second})
    carried = {third}
    for k in range(steps):
        values = tl.load(p + carried, {mask}, other=-1)
        tl.store(y + ((pid * steps + k) * {rows} + r) * {cols} + c, values)
        p += {step}
        carried += {stride}
"""
SCALARS = ["a", "b", "u", "16", "3", "64", "(pid * 64)", "(pid * a)", "(-32)", "pid"]
REACH = 1 << 19


def index(rng, depth=3):
    """An expression in which `/` and `%` round toward zero, as Triton's do."""
    if depth == 0:
        return rng.choice("rcc")
    inner, scalar = index(rng, depth - 1), rng.choice(SCALARS)
    divisor = rng.choice(["a", "b", "u", "8"])
    return rng.choice(
        [
            inner,
            f"({inner} + {scalar})",
            f"({scalar} + {inner})",
            f"({inner} - {scalar})",
            f"({scalar} - {inner})",
            f"({inner} + r * {rng.choice(['a', 'u', '32'])})",
            f"({inner} * {rng.choice(['2', 'u', '4'])})",
            f"rem({inner}, {divisor})",
            f"quotient({inner}, {divisor})",
            f"wide({inner})",
            f"where(r < u, {inner}, {index(rng, 0)})",
        ]
    )


def condition(rng):
    sides = [index(rng, 1), rng.choice([*SCALARS, "(a - k * 16)", "b", "a"])]
    if rng.random() < 0.2:
        sides.reverse()
    return f"({sides[0]} {rng.choice(['<', '<', '<', '>=', '<=', '>', '!='])} {sides[1]})"


HELPERS = """
where = tl.where

@triton.jit
def rem(x, y):
    return x % y

@triton.jit
def quotient(x, y):
    return x // y

@triton.jit
def wide(x):
    return x.to(tl.int64)
"""
IN_NUMPY = {
    "where": np.where,
    "rem": np.fmod,
    "quotient": lambda x, y: (x - np.fmod(x, y)) // y,
    "wide": lambda x: x,
}


@pytest.mark.parametrize("seed", range(60))
def test_random_addresses(run, tmp_path, seed):
    rng = random.Random(seed)
    rows, cols = rng.choice([(1, 512), (16, 64), (64, 16), (32, 32)])
    parts = {
        "first": rng.choice(["r * a", "r * 64", "0", index(rng, 1)]),
        "second": index(rng, rng.choice([1, 2, 3])),
        "third": rng.choice(["r * 0", "r * b", index(rng, 1)]),
        "mask": " & ".join(condition(rng) for _ in range(rng.choice([1, 2]))),
        "step": rng.choice(SCALARS),
        "stride": rng.choice(["0", "16", "a", "u"]),
    }
    path = tmp_path / "random_kernel.py"
    path.write_text(SOURCE.format(rows=rows, cols=cols, **parts) + HELPERS)
    x = torch.randint(100, (2 * REACH,)).to(rng.choice([torch.int8, torch.int16, torch.int32]))
    y, arguments = torch.full((2, 3, rows, cols), -2), {"a": 48, "b": 32, "u": 7}
    kernel, warps = runpy.run_path(str(path))["kernel"], rng.choice([1, 2, 4])
    run(kernel, (2,), x[REACH:], y, **arguments, steps=3, num_warps=warps)

    pid, k, r, c = np.ogrid[:2, :3, :rows, :cols]
    names = IN_NUMPY | arguments | {"pid": pid, "k": k, "r": r, "c": c}
    at = eval("({first}) + ({second}) + ({third}) + k * ({step} + {stride})".format(**parts), names)
    expected = np.where(eval(parts["mask"], names), x.numpy()[REACH + at], -1)
    np.testing.assert_array_equal(y, np.broadcast_to(expected, y.shape), str(parts))
