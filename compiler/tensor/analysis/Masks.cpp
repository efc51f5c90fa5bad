#include "compiler/tensor/analysis/Masks.h"

#include "compiler/tensor/analysis/Weight.h"

namespace heddle::fused {

namespace {

/// A sum of a few numbers of this many bits does not wrap in 32.
constexpr unsigned smallBits = 28, maxUnknowns = 2;

/// Reads the integers that a program has made of indices, as masks are.
class IndexReader {
public:
  struct Reading {
    Index index;
    /// The integers in it that are no indices, and whether a sum of the program's holds one.
    SmallVector<Value> unknowns = {};
    bool mayWrap = false;
  };

  IndexReader(Algebra &algebra, Operation *loop) : algebra(algebra), loop(loop) {}

  /// What does not vary in the loop is an atom, unless it is a small sum of indices.
  std::optional<Reading> of(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    std::optional<Reading> reading = read(value);
    bool isPlain = reading && reading->unknowns.empty();
    if (isPlain ? !isSmall(reading->index) : reading && !isInside(loop, value))
      reading.reset();
    if (!reading && !isInside(loop, value) && !value.getType().isInteger(1)) {
      ImplicitLocOpBuilder b(loop->getLoc(), loop);
      Value index = value.getType().isIndex()
                        ? value
                        : arith::IndexCastOp::create(b, b.getIndexType(), value);
      reading = {algebra.of(index), {index}};
    }
    return known[value] = reading;
  }

private:
  bool isSmall(const Index &index) {
    auto fits = [](const Index &bound) {
      return llvm::all_of(bound.terms, [](const auto &t) { return llvm::isInt<30>(t.second); });
    };
    std::optional<Algebra::Bounds> bounds = algebra.boundsOf(index);
    return bounds && fits(bounds->least) && fits(bounds->most);
  }

  std::optional<Reading> read(Value value) {
    Operation *op = value.getDefiningOp();
    if (value.getType().isIndex() || getConstantIntValue(value))
      return Reading{algebra.of(value)};
    if (value.getType().getIntOrFloatBitWidth() < 32 ||
        !isa_and_nonnull<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp, arith::AddIOp,
                         arith::SubIOp>(op))
      return std::nullopt;
    std::optional<Reading> x = of(op->getOperand(0));
    if (!x)
      return std::nullopt;
    if (op->getNumOperands() > 1) {
      std::optional<Reading> y = of(op->getOperand(1));
      if (!y)
        return std::nullopt;
      x->index = isa<arith::AddIOp>(op) ? x->index + y->index : x->index - y->index;
      x->unknowns.append(y->unknowns);
    }
    x->mayWrap = !x->unknowns.empty();
    Index rest = x->index;
    llvm::erase_if(rest.terms, [&](const auto &term) {
      return llvm::any_of(x->unknowns, [&](Value unknown) {
        return algebra.of(unknown).coefficientOf(term.first) && !term.first.empty();
      });
    });
    return x->unknowns.size() <= maxUnknowns && isSmall(rest) ? x : std::nullopt;
  }

  Algebra &algebra;
  Operation *loop;
  DenseMap<Value, std::optional<Reading>> known;
};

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
  else if (auto sum = dyn_cast<ReduceOp>(op); sum && dotOperandsOf(sum) && !sum.getFirsts().empty())
    bound = of(sum.getFirsts()[0]) +
            of(yielded(sum.getElements())[0]) * double(lengthOf(sum).value_or(INT32_MAX));
  return std::min(ofType, bound);
}

/// Whether `x + rest` is `rest` for every `x` that the value can be.
bool absorbs(const APFloat &rest, Value x) {
  int precision = int(APFloat::semanticsPrecision(rest.getSemantics()));
  return rest.isInfinity() ||
         largestOf(x) < std::ldexp(std::abs(rest.convertToDouble()), -precision - 2);
}

} // namespace

