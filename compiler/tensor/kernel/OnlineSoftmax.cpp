// Attention in one sweep of the keys. Each row carries its greatest score so far, and its sum of
// weights and of weighted values relative to that, which it scales down when a greater one comes.
#include "compiler/tensor/kernel/KernelWriter.h"

#include <numbers>

namespace heddle::fused {

using arith::AddFOp, arith::MulFOp, arith::SubFOp;

/// A positive constant factor keeps the order of the scores, so it can wait for the exponent.
static std::pair<Value, double> withoutScale(Value score) {
  Operation *op = score.getDefiningOp();
  APFloat factor(0.0);
  if (!isa_and_nonnull<MulFOp, arith::DivFOp>(op) ||
      !matchPattern(op->getOperand(1), m_ConstantFloat(&factor)) || !factor.isNormal() ||
      factor.isNegative())
    return {score, 1};
  return {op->getOperand(0),
          isa<MulFOp>(op) ? factor.convertToDouble() : 1 / factor.convertToDouble()};
}

Tiles KernelWriter::attendToTile(AttendOp op, ArrayRef<Tile> state, bool crossesLimit) {
  auto number = [&](double value) { return b.constant(b.getFloatAttr(op.getType(), value)); };
  auto [bare, scale] = withoutScale(yielded(op.getElements())[0]);
  auto weigh = [&](Tile score, Tile top) {
    Tile power = b.apply<MulFOp>(b.apply<SubFOp>(score, top), number(scale * std::numbers::log2e));
    return Tile(math::Exp2Op::create(b, power.value, arith::FastMathFlags::afn), power.axes);
  };

  Tile seen = b.inside(b.bit(Depth));
  if (crossesLimit)
    seen = b.both(seen, b.isBelow(known[op.getElements().getArgument(0)],
                                  evaluate(algebra.of(op.getLimit()), indexType)));
  Tile scores = b.select(seen, evaluate(bare), number(-INFINITY));
  Tile top = b.apply<arith::MaxNumFOp>(state[0], b.reduce<arith::MaxNumFOp>(Depth, scores));
  Tile weights = weigh(scores, top), decay = weigh(state[0], top);
  Tile total = b.apply<AddFOp>(b.apply<MulFOp>(state[1], decay), b.reduce<AddFOp>(Depth, weights));

  Tile values = evaluate(yielded(op.getElements())[1]);
  if (values.element() != weights.element())
    weights.value =
        arith::TruncFOp::create(b, b.typeOf(values.element(), weights.axes), weights.value);
  weights.zeroed = b.bit(Depth);
  return {top, total, b.dot(Depth, weights, values, b.apply<MulFOp>(state[2], decay))};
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

  // The greatest score starts finite, so that a tile of hidden keys weighs zero and not NaN.
  auto type = cast<FloatType>(op.getType());
  TypedAttr lowest = FloatAttr::get(type, APFloat::getLargest(type.getFloatSemantics(), true));
  Tiles state{filled(lowest, b.bit(Row)), filled(b.getZeroAttr(type), b.bit(Row)),
              filled(b.getZeroAttr(type), b.bit(Row) | b.bit(Column))};
  Index extent = algebra.of(op.getExtent());
  auto plain = [&](ArrayRef<Tile> sofar) { return attendToTile(op, sofar, false); };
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
    auto clamp = [&](Tile limit) {
      return b.apply<arith::MinSIOp>(b.apply<arith::MaxSIOp>(limit, scalar(0)), scalar(extent));
    };
    Value diagonal = b.apply<arith::AndIOp>(clamp(firstLimit), scalar(-strategy.depth)).value;
    Value end = clamp(b.apply<arith::AddIOp>(firstLimit, scalar(strategy.rows - 1))).value;
    state = sweep(Depth, key, scalar(0), diagonal, {}, state, plain);
    state = sweep(Depth, key, diagonal, end, limitOf(Depth, extent), state,
                  [&](ArrayRef<Tile> sofar) { return attendToTile(op, sofar, true); });
  }
  Tile mean = b.apply<MulFOp>(
      state[2], b.apply<arith::DivFOp>(b.constant(b.getFloatAttr(type, 1)), state[1]));
  // With no keys at all the program's own sum is empty, and so zero.
  return algebra.isAtMost(1, extent) ? mean
                                     : b.select(b.isBelow(scalar(0), scalar(extent)), mean,
                                                b.constant(b.getZeroAttr(type)));
}

} // namespace heddle::fused
