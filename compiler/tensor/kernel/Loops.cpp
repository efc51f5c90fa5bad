// Reductions, matmuls and a body's own loops.
#include "compiler/tensor/kernel/KernelWriter.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {

/// A window of this many single steps is written out, so that its offsets are constants.
constexpr int64_t maxUnrolledSteps = 16;

void KernelWriter::bind(Axis axis, Value variable, Value origin, Value limit) {
  b.ranges[axis].origin = origin;
  b.ranges[axis].limit = limit;
  variables[axis] = variable;
  coordinates[axis] = (known[variable] = b.count(axis, origin)).value;
}

Value KernelWriter::limitOf(Axis axis, const Index &extent) {
  return extent.isMultipleOf(b.ranges[axis].size) ? Value() : scalar(extent);
}

Tiles KernelWriter::sweep(Axis axis, Value variable, Value from, Value to, Value limit,
                          ArrayRef<Tile> carried, Step step, int64_t stride) {
  auto visit = [&](Value origin, ArrayRef<Tile> state) {
    llvm::SaveAndRestore scope(known);
    bind(axis, variable, origin, limit);
    Tiles next = step(state);
    if (axis == Depth)
      loadedKeys.clear();
    return next;
  };
  int64_t size = b.ranges[axis].size * stride;
  std::optional<int64_t> first = getConstantIntValue(from), last = getConstantIntValue(to);
  if (!first || !last || *last - *first > (size == 1 ? maxUnrolledSteps : size))
    return b.loop(from, to, b.constant(indexType, size).value, carried, visit);
  Tiles state(carried);
  for (int64_t origin = *first; origin < *last; origin += size)
    state = visit(b.constant(indexType, origin).value, state);
  return state;
}

Tiles KernelWriter::sweep(Axis axis, Value variable, const Index &extent, ArrayRef<Tile> carried,
                          Step step) {
  // The extent of a part of a split reduction has no bounds, but its operands' sizes cover it.
  if (std::optional<Algebra::Bounds> bounds = algebra.boundsOf(extent))
    assumeSmall(bounds->most);
  Value from = scalar(0), to = scalar(extent);
  return sweep(axis, variable, from, to, limitOf(axis, extent), carried, step);
}

void KernelWriter::prepare(Operation *loop) {
  visitUsedValuesDefinedAbove(loop->getRegions(), [&](OpOperand *use) {
    Operation *source = use->get().getDefiningOp();
    if (source && map->isProperAncestor(source))
      evaluate(use->get());
  });
  if (!isSweep(loop))
    return;
  for (ReduceOp dot : opsIn<ReduceOp>(loop)) {
    Index head = algebra.of(dot.getExtent());
    b.ranges[Head].size = headTileOf(head);
    // Queries that are one tile are loaded once.
    if (auto operands = nest.queryAndKeyOf(dot);
        operands && algebra.isAtMost(head, headTileOf(head))) {
      bind(Head, stepOf(dot), scalar(0), limitOf(Head, head));
      evaluate((*operands)[0]);
    }
  }
}

Axes KernelWriter::axesOf(Operation *op) {
  Variables own = nest.dependence.of(op);
  // A matmul or a scan has rows even where its kernel has only one, and so has what follows it.
  bool hasRows = own & nest.rows || (nest.kind == Kind::Attention && op == nest.reductions[0]) ||
                 (nest.kind == Kind::Scan && !nest.rows);
  return (hasRows ? b.bit(Row) : 0) | (own & nest.columns ? b.bit(Column) : 0) |
         (own >> maxRank & 1 ? b.bit(Depth) : 0) | (own >> maxRank & 2 ? b.bit(Head) : 0);
}

Tiles KernelWriter::combine(Operation *op, ArrayRef<Tile> earlier, ArrayRef<Tile> later) {
  llvm::SaveAndRestore scope(known);
  for (auto [argument, tile] :
       llvm::zip(op->getRegion(1).getArguments(), llvm::concat<const Tile>(earlier, later)))
    known[argument] = tile;
  return evaluate(yielded(op->getRegion(1)));
}

/// Each thread keeps totals of its own, which are combined once, at the end.
Tile KernelWriter::reduceFromNeutral(ReduceOp op, Axis axis, TypedAttr neutral) {
  bool isSum = isa<arith::AddFOp, arith::AddIOp>(combiningOp(op));
  // Adding +0 would lose the sign of a zero, so it could not be folded away.
  if (isa<arith::AddFOp>(combiningOp(op)))
    neutral = b.getFloatAttr(neutral.getType(), -0.0);
  Tiles totals =
      sweepSteps(op, axis, filled(neutral, axesOf(op) | b.bit(axis)), [&](ArrayRef<Tile> sofar) {
        Tile element = evaluate(yielded(op.getElements())[0]);
        if (!isSum || !(element.zeroed & b.bit(axis)))
          element = b.select(b.inside(b.bit(axis)), element, b.constant(neutral));
        return combine(op, sofar, element);
      });
  return b.reduce(axis, totals, true, [&](auto x, auto y) { return combine(op, x, y); })[0];
}

