"""Random chains of movement, arithmetic, reductions and products, exact on integers."""

import math
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

PROGRAMS = int(os.environ.get("HEDDLE_RANDOM_PROGRAMS", "30"))


def refactor(rng, x):
    """A symbolic size stays whole, and may merge with its neighbours."""
    sizes = []
    for size in x.shape:
        divisor = rng.choice([2, 3, 4])
        split = isinstance(size, int) and size % divisor == 0
        sizes += rng.sample([divisor, size // divisor], 2) if split else [size]
    rng.random() < 0.3 and rng.shuffle(sizes)
    while len(sizes) > 1 and (len(sizes) > 4 or rng.random() < 0.5):
        at = rng.randrange(len(sizes) - 1)
        sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
    return x.reshape(sizes)


def step(rng, x, earlier):
    axis = rng.randrange(x.ndim)
    size = x.shape[axis]
    is_small = math.prod(n if isinstance(n, int) else 8 for n in x.shape) < 6000
    partners = [y for y in earlier if y.shape == x.shape]
    steps = [
        lambda: refactor(rng, x),
        lambda: refactor(rng, x),
        lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
        lambda: jnp.flip(x, axis),
        lambda: x * rng.choice(partners) + 3,
        lambda: x ^ jax.lax.broadcasted_iota(x.dtype, x.shape, axis),
        lambda: x - x.max(axis, keepdims=True),
        lambda: x + x.sum(axis, keepdims=True),
        lambda: jnp.take(x, jnp.argmin(x, axis).ravel()[:1], axis) + x,
    ]
    if x.ndim > 1:
        steps.append(lambda: x.sum(axis))
    if isinstance(size, int) and size > 3:
        steps.append(
            lambda: jax.lax.slice_in_dim(x, rng.randrange(3), size, rng.randint(1, 2), axis)
        )
    if is_small:
        edges = [
            (rng.randrange(3), rng.randrange(3), rng.randrange(2) * isinstance(n, int))
            for n in x.shape
        ]
        steps += [
            lambda: jax.lax.pad(x, rng.randrange(2), edges),
            lambda: jnp.concatenate([x, rng.choice(partners) + 1], axis),
            lambda: jnp.tensordot(x, jnp.arange(size * 12).reshape(size, 12), (axis, 0)),
        ]
    return rng.choice(steps)()


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(run, seed):
    def function(x):
        rng, values = random.Random(seed), [x]
        for _ in range(8):
            values.append(step(rng, values[-1], values))
        return values[-1], rng.choice(values)

    shape = random.Random(seed).choices([1, 2, 5, 6, 12, 16, 33], k=3)
    declared = list(shape)
    if seed % 3 == 0:
        declared[seed // 3 % 3] = jax.export.symbolic_shape("n")[0]
    spec = jax.ShapeDtypeStruct(declared, np.int32)
    # Small tiles make even these tensors take many blocks and steps.
    strategy = {"rows": 16, "columns": 16, "depth": 16} if seed % 2 else {}
    x = run.random(*shape, dtype="int32")
    expected = jax.export.export(jax.jit(function))(spec).call(x)
    run.check(run.compile(run.source(function, spec, **strategy))(x), expected)
