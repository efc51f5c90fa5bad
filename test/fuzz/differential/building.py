"""What the two generators share: random choices, and a place to put ops."""

import itertools
from contextlib import contextmanager

from .ir import Block, Op, Value

OPTIMISATIONS = """copy-engine bulk-stores specialized-warps persistent-blocks clusters overlap
    ping-pong matrix-stores packed-math warp-reductions vector-atomics cache-hints peeling unrolling
    ranges sinking near-accesses direct-loads register-transposes""".split()  # noqa: SIM905


class Builder:
    def __init__(self, rng):
        self.rng = rng
        self.blocks = [Block()]
        self.numbers = itertools.count()
        # Fast paths need many usual choices at once, and their edges a single odd one.
        self.oddness = rng.choice([0.01, 0.03, 0.06, 0.12, 0.3])

    def chance(self, odds):
        return self.rng.random() < odds

    def any(self, *choices):
        """One of them. If it is a function, what that gives."""
        choice = self.rng.choice(choices)
        return choice() if callable(choice) else choice

    def mostly(self, usual, *odd):
        return self.any(*odd) if self.chance(self.oddness) else self.any(usual)

    def some_of(self, weights):
        """Leaves out about a third, so that the rest meet one another more often."""
        return {key: weight * self.any(0.01, 1, 1) for key, weight in weights.items()}

    def fresh(self, shape, element, bound=3):
        return Value(f"%v{next(self.numbers)}", tuple(shape), element, bound)

    def like(self, value, bound=None):
        return self.fresh(*value.type, bound or value.bound)

    def append(self, name, operands, results=(), attributes="", regions=()):
        self.blocks[-1].ops.append(Op(name, [*operands], [*results], attributes, [*regions]))
        return results

    def op(self, name, operands, shape, element, attributes="", bound=None):
        bound = bound or max((operand.bound for operand in operands), default=3)
        return self.append(name, operands, [self.fresh(shape, element, bound)], attributes)[0]

    @contextmanager
    def region(self, *arguments):
        self.blocks.append(Block([*arguments]))
        yield self.blocks[-1]
        self.blocks.pop()

    def combiner(self, elements, terminator, combine):
        """A region that takes two sets of scalars."""
        with self.region(*(self.fresh((), element) for element in elements * 2)) as block:
            self.append(terminator, combine(*block.arguments))
        return block

    def common_settings(self, target):
        disabled = self.rng.sample(OPTIMISATIONS, self.any(0, 0, 0, 1, 2))
        return {"target": target, "disable": disabled, "sms": self.any(1, 2, 2, 3, 4, 132)}


def array(numbers, element="i64"):
    return f"array<{element}{': ' * bool(len(numbers))}{', '.join(map(str, numbers))}>"


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])
