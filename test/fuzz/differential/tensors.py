"""Random StableHLO: a chain of steps, each of which takes the last value and perhaps others."""

import math

from .building import Builder, array, replaced
from .ir import PRECISION, Case, exact_up_to, width

ELEMENTS = [
    "f32",
    "f32",
    "f32",
    "f16",
    "f16",
    "bf16",
    "f64",
    "i32",
    "i32",
    "i64",
    "i8",
    "ui8",
    "ui32",
]
SIDES = [1, 2, 3, 5, 6, 8, 12, 16, 24, 33, 64, 100]
DYNAMIC_SIZES = [0, 1, 2, 7, 8, 8, 16, 19, 19, 32]
LARGEST = 12000
# What a mask makes of a score.
FILLS = [-math.inf, -math.inf, -(2**127), -(2**100), -10000, 0]
MINUS_INFINITY = {"f16": "0xFC00", "bf16": "0xFF80", "f32": "0xFF800000", "f64": "0xFFF" + "0" * 13}


def volume(shape):
    return math.prod(-16 * side if side < 0 else side for side in shape)


def is_static(shape):
    return min(shape, default=0) >= 0


def others(x, axis):
    return [dim for dim in range(len(x.shape)) if dim != axis]


def pairs(rows):
    return f"dense<{[list(row) for row in rows]}> : tensor<{len(rows)}x2xi64>"


