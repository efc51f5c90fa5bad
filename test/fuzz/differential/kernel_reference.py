"""Triton's ops in NumPy. A kernel that races or leaves its arrays is undefined."""

import operator

import numpy as np

from .ir import PRECISION
from .reference import GREATEST, POOL, Interpreter, contents, dtype_of, quotient, require, unsigned

# The element at which an argument with no offset points.
ORIGIN = 1 << 16
# A pointer is its parameter's number times this, plus half of it, plus an element's index.
SPACING = 1 << 48
POISON = 96
SEVERAL = -1
COMPARISONS = [getattr(operator, name) for name in "eq ne lt le gt ge lt le gt ge".split()]  # noqa: SIM905
FLOAT_COMPARISONS = {1: np.equal, 2: np.greater, 3: np.greater_equal, 4: np.less, 5: np.less_equal}
UPDATES = {1: np.bitwise_and, 2: np.bitwise_or, 3: np.bitwise_xor, 4: np.add, 5: np.add}
UPDATES |= {6: np.maximum, 7: np.minimum, 8: np.maximum, 9: np.minimum}


def without_signs(function):
    return lambda x, y: function(unsigned(x), unsigned(y))


def dividing(function):
    def divide(x, y):
        require((y != 0) & ((y != -1) | (x != np.iinfo(x.dtype).min)), "division")
        return function(x, y)

    return divide


def joined(earlier, newcomer):
    """Who has touched each element. Zero is nobody."""
    return np.where((earlier == 0) | (earlier == newcomer), newcomer, SEVERAL)


