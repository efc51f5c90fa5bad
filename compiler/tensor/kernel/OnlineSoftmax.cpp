// Attention in one sweep of the keys. Each row carries its greatest score so far, and its sum of
// weights and of weighted values relative to that, which it scales down when a greater one comes.
#include "compiler/tensor/kernel/KernelWriter.h"

#include <numbers>

namespace heddle::fused {

using arith::AddFOp, arith::DivFOp, arith::MulFOp, arith::SubFOp;

/// The places in what a row carries.
enum Part : uint8_t { Top, Total, Sum };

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
static TypedAttr lowestOf(Type type) {
  return FloatAttr::get(type, APFloat::getLargest(cast<FloatType>(type).getFloatSemantics(), true));
}

static Tile weigh(TileBuilder &b, Tile score, Tile top, double scale) {
  Tile power = b.apply<MulFOp>(b.apply<SubFOp>(score, top),
                               b.real(top.element(), scale * std::numbers::log2e));
  return {math::Exp2Op::create(b, power.value, arith::FastMathFlags::afn), power.axes};
}

static Tile isZero(TileBuilder &b, Tile x) {
  return b.compare<arith::CmpFOp>(arith::CmpFPredicate::OEQ, x, b.real(x.element(), 0));
}

Tile KernelWriter::addValues(AttendOp op, Tile weights, Tile sum) {
  OperandRange elements = yielded(op.getElements());
  if (elements.size() > 2)
    weights = b.apply<MulFOp>(weights, evaluate(elements[2]));
  weights = b.convert(weights, elements[1].getType());
  weights.zeroed = elements.size() > 2 ? 0 : b.bit(Depth);
  return addWeighted(weights, elements[1], sum, op, 0);
}

Tiles KernelWriter::attendToTile(AttendOp op, const Band &band, ArrayRef<Tile> state, bool isEdge) {
  auto [bare, scale] = withoutScale(yielded(op.getElements())[0]);
  Tile seen = b.inside(b.bit(Depth));
  if (isEdge)
    seen = b.both(seen, isWithin(band, known[stepOf(op)]));
  Tile scores = b.select(seen, evaluate(bare), b.real(op.getMean().getType(), -INFINITY));
  Tile top = b.apply<arith::MaxNumFOp>(state[Top], b.reduce<arith::MaxNumFOp>(Depth, scores));
  Tile weights = weigh(b, scores, top, scale), decay = weigh(b, state[Top], top, scale);
  Tile total =
      b.apply<AddFOp>(b.apply<MulFOp>(state[Total], decay), b.reduce<AddFOp>(Depth, weights));
  return {top, total, addValues(op, weights, b.apply<MulFOp>(state[Sum], decay))};
}

/// A finite score weighs nothing only beside a far greater one. So the keys outside a row's bounds
/// share one weight, and the block sweeps their values only if that is not zero in every row.
/// It takes a state whose greatest score has its scale, and gives one with the mean as its sum.
Tiles KernelWriter::addRest(AttendOp op, const Band &band, ArrayRef<Tile> state, Tile from) {
  Type type = op.getMean().getType();
  Tile first = scalar(0), limit = scalar(band.extent);
  for (Value bound : band.firsts)
    first = b.apply<arith::MaxSIOp>(first, evaluateBound(bound, band.extent));
  for (Value bound : band.limits)
    limit = b.apply<arith::MinSIOp>(limit, evaluateBound(bound, band.extent));
  Tile seen = b.apply<arith::MaxSIOp>(b.apply<arith::SubIOp>(limit, first), scalar(0));
  Tile count = b.apply<arith::SubIOp>(scalar(band.extent), seen);
  Tile rest = b.select(b.both(b.isBelow(scalar(0), count), b.inside(b.bit(Row))),
                       b.real(type, op.getRest()->convertToDouble()), b.real(type, -INFINITY));
  count.value = arith::SIToFPOp::create(b, b.typeOf(type, count.axes), count.value);

  Tile greatest = b.select(isZero(b, state[Total]), b.constant(lowestOf(type)), state[Top]);
  Tile top = b.apply<arith::MaxNumFOp>(greatest, rest);
  Tile decay = weigh(b, greatest, top, 1), weight = weigh(b, rest, top, 1);
  Tile total =
      b.apply<AddFOp>(b.apply<MulFOp>(state[Total], decay), b.apply<MulFOp>(weight, count));
  Tile share = b.apply<DivFOp>(b.real(type, 1), total);
  Tile mean = b.apply<MulFOp>(state[Sum], b.apply<MulFOp>(decay, share));

  Tile end =
      b.reduce<arith::MaxSIOp>(Row, b.select(isZero(b, weight), scalar(0), scalar(band.extent)));
  weight = b.apply<MulFOp>(weight, share);
  // The loop seldom runs, and so is not worth a pipeline's buffers, nor a large one.
  llvm::SaveAndRestore depth(b.ranges[Depth].size, minDotTile);
  auto addHidden = [&](ArrayRef<Tile> sofar) {
    b.getBlock()->getParentOp()->setAttr(tile::numStagesAttr, b.getI32IntegerAttr(1));
    Tile weights = b.select(isWithin(band, known[stepOf(op)]), b.real(type, 0), weight);
    return Tiles{
        addValues(op, b.select(b.inside(b.bit(Depth)), weights, b.real(type, 0)), sofar[0])};
  };
  return {top, total,
          sweep(Depth, stepOf(op), from.value, end.value, limitOf(Depth, band.extent), mean,
                addHidden)[0]};
}

Tiles KernelWriter::attend(AttendOp op) {
  prepare(op);
  Type type = op.getMean().getType();
  Tiles state{filled(lowestOf(type), b.bit(Row)), filled(b.getZeroAttr(type), b.bit(Row)),
              filled(b.getZeroAttr(type), b.bit(Row) | b.bit(Column))};
  Band band{algebra.of(op.getExtent()), op.getFirsts(), op.getLimits(), op.getPart(),
            int64_t(op.getParts())};
  Span span = spanOf(band);
  state =
      sweepBand(band, span, stepOf(op), scalar(0), state, [&](ArrayRef<Tile> sofar, bool isEdge) {
        return attendToTile(op, band, sofar, isEdge);
      });

  state[Top] =
      b.apply<MulFOp>(state[Top], b.real(type, withoutScale(yielded(op.getElements())[0]).second));
  if (op.getRest())
    state = addRest(op, band, state, band.firsts.empty() ? span.plainTo : Tile(scalar(0)));
  else
    state[Sum] = b.apply<MulFOp>(state[Sum], b.apply<DivFOp>(b.real(type, 1), state[Total]));
  // With no keys at all the program's own sum is empty, and so zero.
  if (!algebra.isAtMost(1, band.extent))
    state[Sum] = b.select(b.isBelow(scalar(0), scalar(band.extent)), state[Sum], b.real(type, 0));
  if (op.getStatistics().empty())
    return {state[Sum]};

  // The sweep's maximum passes over a NaN, but its total does not.
  Tile isNan = b.both(
      b.compare<arith::CmpFOp>(arith::CmpFPredicate::UNO, state[Total], state[Total]),
      b.compare<arith::CmpFOp>(arith::CmpFPredicate::OLT, state[Top], b.real(type, INFINITY)));
  Tile top = b.select(isZero(b, state[Total]), b.real(type, -INFINITY), state[Top]);
  return {state[Sum], b.select(isNan, state[Total], top), state[Total]};
}

} // namespace heddle::fused
