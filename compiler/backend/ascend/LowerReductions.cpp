// Reductions, scans and histograms. Those that the vector unit lacks run on the scalar unit.
#include "compiler/backend/ascend/Lowering.h"

#include "llvm/ADT/StringSwitch.h"

namespace heddle::ascend {

using namespace tile;

namespace {

/// The combiner's only op, if it has just one and the vector unit can repeat it.
std::pair<Operation *, StringRef> kindOf(Block &combiner) {
  Operation *op = &combiner.front();
  Value x = combiner.getArgument(0), y = combiner.getArgument(1);
  if (combiner.getNumArguments() != 2 || op->getNextNode() != &combiner.back() ||
      op->getNumResults() != 1 || combiner.back().getOperand(0) != op->getResult(0) ||
      !llvm::is_contained(op->getOperands(), x) || !llvm::is_contained(op->getOperands(), y))
    return {};
  bool isMask = x.getType().isInteger(1);
  return {op, llvm::StringSwitch<StringRef>(op->getName().getStringRef())
                  .Cases({"arith.addf", "arith.addi"}, isMask ? "" : "sum")
                  .Cases({"arith.mulf", "arith.muli"}, isMask ? "" : "prod")
                  .Cases({"arith.maxnumf", "arith.maximumf", "arith.maxsi"}, "max")
                  .Cases({"arith.minnumf", "arith.minimumf", "arith.minsi"}, "min")
                  // A true element is widened to -1.
                  .Case("arith.ori", isMask ? "min" : "")
                  .Case("arith.andi", isMask ? "max" : "")
                  .Default("")};
}

Value widened(HivmBuilder &b, Value tensor) {
  Type type = getElementTypeOrSelf(tensor);
  return type.isInteger(64)
             ? tensor
             : b.convert(tensor, type.isInteger() ? Type(b.getI32Type()) : b.getF32Type());
}

Value identityOf(HivmBuilder &b, StringRef kind, Value like) {
  if (kind == "sum" || kind == "prod")
    return b.number(like, kind == "prod");
  auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(like));
  if (!integer)
    return b.number(like, kind == "min" ? INFINITY : -INFINITY);
  auto extreme = kind == "min" ? APInt::getSignedMaxValue : APInt::getSignedMinValue;
  return arith::ConstantIntOp::create(b, integer, extreme(integer.getWidth()));
}

/// Each element, combined with all before it.
SmallVector<Value> scanByElements(Lowering &l, Operation *op, ValueRange sources, size_t axis,
                                  bool isReversed) {
  HivmBuilder &b = l.b;
  SmallVector<int64_t> shape = l.shapeOf(sources[0]);
  SmallVector<Type> types = l.elementsOf(sources);
  auto tensors = llvm::map_to_vector(sources, [&](Value x) { return b.addressable(l[x]); });
  auto body = [&](ValueRange indices, ValueRange sofar) -> SmallVector<Value> {
    SmallVector<Value> own = b.elements(tensors, indices, types), before(indices);
    Value isLater = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, indices[axis],
                                          b.index(isReversed ? shape[axis] - 1 : 0));
    auto combine = [&](OpBuilder &, Location) {
      before[axis] = arith::AddIOp::create(b, indices[axis], b.index(isReversed ? 1 : -1));
      SmallVector<Value> both = b.elements(sofar, before, types);
      both.append(own);
      scf::YieldOp::create(b, l.lowerBlock(op->getRegion(0).front(), both));
    };
    return scf::IfOp::create(b, isLater, combine,
                             [&](OpBuilder &, Location) { scf::YieldOp::create(b, own); })
        ->getResults();
  };
  return b.byElements(shape, types, body, isReversed ? std::optional(axis) : std::nullopt);
}

