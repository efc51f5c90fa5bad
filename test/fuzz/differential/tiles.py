"""Triton's ops, with the splats, broadcasts and casts that its front end would add."""

import numpy as np

from .building import Builder, array, replaced
from .ir import PRECISION, Value, exact_up_to, width

INTEGER_PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
FLOAT_PREDICATES = {"eq": 1, "sgt": 2, "sge": 3, "slt": 4, "sle": 5, "ne": 13}


class TileBuilder(Builder):
    def constant(self, number, shape=(), element="i32"):
        if element == "i1":
            text = str(bool(number)).lower()
        else:
            text = f"{number}.0" if element in PRECISION else str(number)
        if shape:
            text = f"dense<{text}> : tensor<{'x'.join(map(str, shape))}x{element}>"
        elif element != "i1":
            text += f" : {element}"
        return self.op("arith.constant", [], shape, element, f"value = {text}", abs(number))

    def spread(self, x, shape):
        if x.shape == tuple(shape):
            return x
        return self.op("tt.broadcast" if x.shape else "tt.splat", [x], shape, x.element)

    def expand(self, x, axis):
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        return self.op("tt.expand_dims", [x], shape, x.element, f"axis = {axis} : i32")

    def along(self, x, axis, rank):
        for other in range(rank):
            x = x if other == axis else self.expand(x, other)
        return x

    def range(self, extent):
        return self.op(
            "tt.make_range", [], [extent], "i32", f"end = {extent} : i32, start = 0 : i32"
        )

    def transpose(self, x, order):
        shape = [x.shape[axis] for axis in order]
        return self.op("tt.trans", [x], shape, x.element, f"order = {array(order, 'i32')}")

    def matched(self, *operands):
        values = [x for x in operands if isinstance(x, Value)]
        shape = np.broadcast_shapes(*(x.shape for x in values))
        element = max((x.element for x in values), key=width) if values else "i32"
        return [
            self.spread(self.cast(x, element), shape)
            if isinstance(x, Value)
            else self.constant(x, shape, element)
            for x in operands
        ]

    def arith(self, name, x, y, bound=None):
        x, y = self.matched(x, y)
        return self.op(f"arith.{name}", [x, y], *x.type, bound=bound)

    def add(self, x, y):
        x, y = self.matched(x, y)
        return self.arith("addf" if x.element in PRECISION else "addi", x, y, x.bound + y.bound)

    def times(self, x, y):
        x, y = self.matched(x, y)
        return self.arith("mulf" if x.element in PRECISION else "muli", x, y, x.bound * y.bound)

    def compare(self, predicate, x, y):
        x, y = self.matched(x, y)
        if x.element in PRECISION:
            name, number = "arith.cmpf", FLOAT_PREDICATES[predicate]
        else:
            name, number = "arith.cmpi", INTEGER_PREDICATES.index(predicate)
        return self.op(name, [x, y], x.shape, "i1", f"predicate = {number} : i64")

    def select(self, condition, x, y):
        x, y = self.matched(x, y)
        shape = np.broadcast_shapes(condition.shape, x.shape)
        if condition.shape or self.chance(0.5):
            condition = self.spread(condition, shape)
        x, y = self.spread(x, shape), self.spread(y, shape)
        return self.op("arith.select", [condition, x, y], *x.type, bound=max(x.bound, y.bound))

    def advance(self, pointer, offset):
        shape = np.broadcast_shapes(pointer.shape, offset.shape)
        operands = [self.spread(pointer, shape), self.spread(offset, shape)]
        return self.op("tt.addptr", operands, shape, pointer.element)

    def tame(self, x, bound=3):
        """A float that may be larger keeps only its low bits."""
        if x.element not in PRECISION or x.bound <= max(bound, 3):
            return x
        return self.cast(self.cast(x, "i32"), x.element)

    def cast(self, x, element):
        def to(name, x, attributes="", bound=None):
            return self.op(name, [x], x.shape, element, attributes, bound)

        if x.element == element:
            return x
        if element == "i1":
            x = self.cast(x, "f32") if x.element.startswith("f8") else x
            return self.compare("sgt", x, self.any(0, 1))
        if x.element in PRECISION and element in PRECISION:
            x = self.tame(x, 60000)
            if width(x.element) == width(element) or "f64" in (x.element, element):
                x = self.cast(x, "f32") if "f32" not in (x.element, element) else x
            if width(x.element) < width(element):
                return to("tt.fp_to_fp" if width(x.element) == 8 else "arith.extf", x)
            if width(element) == 8:
                return to("tt.fp_to_fp", x, "rounding = 1 : i32")
            return to("arith.truncf", x)
        if any(name.startswith("f8") for name in (x.element, element)):
            return self.cast(self.cast(x, "f32"), element)
        if x.element in PRECISION:
            is_direct = x.bound < 2 ** (width(element) - 2) or width(element) >= 32
            return to("arith.fptosi", x) if is_direct else self.cast(self.cast(x, "i32"), element)
        if element in PRECISION:
            if x.element == "i1":
                return to("arith.uitofp", x, bound=1)
            return to("arith.sitofp", self.arith(self.any("andi", "andi", "remsi"), x, 3), bound=3)
        if width(x.element) > width(element):
            return to("arith.trunci", x)
        return to("arith.extui" if x.element == "i1" else "arith.extsi", x)

    def across(self, name, sources, axis, combine, bound=None):
        """A reduction or a scan."""
        block = self.combiner([x.element for x in sources], f"tt.{name}.return", combine)
        shape, attributes = sources[0].shape, f"axis = {axis} : i32"
        if name == "scan":
            attributes += f", reverse = {self.any('false', 'false', 'true')}"
        else:
            shape = replaced(shape, axis)
        results = [self.fresh(shape, x.element, bound or x.bound) for x in sources]
        return self.append(f"tt.{name}", sources, results, attributes, [block])

    def total(self, name, x, axis):
        if x.element in PRECISION:
            x = self.tame(x, exact_up_to(x.element) // x.shape[axis])
        return self.across(name, [x], axis, lambda a, b: [self.add(a, b)], x.bound * x.shape[axis])[
            0
        ]

    def dot(self, a, b, c):
        precision = self.any(0, 0, 0, 2, 2, 1, 3) if a.element == "f32" else 0
        bound = c.bound + a.bound * b.bound * a.shape[-1]
        return self.op("tt.dot", [a, b, c], *c.type, f"inputPrecision = {precision} : i32", bound)
