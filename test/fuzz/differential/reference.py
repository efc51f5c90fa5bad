"""Interprets a case in NumPy, and shares nothing with Heddle. Floats are held as doubles."""

import functools
import operator
import zlib

import ml_dtypes
import numpy as np

from .ir import PRECISION, exact_up_to, width

NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
}
GREATEST = {"f8E4M3FN": 448, "f8E5M2": 57344, "f16": 65504}
POOL = 3 << 17


class Undefined(Exception):
    """The program has no one right answer on these arguments."""


def require(condition, otherwise):
    if not np.all(condition):
        raise Undefined(otherwise)


@functools.cache
def dtype_of(element):
    if element.startswith("!"):
        return np.dtype(np.int64)
    plain = "?" if element == "i1" else f"{element[0]}{width(element) // 8}"
    return np.dtype(NARROW.get(element, plain))


@functools.cache
def pool(element):
    """Half of the integers are small, and half have any bits."""
    rng = np.random.default_rng(zlib.crc32(element.encode()))
    values = rng.integers(-3, 4, 2 * POOL)
    if element not in PRECISION:
        wild = rng.integers(-(2**63), 2**63, values.size) >> rng.choice([0, 0, 31, 57], values.size)
        values = np.where(rng.random(values.size) < 0.5, wild, values)
    return values.astype(dtype_of(element))


def contents(name, element):
    return pool(element)[zlib.crc32(name.encode()) % POOL :][:POOL]


def as_type(x, element):
    """Wraps an integer, and rounds a float to nearest."""
    if element not in PRECISION:
        return np.asarray(x).astype(dtype_of(element), copy=False)
    x = np.asarray(x).astype(np.float64, copy=False)
    if element in ("f32", "f64"):
        return x.astype(dtype_of(element), copy=False).astype(np.float64, copy=False)
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.rint(fraction * 2.0 ** PRECISION[element]), exponent - PRECISION[element])


def unsigned(x):
    return x if x.dtype == bool else x.astype(f"u{x.itemsize}")


class Interpreter:
    """An op's rule is the method with the last part of its name, or an entry of `simple`."""

    simple: dict
    impure = ()

    def __init__(self):
        self.values = {}
        self.operands = {}
        self.is_exact = True
        # What the run has met, of the things that the fuzzer sets out to reach.
        self.features = set()

    def run(self, block, arguments):
        """Gives the operands of the last op."""
        self.values.update(zip((x.name for x in block.arguments), arguments, strict=True))
        for op in block.ops:
            operands = [self.values[x.name] for x in op.operands]
            if op is block.ops[-1]:
                return operands
            name = op.name.partition(".")[2]
            # Most of a kernel gives the same in every iteration and every program.
            if id(op) in self.operands and all(map(operator.is_, operands, self.operands[id(op)])):
                continue
            if not op.regions and name not in self.impure:
                self.operands[id(op)] = operands
            rule = self.simple.get(name)
            made = rule(*operands) if rule else getattr(self, "op_" + name)(op, *operands)
            for result, x in zip(
                op.results, made if isinstance(made, list) else [made], strict=False
            ):
                if isinstance(x, np.ndarray | np.generic):
                    x = as_type(x, result.element)
                    if result.element in GREATEST and name != "constant":
                        require(
                            ~np.isfinite(x) | (np.abs(x) <= GREATEST[result.element]), "overflow"
                        )
                self.define(result, x)

    def define(self, value, x):
        self.values[value.name] = x

    def op_constant(self, op):
        text = op.text_of("value")
        number = (
            -np.inf if "x" in text else int({"true": 1, "false": 0}.get(text, text.split(".")[0]))
        )
        return np.full(op.results[0].shape, float(number) if "." in text else number)

    def exact(self, magnitude, element):
        """Floats whose magnitudes add up to this give one sum in any order, fused or not."""
        if element in PRECISION and self.is_exact:
            require(magnitude <= exact_up_to(element), "inexact")

    def exact_in_any_order(self, op, x, axis, first=0):
        if any("add" in inner.name for inner in op.regions[0].ops):
            self.exact(np.abs(x).sum(axis) + np.abs(first), op.operands[0].element)

    def multiply(self, op, x, y):
        self.exact(np.abs(x * y), op.results[0].element)
        return x * y

    def fold(self, block, arrays):
        """Combines neighbours along the first axis until one is left."""
        while (count := len(arrays[0])) > 1:
            even = count - count % 2
            made = self.run(block, [x[side:even:2] for side in (0, 1) for x in arrays])
            made = [np.broadcast_to(y, x[:even:2].shape) for x, y in zip(arrays, made, strict=True)]
            arrays = [np.concatenate([y, x[even:]]) for x, y in zip(arrays, made, strict=True)]
        return [x[0] for x in arrays]


def quotient(x, y):
    return (x - np.fmod(x, y)) // y
