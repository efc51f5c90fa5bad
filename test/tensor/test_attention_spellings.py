"""Random combinations of the ways to write attention, with rows that see no key, against JAX."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

FIRST, COUNT = map(int, os.environ.get("HEDDLE_SPELLINGS", "72,10").split(","))
QUERIES, KEYS = jnp.arange(37)[:, None], jnp.arange(45)

MASKS = {
    "causal": lambda given: KEYS <= QUERIES,
    "late": lambda given: KEYS < QUERIES - 2,
    "window": lambda given: (KEYS <= QUERIES + 20) & (KEYS > QUERIES + 15),
    "lengths": lambda given: given.sum(-1)[:, :1, None] * jnp.arange(2)[:, None, None] > KEYS,
    "given": lambda given: given,
}
HIDING = {
    "infinite": lambda s, seen: jnp.where(seen, s, -jnp.inf),
    "finite": lambda s, seen: jnp.where(seen, s, -1e30),
    "added": lambda s, seen: s + jnp.where(seen, 0, -jnp.inf),
    "none": lambda s, seen: s,
}


def powers(s):
    return jnp.exp(s - jax.lax.stop_gradient(s.max(-1, keepdims=True)))


def over_sum(e, more=0):
    return e / (e.sum(-1, keepdims=True) + more)


WEIGHTS = {
    "softmax": lambda s, seen: jax.nn.softmax(s),
    "where": lambda s, seen: jax.nn.softmax(s, where=seen),
    "logarithms": lambda s, seen: jnp.exp(s - jax.nn.logsumexp(s, -1, keepdims=True)),
    "unshifted": lambda s, seen: over_sum(jnp.exp(s), 1),
    "epsilon": lambda s, seen: over_sum(powers(s), 1e-6),
    "selected": lambda s, seen: over_sum(jnp.where(seen, powers(s), 0)),
    "selected_epsilon": lambda s, seen: over_sum(jnp.where(seen, powers(s), 0), 1e-6),
    "reciprocal": lambda s, seen: powers(s) * (1 / powers(s).sum(-1, keepdims=True)),
}
AFTER = {
    "nothing": lambda p, seen, given: p,
    "cleared": lambda p, seen, given: jnp.where(seen, p, 0),
    "rows_cleared": lambda p, seen, given: jnp.where(seen.any(-1, keepdims=True), p, 0),
    "nan_cleared": lambda p, seen, given: jnp.where(jnp.isnan(p), 0, p),
    "dropout": lambda p, seen, given: jnp.where(given, p * 2, 0),
}


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_a_spelling(run, seed):
    pick = random.Random(seed).choice
    mask, hiding, weights, after = (pick(list(each)) for each in (MASKS, HIDING, WEIGHTS, AFTER))
    use = pick(["forward", "forward", "cotangent", "sum"])
    print(mask, hiding, weights, after, use)

    def attend(q, k, v, given):
        seen = MASKS[mask](given)
        s = HIDING[hiding](jnp.einsum("qhd,khd->hqk", q, k) / 2, seen)
        return jnp.einsum("hqk,khd->qhd", AFTER[after](WEIGHTS[weights](s, seen), seen, given), v)

    def function(q, cotangent, k, v, given):
        out, pull = jax.vjp(lambda *qkv: attend(*qkv, given), q, k, v)
        return out if use == "forward" else (out, pull(cotangent ** (use == "cotangent" or 0)))

    given = run.random(2, 37, 45) > 0
    given[1, 5] = False
    arguments = *run.random(2, 37, 2, 4), *run.random(2, 45, 2, 4), given
    results = run.compile(run.source(function, *arguments))(*arguments)
    out, *gradients = jax.tree.leaves(jax.jit(function)(*arguments))
    run.check(results[0] if gradients else results, out)
    # A skipped tile does not pass on the NaN of a row that sees no key.
    for result, wanted in zip(results[1:], gradients, strict=False):
        run.check(np.where(np.isnan(wanted), np.nan, result), wanted)
