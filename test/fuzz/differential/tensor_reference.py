"""StableHLO's ops in NumPy, in the forms that the generator writes."""

import math

import numpy as np

from .ir import PRECISION
from .reference import Interpreter, as_type, contents, dtype_of, quotient, require

COMPARISONS = {"LT": np.less, "GT": np.greater, "GE": np.greater_equal, "EQ": np.equal}


def inputs_of(case, launch):
    shapes = [(x, launch["arguments"][x.name]) for x in case.body.arguments]
    require(
        all(math.prod(shape) <= len(contents(x.name, x.element)) for x, shape in shapes),
        "an input is too large",
    )
    return [contents(x.name, x.element)[: math.prod(shape)].reshape(shape) for x, shape in shapes]


def windows(x, fill, padding, sizes, strides, dilations):
    """Has the dimensions of the places, and then those of a window."""
    padded = np.pad(x, np.reshape(padding, (-1, 2)), constant_values=fill)
    reach = [(size - 1) * gap + 1 for size, gap in zip(sizes, dilations, strict=True)]
    require(x.size, "no windows")
    view = np.lib.stride_tricks.sliding_window_view(padded, reach)
    return view[tuple(slice(None, None, step) for step in [*strides, *dilations])]


def clamped(starts, sizes, shape):
    firsts = np.clip(starts, 0, np.subtract(shape, sizes))
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