/// With no neutral value to pad with, each element says whether it is there. Those that are not
/// come last, so they are only ever the later of two.
Tiles KernelWriter::reduceInOrder(ReduceOp op, Axis axis) {
  auto reduceTile = [&] {
    Tiles elements = evaluate(yielded(op.getElements()));
    Tile isThere = b.inside(b.bit(axis));
    if (!isThere)
      return b.reduce(axis, elements, op.getCommutative(),
                      [&](auto x, auto y) { return combine(op, x, y); });
    elements.push_back(isThere);
    Tiles part = b.reduce(axis, elements, false, [&](ArrayRef<Tile> x, ArrayRef<Tile> y) {
      Tiles both = b.selectEach(y.back(), combine(op, x.drop_back(), y.drop_back()), x);
      both.push_back(x.back());
      return both;
    });
    part.pop_back();
    return part;
  };

  Tiles firsts = evaluate(op.getFirsts());
  if (firsts.empty())
    for (Type type : op.getResultTypes())
      firsts.push_back(b.constant(b.getZeroAttr(type)));
  firsts = b.spreadEach(firsts, axesOf(op));
  for (BoundOp mark : op.getElements().getOps<BoundOp>())
    evaluateBound(mark.getBound(), algebra.of(mark.getPeriod()));
  return sweep(axis, stepOf(op), algebra.of(op.getExtent()), firsts, [&](ArrayRef<Tile> sofar) {
    Tiles part = reduceTile(), totals = combine(op, sofar, part);
    return op.getFirsts().empty()
               ? b.selectEach(b.isBelow(scalar(0), b.ranges[axis].origin), totals, part)
               : totals;
  });
}

Tile KernelWriter::addWeighted(Tile weights, Value values, Tile sum, Operation *op,
                               unsigned result) {
  array::Precision precision = precisionOfDot(op, result);
  Value narrow = asMatrixOperand(values);
  Tile operand = evaluate(narrow);
  // Three numbers of bf16 add up to any of f32, and two come closer than a narrow result can tell.
  bool isHighest = llvm::any_of(opsIn<Operation *>(map), [](Operation *each) {
    return array::precisionOf(each) == array::Precision::Highest;
  });
  int parts = narrow == values ? 1 : (hasNarrowResults(map) && !isHighest ? 2 : 3);
  while (true) {
    Tile part = b.convert(weights, operand.element());
    sum = b.dot(Depth, part, operand, sum, precision);
    if (--parts == 0)
      return sum;
    weights = b.apply<arith::SubFOp>(weights, b.convert(part, weights.element()));
  }
}

Tiles KernelWriter::multiply(ReduceOp op, Axis axis, ArrayRef<std::array<Value, 2>> dots) {
  Tiles accumulators;
  // A narrow integer sum wraps to the same bits.
  for (Type type : op.getResultTypes())
    accumulators.push_back(filled(b.getZeroAttr(bytesOf(type) < 4 ? b.getI32Type() : type),
                                  b.bit(Row) | b.bit(axis == Head ? Depth : Column)));
  accumulators = sweepSteps(op, axis, accumulators, [&](ArrayRef<Tile> sofar) {
    // All the scores come first, so that the values can be tiles that those have loaded.
    for (ReduceOp scores : op.getElements().getOps<ReduceOp>())
      evaluate(scores.getResult(0));
    Tiles next;
    for (auto [result, operands] : llvm::enumerate(dots)) {
      Tile first = evaluate(operands[0]);
      next.push_back(nest.kind == Kind::Attention && axis == Depth
                         ? addWeighted(first, operands[1], sofar[result], op, result)
                         : b.dot(axis, first, evaluate(operands[1]), sofar[result],
                                 precisionOfDot(op, result)));
    }
    return next;
  });
  for (auto [sum, type] : llvm::zip(accumulators, op.getResultTypes()))
    sum = b.cast(sum, type);
  return accumulators;
}

Tiles KernelWriter::reduce(ReduceOp op) {
  prepare(op);
  Axis axis = isSweep(op->getParentOp()) ? Head : Depth;
  SmallVector<std::array<Value, 2>, 1> dots;
  if (op == nest.reductions[0])
    dots = nest.dots;
  else if (auto operands = nest.queryAndKeyOf(op))
    dots.push_back(*operands);
  if (axis == Head)
    b.ranges[Head].size = dots.empty() ? 1 : headTileOf(algebra.of(op.getExtent()));

  Operation *combiner = combiningOp(op);
  std::optional<TypedAttr> neutral = combiner ? arith::getNeutralElement(combiner) : std::nullopt;
  if (!neutral && dots.empty())
    return reduceInOrder(op, axis);
  Tiles totals =
      dots.empty() ? Tiles{reduceFromNeutral(op, axis, *neutral)} : multiply(op, axis, dots);
  auto isZero = [](Value first) { return tile::isAllZeroBits(first); };
  if (op.getFirsts().empty() || (!dots.empty() && llvm::all_of(op.getFirsts(), isZero)))
    return totals;
  return combine(op, evaluate(op.getFirsts()), totals);
}

Tiles KernelWriter::repeat(scf::ForOp op) {
  prepare(op);
  Tile from = evaluate(op.getLowerBound()), to = evaluate(op.getUpperBound());
  Tile step = evaluate(op.getStep());
  if (from.axes || step.axes || op.getUnsignedCmp())
    return refuse(op, "a loop that is unsigned, or whose start or step varies,");
  // The tile runs until its last element has finished.
  Tile longest = to = b.select(b.both(b.inside(to.axes), running), to, from);
  for (Axis axis : {Row, Head, Depth, Column})
    if (longest.axes & b.bit(axis))
      longest = b.reduce<arith::MaxSIOp>(axis, longest);
  Tiles firsts = b.spreadEach(evaluate(op.getInitArgs()), axesOf(op) | to.axes);
  auto iterate = [&](Value index, ArrayRef<Tile> state) {
    llvm::SaveAndRestore scope(known);
    llvm::SaveAndRestore active(running, to.axes ? b.isBelow(index, to) : Tile());
    known[op.getInductionVar()] = index;
    assign(known, op.getRegionIterArgs(), state);
    return b.selectEach(running, evaluate(op.getYieldedValues()), state);
  };
  return b.loop(from.value, longest.value, step.value, firsts, iterate);
}

} // namespace heddle::fused
