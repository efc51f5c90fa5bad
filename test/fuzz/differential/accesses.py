"""Random parameters, addresses and masks, on both sides of what the fast paths need."""

import itertools
import math
from contextlib import contextmanager
from dataclasses import dataclass, field

from .building import array, replaced
from .ir import PRECISION, Value, width
from .tiles import INTEGER_PREDICATES, TileBuilder

GRID = (5, 2)
# What moves a tile along one of its dimensions: an axis of the grid, or the innermost loop.
ITERATION = 2
# The lengths of chains whose steps share their operands.
CHAINS = (3, 8, 32)
ATOMIC = ("i32", "i64", "f32", "f16")


@dataclass
class Tile:
    block: object
    base: Value
    shape: tuple
    axes: list
    starts: list
    strides: list


@dataclass
class Loop:
    depth: int
    index: Value
    step: int
    end: Value
    # Triples of the first value, the value in an iteration, and a function that makes the next.
    carried: list = field(default_factory=list)


class AccessBuilder(TileBuilder):
    def __init__(self, rng):
        super().__init__(rng)
        self.loops = []
        # For each parameter, a function that draws an argument.
        self.draws = {}
        self.aligned = []
        self.by_role = {}
        self.scratch = []
        # How often an offset or a bound is loaded, as for sequences, pages and experts.
        self.indirection = self.any(0, 0, 0, 0.25, 0.5)
        # The strided tiles that have been read, and whether some store is aimed at one.
        self.tiles = []
        self.overwrites = False
        self.ids = [
            self.op("tt.get_program_id", [], (), "i32", f"axis = {axis} : i32") for axis in (0, 1)
        ]

    def parameter(self, element, draw, aligned):
        value = self.fresh((), element)
        self.blocks[0].arguments.append(value)
        self.draws[value.name] = draw
        self.aligned += [value.name] * aligned
        return value

    def scalar(self, role, usual, odd):
        """Accesses often share one, as a matmul's share M."""
        if role not in self.by_role or self.chance(0.15):
            aligned = self.chance(0.7) and any(number % 16 == 0 for number in usual)
            usual, odd = ([n for n in ns if n % 16 == 0 or not aligned] for ns in (usual, odd))

            def draw(oddness):
                return self.rng.choice(odd if odd and self.chance(oddness) else usual)

            self.by_role[role] = self.parameter("i32", draw, aligned)
        return self.by_role[role]

    def pointer(self, element, kind, aligned=None, alias=None):
        """Its argument is an array's name and an offset. Arrays named `out` start as poison."""
        aligned = aligned or self.mostly(True, False)
        name = alias or f"{kind}{len(self.draws)}"

        def draw(oddness):
            return [name, self.any(1, 2, 8) if not aligned and self.chance(0.5) else 0]

        return self.parameter(f"!tt.ptr<{element}>", draw, aligned)

    def looked_up_in(self, draw_table, at, mask=None):
        """Loads from a table of integers that each launch draws, and that repeats without end."""
        name, element = f"table{len(self.draws)}", self.any("i32", "i32", "i64")
        base = self.parameter(
            f"!tt.ptr<{element}>", lambda oddness: [name, 0, draw_table(oddness)], True
        )
        return [self.cast(self.read(self.advance(base, x), element, mask), "i32") for x in at]

    def one_of(self, at, usual, odd, mask=None):
        def draw(oddness):
            return [self.rng.choice(odd if self.chance(oddness) else usual) for _ in range(11)]

        return self.looked_up_in(draw, [at], mask)[0]

    def sequence(self, axis, side):
        """The start and the length of the program's own sequence, from a table of starts."""

        def draw(oddness):
            lengths = [2 * side, 3 * side, side + 8, 3 * side - 3, side - 1, 1, 0]
            return [*itertools.accumulate(self.rng.choices(lengths, k=GRID[0] + 1))]

        if (role := ("sequence", axis, side)) not in self.by_role:
            with self.at_depth(1):
                own = self.any(*self.ids)
                start, end = self.looked_up_in(draw, [own, self.add(own, 1)])
                self.by_role[role] = start, self.arith("subi", end, start)
        return self.by_role[role]

    def shift(self):
        return self.scalar(
            "shift", [0, 16, 32, 8], [-16, 5, -3, 1, 2**31 - 16, 2**31 - 5, -(2**31)]
        )

    def extent(self, axis, side):
        if ("sequence", axis, side) in self.by_role or self.chance(self.indirection / 2):
            return self.sequence(axis, side)[1]
        usual = [2 * side, 3 * side, 5 * side, 2 * side + 16, side + 8, 3 * side - 3]
        return self.scalar(("extent", axis, side), usual, [0, 1, 16, side - 1, -16, -5])

    def stride(self):
        return self.scalar("stride", [128, 256, 208, 72], [-64, 0, 131, 1, 16])

    @contextmanager
    def at_depth(self, depth):
        """Ops go ahead of the open region there, which joins its block only once it is whole."""
        blocks, loops = self.blocks, self.loops
        self.blocks, self.loops = blocks[:depth], [loop for loop in loops if loop.depth < depth]
        yield
        self.blocks, self.loops = blocks, loops

    def is_open(self, block):
        return any(block is other for other in self.blocks)

    def carry(self, make_first, make_next, bound=None):
        with self.at_depth(self.loops[-1].depth):
            first = make_first()
        value = self.like(first, bound)
        self.loops[-1].carried.append((first, value, lambda: make_next(value)))
        return value

    def start(self, axis, side):
        """Where a tile begins in one dimension."""
        if axis == ITERATION and self.loops:
            loop = self.mostly(self.loops[-1], *self.loops)
            step = self.mostly(side, -8, 2 * side, 3)
            if self.chance(0.2):
                return self.carry(lambda: self.constant(0), lambda at: self.add(at, step))
            usual = loop.index if loop.step > 1 else self.times(loop.index, step)
        else:
            usual = self.constant(0) if axis == ITERATION else self.times(self.ids[axis], side)
        if self.chance(self.indirection / 2):
            # The number of a page or of a block, for each tile.
            number = self.arith("divsi", usual, side)
            return self.times(self.one_of(number, range(6), [-1, 9]), side)
        a, b = self.ids
        return self.mostly(
            usual,
            lambda: self.constant(self.any(0, side, 3)),
            lambda: self.add(usual, self.any(self.shift, -8, side)),
            lambda: self.arith("subi", 4 * side, usual),
            lambda: self.arith(self.any("minsi", "maxsi"), usual, self.shift()),
            lambda: self.times(self.arith("remsi", self.add(a, self.times(b, 3)), 4), side),
            lambda: self.times(self.arith("divsi", self.add(a, b), 2), side),
            lambda: self.times(a, self.shift()),
            lambda: self.arith("andi", self.load((), "i32"), self.any(48, 63)),
        )

    def index(self, shape, depth):
        """Any arithmetic on positions, which keeps or breaks runs of them."""
        if not shape:
            return self.start(self.any(0, 1, ITERATION), 16)
        if depth == 0:
            axis = self.any(len(shape) - 1, self.rng.randrange(len(shape)))
            return self.along(self.range(shape[axis]), axis, len(shape))
        x = self.index(shape, depth - 1)
        if self.chance(0.03):
            return self.long_index(x)
        scalar = self.any(self.shift, self.shift, 16, 3, 64, -32, lambda: self.index((), 0))
        return self.any(
            lambda: self.add(x, scalar),
            lambda: self.add(scalar, x),
            lambda: self.arith("subi", *self.rng.sample([x, scalar], 2)),
            lambda: self.add(x, self.times(self.index(shape, 0), self.any(self.stride, 32, 1))),
            lambda: self.times(x, self.any(2, 4, 7, -1)),
            lambda: self.arith(self.any("remsi", "divsi", "remui"), x, self.divisor()),
            lambda: self.arith(self.any("andi", "ori", "xori", "minsi", "maxsi"), x, scalar),
            lambda: self.arith(self.any("shli", "shrsi"), x, self.any(1, 2, 4)),
            lambda: self.cast(x, "i64"),
            lambda: self.cast(self.cast(x, self.any("i8", "i16", "i32")), "i32"),
            lambda: self.select(self.condition(shape), x, self.index(shape, depth - 1)),
        )

    def long_index(self, x):
        """Each step uses the last one twice, so an analysis that walks it as a tree never ends."""
        steps = [
            lambda x: self.arith("subi", self.add(x, x), x),
            lambda x: self.add(self.times(self.arith("remsi", x, 4), 8), self.arith("divsi", x, 4)),
            lambda x: self.arith("maxsi", x, self.arith("subi", x, 1)),
            lambda x: self.select(self.compare("slt", x, 40), x, self.arith("andi", x, 63)),
        ]
        steps = self.rng.sample(steps, self.any(1, 1, 2))
        for _ in range(self.any(*CHAINS)):
            x = self.rng.choice(steps)(x)
        return x

    def long_mask(self, mask):
        at, name = self.spread(self.index(mask.shape, 0), mask.shape), self.any("andi", "ori")
        for step in range(self.any(*CHAINS)):
            narrower = self.arith("andi", mask, self.compare("ne", at, 7 * step))
            mask = self.arith(name, narrower, self.arith("andi", mask, self.compare("slt", at, 99)))
        return mask

    def divisor(self):
        return self.any(8, 4, 24, lambda: self.scalar("divisor", [48, 32, 7, 16], [1, -16, -3]))

    def condition(self, shape):
        sides = [self.index(shape, self.any(0, 1)), self.any(self.shift, 8, 17, self.index((), 0))]
        predicate = self.any("slt", "slt", *INTEGER_PREDICATES)
        return self.compare(predicate, *sides[:: self.any(1, 1, 1, -1)])

    def bounds(self, axis, side, start, at):
        """A mask for one dimension, or none."""
        is_loops_own = axis == ITERATION and self.loops and self.loops[-1].step > 1
        end = self.loops[-1].end if is_loops_own else self.extent(axis, side)
        return self.mostly(
            lambda: self.any(
                None,
                lambda: self.compare("slt", at(), end),
                lambda: self.compare("slt", at(), end),
                lambda: self.compare("sle", at(), self.arith("subi", end, 1)),
                lambda: self.compare("slt", self.range(side), self.arith("subi", end, start)),
            ),
            lambda: self.compare(self.any("sle", "ult", "sgt", "sge", "ne"), at(), end),
            lambda: self.arith(
                "andi", self.compare("sge", at(), 0), self.compare("slt", at(), end)
            ),
            lambda: self.compare("sgt", end, at()),
            lambda: self.compare("slt", self.add(at(), self.shift()), end),
        )

    def all_of(self, masks, shape):
        masks = [mask for mask in masks if mask]
        while len(masks) > 1:
            masks.append(self.arith("andi", masks.pop(), masks.pop()))
        mask = self.spread(masks[0], shape) if masks else None
        return self.long_mask(mask) if mask and shape and self.chance(0.02) else mask

    def gathered(self, at, mask):
        """Rows that are listed one by one, or that lie in pages."""
        if self.chance(0.5):
            return self.one_of(at, range(200), [-3], mask)
        page = self.any(4, 16, 16, 64)
        number = self.one_of(self.arith("divsi", at, page), range(8), [-1], mask)
        return self.add(self.times(number, page), self.arith("remsi", at, page))

    def clamped(self, at, end):
        return self.any(
            lambda: self.select(self.compare("slt", at, end), at, 0),
            lambda: self.arith("minsi", at, self.arith("subi", end, 1)),
        )

    def source(self, base, shape, axes, starts, strides):
        """A strided block to read, perhaps of one sequence or of one expert's weights."""
        origin, dim = base, next((d for d, stride in enumerate(strides) if stride != 1), 0)
        if self.chance(self.indirection):
            first = self.sequence(axes[dim], shape[dim])[0]
            if self.chance(0.5):
                starts = [*replaced(starts, dim, self.add(starts[dim], first))]
            else:
                base = self.advance(
                    base, self.times(self.cast(first, self.any("i32", "i64")), strides[dim])
                )
        elif self.chance(self.indirection):
            expert = self.cast(self.one_of(self.ids[0], range(4), [-1]), self.any("i32", "i64"))
            base = self.advance(base, self.times(expert, self.any(16384, 4104)))
        if origin.name in self.draws:
            self.tiles.append(Tile(self.blocks[-1], origin, shape, axes, starts, strides))
        return self.block(base, shape, axes, starts, strides, True)

    def block(self, base, shape, axes, starts, strides, wraps=False):
        """The pointers of a strided block, and its masks."""
        offsets, masks = [], []
        is_wide = self.mostly(False, True)
        for dim, (side, axis, start, stride) in enumerate(
            zip(shape, axes, starts, strides, strict=True)
        ):
            at = self.add(start, self.range(side))
            mask = self.bounds(axis, side, start, lambda at=at: at)
            if wraps and axis != ITERATION and self.chance(0.15):
                at, mask = self.arith("remsi", at, self.extent(axis, side)), None
            elif wraps and axis != ITERATION and self.chance(0.1):
                at, mask = self.clamped(at, self.extent(axis, side)), None
            elif wraps and stride != 1 and self.chance(self.indirection / 3):
                at = self.gathered(at, mask)
            at = self.along(self.cast(at, "i64") if is_wide else at, dim, len(shape))
            offsets.append(at if stride == 1 else self.times(at, stride))
            masks.append(mask and self.along(mask, dim, len(shape)))
        if self.chance(self.oddness / 2):
            # The base takes back what an offset adds, unless that wraps.
            far = self.scalar("far", [2**30, 2**31 - 2**17, 2**31 - 4096], [2**31 - 64, -(2**31)])
            base = self.advance(base, self.times(self.cast(far, "i64"), -1))
            offsets.append(self.add(offsets.pop(), far))
        while len(offsets) > 1 and self.chance(0.5):
            offsets.append(self.add(offsets.pop(), offsets.pop()))
        for offset in offsets:
            base = self.advance(base, offset)
        return base, masks

    def strides(self, rank):
        strides = [self.any(self.stride, self.stride, 128) for _ in range(rank - 1)]
        strides.append(self.mostly(1, 1, 2, self.stride))
        return strides[::-1] if self.chance(0.3) else strides

    def addresses(self, element, shape, axes):
        """Pointers and masks for reading. Several programs or elements may have one address."""
        base = self.pointer(element, "in")
        base = self.mostly(
            base,
            lambda: self.advance(base, self.shift()),
            lambda: self.select(self.condition(()), base, self.pointer(element, "in")),
            lambda: self.advance(base, self.times(self.ids[1], self.any(4096, self.stride))),
            lambda: self.advance(base, self.times(self.start(ITERATION, 1), self.stride())),
        )
        if not shape or self.chance(self.oddness):
            for _ in range(self.any(1, 2)):
                base = self.advance(base, self.index(shape, self.any(1, 2, 3)))
            if shape and self.chance(0.2):
                rows = self.arith("andi", self.load(shape[:1], "i32"), 63)
                base = self.advance(
                    base, self.times(self.along(rows, 0, len(shape)), self.stride())
                )
            return self.spread(base, shape), [
                self.condition(shape) for _ in range(self.any(0, 1, 2))
            ]
        starts = [self.start(axis, side) for axis, side in zip(axes, shape, strict=True)]
        pointers, masks = self.source(base, shape, axes, starts, self.strides(len(shape)))
        return pointers, [*masks, self.mostly(None, None, lambda: self.condition(shape))]

    def advancing(self, element, shape, axes):
        """A tile of pointers that the loop carries."""
        strides, dim = self.strides(len(shape)), axes.index(ITERATION)
        masks = []

        def first():
            starts = [self.start(*pair) for pair in zip(axes, shape, strict=True)]
            starts[dim] = self.constant(0)
            pointers, made = self.source(self.pointer(element, "in"), shape, axes, starts, strides)
            masks.extend(made)
            return pointers

        pointers = self.carry(
            first, lambda p: self.advance(p, self.times(strides[dim], shape[dim]))
        )
        start = self.start(ITERATION, shape[dim])
        mask = self.bounds(
            ITERATION, shape[dim], start, lambda: self.add(start, self.range(shape[dim]))
        )
        masks[dim] = mask and self.along(mask, dim, len(shape))
        return pointers, masks

    def descriptor(self, base, shape, element, axes, stride):
        extents = [self.extent(*pair) for pair in zip(axes, shape, strict=True)]
        extents = [self.any(end, lambda end=end: self.arith("maxsi", end, 1)) for end in extents]
        strides = [self.constant(number, (), "i64") for number in (stride, 1)]
        kind = f"!tt.tensordesc<tensor<{shape[0]}x{shape[1]}x{element}>>"
        return self.op("tt.make_tensor_descriptor", [base, *extents, *strides], (), kind)

    def suits_descriptor(self, shape, element):
        return len(shape) == 2 and shape[1] * width(element) >= 128 and self.chance(0.15)

    def private(self, base, shape, size):
        """Each element of the program's own `size`, or of its first part, in some order."""
        program = self.add(self.times(self.ids[1], GRID[0]), self.ids[0])
        base = self.advance(base, self.times(program, size))
        stride = 1
        for dim in self.rng.sample(range(len(shape)), len(shape)):
            at = self.range(shape[dim])
            at = self.mostly(at, lambda at=at, last=shape[dim] - 1: self.arith("subi", last, at))
            base = self.advance(base, self.times(self.along(at, dim, len(shape)), stride))
            stride *= shape[dim]
        return base

    def load(self, shape, element, axes=None):
        if element == "i1":
            return self.cast(self.load(shape, "i8", axes), "i1")
        axes = axes or self.rng.choices([0, 1, ITERATION, ITERATION], k=len(shape))
        stored = [s for s in self.scratch if s[0] == element and s[1] >= math.prod(shape)]
        if stored and self.chance(0.6):
            _, size, base = self.rng.choice(stored)
            pointers, masks = self.private(base, shape, size), []
        elif self.suits_descriptor(shape, element):
            made = self.descriptor(self.pointer(element, "in", True), shape, element, axes, 208)
            starts = [self.start(*pair) for pair in zip(axes, shape, strict=True)]
            return self.op("tt.descriptor_load", [made, *starts], shape, element, bound=3)
        elif self.loops and ITERATION in axes and self.chance(0.35):
            pointers, masks = self.advancing(element, shape, list(axes))
        else:
            pointers, masks = self.addresses(element, shape, axes)
        if len(shape) > 1 and self.chance(self.indirection / 4):
            # Each row has a length of its own, and some have none.
            lengths = self.one_of(self.range(shape[0]), [0, 0, 3, shape[-1]], [-1])
            columns = self.along(self.range(shape[-1]), len(shape) - 1, len(shape))
            masks = [*masks, self.compare("slt", columns, self.along(lengths, 0, len(shape)))]
        return self.read(pointers, element, self.all_of(masks, shape))

    def read(self, pointers, element, mask):
        operands, shape = [pointers], pointers.shape
        if mask:
            operands += [mask, self.constant(self.mostly(0, 1, -2), shape, element)]
            operands = operands[: self.any(2, 3, 3)]
        sizes = array([int(len(operands) > count) for count in range(3)], "i32")
        hint = self.mostly("", "", ", evict = 2 : i32", ", cache = 3 : i32", ", isVolatile = true")
        return self.op(
            "tt.load", operands, shape, element, f"operandSegmentSizes = {sizes}{hint}", 3
        )

    def write(self, pointers, x, masks=(), updates=False):
        mask = self.all_of(masks, x.shape)
        if updates:
            attributes = f"operandSegmentSizes = {array([1, int(bool(mask)), 0], 'i32')}"
            old = self.op("tt.load", [pointers, *[mask] * bool(mask)], *x.type, attributes, 100)
            x = self.add(old, self.tame(x, 100))
        self.append("tt.store", [pointers, x, *[mask] * bool(mask)])

    def store(self, x):
        x = self.cast(x, "i8") if x.element == "i1" else x
        described = self.suits_descriptor(*x.type)
        updates = not x.element.startswith("f8") and self.chance(0.12)
        base = self.pointer(x.element, "inout" if updates else "out", aligned=described)
        if self.loops and self.chance(0.5):
            iteration = self.arith(
                "andi", self.arith("divsi", self.loops[-1].index, self.loops[-1].step), 1
            )
            base = self.advance(base, self.times(iteration, 1 << 17))
        if len(x.shape) != 2 or (self.chance(0.25) and not described):
            masks = [self.mostly(None, lambda: self.condition(x.shape))]
            return self.write(self.private(base, x.shape, math.prod(x.shape)), x, masks, updates)
        starts = [self.times(*pair) for pair in zip(self.ids, x.shape, strict=True)]
        is_flipped = not described and self.mostly(False, True)
        row = max(16, GRID[not is_flipped] * x.shape[not is_flipped])
        if described:
            made = self.descriptor(base, *x.type, (0, 1), row)
            return self.append("tt.descriptor_store", [made, x, *starts])
        strides = [self.scalar(("row", row), [row, row + 16], [row + 3, row + 4]), 1]
        pointers, masks = self.block(base, x.shape, (0, 1), starts, strides[:: 1 - 2 * is_flipped])
        return self.write(pointers, x, masks, updates)

    def store_for_later(self, x):
        """Later loads may read it back, in another order or through another parameter."""
        x = self.tame(self.cast(x, "i8") if x.element == "i1" else x)
        known = [s for s in self.scratch if s[:2] == (x.element, math.prod(x.shape))]
        base = known[0][2] if known else self.pointer(x.element, "scratch", aligned=True)
        if not known:
            self.scratch.append((x.element, math.prod(x.shape), base))
        if self.chance(0.25):
            # Either of two arrays, as with double buffers.
            other = self.pointer(x.element, "scratch", aligned=True)
            self.scratch.append((x.element, math.prod(x.shape), other))
            target = self.select(self.condition(()), base, other)
        else:
            target = base
        self.write(self.private(target, x.shape, math.prod(x.shape)), x)
        if not self.loops and self.chance(0.3):
            other = self.pointer(x.element, "", aligned=True, alias=self.draws[base.name](0)[0])
            self.scratch.append((x.element, math.prod(x.shape), other))

    def overwrite(self, make_value):
        """Changes a tile that has been read, or a neighbour that the next iteration may read.

        It goes through the same parameter, or through one that may be the same array."""
        tiles = [tile for tile in self.tiles if self.is_open(tile.block)]
        if not tiles:
            return
        tile, self.overwrites = self.rng.choice(tiles[-3:]), True
        base, element = tile.base, tile.base.element[len("!tt.ptr<") : -1]
        if self.chance(0.6):
            original, apart = self.draws[base.name], f"inout{len(self.draws)}"
            base = self.parameter(
                base.element,
                lambda oddness: original(oddness) if self.chance(0.7) else [apart, 0],
                base.name in self.aligned,
            )
        dim = tile.axes.index(ITERATION) if ITERATION in tile.axes else 0
        side, start = tile.shape[dim], tile.starts[dim]
        if not self.loops or tile.block is not self.blocks[self.loops[-1].depth]:
            start = self.add(start, self.start(ITERATION, side))
        starts = replaced(
            tile.starts, dim, self.add(start, self.any(0, side, side, 2 * side, -side, 1))
        )
        pointers, masks = self.block(base, tile.shape, tile.axes, starts, tile.strides)
        x = self.tame(make_value(tile.shape, element))
        if element in ATOMIC and self.chance(0.3):
            self.update(pointers, x, masks)
        else:
            self.write(pointers, x, masks)

    def atomic(self, x, is_private=False):
        """What a cell held is certain only if no other program or element updates it."""
        if is_private:
            base = self.pointer(x.element, "cells")
            return self.update(self.private(base, x.shape, math.prod(x.shape)), x, [])
        pointers, masks = self.addresses(x.element, x.shape, [ITERATION] * len(x.shape))
        return self.update(pointers, x, masks)

    def update(self, pointers, x, masks):
        kind = 5 if x.element in PRECISION else self.any(1, 2, 3, 4, 4, 6, 7, 8, 9)
        mask = self.all_of(masks, x.shape)
        attributes = f"atomic_rmw_op = {kind} : i32, scope = 1 : i32, sem = {self.any(1, 4)} : i32"
        operands = [pointers, self.tame(x), *[mask] * bool(mask)]
        return self.op("tt.atomic_rmw", operands, *x.type, attributes, 100)