class Array:
    """Also remembers which program has read, written or atomically updated each element."""

    def __init__(self, name, element, table=None):
        self.element = element
        if table:
            period = np.roll(np.array(table, dtype_of(element)), ORIGIN)
            self.before = np.tile(period, POOL // len(table) + 1)[:POOL]
        elif name.startswith("out"):
            self.before = np.broadcast_to(np.array(POISON, dtype_of(element)), POOL)
        else:
            self.before = contents(name, element)
        self.after = self.before
        self.readers, self.writers, self.updaters = np.zeros((3, POOL), np.int8)
        self.parameters = np.zeros(POOL, np.int16)
        self.is_table, self.kinds = bool(table), set()
        self.low, self.high = POOL, 0

    def touch(self, at, program, own, *conflicting):
        if at.size:
            self.low, self.high = min(self.low, int(at.min())), max(self.high, int(at.max()) + 1)
        require([joined(programs[at], program) == program for programs in conflicting], "race")
        own[at] = joined(own[at], program)

    def read(self, at, program):
        self.touch(at, program, self.readers, self.writers, self.updaters)
        return self.after[at]

    def cells(self):
        if self.after is self.before:
            self.after = self.before.copy()
        return self.after

    def write(self, at, values, program):
        self.touch(at, program, self.writers, self.readers, self.writers, self.updaters)
        require(np.diff(np.sort(at)) != 0, "scatter")
        self.cells()[at] = values

    def update(self, at, values, kind, program):
        """Programs may update one element together, if all in the same way."""
        self.kinds.add(kind)
        others = [self.updaters] * (len(self.kinds) > 1)
        self.touch(at, program, self.updaters, self.readers, self.writers, *others)
        cells = self.cells().view(f"u{self.after.itemsize}") if kind >= 8 else self.cells()
        UPDATES[kind].at(cells, at, values.astype(cells.dtype))

    def with_gaps(self, contents, span):
        """A part of `before` or `after`, with NaN in each float that no program touched."""
        part = contents[span].copy()
        if self.element in PRECISION:
            part[(self.readers[span] | self.writers[span] | self.updaters[span]) == 0] = np.nan
        return part


class KernelInterpreter(Interpreter):
    impure = (
        "get_program_id",
        "load",
        "store",
        "descriptor_load",
        "descriptor_store",
        "atomic_rmw",
    )
    simple = {  # noqa: RUF012
        **dict.fromkeys(["addi", "addf", "addptr"], np.add),
        **dict.fromkeys(["subi", "subf"], np.subtract),
        **dict.fromkeys(["maxsi", "maxnumf", "maximumf"], np.maximum),
        **dict.fromkeys(["minsi", "minnumf", "minimumf"], np.minimum),
        **dict.fromkeys(["trunci", "extf", "truncf", "sitofp"], np.asarray),
        **dict.fromkeys(["extui", "uitofp"], unsigned),
        **dict.fromkeys(["absi", "absf"], np.abs),
        "extsi": lambda x: -x.astype(np.int8) if x.dtype == bool else x,
        "muli": np.multiply,
        "negf": np.negative,
        "andi": np.bitwise_and,
        "ori": np.bitwise_or,
        "xori": np.bitwise_xor,
        "maxui": without_signs(np.maximum),
        "minui": without_signs(np.minimum),
        "divsi": dividing(quotient),
        "remsi": dividing(np.fmod),
        "divui": without_signs(dividing(np.floor_divide)),
        "remui": without_signs(dividing(np.remainder)),
        "select": np.where,
        "join": lambda x, y: np.stack([x, y], -1),
        "split": lambda x: [x[..., 0], x[..., 1]],
        "make_tensor_descriptor": lambda *parts: parts,
    }

    def __init__(self, case, launch):
        super().__init__()
        self.arrays, self.by_parameter, arguments = {}, {}, []
        self.loops = 0
        self.users = {x.name: op for op in case.body.walk() for x in op.operands}
        for number, parameter in enumerate(case.body.arguments):
            given = launch["arguments"][parameter.name]
            if isinstance(given, list):
                name, offset, *table = given
                if name not in self.arrays:
                    self.arrays[name] = Array(name, parameter.element[len("!tt.ptr<") : -1], *table)
                self.by_parameter[number] = self.arrays[name]
                given = number * SPACING + SPACING // 2 + ORIGIN + offset
            arguments.append(np.array(given, dtype_of(parameter.element)))
        for number, self.program in enumerate(np.ndindex(*launch["grid"])):
            self.number = number + 1
            self.run(case.body, arguments)
        for array in self.arrays.values():
            changed = (array.writers | array.updaters) != 0
            if (changed & (array.parameters == SEVERAL)).any():
                self.features.add("elements changed through an alias")

    def op_get_program_id(self, op):
        return np.array(self.program[op.number("axis")])

    def op_make_range(self, op):
        return np.arange(op.number("start"), op.number("end"))

    def op_broadcast(self, op, x):
        return np.broadcast_to(x, op.results[0].shape)

    def op_reshape(self, op, x):
        return x.reshape(op.results[0].shape)

    op_splat, op_expand_dims, op_mulf = op_broadcast, op_reshape, Interpreter.multiply

    def op_trans(self, op, x):
        return x.transpose(op.numbers("order"))

    def op_gather(self, op, x, at):
        require((at >= 0) & (at < x.shape[op.number("axis")]), "out of bounds")
        return np.take_along_axis(x, at, op.number("axis"))

    def op_histogram(self, op, x):
        require((x >= 0) & (x < op.results[0].shape[0]), "out of bounds")
        return np.bincount(x, minlength=op.results[0].shape[0])

    def op_cmpi(self, op, x, y):
        compare = COMPARISONS[number := op.number("predicate")]
        return compare(x, y) if number < 6 else compare(unsigned(x), unsigned(y))

    def op_cmpf(self, op, x, y):
        return FLOAT_COMPARISONS.get(op.number("predicate"), np.not_equal)(x, y)

    def shifts(self, op, x, y):
        """Too long a shift is poison, unless a select that tests its length leaves it out."""
        user = self.users.get(op.results[0].name)
        is_guarded = user and user.name == "arith.select" and user.operands[1] == op.results[0]
        is_kept = self.values.get(user.operands[0].name, True) if is_guarded else True
        require((unsigned(y) < 8 * x.itemsize) | np.logical_not(is_kept), "shift")
        return y % (8 * x.itemsize)

    def op_shli(self, op, x, y):
        return x << self.shifts(op, x, y)

    def op_shrsi(self, op, x, y):
        return x >> self.shifts(op, x, y)

    def op_shrui(self, op, x, y):
        return unsigned(x) >> unsigned(self.shifts(op, x, y))

    def op_fptosi(self, op, x):
        require(np.abs(x) <= np.iinfo(dtype_of(op.results[0].element)).max, "overflow")
        return x

    def op_fp_to_fp(self, op, x):
        greatest = GREATEST.get(op.results[0].element, np.inf)
        return np.clip(x, -greatest, greatest)

    def op_dot(self, op, a, b, c):
        a, b = a.astype(np.float64), b.astype(np.float64)
        if op.operands[0].element == "f32":
            self.exact(max(np.abs(a).max(), np.abs(b).max()), "bf16")
        # Matrix instructions keep fewer bits of a sum of 8-bit floats.
        spare = 2**10 if op.operands[0].element.startswith("f8") else 1
        self.exact((np.abs(a) @ np.abs(b) + np.abs(c)) * spare, op.results[0].element)
        return (a @ b).astype(c.dtype) + c

    def op_reduce(self, op, *arrays):
        self.exact_in_any_order(op, arrays[0], op.number("axis"))
        return self.fold(op.regions[0], [np.moveaxis(x, op.number("axis"), 0) for x in arrays])

    def op_scan(self, op, *arrays):
        axis, order = op.number("axis"), -1 if op.text_of("reverse") == "true" else 1
        self.exact_in_any_order(op, arrays[0], axis)
        arrays = [np.moveaxis(x, axis, 0)[::order] for x in arrays]
        for gap in (1 << bit for bit in range(len(arrays[0]).bit_length() - 1)):
            made = self.run(op.regions[0], [x[:-gap] for x in arrays] + [x[gap:] for x in arrays])
            arrays = [np.concatenate([x[:gap], y]) for x, y in zip(arrays, made, strict=True)]
        return [np.moveaxis(x[::order], 0, axis) for x in arrays]

    def op_for(self, op, first, end, step, *carried):
        require(step > 0 and len(iterations := range(first, end, step)) < 20, "too long")
        self.loops += 1
        for index in iterations:
            carried = self.run(op.regions[0], [np.array(index, np.int32), *carried])
        self.loops -= 1
        return [*carried]

    def op_while(self, op, *carried):
        for _ in range(20):
            goes_on, *carried = self.run(op.regions[0], carried)
            if not goes_on:
                return carried
            carried = self.run(op.regions[1], carried)
        return require(False, "too long")

    def op_if(self, op, condition):
        return self.run(op.regions[0 if condition else 1], [])

    def locate(self, pointers, mask):
        """The array, the elements that the mask keeps, and who is asking."""
        parameter = int(pointers.flat[0]) // SPACING
        require(parameter in self.by_parameter, "out of bounds")
        at = pointers[np.broadcast_to(mask, pointers.shape)] - parameter * SPACING - SPACING // 2
        array = self.by_parameter[parameter]
        require((at >= 0) & (at < POOL), "out of bounds")
        array.parameters[at] = joined(array.parameters[at], parameter + 1)
        if array.is_table:
            self.features.add("offsets and bounds from memory")
        return array, at, self.number

    def op_load(self, op, pointers, mask=True, other=0):
        array, at, program = self.locate(pointers, mask)
        if self.loops and array.writers[at].any():
            self.features.add("loops that read what was stored")
        result = np.full(
            pointers.shape, other, np.float64 if array.element in PRECISION else np.int64
        )
        result[np.broadcast_to(mask, pointers.shape)] = array.read(at, program)
        return result

    def op_store(self, op, pointers, x, mask=True):
        array, at, program = self.locate(pointers, mask)
        array.write(at, x[np.broadcast_to(mask, x.shape)], program)

    def described(self, descriptor, shape, starts):
        base, *extents, stride, _ = descriptor
        require(min(extents) > 0 and starts[1] % 16 == 0, "descriptor")
        rows, columns = (int(at) + np.arange(n) for at, n in zip(starts, shape, strict=True))
        inside = [(at >= 0) & (at < end) for at, end in zip((rows, columns), extents, strict=True)]
        return base + rows[:, None] * stride + columns, inside[0][:, None] & inside[1]

    def op_descriptor_load(self, op, descriptor, *starts):
        return self.op_load(op, *self.described(descriptor, op.results[0].shape, starts))

    def op_descriptor_store(self, op, descriptor, x, *starts):
        pointers, mask = self.described(descriptor, x.shape, starts)
        self.op_store(op, pointers, x, mask)

    def op_atomic_rmw(self, op, pointers, x, mask=True):
        array, at, program = self.locate(pointers, mask)
        kind, values = op.number("atomic_rmw_op"), x[np.broadcast_to(mask, x.shape)]
        before = self.op_load(op, pointers, mask) if op.results[0].name in self.users else None
        if before is not None:
            array.write(at, array.after[at], program)
        array.update(at, values, kind, program)
        if array.element in PRECISION and at.size:
            # In no order may a cell's sum pass what its type holds.
            array.reach = getattr(array, "reach", 3) + np.bincount(at, np.abs(values), 1).max()
            self.exact(array.reach + np.abs(array.after[at].astype(float)).max(), array.element)
        return before
