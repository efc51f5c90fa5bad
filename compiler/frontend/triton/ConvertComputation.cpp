// The `tt` ops that touch no memory.
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

Value convertFloat(ImplicitLocOpBuilder &b, Value value, Type type, bool towardZero) {
  auto width = [](Type t) { return getElementTypeOrSelf(t).getIntOrFloatBitWidth(); };
  if (value.getType() == type)
    return value;
  if (width(value.getType()) < width(type))
    return arith::ExtFOp::create(b, type, value);
  if (width(value.getType()) == width(type))
    value = arith::ExtFOp::create(b, withElement(type, b.getF32Type()), value);
  if (towardZero || width(type) == 8)
    return tile::NarrowOp::create(b, type, value, towardZero);
  return arith::TruncFOp::create(b, type, value);
}

Value constantLike(ImplicitLocOpBuilder &b, Type type, TypedAttr element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return arith::ConstantOp::create(b, shaped ? SplatElementsAttr::get(shaped, element) : element);
}

Value integersLike(ImplicitLocOpBuilder &b, Value like, int64_t number) {
  return constantLike(b, like.getType(), b.getIntegerAttr(getElementTypeOrSelf(like), number));
}

Value swapWithNext(ImplicitLocOpBuilder &b, Value tile, unsigned dim) {
  auto order = llvm::to_vector(llvm::seq<int32_t>(int32_t(tile::tileOf(tile).getRank())));
  std::swap(order[dim], order[dim + 1]);
  return tile::TransposeOp::create(b, tile, order);
}

static Type reducedType(Value tile, unsigned axis) {
  SmallVector<int64_t> shape(tile::tileOf(tile).getShape());
  if (axis < shape.size())
    shape[axis] = 1;
  return tile::tileOf(tile).clone(shape);
}

Value reduceBy(ImplicitLocOpBuilder &b, StringRef op, Value tile, unsigned axis) {
  auto reduce =
      tile::ReduceOp::create(b, reducedType(tile, axis), tile, axis, /*commutative=*/true);
  OpBuilder::InsertionGuard guard(b);
  Type element = getElementTypeOrSelf(tile);
  Block *body =
      b.createBlock(&reduce.getCombiner(), {}, {element, element}, {b.getLoc(), b.getLoc()});
  Operation *combine = b.create(b.getLoc(), b.getStringAttr(op), body->getArguments(), element);
  tile::YieldOp::create(b, combine->getResults());
  return reduce.getResult(0);
}

