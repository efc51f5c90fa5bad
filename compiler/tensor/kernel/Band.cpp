// Sweeps only the tiles of keys that some row of the block can see.
#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

using arith::AddIOp, arith::AndIOp, arith::MaxSIOp, arith::MinSIOp;

Tile KernelWriter::clampTo(Tile bound, const Index &extent) {
  Tile positive = b.apply<MaxSIOp>(bound, b.constant(bound.element(), 0));
  return b.cast(b.apply<MinSIOp>(positive, evaluate(extent, bound.element())), indexType);
}

Tile KernelWriter::evaluateBound(Value bound, const Index &extent) {
  if (Tile tile = bounds.lookup(bound))
    return tile;
  Index index = algebra.of(bound);
  return bounds[bound] = fits(index) ? evaluate(index, indexType)
                                     : clampTo(evaluate(index, b.getI64Type()), extent);
}

std::pair<Tile, Tile> KernelWriter::extremesOf(Value bound, const Index &extent) {
  Tile each = evaluateBound(bound, extent);
  if (!each.axes)
    return {clampTo(each, extent), clampTo(each, extent)};
  // A bound that goes with the row needs no exchange between threads, so a producer can find it.
  Index index = algebra.of(bound), row = algebra.of(rowVariable);
  if (auto stride = algebra.strideOf(index, rowVariable).value_or(row).constant())
    if (Tile rest = evaluate(index - row * *stride, b.getI64Type()); !rest.axes) {
      Type type = fits(index) ? indexType : b.getI64Type();
      auto at = [&](int64_t offset) {
        Tile place = b.cast(b.apply<AddIOp>(b.ranges[Row].origin, scalar(offset)), type);
        Tile moved = b.apply<arith::MulIOp>(place, b.constant(type, *stride));
        return clampTo(b.apply<AddIOp>(moved, evaluate(index - row * *stride, type)), extent);
      };
      Tile first = at(0), last = at(strategy.rows - 1);
      return *stride > 0 ? std::pair(first, last) : std::pair(last, first);
    }
  each = clampTo(each, extent);
  Tile inside = b.inside(b.bit(Row));
  return {b.reduce<MinSIOp>(Row, b.select(inside, each, scalar(extent))),
          b.reduce<MaxSIOp>(Row, b.select(inside, each, scalar(0)))};
}

Tile KernelWriter::isWithin(const Band &band, Tile key) {
  Tile all;
  for (Value first : band.firsts)
    all = b.both(all, b.compare<arith::CmpIOp>(arith::CmpIPredicate::sge, key,
                                               evaluateBound(first, band.extent)));
  for (Value limit : band.limits)
    all = b.both(all, b.isBelow(key, evaluateBound(limit, band.extent)));
  return all;
}

KernelWriter::Span KernelWriter::spanOf(const Band &band) {
  fits(band.extent);
  Tile zero = scalar(0), extent = scalar(band.extent), whole = scalar(-strategy.depth);
  Span span{zero, zero, extent, extent};
  for (Value first : band.firsts) {
    auto [least, most] = extremesOf(first, band.extent);
    span.from = span.from.value == zero.value ? least : b.apply<MaxSIOp>(span.from, least);
    span.plainFrom = b.apply<MaxSIOp>(span.plainFrom, most);
  }
  for (Value limit : band.limits) {
    auto [least, most] = extremesOf(limit, band.extent);
    bool isFirst = span.to.value == extent.value;
    span.plainTo = isFirst ? least : b.apply<MinSIOp>(span.plainTo, least);
    span.to = isFirst ? most : b.apply<MinSIOp>(span.to, most);
  }
  for (Value unless : band.exceptions) {
    Tile any = evaluate(unless);
    if (any.axes)
      any = b.reduce<arith::OrIOp>(Row, b.both(any, b.inside(b.bit(Row))));
    span.from = b.select(any, zero, span.from);
    span.to = b.select(any, extent, span.to);
  }
  span.from = b.apply<AndIOp>(span.from, whole);
  span.plainFrom =
      b.apply<AndIOp>(b.apply<AddIOp>(span.plainFrom, scalar(strategy.depth - 1)), whole);
  span.plainTo = b.apply<AndIOp>(span.plainTo, whole);
  return span;
}

Tiles KernelWriter::sweepBand(const Band &band, const Span &span, Value key, Value base,
                              ArrayRef<Tile> carried, BandStep step) {
  Tiles state(carried);
  Value limit = limitOf(Depth, band.extent);
  auto run = [&](Tile from, Tile to, bool isEdge, Value end) {
    state = sweep(
        Depth, key, b.apply<AddIOp>(from, base).value, b.apply<AddIOp>(to, base).value, end, state,
        [&](ArrayRef<Tile> sofar) { return step(sofar, isEdge); }, band.parts);
  };
  // The parts take turns at the tiles, so that they have equal work however many keys are seen.
  if (band.part) {
    Tile from = b.apply<AddIOp>(span.from, scalar(algebra.of(band.part) * strategy.depth));
    run(from, span.to, true, limit);
  } else if (band.firsts.empty() && band.limits.empty()) {
    run(span.from, span.to, false, limit);
  } else if (band.firsts.empty()) {
    run(span.from, span.plainTo, false, {});
    run(span.plainTo, span.to, true, limit);
  } else if (band.limits.empty()) {
    run(span.from, b.apply<MinSIOp>(span.plainFrom, span.to), true, limit);
    run(span.plainFrom, span.to, false, limit);
  } else {
    // A window has few tiles that need no mask, and one loop keeps its loads in flight.
    run(span.from, span.to, true, limit);
  }
  return state;
}

Tiles KernelWriter::sweepSteps(ReduceOp op, Axis axis, ArrayRef<Tile> carried, Step step) {
  Index extent = algebra.of(op.getExtent());
  auto marks = llvm::to_vector(op.getElements().getOps<BoundOp>());
  Band band{.extent = marks.empty() ? extent : algebra.of(marks[0].getPeriod())};
  for (BoundOp mark : marks) {
    (mark.getUpper() ? band.limits : band.firsts).push_back(mark.getBound());
    evaluateBound(mark.getBound(), band.extent);
    if (mark.getUnless())
      band.exceptions.insert(mark.getUnless());
  }
  // The bounds of a sum over several heads recur with each.
  bool recurs = band.extent != extent;
  if (marks.empty() ||
      (recurs && !(band.extent.isMultipleOf(strategy.depth) && extent.constant() &&
                   extent.isMultipleOf(band.extent.constant().value_or(INT64_MAX)))))
    return sweep(axis, stepOf(op), extent, carried, step);

  Span span = spanOf(band);
  auto once = [&](Value base, ArrayRef<Tile> state) {
    return sweepBand(band, span, stepOf(op), base, state, [&](ArrayRef<Tile> sofar, bool isEdge) {
      for (BoundOp mark : isEdge ? ArrayRef<BoundOp>() : marks)
        known[mark] = b.constant(b.getBoolAttr(true));
      return step(sofar);
    });
  };
  return recurs ? b.loop(scalar(0), scalar(extent), scalar(band.extent), carried, once)
                : once(scalar(0), carried);
}

Tile KernelWriter::isWithin(BoundOp op) {
  Band band{.extent = algebra.of(op.getPeriod())};
  (op.getUpper() ? band.limits : band.firsts).push_back(op.getBound());
  return isWithin(
      band, evaluate(algebra.divide(algebra.of(op.getStep()), band.extent).second, indexType));
}

} // namespace heddle::fused