class TensorBuilder(Builder):
    def __init__(self, rng):
        super().__init__(rng)
        self.values = []
        self.split_odds = 0.1
        steps = {self.arithmetic: 5, self.converted: 2, self.chosen: 1, self.transposed: 3}
        steps |= {self.reshaped: 3, self.reversed: 1, self.sliced: 1.5, self.padded: 1.5}
        steps |= {self.joined: 1, self.widened: 1, self.reduced: 2, self.centred: 3}
        steps |= {self.product: 4, self.windowed: 1.5, self.convolved: 1, self.gathered: 1}
        steps |= {self.scattered: 0.6, self.patched: 0.6, self.sorted: 0.3, self.looped: 1}
        self.steps = self.some_of(steps | {self.branched: 0.5, self.chained: 0.4})

    def hlo(self, name, operands, shape, attributes="", element=None, bound=None):
        element = element or operands[0].element
        return self.op(f"stablehlo.{name}", operands, shape, element, attributes, bound)

    def input(self, shape, element):
        self.blocks[0].arguments.append(self.fresh(shape, element))
        return self.blocks[0].arguments[-1]

    def constant(self, number, element, shape=()):
        text = (
            MINUS_INFINITY[element]
            if number == -math.inf
            else f"{number}{'.0' * (element in PRECISION)}"
        )
        x = self.hlo("constant", [], (), f"value = dense<{text}> : tensor<{element}>", element, 3)
        return self.broadcast(x, shape, []) if shape else x

    def sizes(self, shape):
        """The first argument has the dynamic size."""
        first, parts = self.blocks[0].arguments[0], []
        for side in shape:
            size = self.constant(abs(side), "i32")
            if side < 0:
                attributes = f"dimension = {first.shape.index(-1)} : i64"
                size = self.hlo(
                    "multiply",
                    [self.hlo("get_dimension_size", [first], (), attributes, "i32"), size],
                    (),
                )
            parts.append(self.hlo("reshape", [size], [1]))
        return self.hlo("concatenate", parts, [len(shape)], "dimension = 0 : i64")

    def shaped(self, name, operands, shape, attributes="", element=None):
        if is_static(shape):
            return self.hlo(name, operands, shape, attributes, element)
        operands, bound = [*operands, self.sizes(shape)], operands[0].bound if operands else None
        return self.hlo(f"dynamic_{name}", operands, shape, attributes, element, bound)

    def broadcast(self, x, shape, dims):
        return self.shaped("broadcast_in_dim", [x], shape, f"broadcast_dimensions = {array(dims)}")

    def iota(self, shape, axis):
        return self.shaped("iota", [], shape, f"iota_dimension = {axis} : i64", "i32")

    def binary(self, name, x, y, bound=None):
        y = self.constant(y, x.element, x.shape) if isinstance(y, int) else y
        return self.hlo(name, [x, y], x.shape, bound=bound)

    def compare(self, direction, x, y):
        attributes = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
        return self.hlo("compare", [x, y], x.shape, attributes, "i1")

    def select(self, condition, x, y):
        return self.hlo("select", [condition, x, y], x.shape, "", x.element, max(x.bound, y.bound))

    def cast(self, x, element):
        if x.element == element:
            return x
        if element in PRECISION and x.element not in PRECISION:
            return self.hlo("convert", [self.binary("and", x, 3)], x.shape, "", element, 3)
        x = self.tame(x, exact_up_to(element)) if element in PRECISION else x
        return self.hlo("convert", [x], x.shape, "", element)

    def tame(self, x, bound=3):
        if x.element not in PRECISION or x.bound <= max(bound, 3):
            return x
        return self.cast(self.cast(x, "i32"), x.element)

    def room(self, x, terms):
        """`x`, small enough for that many of its elements to be added."""
        return (
            self.tame(x, min(exact_up_to(x.element), 2**24) // terms)
            if x.element in PRECISION
            else x
        )

    def partner(self, x):
        known = [y for y in self.values if y.shape == x.shape]
        dims = sorted(self.rng.sample(range(len(x.shape)), self.rng.randint(0, len(x.shape))))
        return self.cast(
            self.any(
                *known[-2:],
                lambda: self.input(*x.type),
                lambda: self.broadcast(
                    self.input([x.shape[d] for d in dims], x.element), x.shape, dims
                ),
                lambda: self.iota(x.shape, self.axis(x)),
            ),
            x.element,
        )

    def axis(self, x):
        return self.rng.randrange(len(x.shape))

    def combine(self, x, y):
        name = self.any("add", "subtract", "multiply", "maximum", "minimum")
        if x.element not in PRECISION:
            return self.binary(self.any(name, name, "xor", "or", "divide", "remainder"), x, y)
        x, y = self.room(x, 4), self.tame(y)
        return self.binary(name, x, y, 4 * x.bound)

    def arithmetic(self, x):
        return self.combine(x, self.partner(x))

    def converted(self, x):
        return self.cast(x, self.any(*ELEMENTS))

    def chosen(self, x):
        condition = self.compare(self.any("LT", "GE", "EQ"), self.partner(x), self.partner(x))
        return self.select(condition, x, self.partner(x))

    def transposed(self, x):
        order = self.rng.sample(range(len(x.shape)), len(x.shape))
        return self.hlo(
            "transpose", [x], [x.shape[d] for d in order], f"permutation = {array(order)}"
        )

    def reshaped(self, x):
        sides = []
        for side in x.shape:
            divisor = self.any(2, 3, 4)
            sides += [side] if side % divisor else self.rng.sample([divisor, side // divisor], 2)
        if self.chance(0.3):
            self.rng.shuffle(sides)
        if sum(side < 0 for side in sides) > 1:
            return None
        while len(sides) > 1 and (len(sides) > 4 or self.chance(0.5)):
            at = self.rng.randrange(len(sides) - 1)
            sides[at : at + 2] = [sides[at] * sides[at + 1]]
        return self.shaped("reshape", [x], sides)

    def reversed(self, x):
        return self.hlo("reverse", [x], x.shape, f"dimensions = {array([self.axis(x)])}")

    def sliced(self, x):
        if not is_static(x.shape):
            return None
        starts = [self.rng.randrange(min(side, 3)) * self.any(0, 1) for side in x.shape]
        ends = [
            max(side - self.any(0, 0, 1, 4), at + 1)
            for at, side in zip(starts, x.shape, strict=True)
        ]
        steps = [self.any(1, 1, 1, 2, 3) for _ in x.shape]
        attributes = f"limit_indices = {array(ends)}, start_indices = {array(starts)}, "
        attributes += f"strides = {array(steps)}"
        return self.hlo("slice", [x], [len(r) for r in map(range, starts, ends, steps)], attributes)

    def padded(self, x):
        edges = [
            (self.any(0, 1, 2, -(side > 2)), self.any(0, 0, 3, -(side > 2)), self.any(0, 0, 1))
            if side > 0
            else (0, 0, 0)
            for side in x.shape
        ]
        shape = [
            n + low + high + gap * (n - 1)
            for n, (low, high, gap) in zip(x.shape, edges, strict=True)
        ]
        low, high, gaps = map(array, zip(*edges, strict=True))
        attributes = (
            f"edge_padding_high = {high}, edge_padding_low = {low}, interior_padding = {gaps}"
        )
        return self.hlo("pad", [x, self.constant(self.any(0, 1), x.element)], shape, attributes)

    def joined(self, x):
        axis, parts = self.axis(x), [x, self.partner(x)][:: self.any(1, -1)]
        return self.hlo(
            "concatenate",
            parts,
            replaced(x.shape, axis, 2 * x.shape[axis]),
            f"dimension = {axis} : i64",
        )

    def widened(self, x):
        axis = self.rng.randint(0, len(x.shape))
        shape = (*x.shape[:axis], self.any(*SIDES), *x.shape[axis:])
        return self.arithmetic(
            self.broadcast(x, shape, [d for d in range(len(shape)) if d != axis])
        )

    def first_for(self, name, x):
        """What a sum or a maximum starts from. It is not always neutral."""
        if self.chance(0.25):
            return self.any(
                lambda: self.constant(self.any(1, 2, 3), x.element),
                lambda: self.input((), x.element),
            )
        if name == "add" or x.element.startswith("u"):
            return self.constant(0, x.element)
        lowest = -math.inf if x.element in PRECISION else -(2 ** (width(x.element) - 1))
        return self.constant(lowest, x.element)

    def folding(self, name, x):
        return self.combiner(
            [x.element], "stablehlo.return", lambda a, b: [self.binary(name, a, b)]
        )

    def split(self):
        """Attributes that share a reduction among blocks, or none."""
        tile = self.any("", "depth = 16, ")
        return f", fused.strategy = {{{tile}splits = {self.any(2, 3)}}}" * self.chance(
            self.split_odds
        )

    def reduce(self, name, x, axes, bound=None, first=None):
        first, block = first or self.first_for(name, x), self.folding(name, x)
        result = self.fresh(
            [n for d, n in enumerate(x.shape) if d not in axes], x.element, bound or x.bound
        )
        return self.append(
            "stablehlo.reduce",
            [x, first],
            [result],
            f"dimensions = {array(axes)}{self.split()}",
            [block],
        )[0]

    def argmax(self, x, axis):
        def combine(a, i, b, j):
            ties = self.binary("and", self.compare("EQ", a, b), self.compare("LT", i, j))
            wins = self.binary("or", self.compare("GT", a, b), ties)
            return [self.select(wins, a, b), self.select(wins, i, j)]

        operands = [
            x,
            self.iota(x.shape, axis),
            self.first_for("maximum", x),
            self.constant(0, "i32"),
        ]
        results = [self.fresh(replaced(x.shape, axis), element) for element in (x.element, "i32")]
        block = self.combiner([x.element, "i32"], "stablehlo.return", combine)
        self.append("stablehlo.reduce", operands, results, f"dimensions = {array([axis])}", [block])
        return self.cast(results[1], x.element)

    def reduced(self, x, axes=None):
        axes = axes or sorted({self.axis(x) for _ in range(self.any(1, 1, 2))})
        terms = 2 * volume([x.shape[d] for d in axes])
        if len(axes) == 1 and self.chance(0.2):
            return self.argmax(x, axes[0])
        if self.chance(0.4):
            return self.reduce("maximum", x, axes)
        x = self.room(x, terms)
        return self.reduce("add", x, axes, x.bound * terms)

    def centred(self, x):
        axis = self.axis(x)
        kept = others(x, axis)
        return self.combine(x, self.broadcast(self.reduced(x, [axis]), x.shape, kept))

    def dot(self, x, y, batches, summed, element):
        """Each of `batches` and `summed` is a pair of lists: of dimensions of x, and of y."""
        shape = [x.shape[d] for d in batches[0]]
        for side, z in enumerate([x, y]):
            shape += [n for d, n in enumerate(z.shape) if d not in batches[side] + summed[side]]
        fields = [
            f"{side}_{kind}_dimensions = {dims}"
            for kind, both in [("batching", batches), ("contracting", summed)]
            for side, dims in zip(["lhs", "rhs"], both, strict=True)
        ]
        bound = 2 * x.bound * y.bound * volume([x.shape[d] for d in summed[0]])
        attributes = f"dot_dimension_numbers = #stablehlo.dot<{', '.join(fields)}>{self.split()}"
        return self.hlo("dot_general", [x, y], shape, attributes, element, bound)

    def product(self, x):
        x = self.tame(self.any(x, lambda: self.cast(x, self.any("f16", "bf16", "i8"))))
        dims = self.rng.sample(range(len(x.shape)), len(x.shape))
        summed = dims[: self.any(1, 1, 1, 2)]
        batches = dims[len(summed) :][: self.any(0, 0, 1)]
        roles = [*summed, *batches, *[None] * self.any(1, 1, 1, 0)]
        self.rng.shuffle(roles)
        y = self.input(
            [self.any(*SIDES[5:]) if d is None else x.shape[d] for d in roles], x.element
        )
        if self.chance(0.15):
            y, roles = self.tame(self.partner(x)), [*range(len(x.shape))]
        element = {"f16": "f32", "bf16": "f32", "i8": "i32"}.get(x.element, x.element)
        order = self.any(1, 1, -1)
        sides = [[own, [roles.index(d) for d in own]][::order] for own in (batches, summed)]
        return self.dot(*[x, y][::order], *sides, self.any(element, x.element))

    def window(self, side):
        """A size, a stride, a dilation, two paddings, and the number of places."""
        size, stride, dilation = self.any(1, 2, 3), self.any(1, 1, 2), self.any(1, 1, 2)
        reach, low = (size - 1) * dilation + 1, self.rng.randrange(size)
        high = max(self.rng.randrange(size), reach - side - low)
        return size, stride, dilation, (low, high), (side + low + high - reach) // stride + 1

    def windowed(self, x):
        axis = self.axis(x)
        if (side := x.shape[axis]) < 0 or side > 300:
            return None
        windows = [(1, 1, 1, (0, 0), n) for n in x.shape]
        running = [(side, 1, 1, ends, side) for ends in [(side - 1, 0), (0, side - 1)]]
        windows[axis] = self.any(*running, self.window(side))
        sizes, strides, dilations, padding, shape = zip(*windows, strict=True)
        x = self.room(x, sizes[axis] + 1)
        name = "add" if any(padding[axis]) else "maximum"
        first, block = self.first_for(name, x), self.folding(name, x)
        attributes = f"padding = {pairs(padding)}, window_dilations = {array(dilations)}, "
        attributes += f"window_dimensions = {array(sizes)}, window_strides = {array(strides)}"
        result = self.fresh(shape, x.element, x.bound * sizes[axis] + 3)
        return self.append("stablehlo.reduce_window", [x, first], [result], attributes, [block])[0]

    def convolved(self, x):
        if len(x.shape) < 3 or not is_static(x.shape[1:]):
            return None
        x, features = self.tame(x), self.any(*SIDES[:9])
        sizes, strides, dilations, padding, shape = zip(
            *map(self.window, x.shape[1:-1]), strict=True
        )
        filters = self.input([*sizes, x.shape[-1], features], x.element)
        dims = ", ".join(map(str, range(len(sizes))))
        attributes = (
            f"batch_group_count = 1 : i64, dimension_numbers = #stablehlo.conv<[b, {dims}, f]x"
            f"[{dims}, i, o]->[b, {dims}, f]>, feature_group_count = 1 : i64, padding = "
            f"{pairs(padding)}, rhs_dilation = {array(dilations)}, "
            f"window_strides = {array(strides)}"
        )
        bound = 9 * math.prod(filters.shape[:-1])
        return self.hlo(
            "convolution", [x, filters], [x.shape[0], *shape, features], attributes, bound=bound
        )

    def places(self, shape, side):
        """Indices, of which some are out of bounds."""
        return self.binary("remainder", self.input(shape, "i32"), side + 2)

    def gathered(self, x):
        if not is_static(x.shape):
            return None
        axis, count = self.axis(x), self.any(*SIDES)
        attributes = (
            f"dimension_numbers = #stablehlo.gather<offset_dims = {others(x, axis)}, "
            f"collapsed_slice_dims = [{axis}], start_index_map = [{axis}], index_vector_dim = 1>, "
            f"slice_sizes = {array(replaced(x.shape, axis, 1))}"
        )
        return self.hlo(
            "gather",
            [x, self.places([count, 1], x.shape[axis])],
            replaced(x.shape, axis, count),
            attributes,
        )

    def scattered(self, x):
        if not is_static(x.shape):
            return None
        axis, count, x = self.axis(x), self.any(*SIDES[:9]), self.room(x, 2)
        if self.chance(0.5):
            batch, shape, inserted = axis, replaced(x.shape, axis, count), [axis]
        else:
            # Windows that overlap, and that lie partly outside.
            window = replaced(x.shape, axis, self.rng.randint(1, min(x.shape[axis], 4)))
            batch, inserted = self.rng.randint(0, len(window)), []
            shape = (*window[:batch], count, *window[batch:])
        updates = self.input(shape, x.element)
        attributes = (
            "scatter_dimension_numbers = #stablehlo.scatter<"
            f"update_window_dims = {others(updates, batch)}, inserted_window_dims = {inserted}, "
            f"scatter_dims_to_operand_dims = [{axis}], index_vector_dim = 1>"
        )
        block = self.combiner(
            [x.element],
            "stablehlo.return",
            lambda a, b: [self.any(b, lambda: self.binary("add", a, b))],
        )
        operands = [x, self.places([count, 1], x.shape[axis]), updates]
        return self.append(
            "stablehlo.scatter", operands, [self.like(x, x.bound + 3 * count)], attributes, [block]
        )[0]

    def patched(self, x):
        if not is_static(x.shape):
            return None
        shape = [self.any(side, self.rng.randint(1, side)) for side in x.shape]
        starts = [[self.places((), side) for side in x.shape] for _ in "ab"]
        part = self.hlo("dynamic_slice", [x, *starts[0]], shape, f"slice_sizes = {array(shape)}")
        return self.any(
            part, lambda: self.hlo("dynamic_update_slice", [x, part, *starts[1]], x.shape)
        )

    def sorted(self, x):
        if 0 < x.shape[axis := self.axis(x)] <= 16:
            block = self.combiner(
                [x.element], "stablehlo.return", lambda a, b: [self.compare("LT", a, b)]
            )
            return self.append(
                "stablehlo.sort", [x], [self.like(x)], f"dimension = {axis} : i64", [block]
            )[0]

    def chained(self, x):
        """Many steps, each of which uses the last one's elements or indices twice."""
        count = self.any(5, 12, 30)
        if len(x.shape) > 1 and is_static(x.shape) and self.chance(0.5):
            for _ in range(count):
                x = self.shaped("reshape", [self.transposed(x)], x.shape)
            return x
        y = self.cast(x, "i32")
        for _ in range(count):
            z = self.binary(self.any("add", "xor", "multiply"), y, self.any(1, 3, 6))
            y = self.binary(self.any("add", "subtract", "xor", "maximum"), y, z)
        return self.cast(y, x.element)

    def inner(self, x):
        """A step that keeps the type."""
        return self.tame(self.rng.choice([self.arithmetic, self.centred, self.reversed])(x))

    def looped(self, x):
        firsts = [self.constant(0, "i32"), self.tame(x), self.tame(self.partner(x))]
        with self.region(*map(self.like, firsts)) as test:
            end = self.any(
                lambda: self.constant(self.any(0, 1, 3), "i32"), lambda: self.places((), 2)
            )
            self.append("stablehlo.return", [self.compare("LT", test.arguments[0], end)])
        with self.region(*map(self.like, firsts)) as body:
            count, a, b = body.arguments
            carried = [self.any(a, b), self.inner(self.combine(a, b))][:: self.any(1, -1)]
            self.append("stablehlo.return", [self.binary("add", count, 1), *carried])
        return self.any(
            *self.append("stablehlo.while", firsts, [*map(self.like, firsts)], "", [test, body])[1:]
        )

    def branched(self, x):
        x, regions = self.tame(x), []
        for _ in range(self.any(2, 3)):
            with self.region() as block:
                self.append("stablehlo.return", [self.any(x, lambda: self.inner(x))])
            regions.append(block)
        return self.append("stablehlo.case", [self.places((), 1)], [self.like(x, 3)], "", regions)[
            0
        ]

    def softmax(self, x, axis):
        def whole(name, x, first):
            total = self.reduce(name, x, [axis], first=self.constant(first, x.element))
            return self.broadcast(total, x.shape, others(x, axis))

        shifted = self.binary("subtract", x, whole("maximum", x, -math.inf))
        weights = self.hlo("exponential", [shifted], x.shape)
        return self.binary("divide", weights, whole("add", weights, self.mostly(0, 1)))

    def masked(self, scores, is_visible):
        fill = self.constant(self.any(*FILLS), *scores.type[::-1])
        if self.chance(0.6):
            return self.select(is_visible, scores, fill)
        zeros = self.constant(0, *scores.type[::-1])
        return self.binary("add", scores, self.select(is_visible, zeros, fill))

    def attention(self, x):
        x = self.tame(self.cast(x, self.any("f16", "bf16", "f32")))
        batch, last = [*range(len(x.shape) - 2)], len(x.shape) - 1
        length = self.any(x.shape[-2], *SIDES[3:])
        keys, values = (self.input(replaced(x.shape, last - 1, length), x.element) for _ in "kv")
        scores = self.dot(x, keys, [batch, batch], [[last], [last]], "f32")
        if self.chance(0.4):
            # Left padding, which hides all that the first queries see.
            places, padding = self.iota(scores.shape, last), self.places((), self.any(5, 40))
            is_real = self.compare("GE", places, self.broadcast(padding, scores.shape, []))
            scores = self.masked(scores, is_real)
        if self.chance(0.7):
            rows = self.binary("add", self.iota(scores.shape, last - 1), self.any(0, 0, 7, -3, -20))
            scores = self.masked(scores, self.compare("GE", rows, self.iota(scores.shape, last)))
        weights = self.hlo("convert", [self.softmax(scores, last)], scores.shape, "", x.element)
        return self.dot(weights, values, [batch, batch], [[last], [last - 1]], x.element)

    def step(self, x):
        """Takes back a step whose result is too large, or that does not apply."""
        while True:
            counts = len(self.blocks[0].ops), len(self.blocks[0].arguments)
            y = self.rng.choices([*self.steps], [*self.steps.values()])[0](x)
            added = self.blocks[0].arguments[counts[1] :]
            if y and len(y.shape) <= 4 and all(volume(z.shape) <= LARGEST for z in [y, *added]):
                return y
            del self.blocks[0].ops[counts[0] :], self.blocks[0].arguments[counts[1] :]

    def launch(self, oddness):
        size = self.any(*DYNAMIC_SIZES)
        shapes = {
            x.name: [-n * size if n < 0 else n for n in x.shape] for x in self.blocks[0].arguments
        }
        return {"arguments": shapes}


def generate(rng, target):
    """A program with no launches yet, and a function that draws one."""
    b = TensorBuilder(rng)
    shape = rng.choices(
        b.any(SIDES, SIDES, [*SIDES[7:], 128, 700, 5000]), k=b.any(1, 2, 2, 2, 3, 3, 4)
    )
    if attends := b.chance(0.08):
        shape = [*b.any([], [2], [2, 1]), b.any(16, 33, 64, 100, 128), b.any(8, 24, 32, 64)]
    if b.chance(0.25):
        shape[rng.randrange(len(shape))] = -1
    while volume(shape) > LARGEST:
        shape[shape.index(max(shape))] //= 2
    b.values.append(x := b.input(shape, b.any(*ELEMENTS)))
    for _ in range(b.any(0, 1) if attends else b.any(2, 3, 4, 6, 9)):
        source = b.mostly(x, *b.values)
        if source.shape:
            b.values.append(x := b.step(source))
    # No kernel with a softmax can be split.
    b.split_odds = 0
    if x.shape and b.chance(0.08):
        x = b.softmax(b.tame(b.cast(x, "f32"), 1000), b.axis(x))
    elif (
        len(x.shape) > 1
        and 0 < x.shape[-1] <= 64
        and volume(x.shape[:-1]) <= 300
        and (attends or b.chance(0.15))
    ):
        x = b.attention(x)
    b.append("func.return", [x, *rng.sample(b.values, min(b.any(0, 0, 1, 2), len(b.values)))])
    # It holds small integers exactly, but not the weights of attention.
    allows_tf32 = b.chance(0.3) and all("exponential" not in op.name for op in b.blocks[0].ops)
    donated = [x.name for x in b.blocks[0].arguments if b.chance(0.3)]
    # Small tiles make even these tensors take many blocks and steps.
    strategy = b.any(
        {}, {"rows": 16, "columns": 16, "depth": 16}, {"rows": 64, "columns": 32, "depth": 32}
    )
    for key, choices in {"warps": [1, 2, 4, 8], "stages": [1, 2, 4]}.items():
        strategy |= {key: b.any(*choices)} if b.chance(0.2) else {}
    return Case(
        False,
        b.blocks[0],
        b.common_settings(target) | {"strategy": strategy, "donated": donated, "tf32": allows_tf32},
    ), b.launch