void lowerReduce(Lowering &l, ReduceOp op) {
  HivmBuilder &b = l.b;
  size_t axis = op.getAxis();
  SmallVector<int64_t> shape = l.shapeOf(op->getResult(0));
  auto [combiner, kind] = kindOf(op.getCombiner().front());
  if (!kind.empty()) {
    Value x = widened(b, l.tensorOf(op.getSources()[0])), identity = identityOf(b, kind, x);
    if (isa<arith::MaxNumFOp, arith::MinNumFOp>(combiner))
      x = b.select(b.compare("eq", x, x), x, identity);
    // Huawei's library has nothing for a short last axis after two others, so that one goes first.
    auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
    if (axis > 1 && axis + 1 == shape.size() && extentsOf(x).back() < 8) {
      std::swap(order.front(), order.back());
      std::swap(shape.front(), shape.back());
      x = b.transpose(x, order);
      axis = 0;
    }
    Value out = b.broadcast(identity, shape);
    Value result = b.foreign("hivm.hir.vreduce",
                             "<" + kind + "> ins(%0 : !0) outs(%1 : !1) reduce_dims = [" +
                                 Twine(axis) + "] -> !r",
                             {x, out}, out.getType());
    return l.define(op->getResult(0),
                    b.convert(b.transpose(result, order), l.elementOf(op->getResult(0))));
  }
  SmallVector<Value> scanned = scanByElements(l, op, op.getSources(), axis, /*isReversed=*/false);
  for (auto [result, all] : llvm::zip_equal(op->getResults(), scanned)) {
    Value from = b.addressable(all);
    auto last = [&](ValueRange indices, ValueRange) {
      SmallVector<Value> place(indices);
      place[axis] = b.index(extentsOf(from)[axis] - 1);
      return SmallVector{b.element(from, place, l.elementOf(result))};
    };
    l.define(result, b.byElements(shape, l.elementOf(result), last)[0]);
  }
}

void lowerScan(Lowering &l, ScanOp op) {
  HivmBuilder &b = l.b;
  StringRef kind = kindOf(op.getCombiner().front()).second;
  if ((kind == "sum" || kind == "prod") && !op.getReverse() &&
      tileOf(op->getResult(0)).getRank() <= 2) {
    Value x = widened(b, l.tensorOf(op.getSources()[0]));
    Value result = b.apply("vcum" + kind.str(), x, b.empty(extentsOf(x), getElementTypeOrSelf(x)),
                           " cum_dims = [" + Twine(op.getAxis()) + "] reverse = false");
    return l.define(op->getResult(0), b.convert(result, l.elementOf(op->getResult(0))));
  }
  l.defineAll(op->getResults(),
              scanByElements(l, op, op.getSources(), op.getAxis(), op.getReverse()));
}

void lowerHistogram(Lowering &l, HistogramOp op) {
  HivmBuilder &b = l.b;
  int64_t bins = op.getType().getNumElements(), count = tileOf(op.getSource()).getNumElements();
  Value one = arith::ConstantIntOp::create(b, 1, 32), zero = b.number(one, 0);
  Value values = b.reshape(l.tensorOf(op.getSource()), count);
  Value weights = op.getMask() ? b.reshape(b.addressable(l.tensorOf(op.getMask())), count) : one;
  auto step = [&](OpBuilder &, Location, Value i, ValueRange counts) {
    Value bin =
        arith::IndexCastUIOp::create(b, b.getIndexType(), tensor::ExtractOp::create(b, values, i));
    Value exists = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, bin, b.index(bins));
    bin = arith::SelectOp::create(b, exists, bin, b.index(0));
    Value sum = arith::AddIOp::create(
        b, tensor::ExtractOp::create(b, counts[0], bin),
        arith::SelectOp::create(b, exists, b.element(weights, i, one.getType()), zero));
    scf::YieldOp::create(b, Value(tensor::InsertOp::create(b, sum, counts[0], bin)));
  };
  l.define(op, scf::ForOp::create(b, b.index(0), b.index(count), b.index(1),
                                  b.broadcast(zero, bins), step)
                   .getResult(0));
}

} // namespace

bool lowerReduction(Lowering &l, Operation *op) {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    lowerReduce(l, reduce);
  else if (auto scan = dyn_cast<ScanOp>(op))
    lowerScan(l, scan);
  else if (auto histogram = dyn_cast<HistogramOp>(op))
    lowerHistogram(l, histogram);
  return isa<ReduceOp, ScanOp, HistogramOp>(op);
}

} // namespace heddle::ascend