SmallVector<Bound> findBounds(Nest &nest, Operation *sweep) {
  using enum arith::CmpIPredicate;
  Algebra &algebra = nest.algebra;
  IndexReader reader(algebra, sweep);
  Value step = stepOf(sweep);
  SmallVector<Bound> bounds;
  for (arith::CmpIOp compare : sweep->getRegion(0).getOps<arith::CmpIOp>()) {
    arith::CmpIPredicate predicate = compare.getPredicate();
    if (!llvm::is_contained({slt, sle, sgt, sge}, predicate) ||
        nest.dependence.of(compare.getOperation()) & nest.columns)
      continue;
    auto x = reader.of(compare.getLhs()), y = reader.of(compare.getRhs());
    if (!x || !y)
      continue;
    // The comparison holds where this is positive.
    Index gap = (predicate == sgt || predicate == sge ? x->index - y->index : y->index - x->index) +
                (predicate == sge || predicate == sle ? 1 : 0);
    SmallVector<Value> unknowns;
    for (const auto &side : {x, y})
      if (side->mayWrap)
        unknowns.append(side->unknowns);
    for (const auto &[product, sign] : gap.terms) {
      if (product.size() != 1 || (sign != 1 && sign != -1))
        continue;
      Algebra::Atom atom = algebra.atom(product[0]);
      Index rest = gap - Index(product, sign);
      bool isStep = atom.value == step ||
                    (atom.kind == Algebra::Atom::Remainder && atom.dividend == algebra.of(step));
      if (!isStep || algebra.mentions(rest, step))
        continue;
      Index bound = sign < 0 ? rest : 1 - rest;
      for (bool outcome : {true, false})
        bounds.push_back({compare, outcome, (sign < 0) == outcome, bound, atom.divisor, unknowns});
    }
  }
  return bounds;
}

Value emitBound(ImplicitLocOpBuilder &b, Algebra &algebra, const Bound &bound) {
  constexpr int64_t small = int64_t(1) << (smallBits - 1);
  Value value = algebra.emit(b, bound.bound);
  for (Value unknown : bound.mustBeSmall) {
    Value shifted = algebra.emit(b, algebra.of(unknown) + small);
    Value isSmall = isBelow(b, shifted, createIndex(b, 2 * small));
    value = arith::SelectOp::create(b, isSmall, value,
                                    algebra.emit(b, bound.upper ? bound.period : Index(0)));
  }
  return value;
}

Assumption::Assumption(Operation *loop, Value condition, bool outcome) : loop(loop) {
  known[condition] = BoolAttr::get(loop->getContext(), outcome);
}

Attribute Assumption::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Attribute constant;
  Operation *op = value.getDefiningOp();
  if (!matchPattern(value, m_Constant(&constant)) && op && op->getParentOp() == loop &&
      op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
      !value.getType().isFloat(8))
    constant = find(op);
  return known[value] = constant;
}

Attribute Assumption::find(Operation *op) {
  /// Any score that a program means to hide is lower.
  constexpr double hiddenScore = -1000;
  Type type = op->getResult(0).getType();
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (Attribute condition = of(select.getCondition()))
      return of(select.getOperand(matchPattern(condition, m_Zero()) ? 2 : 1));
    Attribute yes = of(select.getTrueValue());
    return yes == of(select.getFalseValue()) ? yes : nullptr;
  }
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return of(x); });
  for (auto [side, operand] : llvm::enumerate(operands)) {
    auto real = dyn_cast_or_null<FloatAttr>(operand);
    if (operand && type.isInteger(1) &&
        (matchPattern(operand, m_Zero()) ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)))
      return operand;
    if (!real)
      continue;
    APFloat number = real.getValue();
    if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
      bool isInexact = false;
      number.convert(cast<FloatType>(type).getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &isInexact);
      return FloatAttr::get(type, number);
    }
    if ((isa<arith::AddFOp>(op) && absorbs(number, op->getOperand(1 - side))) ||
        (isa<arith::SubFOp>(op) && side == 0 && number.isNegInfinity()) ||
        ((isa<arith::MulFOp>(op) || (isa<arith::DivFOp>(op) && side == 0)) && number.isZero()))
      return real;
  }
  if (isa<math::ExpOp>(op))
    if (auto shift = withoutExtensions(op->getOperand(0)).getDefiningOp<arith::SubFOp>())
      if (auto rest = dyn_cast_or_null<FloatAttr>(of(shift.getLhs()));
          rest && rest.getValue().isFinite() && rest.getValueAsDouble() < hiddenScore &&
          !of(shift.getRhs())) {
        doubts.push_back({rest, shift.getRhs()});
        return FloatAttr::get(type, 0.0);
      }
  // Folding may change an op in place, so a copy is folded.
  SmallVector<OpFoldResult> folded;
  OwningOpRef<Operation *> copy = llvm::is_contained(operands, nullptr) ? nullptr : op->clone();
  return copy && succeeded((*copy)->fold(operands, folded)) && !folded.empty()
             ? dyn_cast<Attribute>(folded[0])
             : nullptr;
}

} // namespace heddle::fused
