// Attention in one sweep of the keys. Each row carries its greatest score so far, and its sum of
// weights and of weighted values relative to that, which it scales down when a greater one comes.
#include "compiler/tensor/kernel/KernelWriter.h"

#include <numbers>

namespace heddle::fused {

using arith::AddFOp, arith::DivFOp, arith::MulFOp, arith::SubFOp;

/// A constant factor between zero and one keeps the order of the scores and cannot overflow, so it
/// can wait for the exponent.
static std::pair<Value, double> withoutScale(Value score) {
  Operation *op = score.getDefiningOp();
  APFloat factor(0.0);
  if (!isa_and_nonnull<MulFOp, DivFOp>(op) ||
      !matchPattern(op->getOperand(1), m_ConstantFloat(&factor)))
    return {score, 1};
  double scale = isa<MulFOp>(op) ? factor.convertToDouble() : 1 / factor.convertToDouble();
  if (scale > 0x1p-64 && scale <= 1)
    return {op->getOperand(0), scale};
  return {score, 1};
}

/// The greatest score starts finite, so that a tile of hidden keys weighs zero and not NaN.
static TypedAttr lowestOf(FloatType type) {
  return FloatAttr::get(type, APFloat::getLargest(type.getFloatSemantics(), true));
}

static Tile weigh(TileBuilder &b, Tile score, Tile top, double scale) {
  Tile power = b.apply<MulFOp>(b.apply<SubFOp>(score, top),
                               b.real(top.element(), scale * std::numbers::log2e));
  return {math::Exp2Op::create(b, power.value, arith::FastMathFlags::afn), power.axes};
}

static Tile roundTo(TileBuilder &b, Tile tile, Type element) {
  if (tile.element() != element)
    tile.value = arith::TruncFOp::create(b, b.typeOf(element, tile.axes), tile.value);
  return tile;
}

Tile KernelWriter::isBelowLimit(AttendOp op) {
  return b.isBelow(known[op.getElements().getArgument(0)],
                   evaluate(algebra.of(op.getLimit()), indexType));
}

Tile KernelWriter::clampToKeys(AttendOp op, Tile limit) {
  Tile positive = b.apply<arith::MaxSIOp>(limit, scalar(0));
  return b.apply<arith::MinSIOp>(positive, scalar(algebra.of(op.getExtent())));
}

Tiles KernelWriter::attendToTile(AttendOp op, ArrayRef<Tile> state, bool crossesLimit) {
  auto [bare, scale] = withoutScale(yielded(op.getElements())[0]);
  Tile seen = b.inside(b.bit(Depth));
  if (crossesLimit)
    seen = b.both(seen, isBelowLimit(op));
  Tile scores = b.select(seen, evaluate(bare), b.real(op.getType(), -INFINITY));
  Tile top = b.apply<arith::MaxNumFOp>(state[0], b.reduce<arith::MaxNumFOp>(Depth, scores));
  Tile weights = weigh(b, scores, top, scale), decay = weigh(b, state[0], top, scale);
  Tile total = b.apply<AddFOp>(b.apply<MulFOp>(state[1], decay), b.reduce<AddFOp>(Depth, weights));

  Tile values = evaluate(yielded(op.getElements())[1]);
  weights = roundTo(b, weights, values.element());
  weights.zeroed = b.bit(Depth);
  return {top, total,
          b.dot(Depth, weights, values, b.apply<MulFOp>(state[2], decay), precisionOfProduct(op))};
}

/// A finite score weighs nothing only beside a far greater one. So the keys past a row's limit
/// share one weight, and the block sweeps their values only if that is not zero in every row.
Tile KernelWriter::meanWithRest(AttendOp op, ArrayRef<Tile> state, Value from) {
  FloatType type = op.getType();
  Index extent = algebra.of(op.getExtent());
  Tile limit = clampToKeys(op, evaluate(algebra.of(op.getLimit()), indexType));
  Tile count = b.apply<arith::SubIOp>(scalar(extent), limit);
  Tile rest = b.select(b.both(b.isBelow(scalar(0), count), b.inside(b.bit(Row))),
                       b.real(type, op.getRest()->convertToDouble()), b.real(type, -INFINITY));
  count.value = arith::SIToFPOp::create(b, b.typeOf(type, count.axes), count.value);

  auto isZero = [&](Tile x) {
    return b.compare<arith::CmpFOp>(arith::CmpFPredicate::OEQ, x, b.real(type, 0));
  };
  Tile scale = b.real(type, withoutScale(yielded(op.getElements())[0]).second);
  Tile greatest =
      b.select(isZero(state[1]), b.constant(lowestOf(type)), b.apply<MulFOp>(state[0], scale));
  Tile top = b.apply<arith::MaxNumFOp>(greatest, rest);
  Tile decay = weigh(b, greatest, top, 1), weight = weigh(b, rest, top, 1);
  Tile total = b.apply<AddFOp>(b.apply<MulFOp>(state[1], decay), b.apply<MulFOp>(weight, count));
  Tile share = b.apply<DivFOp>(b.real(type, 1), total);
  Tile mean = b.apply<MulFOp>(state[2], b.apply<MulFOp>(decay, share));

  Tile end = b.reduce<arith::MaxSIOp>(Row, b.select(isZero(weight), scalar(0), scalar(extent)));
  Value value = yielded(op.getElements())[1];
  weight = roundTo(b, b.apply<MulFOp>(weight, share), value.getType());
  auto addValues = [&](ArrayRef<Tile> sofar) {
    // The loop seldom runs, and so is not worth a pipeline's buffers.
    b.getBlock()->getParentOp()->setAttr(tile::numStagesAttr, b.getI32IntegerAttr(1));
    Tile weights = b.select(isBelowLimit(op), b.real(value.getType(), 0), weight);
    return Tiles{b.dot(Depth, weights, evaluate(value), sofar[0], precisionOfProduct(op))};
  };
  return sweep(Depth, op.getElements().getArgument(0), from, end.value, limitOf(Depth, extent),
               mean, addValues)[0];
}

Tile KernelWriter::attend(AttendOp op) {
  prepare(op);
  Value key = op.getElements().getArgument(0);
  for (ReduceOp product : opsIn<ReduceOp>(op)) {
    Index head = algebra.of(product.getExtent());
    b.ranges[Head].size = headTileOf(head);
    // Queries that are one tile are loaded once.
    if (auto factors = nest.queryAndKeyOf(product);
        factors && algebra.isAtMost(head, headTileOf(head))) {
      bind(Head, product.getElements().getArgument(0), scalar(0), limitOf(Head, head));
      evaluate((*factors)[0]);
    }
  }

  FloatType type = op.getType();
  Tiles state{filled(lowestOf(type), b.bit(Row)), filled(b.getZeroAttr(type), b.bit(Row)),
              filled(b.getZeroAttr(type), b.bit(Row) | b.bit(Column))};
  Index extent = algebra.of(op.getExtent());
  auto plain = [&](ArrayRef<Tile> sofar) { return attendToTile(op, sofar, false); };
  Value diagonal;
  if (!op.getLimit()) {
    state = sweep(Depth, key, extent, state, plain);
  } else {
    // Whole tiles that the first row sees need no mask, and nothing follows what the last one sees.
    Tile firstLimit;
    {
      llvm::SaveAndRestore scope(known);
      known[rowVariable] = b.ranges[Row].origin;
      firstLimit = evaluate(algebra.of(op.getLimit()), indexType);
    }
    fits(extent);
    fits(algebra.of(op.getLimit()));
    diagonal = b.apply<arith::AndIOp>(clampToKeys(op, firstLimit), scalar(-strategy.depth)).value;
    Value end =
        clampToKeys(op, b.apply<arith::AddIOp>(firstLimit, scalar(strategy.rows - 1))).value;
    state = sweep(Depth, key, scalar(0), diagonal, {}, state, plain);
    state = sweep(Depth, key, diagonal, end, limitOf(Depth, extent), state,
                  [&](ArrayRef<Tile> sofar) { return attendToTile(op, sofar, true); });
  }
  Tile mean = op.getRest() ? meanWithRest(op, state, diagonal)
                           : b.apply<MulFOp>(state[2], b.apply<DivFOp>(b.real(type, 1), state[1]));
  // With no keys at all the program's own sum is empty, and so zero.
  return algebra.isAtMost(1, extent) ? mean
                                     : b.select(b.isBelow(scalar(0), scalar(extent)), mean,
                                                b.constant(b.getZeroAttr(type)));
}

} // namespace heddle::fused