class TensorInterpreter(Interpreter):
    simple = {  # noqa: RUF012
        "maximum": np.maximum,
        "minimum": np.minimum,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "select": np.where,
        "remainder": lambda x, y: np.where(y == 0, x, np.fmod(x, y)),
        "dynamic_reshape": lambda x, shape: x.reshape(shape),
    }

    def __init__(self, case, launch):
        super().__init__()
        arguments = zip(inputs_of(case, launch), case.body.arguments, strict=True)
        self.results = self.run(case.body, [as_type(x, value.element) for x, value in arguments])

    def op_add(self, op, x, y):
        return x + y

    def op_subtract(self, op, x, y):
        if op.results[0].element in PRECISION and np.any(y < -1e29):
            self.features.add("fully masked rows")
        return x - y

    op_multiply = Interpreter.multiply

    def op_divide(self, op, x, y):
        if op.results[0].element in PRECISION:
            require(y != 0, "division")
            return x / y
        return np.where(y == 0, ~np.zeros_like(x), quotient(x, y))

    def op_exponential(self, op, x):
        require(~(x > 0), "overflow")
        self.is_exact = False
        return np.exp(x)

    def op_convert(self, op, x):
        if op.operands[0].element not in PRECISION or op.results[0].element in PRECISION:
            return x
        limits = np.iinfo(dtype_of(op.results[0].element))
        return np.clip(x, limits.min, limits.max)

    def op_compare(self, op, x, y):
        return COMPARISONS[op.text_of("comparison_direction")](x, y)

    def op_get_dimension_size(self, op, x):
        return np.array(x.shape[op.number("dimension")])

    def op_iota(self, op, shape=None):
        shape = op.results[0].shape if shape is None else shape
        return np.broadcast_to(np.indices(shape, sparse=True)[op.number("iota_dimension")], shape)

    def op_broadcast_in_dim(self, op, x, shape=None):
        shape = op.results[0].shape if shape is None else shape
        added = [d for d in range(len(shape)) if d not in op.numbers("broadcast_dimensions")]
        return np.broadcast_to(np.expand_dims(x, added), shape)

    op_dynamic_iota, op_dynamic_broadcast_in_dim = op_iota, op_broadcast_in_dim

    def op_reshape(self, op, x):
        return x.reshape(op.results[0].shape)

    def op_transpose(self, op, x):
        return x.transpose(op.numbers("permutation"))

    def op_reverse(self, op, x):
        return np.flip(x, op.numbers("dimensions"))

    def op_concatenate(self, op, *parts):
        return np.concatenate(parts, op.number("dimension"))

    def op_slice(self, op, x):
        return x[tuple(map(slice, *map(op.numbers, ["start_indices", "limit_indices", "strides"])))]

    def op_pad(self, op, x, fill):
        edges = map(op.numbers, ["edge_padding_low", "edge_padding_high", "interior_padding"])
        for axis, (low, high, gap) in enumerate(zip(*edges, strict=True)):
            x = np.moveaxis(x, axis, 0)
            places = low + np.arange(len(x)) * (gap + 1)
            padded = np.full((low + len(x) + gap * max(len(x) - 1, 0) + high, *x.shape[1:]), fill)
            kept = (places >= 0) & (places < len(padded))
            padded[places[kept]] = x[kept]
            x = np.moveaxis(padded, 0, axis)
        return x

    def op_dynamic_slice(self, op, x, *starts):
        return x[clamped(starts, op.results[0].shape, x.shape)]

    def op_dynamic_update_slice(self, op, x, part, *starts):
        x = x.copy()
        x[clamped(starts, part.shape, x.shape)] = part
        return x

    def op_gather(self, op, x, places):
        return np.take(x, places[:, 0], op.number("start_index_map"), mode="clip")

    def op_scatter(self, op, x, places, updates):
        axis = op.number("scatter_dims_to_operand_dims")
        if op.numbers("inserted_window_dims"):
            updates = np.expand_dims(np.moveaxis(updates, axis, 0), 1)
        else:
            (batch,) = set(range(updates.ndim)) - set(op.numbers("update_window_dims"))
            updates = np.moveaxis(np.moveaxis(updates, batch, 0), axis + 1, 1)
        self.exact(np.abs(x).max() + np.abs(updates).sum((0, 1)), op.results[0].element)
        x = np.moveaxis(x, axis, 0).copy()
        for place, update in zip(places[:, 0], updates, strict=True):
            if 0 <= place <= len(x) - len(update):
                window = slice(place, place + len(update))
                x[window] = self.run(op.regions[0], [x[window].copy(), update])[0]
        return np.moveaxis(x, 0, axis)

    def op_sort(self, op, x):
        return np.sort(x, op.number("dimension"))

    def reduce(self, op, arrays, firsts, axes):
        self.exact_in_any_order(op, arrays[0], tuple(axes), firsts[0])
        if not arrays[0].size:
            return [np.full(np.delete(arrays[0].shape, axes), first) for first in firsts]
        arrays = [np.moveaxis(x, axes, range(len(axes))) for x in arrays]
        arrays = [x.reshape(-1, *x.shape[len(axes) :]) for x in arrays]
        return self.run(op.regions[0], [*firsts, *self.fold(op.regions[0], arrays)])

    def op_reduce(self, op, *operands):
        count = len(op.results)
        return self.reduce(op, operands[:count], operands[count:], op.numbers("dimensions"))

    def op_reduce_window(self, op, x, first):
        keys = ["padding", "window_dimensions", "window_strides", "window_dilations"]
        # Only a sum is ever padded, and its padding counts for nothing.
        view = windows(x, 0, *map(op.numbers, keys))
        return self.reduce(op, [view], [first], range(x.ndim, 2 * x.ndim))

    def contract(self, op, x, x_dims, y, y_dims, dims):
        if x.dtype != np.float64:
            return np.einsum(x.astype(np.int64), x_dims, y.astype(np.int64), y_dims, dims)
        self.exact(np.einsum(np.abs(x), x_dims, np.abs(y), y_dims, dims, optimize=True), "f32")
        # What tf32 holds.
        if op.operands[0].element == "f32":
            self.exact(max(np.abs(x).max(initial=0), np.abs(y).max(initial=0)), "f16")
        return np.einsum(x, x_dims, y, y_dims, dims, optimize=True)

    def op_dot_general(self, op, x, y):
        batches, summed = (
            dict(
                zip(
                    op.numbers(f"rhs_{kind}_dimensions"),
                    op.numbers(f"lhs_{kind}_dimensions"),
                    strict=True,
                )
            )
            for kind in ("batching", "contracting")
        )
        shared = batches | summed
        y_dims = [shared.get(d, x.ndim + d) for d in range(y.ndim)]
        free = [d for d in [*range(x.ndim), *y_dims] if d not in shared.values()]
        return self.contract(op, x, [*range(x.ndim)], y, y_dims, [*batches.values(), *free])

    def op_convolution(self, op, x, filters):
        steps = ([1, *op.numbers(key), 1] for key in ("window_strides", "rhs_dilation"))
        view = windows(
            x, 0, [0, 0, *op.numbers("padding"), 0, 0], [1, *filters.shape[:-2], 1], *steps
        )
        last = x.ndim - 1
        filter_dims = [*range(last + 2, 2 * last + 1), last, view.ndim]
        return self.contract(
            op, view, [*range(view.ndim)], filters, filter_dims, [*range(last), view.ndim]
        )

    def op_while(self, op, *carried):
        for _ in range(20):
            if not self.run(op.regions[0], carried)[0]:
                return [*carried]
            carried = self.run(op.regions[1], carried)
        return require(False, "too long")

    def op_case(self, op, index):
        return self.run(op.regions[index if 0 <= index < len(op.regions) else -1], [])
