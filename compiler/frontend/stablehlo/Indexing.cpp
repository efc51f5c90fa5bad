// StableHLO's ops whose indices are data: dynamic slices, gather, scatter and sort.
#include "compiler/frontend/stablehlo/Rules.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::frontend {

namespace {

/// The bounds lie either side of zero.
Scalar clampedIndex(Scalar i, const Scalar::Operand &low, Scalar high) {
  if (!i.type().isIntOrIndex() || i.isBool())
    return i.builder->refuse("needs integer indices, not {0}", i.type()).giving(high);
  if (i.isUnsigned && i.width() == 64)
    i = i.min(INT64_MAX);
  return i.is(0) ? high.like(0) : i.to(high.type()).clamp(low, high);
}

void requireFits(ProgramBuilder &b, const Scalars &window, const Scalars &shape) {
  b.requireCount(window.size(), shape.size(), "dimensions in its slice");
  for (auto [size, extent] : llvm::zip(window, shape))
    b.require(size <= extent, "has a slice of shape ({}) that exceeds shape ({})", {window, shape});
}

/// The corner of a dynamic slice, moved so that it lies within the operand.
Scalars clampedStarts(Op op, size_t firstOperand, Index window, Index shape) {
  Arrays starts = op.operands(firstOperand);
  op.b.requireCount(starts.size(), shape.size(), "start indices");
  auto clamped = [](Array start, Scalar size, Scalar extent) {
    return (extent - size).is(0) ? extent - size : clampedIndex(start(), 0, extent - size);
  };
  return zipWith(clamped, starts, window, shape);
}

Array dynamicSlice(Op op) {
  Scalars shape = op[0].shape(), window = op.sizes("slice_sizes", shape.size());
  requireFits(op.b, window, shape);
  return op.b.map(window, [&](Index i) {
    return op[0](zipWith(std::plus(), i, clampedStarts(op, 1, window, shape)));
  });
}

Array dynamicUpdateSlice(Op op) {
  Scalars shape = op[0].shape(), window = op[1].shape();
  requireFits(op.b, window, shape);
  auto starts = [&] { return clampedStarts(op, 2, window, shape); };
  return insertSlice(op[0], op[1], starts, Scalars(shape.size(), op.b.index(1)));
}

/// The dimension numbers of a gather or a scatter. Both pair each element of a *sliced* array (the
/// gather's result or the scatter's updates) with one of an operand.
class Slices {
public:
  struct Names {
    StringRef window, collapsed, operandBatching, indexBatching, indexed;
  };

  Slices(Op op, const Names &names, Array operand, Array indices)
      : operand(operand), indices(indices), vectorDim(op.integer("index_vector_dim", 0)),
        batching(op.dims(names.operandBatching, operand.rank())),
        indexBatching(op.dims(names.indexBatching, indices.rank())),
        indexed(op.dims(names.indexed, operand.rank())) {
    op.b.requireDims(vectorDim, indices.rank() + 1, "index_vector_dim");
    indexDims = otherDims(indices.rank(), vectorDim);
    Integers dropped = op.integers(names.collapsed);
    dropped.append(batching);
    op.b.requireDims(dropped, operand.rank(), names.collapsed);
    spanned = otherDims(operand.rank(), dropped);
    int64_t rank = indexDims.size() + spanned.size();
    window = op.dims(names.window, rank);
    batch = otherDims(rank, window);
    op.b.requireCount(window.size(), spanned.size(), names.window);
    op.b.requireCount(indexBatching.size(), batching.size(), names.indexBatching);
    if (llvm::is_contained(indexBatching, vectorDim) ||
        llvm::any_of(indexed, [&](int64_t dim) { return llvm::is_contained(batching, dim); }))
      op.b.refuse("indexes a batching dimension");
    op.b.requireShape(pick(operand.shape(), batching), pick(indices.shape(), indexBatching));
    op.b.requireShape(vectorDim < indices.rank() ? indices.size(vectorDim) : op.b.index(1),
                      op.b.index(indexed.size()));
  }

  /// The shape of the sliced array, for slices of these sizes in the operand.
  Scalars slicedShape(Index sizes) const {
    Scalars shape = with(Scalars(window.size() + batch.size()), window, pick(sizes, spanned));
    return with(shape, batch, pick(indices.shape(), indexDims));
  }

