// Finds the masks that let attention skip tiles of keys.
#include "compiler/tensor/transforms/Attention.h"

namespace heddle::fused {

namespace {

/// Reads the integers that a program has made of indices, as masks are.
class IndexReader {
public:
  explicit IndexReader(Algebra &algebra) : algebra(algebra) {}

  /// Nothing if it is no index, or if its constants could make it wrap.
  std::optional<Index> of(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    std::optional<Index> index = read(value);
    std::optional<Algebra::Bounds> bounds = index ? algebra.boundsOf(*index) : std::nullopt;
    return known[value] =
               bounds && isSmall(bounds->least) && isSmall(bounds->most) ? index : std::nullopt;
  }

private:
  /// Three of these, which make a limit, still fit in 32 bits.
  static bool isSmall(const Index &bound) {
    return llvm::all_of(bound.terms, [](const auto &term) { return llvm::isInt<30>(term.second); });
  }

  std::optional<Index> read(Value value) {
    Operation *op = value.getDefiningOp();
    if (value.getType().isIndex() || getConstantIntValue(value))
      return algebra.of(value);
    if (value.getType().getIntOrFloatBitWidth() < 32)
      return std::nullopt;
    if (isa_and_nonnull<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return of(op->getOperand(0));
    if (!isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op))
      return std::nullopt;
    std::optional<Index> x = of(op->getOperand(0)), y = of(op->getOperand(1));
    if (!x || !y)
      return std::nullopt;
    return isa<arith::AddIOp>(op) ? *x + *y : *x - *y;
  }

  Algebra &algebra;
  DenseMap<Value, std::optional<Index>> known;
};

/// The limit, if a comparison has the given outcome just for the keys below a row plus a constant
/// of the launch.
std::optional<Index> findLimit(Nest &nest, AttendOp attend, Value condition, bool outcome) {
  using enum arith::CmpIPredicate;
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare)
    return std::nullopt;
  auto predicate = outcome ? compare.getPredicate() : invertPredicate(compare.getPredicate());
  IndexReader reader(nest.algebra);
  auto x = reader.of(compare.getLhs()), y = reader.of(compare.getRhs());
  if (!x || !y || !llvm::is_contained({slt, sle, sgt, sge}, predicate))
    return std::nullopt;
  Index limit = (predicate == sgt || predicate == sge ? *x - *y : *y - *x) +
                (predicate == sge || predicate == sle ? 1 : 0) +
                nest.algebra.of(attend.getElements().getArgument(0));
  for (BlockArgument row : nest.map.getBody()->getArguments())
    if (auto offset = nest.algebra.boundsOf(limit - nest.algebra.of(row));
        (nest.rows >> row.getArgNumber() & 1) && offset && offset->least == offset->most)
      return limit;
  return std::nullopt;
}

/// A bound on a float's magnitude, to within its roundings, while all that it is made of is finite.
double largestOf(Value value, int depth = 8) {
  double ofType =
      APFloat::getLargest(cast<FloatType>(value.getType()).getFloatSemantics()).convertToDouble();
  Operation *op = value.getDefiningOp();
  if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant)))
    return std::abs(constant.convertToDouble());
  if (!op || depth == 0)
    return ofType;
  auto of = [&](Value operand) { return largestOf(operand, depth - 1); };
  double bound = ofType;
  APFloat divisor(0.0);
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::NegFOp>(op))
    bound = of(op->getOperand(0));
  else if (isa<arith::AddFOp, arith::SubFOp>(op))
    bound = of(op->getOperand(0)) + of(op->getOperand(1));
  else if (isa<arith::MulFOp>(op))
    bound = of(op->getOperand(0)) * of(op->getOperand(1));
  else if (isa<arith::DivFOp>(op) && matchPattern(op->getOperand(1), m_ConstantFloat(&divisor)))
    bound = of(op->getOperand(0)) / std::abs(divisor.convertToDouble());
  else if (isa<math::TanhOp>(op))
    bound = 1;
  else if (auto sum = dyn_cast<ReduceOp>(op); sum && factorsOf(sum) && !sum.getFirsts().empty())
    bound = of(sum.getFirsts()[0]) +
            of(yielded(sum.getElements())[0]) *
                double(getConstantIntValue(sum.getExtent()).value_or(INT32_MAX));
  return std::min(ofType, bound);
}

/// A value that is `kept` for the keys below `limit`, and one constant for the rest.
struct Masked {
  Index limit;
  Value kept;
  APFloat rest;
};

/// Whether `x + rest` is `rest` for every `x` that the value can be.
bool absorbs(const APFloat &rest, Value x) {
  int precision = int(APFloat::semanticsPrecision(rest.getSemantics()));
  return rest.isInfinity() ||
         largestOf(x) < std::ldexp(std::abs(rest.convertToDouble()), -precision - 2);
}

/// A mask either picks the score or is added to it. What is kept may be new ops.
std::optional<Masked> findMask(Nest &nest, AttendOp attend, Value value, bool isAddend = false) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getParentOp() != attend || bytesOf(value.getType()) == 1)
    return std::nullopt;
  if (auto select = dyn_cast<arith::SelectOp>(op))
    for (bool outcome : {true, false})
      if (APFloat rest(0.0);
          matchPattern(select.getOperand(outcome ? 2 : 1), m_ConstantFloat(&rest)))
        if (std::optional<Index> limit = findLimit(nest, attend, select.getCondition(), outcome))
          return Masked{*limit, select.getOperand(outcome ? 1 : 2), rest};

  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    std::optional<Masked> masked = findMask(nest, attend, op->getOperand(0), isAddend);
    if (!masked)
      return std::nullopt;
    bool isInexact = false;
    masked->rest.convert(cast<FloatType>(value.getType()).getFloatSemantics(),
                         APFloat::rmNearestTiesToEven, &isInexact);
    OpBuilder b(op);
    masked->kept =
        isa<arith::ExtFOp>(op)
            ? b.createOrFold<arith::ExtFOp>(op->getLoc(), value.getType(), masked->kept)
            : b.createOrFold<arith::TruncFOp>(op->getLoc(), value.getType(), masked->kept);
    return masked;
  }

  if (isa<arith::AddFOp>(op) && !isAddend)
    for (int side : {0, 1}) {
      Value bare = op->getOperand(1 - side);
      std::optional<Masked> masked = findMask(nest, attend, op->getOperand(side), true);
      if (masked && matchPattern(masked->kept, m_AnyZeroFloat()) && absorbs(masked->rest, bare))
        return Masked{masked->limit, bare, masked->rest};
    }
  return std::nullopt;
}

} // namespace

void limitKeys(AttendOp attend) {
  Nest nest(attend->getParentOfType<MapOp>());
  OpOperand &score = attend.getElements().front().getTerminator()->getOpOperand(0);
  std::optional<Masked> masked = findMask(nest, attend, score.get());
  if (!masked || !(masked->rest.isFinite() || masked->rest.isNegInfinity()))
    return;
  ImplicitLocOpBuilder b(attend.getLoc(), attend);
  attend.getLimitMutable().assign(nest.algebra.emit(b, masked->limit));
  if (masked->rest.isFinite())
    attend.setRestAttr(b.getF64FloatAttr(masked->rest.convertToDouble()));
  score.set(masked->kept);
}

} // namespace heddle::fused
