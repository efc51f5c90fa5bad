"""Runs the cases that JAX keeps for each of its primitives on Heddle, beside its CPU back end.

A case counts if the CPU runs it. Integers must be equal, and floats close.
"""

import argparse
import collections
import os
import random
import sys
import warnings

os.environ["JAX_PLATFORMS"] = "heddle,cpu"
os.environ.setdefault("HEDDLE_CHECK", "1")

import jax
import numpy as np
from jax._src.internal_test_util import test_harnesses

import heddle

# Of an element's own magnitude plus the mean one.
TOLERANCE = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCE |= {"complex128": TOLERANCE["float64"], "complex64": TOLERANCE["float32"]}


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def invariants(harness, results):
    """What does not depend on the signs and the order of eigenvectors, or on the order of ties."""
    if harness.group_name == "svd" and len(results) == 3:
        (values,), (u, vh) = ([x for x in results if (x.ndim < results[1].ndim) == is_values]
                              for is_values in (True, False))  # fmt: skip
        k = values.shape[-1]
        whole = u[..., :k] * values[..., None, :] @ vh[..., :k, :]
        return [values, whole, adjoint(u) @ u + 1, vh @ adjoint(vh) + 1]
    if harness.group_name == "eigh":
        vectors, values = results
        whole = vectors * values[..., None, :] @ adjoint(vectors)
        return [values, whole, adjoint(vectors) @ vectors + 1]
    if harness.group_name == "eig":
        values, *vectors = results
        order = np.argsort(values.real.round(3) + 1j * values.imag)
        columns = [np.take_along_axis(x, order[..., None, :], -1) for x in vectors]
        projectors = [x[..., :, None, :] * x[..., None, :, :].conj() for x in columns]
        return [np.take_along_axis(values, order, -1), *projectors]
    if harness.group_name == "sort" and not harness.params["is_stable"]:
        axis, keys = harness.params["dimension"], results[: harness.params["num_keys"]]
        order = np.lexsort([x.astype(complex) for x in reversed(results)], axis)
        return keys + [np.take_along_axis(x, order, axis) for x in results]
    return results


def compare(harness, results, expected):
    assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected]
    for result, wanted in zip(*(invariants(harness, x) for x in (results, expected)), strict=True):
        if not (tolerance := TOLERANCE.get(wanted.dtype.name)):
            np.testing.assert_array_equal(result, wanted)
            continue
        result, wanted = (
            np.asarray(x, complex if x.dtype.kind == "c" else float) for x in (result, wanted)
        )
        finite = np.abs(wanted[np.isfinite(wanted)])
        np.testing.assert_allclose(
            result, wanted, tolerance, tolerance * finite.mean() if finite.size else 0
        )


def on_host(tree):
    def plain(x):
        return jax.random.key_data(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else x

    return [np.asarray(plain(x)) for x in jax.tree.leaves(tree)]


def outcome_of(harness, lowered_for):
    """None if the CPU fails too, and otherwise what went wrong, if anything did."""
    function = jax.jit(harness.dyn_fun)
    try:
        with jax.default_device(jax.devices("cpu")[0]):
            arguments = harness.dyn_args_maker(np.random.RandomState(0))
            expected = on_host(function(*arguments))
    except Exception:
        return None
    try:
        if lowered_for:
            lowered = function.trace(*arguments).lower(lowering_platforms=(lowered_for,))
            results = heddle.compile(lowered)(*arguments)
        else:
            device = jax.devices("heddle")[0]
            results = function(*jax.device_put(arguments, device))
            assert all(x.devices() == {device} for x in jax.tree.leaves(results))
        compare(harness, on_host(results), expected)
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="the primitives, if not all")
    parser.add_argument("--sample", type=int, help="at most so many cases of a primitive")
    parser.add_argument("--lowered-for", help="a platform: goes through heddle.compile instead")
    parser.add_argument("--at-least", type=float, default=0, help="the percentage that must pass")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", heddle.KernelWarning)

    groups = collections.defaultdict(list)
    for harness in test_harnesses.all_harnesses:
        if harness.filter("cpu") and harness.group_name in (options.groups or [harness.group_name]):
            groups[harness.group_name].append(harness)
    outcomes = []
    for name, cases in sorted(groups.items()):
        cases.sort(key=str)
        for harness in random.Random(name).sample(
            cases, min(options.sample or len(cases), len(cases))
        ):
            outcomes.append(outcome_of(harness, options.lowered_for))
            if outcomes[-1]:
                print(f"{harness}: {outcomes[-1]}", flush=True)
        jax.clear_caches()
    passed, counted = outcomes.count(""), len(outcomes) - outcomes.count(None)
    print(f"{passed} pass of the {counted} that the CPU runs, in {len(groups)} groups")
    return not counted or 100 * passed < options.at_least * counted


if __name__ == "__main__":
    sys.exit(main())