  /// `start` turns the index given for a dimension of the operand into the slice's start.
  Scalars operandIndex(Index i, function_ref<Scalar(Scalar, int64_t dim)> start) const {
    ProgramBuilder &b = *operand.builder;
    Scalars place = with(Scalars(indices.rank()), indexDims, pick(i, batch));
    Scalars at = with(Scalars(operand.rank(), b.index(0)), spanned, pick(i, window));
    at = with(at, batching, pick(place, indexBatching));
    for (auto [entry, dim] : llvm::enumerate(indexed)) {
      if (vectorDim < indices.rank())
        place[vectorDim] = b.index(entry);
      at[dim] = at[dim] + start(indices(place), dim);
    }
    return at;
  }

  Array operand, indices;
  int64_t vectorDim;
  /// Dimensions of the operand and of the indices.
  Integers batching, indexBatching, indexed, spanned, indexDims;
  /// Dimensions of the sliced array. They pair with `spanned` and with `indexDims`.
  Integers window, batch;
};

Array gather(Op op, const Scalars &sizes) {
  Slices slices(op,
                {"offset_dims", "collapsed_slice_dims", "operand_batching_dims",
                 "start_indices_batching_dims", "start_index_map"},
                op[0], op[1]);
  Scalars shape = op[0].shape();
  requireFits(op.b, sizes, shape);
  if (op.b.hasRefused)
    return {};
  // A collapsed dimension may be given the size 0, and then the operand may be empty.
  bool inBounds = llvm::all_of(otherDims(shape.size(), slices.spanned),
                               [&](int64_t dim) { return sizes[dim].is(1); });
  return op.b.map(slices.slicedShape(sizes), [&](Index i) {
    Scalars at = slices.operandIndex(i, [&](Scalar start, int64_t dim) {
      return clampedIndex(start, 0, shape[dim] - sizes[dim]);
    });
    return inBounds ? op[0](at) : op[0].readOr(at);
  });
}

Arrays scatterOp(Op op) {
  ProgramBuilder &b = op.b;
  Arrays operands = op.operands();
  size_t count = operands.size() / 2;
  if (!b.requireCount(operands.size(), 2 * std::max(count, 1UL) + 1, "operands"))
    return {};
  ArrayRef<Array> updates = ArrayRef(operands).take_back(count);
  Slices slices(op,
                {"update_window_dims", "inserted_window_dims", "input_batching_dims",
                 "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"},
                operands[0], operands[count]);
  Scalars shape = operands[0].shape(), sizes = shape;
  // As in XLA, the windows are applied one after another.
  ScatterMap map{.slotDims = slices.batch};
  for (auto [dim, from] : llvm::zip(slices.spanned, slices.window)) {
    sizes[dim] = updates[0].size(from);
    if (llvm::is_contained(slices.indexed, dim)) {
      map.slotDims.push_back(from);
    } else {
      map.freeDims.push_back(from);
      map.freeTargets.push_back(dim);
    }
  }
  requireFits(b, sizes, shape);
  if (b.hasRefused || !b.requireShape(updates[0].shape(), slices.slicedShape(sizes)))
    return {};
  map.batchTargets = slices.batching;
  for (int64_t dim : slices.indexBatching)
    map.batchDims.push_back(slices.batch[dim - (dim > slices.vectorDim)]);
  map.unique = op.integer("unique_indices", 0) || llvm::all_of(slices.batch, [&](int64_t dim) {
                 return updates[0].size(dim).is(1) || llvm::is_contained(map.batchDims, dim);
               });
  // As in XLA, a window that is partly out of bounds is dropped whole: it moves out altogether.
  map.target = [&](Index i) {
    return slices.operandIndex(i, [&](Scalar given, int64_t dim) {
      Scalar start = clampedIndex(given, -1, shape[dim]);
      if (!llvm::is_contained(slices.spanned, dim) || sizes[dim].is(1))
        return start;
      return ((start >= 0) & (start <= shape[dim] - sizes[dim])).select(start, shape[dim]);
    });
  };
  return scatter(ArrayRef(operands).take_front(count), updates, map,
                 op.importer.combiner(op.region()));
}

/// As a comparator takes them.
Scalars inPairs(Index left, Index right) {
  Scalars pairs;
  for (auto [x, y] : llvm::zip(left, right))
    pairs.append({x, y});
  return pairs;
}

Arrays firstInOrder(ArrayRef<Array> sources, int64_t dim, Less less, Scalar k) {
  ProgramBuilder &b = *sources[0].builder;
  Arrays sorted = sort(sources, dim, less, {.wanted = k.constant().value_or(INT64_MAX)});
  if (b.hasRefused || b.same(k, sorted[0].size(dim)))
    return sorted;
  Scalars starts(sorted[0].rank(), b.index(0)), strides(starts.size(), b.index(1));
  for (Array &part : sorted)
    part = slice(part, starts, with(part.shape(), dim, k), strides);
  return sorted;
}

Arrays sortOp(Op op) {
  int64_t rank = op[0].rank(), dim = op.integer("dimension", -1);
  if (!op.b.requireDims(dim += dim < 0 ? rank : 0, rank, "dimension"))
    return {};
  bool captures = false;
  visitUsedValuesDefinedAbove(op.op->getRegions(), [&](OpOperand *use) {
    Operation *source = use->get().getDefiningOp();
    captures |= !source || source->getName().stripDialect() != "constant";
  });
  Region &order = op.region();
  auto less = [&](Index left, Index right) {
    return op.b.convert(op.importer.evaluate(order, inPairs(left, right)), op.b.getI1Type())[0];
  };
  return sort(op.operands(), dim, less, {.captures = captures});
}

Arrays topK(Op op, Scalar k) {
  Array x = op[0];
  int64_t dim = x.rank() - 1;
  if (!op.b.requireDims(dim, x.rank(), "dimensions"))
    return {};
  Array places = op.b.map(x.shape(), [&](Index i) { return i[dim].to(op.resultElement(1)); });
  auto isGreater = [](Index a, Index b) { return totalOrder(a[0]) > totalOrder(b[0]); };
  return firstInOrder({x, places}, dim, isGreater, k);
}

/// The exact answer has any recall that is asked for. Without `aggregate_to_topk`, a result is
/// longer than k, and takes the next best too.
Arrays approximateTopK(Op op, std::optional<Scalar> k) {
  ProgramBuilder &b = op.b;
  Arrays sources = op.operands();
  size_t count = op.op->getNumResults();
  if (!b.requireCount(std::min(sources.size(), 2 * count), 2 * std::max(count, 1UL), "operands"))
    return {};
  sources.truncate(count);
  int64_t rank = sources[0].rank(), dim = op.dim("reduction_dim", rank);
  RankedTensorType type = op.resultType();
  if (!b.hasRefused && type && type.getRank() == rank && !type.isDynamicDim(dim))
    k = b.index(type.getDimSize(dim));
  auto callees = op.get<ArrayAttr>("called_computations");
  if (b.hasRefused || !k || callees.size() != 1)
    return op.b.refuse("needs one comparator, and results whose length is static or k");
  auto less = [&](Index left, Index right) {
    return b.convert(op.importer.evaluateCall(callees[0], inPairs(left, right)), b.getI1Type())[0];
  };
  return firstInOrder(sources, dim, less, *k);
}

} // namespace

void addHloIndexingRules(Rules &rules) {
  rules.add("stablehlo.dynamic_slice", dynamicSlice);
  rules.add("stablehlo.dynamic_update_slice", dynamicUpdateSlice);
  rules.add("stablehlo.gather",
            [](Op op) { return gather(op, op.sizes("slice_sizes", op[0].rank())); });
  rules.add("stablehlo.dynamic_gather", [](Op op) { return gather(op, op.b.allOnHost(op[2])); });
  rules.add("stablehlo.scatter", scatterOp);
  rules.add("stablehlo.sort", sortOp);
  for (StringRef name : {"chlo.top_k", "@mhlo.topk"})
    rules.add(name, [](Op op) { return topK(op, op.b.index(op.integer("k"))); });
  rules.add("@ApproxTopK", [](Op op) { return approximateTopK(op, {}); });
  rules.add("@stablehlo.dynamic_approx_top_k", [](Op op) {
    return approximateTopK(op, op.b.onHost(op[2 * size_t(op.op->getNumResults())]));
  });
  rules.add("@stablehlo.dynamic_top_k", [](Op op) { return topK(op, op.b.onHost(op[1])); });
}

} // namespace heddle::frontend