namespace {

/// An f32 tile as a sum of `count` tiles, largest first, that tf32 or bf16 holds exactly.
SmallVector<Value> splitPrecision(ImplicitLocOpBuilder &b, Value value, unsigned count, bool tf32) {
  Type type = value.getType(), integers = withElement(type, b.getI32Type());
  SmallVector<Value> parts;
  while (parts.size() < count) {
    Value part;
    if (tf32) {
      Value mask = constantLike(b, integers, b.getI32IntegerAttr(-(1 << 13)));
      Value bits = arith::AndIOp::create(b, arith::BitcastOp::create(b, integers, value), mask);
      part = arith::BitcastOp::create(b, type, bits);
    } else {
      part = convertFloat(b, value, withElement(type, b.getBF16Type()));
    }
    parts.push_back(part);
    value = arith::SubFOp::create(b, value, convertFloat(b, part, type));
  }
  return parts;
}

Value convert(const Site &site, DotOp op) {
  ImplicitLocOpBuilder &b = site.b;
  Value lhs = site[op.getA()], rhs = site[op.getB()], c = site[op.getC()];
  Precision precision = op.getInputPrecision();
  bool isF32 =
      llvm::all_of(op.getOperands(), [](Value v) { return getElementTypeOrSelf(v).isF32(); });
  bool fullPrecision = false;
  auto dot = [&](Value x, Value y, Value sum) -> Value {
    return tile::DotOp::create(b, sum.getType(), x, y, sum, isF32 && precision != Precision::IEEE,
                               fullPrecision, nullptr);
  };
  // The limit says how many 8-bit terms may be added up in less than f32. Zero forbids what `wgmma`
  // does, and is the default on chips without it.
  if (getElementTypeOrSelf(lhs).isFloat(8) && getElementTypeOrSelf(c).isF32()) {
    int64_t depth = op.getA().getType().getShape().back(), limit = op.getMaxNumImpreciseAcc();
    const MatrixInstruction *group =
        tile::chipOf(op).findMatrixInstruction(MatrixInput::Float8, /*group=*/true);
    fullPrecision = limit ? limit < depth : group && !group->usesTensorMemory;
    if (limit == depth)
      return arith::AddFOp::create(
          b, c, dot(lhs, rhs, constantLike(b, c.getType(), b.getF32FloatAttr(0))));
  }
  if (!isF32 || precision == Precision::IEEE || precision == Precision::TF32)
    return dot(lhs, rhs, c);

  unsigned count = precision == Precision::BF16X6 ? 3 : 2;
  SmallVector<Value> xs = splitPrecision(b, lhs, count, precision == Precision::TF32X3);
  SmallVector<Value> ys = splitPrecision(b, rhs, count, precision == Precision::TF32X3);
  Value zero = constantLike(b, c.getType(), b.getF32FloatAttr(0)), sum = zero;
  for (unsigned order = count - 1; order > 0; --order)
    for (unsigned i = 0; i <= order; ++i)
      sum = dot(xs[i], ys[order - i], sum);
  // An infinite operand makes the corrections NaN, and the main dot alone is then right.
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, sum, sum);
  sum = arith::SelectOp::create(b, isNan, zero, sum);
  return arith::AddFOp::create(b, dot(xs[0], ys[0], sum), c);
}

Results convert(const Site &site, ReduceOp op) {
  SmallVector<Value> sources = site.flatOperands();
  auto types = llvm::map_to_vector(sources, [&](Value v) { return reducedType(v, op.getAxis()); });
  auto reduce = tile::ReduceOp::create(site.b, types, sources, op.getAxis(), /*commutative=*/true);
  site.moveRegion(op.getCombiner(), reduce.getCombiner());
  return asResults(site, reduce);
}

Results convert(const Site &site, ScanOp op) {
  SmallVector<Value> sources = site.flatOperands();
  auto scan = tile::ScanOp::create(site.b, ValueRange(sources).getTypes(), sources, ValueRange(),
                                   op.getAxis(), op.getReverse());
  site.moveRegion(op.getCombiner(), scan.getCombiner());
  return scan.getResults();
}

Value convert(const Site &site, CatOp op) {
  ImplicitLocOpBuilder &b = site.b;
  Value lhs = site[op.getSrc()];
  SmallVector<int64_t> shape(tile::tileOf(lhs).getShape());
  auto order = llvm::to_vector(llvm::seq<int32_t>(int32_t(shape.size())));
  order.insert(order.begin(), int32_t(shape.size()));
  shape.push_back(2);
  Value joined = tile::JoinOp::create(b, tile::tileOf(lhs).clone(shape), lhs, site[op.getRhs()]);
  return tile::ReshapeOp::create(b, site.resultType(), tile::TransposeOp::create(b, joined, order));
}

Results convert(const Site &site, PrintOp op) {
  if (op.getArgs().empty())
    tile::PrintOp::create(site.b, Value(), op.getPrefix(), false, false);
  for (auto [index, value, isSigned] : llvm::enumerate(op.getArgs(), op.getIsSigned())) {
    std::string label = op.getPrefix().str();
    if (op.getArgs().size() > 1)
      label += llvm::formatv("(operand {0}) ", index);
    Value shown = site[value];
    if (!op.getHex() && getElementTypeOrSelf(shown).isFloat(8))
      shown = convertFloat(site.b, shown, withElement(shown.getType(), site.b.getF32Type()));
    tile::PrintOp::create(site.b, shown, label, isSigned != 0, op.getHex());
  }
  return {};
}

