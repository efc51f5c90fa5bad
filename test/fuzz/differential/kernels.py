"""Random Triton kernels. A value is asked for by its type, and made from others that are asked for
in turn, so all that is generated reaches a store."""

import math

from .accesses import ATOMIC, GRID, ITERATION, AccessBuilder, Loop
from .building import replaced
from .ir import PRECISION, Case, exact_up_to, width
from .tiles import INTEGER_PREDICATES

ELEMENTS = ["f32", "f32", "f32", "f16", "f16", "bf16", "f64", "i32", "i32", "i64", "i16", "i8"]
FACTORS = {
    "f32": ["f16", "f16", "f16", "bf16", "bf16", "f32", "f8E4M3FN", "f8E5M2"],
    "f16": ["f16"],
    "i32": ["i8"],
}
INTEGER_OPS = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
SUM_BOUND = 2**14 + 1


class KernelBuilder(AccessBuilder):
    def __init__(self, rng, multiplies):
        super().__init__(rng)
        self.warps = self.any(4, 4, 4, 8, 8, 2, 1) if multiplies else self.any(1, 2, 4, 4, 8, 16)
        # Compile time grows with the elements that a thread holds.
        self.largest = min(self.warps * 32 * (32 if multiplies else 8), 8192)
        self.sides = rng.choices([1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 512], k=3)
        self.budget = self.any(2, 4, 8) if multiplies else self.any(4, 8, 14)
        self.known = []
        makers = {self.arithmetic: 5, self.converted: 2, self.chosen: 1, self.reduced: 3}
        makers |= {self.scanned: 1.5, self.product: 1.5, self.moved: 3, self.broadcast: 2}
        makers |= {self.looped: 3, self.branched: 1, self.looked_up: 0.6, self.exchanged: 0.3}
        self.makers = self.some_of(makers)

    def shape(self):
        shape = self.rng.choices(self.sides, k=self.any(1, 1, 2, 2, 2, 2, 2, 3, 3, 4))
        while math.prod(shape) > self.largest:
            shape[shape.index(max(shape))] //= 2
        return tuple(shape)

    def visible(self):
        return [x for block, x in self.known if self.is_open(block)]

    def note(self, x):
        self.known.append((self.blocks[-1], x))
        return x

    def value(self, shape, element, axes=None):
        shape = tuple(shape)
        similar = [x for x in self.visible() if shape in (x.shape, x.shape[::-1])]
        if similar and self.chance(0.35):
            x = self.rng.choice(similar)
            if x.shape != shape or (len(shape) == 2 and shape == shape[::-1] and self.chance(0.3)):
                x = self.transpose(x, range(len(shape))[::-1])
            return self.cast(x, element)
        if element == "i1":
            x = self.value(shape, self.any(*ELEMENTS))
            return self.any(self.cast(x, "i1"), lambda: self.spread(self.condition(shape), shape))
        if self.budget <= 0 or element.startswith("f8") or self.chance(0.15):
            return self.note(self.leaf(shape, element, axes))
        self.budget -= 1
        while True:
            make = self.rng.choices([*self.makers], [*self.makers.values()])[0]
            if x := make(shape, element):
                return self.note(x)

    def leaf(self, shape, element, axes):
        if self.chance(0.8):
            return self.load(shape, element, axes)
        return self.any(
            lambda: self.constant(self.any(0, 1, -1, 2), shape, element),
            lambda: self.spread(self.cast(self.index(shape, 2), element), shape),
        )

    def combine(self, x, y):
        if x.element in PRECISION:
            limit = min(exact_up_to(x.element), 2**22)
            return self.any(
                lambda: self.add(self.tame(x, limit), self.tame(y, limit)),
                lambda: self.arith(
                    "subf", self.tame(x, limit), self.tame(y), min(x.bound, limit) + 3
                ),
                lambda: self.times(self.tame(x, limit // 4), self.tame(y)),
                lambda: self.arith(self.any("maxnumf", "minnumf", "maximumf", "minimumf"), x, y),
            )
        bits = width(x.element)
        shift = "arith." + self.any("shli", "shrsi", "shrui")
        division = self.any("divsi", "remsi", "divui", "remui")
        return self.any(
            *[lambda: self.arith(self.any(*INTEGER_OPS), x, y)] * 4,
            lambda: self.op(shift, [x, self.arith("andi", y, bits - 1)], *x.type),
            lambda: self.select(self.compare("ult", y, bits), self.op(shift, [x, y], *x.type), 0),
            lambda: self.arith(
                division,
                x,
                self.any(3, 8, 7, -4, lambda: self.arith("ori", self.arith("andi", y, -3), 1)),
            ),
            lambda: self.cast(self.compare(self.any(*INTEGER_PREDICATES), x, y), x.element),
        )

    def arithmetic(self, shape, element):
        x = self.value(shape, element)
        if self.chance(0.15):
            name = self.any("arith.negf", "math.absf") if element in PRECISION else "math.absi"
            return self.op(name, [x], *x.type)
        return self.combine(x, self.value(shape, element))

    def converted(self, shape, element):
        x = self.value(shape, self.any(*ELEMENTS, "i1", "f8E4M3FN", "f8E5M2"))
        if element in PRECISION and self.chance(0.2):
            x = self.cast(x, self.any("f8E4M3FN", "f8E5M2", "bf16"))
        if not {x.element, element} & PRECISION.keys() and width(x.element) < width(element):
            return self.op(self.any("arith.extsi", "arith.extui"), [x], shape, element)
        return self.cast(x, element)

    def chosen(self, shape, element):
        return self.select(*(self.value(shape, e) for e in ("i1", element, element)))

    def across_any(self, name, x, axis):
        is_float = x.element in PRECISION

        def first_greatest(a, i, b, j):
            ties = self.arith("andi", self.compare("eq", a, b), self.compare("slt", i, j))
            wins = self.arith("ori", self.compare("sgt", a, b), ties)
            return [self.select(wins, a, b), self.select(wins, i, j)]

        def compose(a, b, c, d):
            return [self.times(a, c), self.add(self.times(b, c), d)]

        if self.chance(0.5):
            return self.total(name, x, axis)
        if self.chance(0.25):
            positions = self.spread(
                self.along(self.range(x.shape[axis]), axis, len(x.shape)), x.shape
            )
            return self.cast(self.across(name, [x, positions], axis, first_greatest)[1], x.element)
        if name == "scan" and not is_float and self.chance(0.5):
            return self.across(name, [self.arith("ori", x, 1), x], axis, compose)[1]
        kind = self.any("maxnumf", "minimumf") if is_float else self.any(*INTEGER_OPS[2:])
        return self.across(name, [x], axis, lambda a, b: [self.arith(kind, a, b)])[0]

    def reduced(self, shape, element):
        axis = self.rng.randint(0, len(shape))
        side = min(self.any(*self.sides), max(self.largest // math.prod(shape), 1))
        if len(shape) < 4:
            x = self.value((*shape[:axis], side, *shape[axis:]), element)
            return self.across_any("reduce", x, axis)

    def scanned(self, shape, element):
        if shape:
            return self.across_any(
                "scan", self.value(shape, element), self.rng.randrange(len(shape))
            )

    def factor(self, shape, element, axes):
        if self.chance(0.15):
            order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
            flipped = [[each[dim] for dim in order] for each in (shape, axes)]
            return self.transpose(
                self.note(self.load(tuple(flipped[0]), element, flipped[1])), order
            )
        if self.chance(0.15) and (
            same := [x for x in self.visible() if x.type == (shape, element)]
        ):
            return self.tame(self.any(*same))
        if self.chance(0.8):
            return self.note(self.load(shape, element, axes))
        return self.tame(self.value(shape, element, axes))

    def product(self, shape, element, total=None, depth=None):
        if len(shape) < 2 or element not in FACTORS:
            return None
        *batch, m, n = shape
        factor = self.any(*FACTORS[element])
        k = depth or self.any(16, 32, 64, *self.sides)
        k = max(min(k, 64, 2 * self.largest // (math.prod(batch) * max(m, n))), 1)
        k = min(k, 16) if factor == "f32" else k
        a = self.factor((*batch, m, k), factor, [*[1] * len(batch), 0, ITERATION])
        b = self.factor((*batch, k, n), factor, [*[1] * len(batch), ITERATION, 1])
        if not total:
            total = self.any(self.constant(0, shape, element), lambda: self.value(shape, element))
            total = self.tame(total, 500)
        return self.dot(a, b, total)

    def moved(self, shape, element):
        size, rank = math.prod(shape), len(shape)
        if rank > 1 and self.chance(0.5):
            order = self.rng.sample(range(rank), rank)
            return self.transpose(
                self.value([shape[order.index(d)] for d in range(rank)], element), order
            )
        if rank > 1 and shape[-1] == 2:
            return self.op(
                "tt.join", [self.value(shape[:-1], element) for _ in "ab"], shape, element
            )
        if 0 < rank < 3 and size < self.largest and self.chance(0.3):
            x = self.value((*shape, 2), element)
            return self.any(
                *self.append("tt.split", [x], [self.fresh(shape, element, x.bound) for _ in "ab"])
            )
        if shape:
            rows = math.gcd(size, self.any(*self.sides))
            source = self.any((size,), (rows, size // rows), (size // rows, rows))
            return self.op("tt.reshape", [self.value(source, element)], shape, element)

    def broadcast(self, shape, element):
        if shape:
            axis = self.rng.randrange(len(shape))
            x = self.value(replaced(shape, axis), element)
            return self.spread(self.expand(x, axis) if x.shape else x, shape)

    def looked_up(self, shape, element):
        if not shape:
            return None
        if len(shape) == 1 and element == "i32" and self.chance(0.5):
            bins = self.arith(
                "andi", self.value([min(self.any(*self.sides), self.largest)], "i32"), shape[0] - 1
            )
            return self.op("tt.histogram", [bins], shape, element)
        axis = self.rng.randrange(len(shape))
        x = self.value(replaced(shape, axis, self.any(shape[axis], min(shape[axis], 4))), element)
        at = self.arith("andi", self.value(shape, "i32"), x.shape[axis] - 1)
        return self.op("tt.gather", [x, at], shape, element, f"axis = {axis} : i32", x.bound)

    def exchanged(self, shape, element):
        if element in ("i32", "i64", "f32"):
            return self.atomic(self.value(shape, element), is_private=True)

    def effect(self):
        if self.tiles and self.chance(0.3):
            return self.overwrite(self.value)
        x = self.any(lambda: self.value(self.shape(), self.any(*ELEMENTS)), *self.visible()[-4:])
        if x.element in ATOMIC and self.chance(0.3):
            self.atomic(x)
        else:
            self.rng.choice([self.store, self.store_for_later])(x)

    def perhaps(self, work):
        condition = self.condition(())
        with self.region() as taken:
            work()
            self.append("scf.yield", [])
        with self.region() as skipped:
            self.append("scf.yield", [])
        self.append("scf.if", [condition], [], "", [taken, skipped])

    def either(self, *makers):
        condition = self.any(lambda: self.condition(()), lambda: self.value((), "i1"))
        regions, bound = [], 3
        for make in makers:
            with self.region() as block:
                if self.chance(0.2):
                    self.effect()
                x = make()
                self.append("scf.yield", [x])
            regions, bound = [*regions, block], max(bound, x.bound)
        return self.append("scf.if", [condition], [self.like(x, bound)], "", regions)[0]

    def branched(self, shape, element):
        return self.either(*[lambda: self.value(shape, element)] * 2)

    def limits(self, side):
        steps = self.scalar("steps", [2, 3, 4, 5, 7], [0, 1, -1])
        if self.chance(self.indirection):
            start, length = self.sequence(ITERATION, side)
            return self.any((0, length, side), lambda: (start, self.add(start, length), side))
        return self.mostly(
            lambda: self.any(
                (0, steps, 1), (0, self.extent(ITERATION, side), side), (0, self.any(2, 4, 6), 1)
            ),
            (1, steps, 1),
            lambda: (self.ids[0], self.add(self.ids[0], 3), 1),
            lambda: (0, self.times(self.add(self.ids[0], 1), side), side),
            lambda: (self.any(-side, 8), self.extent(ITERATION, side), side),
            lambda: (0, self.arith("andi", self.load((), "i32"), 3), 1),
        )

    def loop(self, side, fill_body):
        """Gives what the body carries, in the order of its calls of `carry`."""
        *ends, step = self.limits(side)
        first, end = (self.matched(x)[0] for x in ends)
        loop = Loop(len(self.blocks), self.fresh((), "i32"), step, end)
        is_while = self.mostly(False, False, True)
        self.loops.append(loop)
        with self.region(loop.index) as body:
            fill_body()
            yielded = []
            # Making one value may carry another.
            for _, _, make_next in loop.carried:
                yielded.append(make_next())
            self.append("scf.yield", [self.add(loop.index, step), *yielded][not is_while :])
        self.loops.pop()
        firsts = [entry[0] for entry in loop.carried]
        body.arguments += [entry[1] for entry in loop.carried]
        results = [self.like(x) for x in body.arguments]
        if is_while:
            with self.region(*map(self.like, body.arguments)) as test:
                self.append(
                    "scf.condition", [self.compare("slt", test.arguments[0], end), *test.arguments]
                )
            return self.append("scf.while", [first, *firsts], results, "", [test, body])[1:]
        hints = [f"tt.num_stages = {self.any(1, 2, 3)} : i32", "tt.loop_unroll_factor = 2 : i32"]
        attributes = self.any("", "", "", *hints, *["tt.warp_specialize"] * 3)
        return self.append(
            "scf.for", [first, end, self.constant(step), *firsts], results[1:], attributes, [body]
        )

    def recur(self, shape, element):
        """Carries a sum, or any function of the last iteration's value."""
        if element in ("f32", "f64", "i32", "i64") and self.chance(0.6):
            bound, step = 2**20, lambda x: self.add(x, self.tame(self.value(*x.type), 2**14))
        else:
            bound, step = 3, lambda x: self.tame(self.combine(x, self.value(*x.type)))
        return self.note(self.carry(lambda: self.tame(self.value(shape, element)), step, bound))

    def with_company(self, side, fill_body):
        """A loop that may also carry, store or update something else."""
        extra = []

        def fill():
            fill_body()
            if self.chance(0.25):
                extra.append(len(self.loops[-1].carried))
                shapes = [x.shape[:1] for x in self.visible()] + [
                    x.shape[-1:] for x in self.visible()
                ]
                self.recur(self.any(self.shape, *shapes), self.any("f32", *ELEMENTS))
            if self.chance(0.2):
                self.any(self.effect, self.effect, lambda: self.perhaps(self.effect))
            elif self.chance(0.1):
                self.overwrite(self.value)

        results = self.loop(side, fill)
        for number in extra:
            self.store(self.note(results[number]))
        return results

    def looped(self, shape, element):
        if len(self.loops) < 2:
            return self.with_company(self.any(16, *shape), lambda: self.recur(shape, element))[0]

    def zeros(self, shape, element):
        return self.mostly(
            lambda: self.constant(0, shape, element), lambda: self.tame(self.value(shape, element))
        )

    def matmul(self, shape):
        element, depth = (
            self.any("f32", "f32", "f32", "f32", "i32", "f16"),
            self.any(16, 32, 32, 64),
        )

        def product(total):
            return self.product(shape, element, total, depth)

        def step(total):
            total = self.mostly(total, lambda: self.times(total, -1), lambda: self.note(total))
            return self.mostly(
                lambda: product(total),
                lambda: product(product(total)),
                lambda: self.note(product(total)),
                lambda: self.add(total, product(None)),
                lambda: self.either(lambda: product(total), lambda: total),
            )

        def fill():
            for _ in range(count):
                self.accumulate(lambda: self.zeros(shape, element), step)

        count = self.mostly(1, 2)
        totals = [x for x in self.with_company(depth, fill) if x.bound == SUM_BOUND][:count]
        return totals[0] if count == 1 else self.add(*totals)

    def accumulate(self, make_first, step):
        """Unlike `carry`, makes the next value at once."""
        made = []
        made.append(step(self.carry(make_first, lambda _: made[0], SUM_BOUND)))

    def attention(self, shape):
        """Its form, with weights that stay integers."""
        (m, d), n, element = shape, self.any(16, 32, 64), self.any("f16", "bf16")
        queries = self.load(shape, element, [0, ITERATION])

        def rows(x, shape):
            return self.spread(self.expand(x, 1), shape)

        def fill():
            total = self.carry(lambda: self.zeros(shape, "f32"), lambda _: next_total, 2**14)
            peak = self.carry(lambda: self.constant(-99, [m], "f32"), lambda _: next_peak, 2**10)
            keys = self.factor((d, n), element, [1, ITERATION])
            scores = self.dot(queries, keys, self.constant(0, (m, n), "f32"))
            if self.chance(0.4):
                # Causal, or up to a length for each row. Either may hide a whole row.
                ends = self.any(
                    lambda: self.add(self.add(self.range(m), self.start(0, m)), self.any(1, -5)),
                    lambda: self.one_of(self.range(m), [0, 0, 9, n, 3 * n], [-1]),
                )
                places = self.expand(self.add(self.start(ITERATION, n), self.range(n)), 0)
                ends = rows(ends, (m, n))
                shown = self.compare("slt", places, ends)
                if self.chance(0.4):
                    window = self.any(n, 4 * n, self.shift)
                    near = self.compare("sle", self.arith("subi", ends, places), window)
                    shown = self.arith(self.any("andi", "ori"), shown, near)
                scores = self.select(shown, scores, -999)
            highest = self.across("reduce", [scores], 1, lambda a, b: [self.arith("maxnumf", a, b)])
            next_peak = self.arith("maxnumf", peak, highest[0])
            weights = self.cast(
                self.tame(self.arith("subf", scores, rows(next_peak, (m, n)))), element
            )
            scale = self.select(
                self.compare("sgt", next_peak, peak), self.constant(-1, [m], "f32"), 1
            )
            values = self.factor((n, d), element, [ITERATION, 1])
            next_total = self.dot(weights, values, self.times(total, rows(scale, shape)))

        total, peak, *_ = self.with_company(n, fill)
        return self.add(total, rows(peak, shape))

    def multiply_and_store(self):
        if self.warps == 8 and self.chance(0.1):
            self.largest = self.any(16384, 32768)
        # Only such tiles get clusters.
        if self.warps == 4 and self.chance(0.2):
            self.largest = 16384
        m = self.mostly(128 if self.warps == 8 else 64, 16, 32, 64, 128)
        n = min(self.any(16, 32, 32, 64, 128), max(self.largest // m, 8))
        m, n = (self.largest // 128, 128) if self.largest > 8192 else (m, n)
        self.largest, self.sides = min(self.largest, 8192), [m, n, 32]
        x = self.note(self.attention((m, n)) if self.chance(0.2) else self.matmul((m, n)))
        x = self.mostly(x, lambda: self.combine(x, self.value(*x.type)))
        self.store(self.cast(x, self.any(x.element, "f16", "bf16")))

    def finish(self, target):
        self.append("tt.return", [])
        settings = {
            "warps": self.warps,
            "stages": self.any(1, 2, 3, 3, 4, 5),
            "aligned": self.aligned,
        }
        return Case(True, self.blocks[0], self.common_settings(target) | settings)

    def launch(self, oddness):
        arguments = {name: draw(oddness) for name, draw in self.draws.items()}
        overlaps = self.chance(oddness + 0.05) and self.share_arrays(arguments)
        # Programs that touch the same elements would mostly race.
        is_alone = (overlaps or self.overwrites) and self.chance(0.9 - oddness)
        grid = [1 if is_alone else self.rng.randint(1, extent) for extent in GRID]
        return {"grid": grid, "arguments": arguments}

    def share_arrays(self, arguments):
        """Makes some that are written the same as others, or overlap them. Tells if any were."""
        pointers = [
            x
            for x in self.blocks[0].arguments
            if x.element.startswith("!") and not arguments[x.name][0].startswith("table")
        ]
        written = [x for x in pointers if not arguments[x.name][0].lstrip("in").isdigit()]
        pairs = [(x, y) for x in written for y in pointers if x != y and x.element == y.element]
        for x, y in self.rng.sample(pairs, min(len(pairs), self.any(1, 1, 2, 4))):
            gap = self.any(0, 0, 16, -16, 128, 2048) + self.any(0, 1) * (x.name not in self.aligned)
            arguments[x.name] = [arguments[y.name][0], gap]
        return bool(pairs)


def generate(rng, target):
    """A kernel with no launches yet, and a function that draws one."""
    multiplies = rng.random() < (0.65 if target == "sm_90a" else 0.3)
    b = KernelBuilder(rng, multiplies)
    if b.chance(0.15):
        b.effect()
    if not multiplies:
        b.store(b.value(b.shape(), b.any(*ELEMENTS)))
    elif b.chance(0.15):
        b.any(lambda: b.loop(1, b.multiply_and_store), lambda: b.perhaps(b.multiply_and_store))
    else:
        b.multiply_and_store()
    if b.chance(0.25):
        b.effect()
    return b.finish(target), b.launch