Value convert(const Site &site, ClampOp op) {
  ImplicitLocOpBuilder &b = site.b;
  Value x = site[op.getX()], low = site[op.getMin()], high = site[op.getMax()];
  if (op.getPropagateNan() == Propagate::ALL)
    return arith::MinimumFOp::create(b, arith::MaximumFOp::create(b, x, low), high);
  return arith::MinNumFOp::create(b, arith::MaxNumFOp::create(b, x, low), high);
}

} // namespace

std::optional<Replacement> convertComputation(const Site &site) {
  ImplicitLocOpBuilder &b = site.b;
  SmallVector<Value> in = site.flatOperands();
  Type type = site.op->getNumResults() ? site.resultType() : Type();
  return TypeSwitch<Operation *, std::optional<Replacement>>(site.op)
      .Case([&](GetProgramIdOp op) { return tile::ProgramIdOp::create(b, int(op.getAxis())); })
      .Case([&](GetNumProgramsOp op) { return tile::NumProgramsOp::create(b, int(op.getAxis())); })
      .Case([&](MakeRangeOp op) {
        return arith::AddIOp::create(b, tile::IotaOp::create(b, type),
                                     constantLike(b, type, op.getStartAttr()));
      })
      .Case<IntToPtrOp, PtrToIntOp>(
          [&](auto) { return tile::PointerCastOp::create(b, type, in[0]); })
      .Case([&](BitcastOp) {
        return type == in[0].getType() ? in[0] : arith::BitcastOp::create(b, type, in[0]);
      })
      .Case([&](FpToFpOp op) {
        return convertFloat(b, in[0], type, op.getRounding() == Rounding::RTZ);
      })
      .Case([&](SplatOp) { return tile::SplatOp::create(b, type, in[0]); })
      .Case([&](UnsplatOp) { return tile::ExtractOp::create(b, type, in[0]); })
      .Case([&](BroadcastOp) { return tile::BroadcastOp::create(b, type, in[0]); })
      .Case<ExpandDimsOp, ReshapeOp>([&](auto) { return tile::ReshapeOp::create(b, type, in[0]); })
      .Case([&](TransOp op) { return tile::TransposeOp::create(b, type, in[0], op.getOrder()); })
      .Case([&](JoinOp) { return tile::JoinOp::create(b, type, in[0], in[1]); })
      .Case([&](SplitOp) { return tile::SplitOp::create(b, type, type, in[0]); })
      .Case(
          [&](GatherOp op) { return tile::GatherOp::create(b, type, in[0], in[1], op.getAxis()); })
      .Case([&](PreciseSqrtOp) { return math::SqrtOp::create(b, in[0]); })
      .Case([&](PreciseDivOp) { return arith::DivFOp::create(b, in[0], in[1]); })
      .Case([&](ApproxDivOp) {
        return arith::DivFOp::create(b, in[0], in[1], arith::FastMathFlags::afn);
      })
      .Case([&](MulHiOp) { return arith::MulUIExtendedOp::create(b, in[0], in[1]).getHigh(); })
      .Case([&](ExternOp op) { return tile::LibraryCallOp::create(b, type, in, op.getSymbol()); })
      .Case([&](HistogramOp op) {
        return tile::HistogramOp::create(b, type, in[0], site[op.getMask()]);
      })
      .Case([&](AssertOp op) { return tile::AssertOp::create(b, in[0], op.getMessageAttr()); })
      .Case<CatOp, ClampOp, DotOp, DotScaledOp, InlineAsmOp, MapOp, PrintOp, ReduceOp, ScanOp>(
          [&](auto op) { return convert(site, op); })
      .Case<ReduceReturnOp, ScanReturnOp, MapReturnOp>(
          [&](auto) { return tile::YieldOp::create(b, in); })
      .Case([&](ReturnOp) { return func::ReturnOp::create(b, in); })
      .Default(std::nullopt);
}

} // namespace heddle::tt
