#include "compiler/tensor/analysis/Weight.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace heddle::fused {

using Term = Weight::Term;

Value withoutCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value withoutExtensions(Value value) {
  while (auto wide = value.getDefiningOp<arith::ExtFOp>())
    value = wide.getIn();
  return value;
}

namespace {

class Reader {
public:
  explicit Reader(Operation *loop) : loop(loop) {}

  void read(Value value, bool divides, int selects) {
    constexpr size_t maxSteps = 64;
    Operation *op = value.getDefiningOp();
    if (isOpened(value) || isLandmark(op))
      weight.types.push_back(value.getType());
    if (!isOpened(value) || weight.types.size() > maxSteps) {
      if (!matchPattern(value, m_OneFloat()))
        weight.terms.push_back({divides ? Term::Over : Term::Times, value, selects});
    } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
      bool keepsFirst = matchPattern(select.getFalseValue(), m_AnyZeroFloat());
      weight.terms.push_back(
          {keepsFirst ? Term::If : Term::Unless, select.getCondition(), selects});
      isValid &= !divides;
      read(select.getOperand(keepsFirst ? 1 : 2), divides, selects + 1);
    } else {
      weight.isNegated ^= isa<arith::NegFOp>(op);
      read(op->getOperand(0), divides, selects);
      if (op->getNumOperands() > 1)
        read(op->getOperand(1), divides != isa<arith::DivFOp>(op), selects);
    }
  }

  bool isLandmark(Operation *op) const {
    return isa_and_nonnull<ReduceOp>(op) ||
           (isa_and_nonnull<math::ExpOp>(op) && loop->isAncestor(op));
  }

  Weight weight;
  bool isValid = true;

private:
  /// Whether it is a product or a cast on the way from an exponential or a reduction.
  bool isOpened(Value value) {
    if (auto found = opened.find(value); found != opened.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    auto isZero = [](Value x) { return matchPattern(x, m_AnyZeroFloat()); };
    auto leads = [&](Value x) {
      return isa<FloatType>(x.getType()) && (isLandmark(x.getDefiningOp()) || isOpened(x));
    };
    bool result =
        (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::MulFOp, arith::DivFOp,
                         arith::NegFOp>(op) ||
         (isa_and_nonnull<arith::SelectOp>(op) && llvm::any_of(op->getOperands(), isZero))) &&
        llvm::any_of(op->getOperands(), leads);
    return opened[value] = result;
  }

  Operation *loop;
  DenseMap<Value, bool> opened;
};

} // namespace

std::optional<Weight> Weight::of(Operation *loop, Value value) {
  Reader reader(loop);
  reader.read(value, false, 0);
  Weight &weight = reader.weight;
  SmallVector<Term> powers = weight.take([&](const Term &term) {
    return term.value.getDefiningOp<math::ExpOp>() && isInside(loop, term.value);
  });
  if (!reader.isValid || powers.size() != 1 || powers[0].role != Term::Times)
    return std::nullopt;
  weight.power = powers[0].value.getDefiningOp<math::ExpOp>();
  weight.score = weight.power.getOperand();
  while (auto shift = withoutExtensions(weight.score).getDefiningOp<arith::SubFOp>()) {
    // A narrow difference is a rounding, which goes with the shift only if the weight has it too.
    if (isInside(loop, shift.getRhs()) || !llvm::is_contained(weight.types, shift.getType()))
      break;
    weight.score = shift.getLhs();
    weight.shifts.insert(weight.shifts.begin(), shift.getRhs());
  }
  return weight;
}

SmallVector<Term> Weight::take(function_ref<bool(const Term &)> isWanted) {
  SmallVector<Term> taken = llvm::filter_to_vector(terms, isWanted);
  llvm::erase_if(terms, isWanted);
  return taken;
}

bool Weight::roundsOnlyTo(Type first, Type second) const {
  return llvm::all_of(types, [&](Type type) { return type == first || type == second; });
}

Value convertFloat(ImplicitLocOpBuilder &b, Value value, Type type) {
  return convertScalarToDtype(b, b.getLoc(), value, type, /*isUnsignedCast=*/false);
}

Value applyTerms(ImplicitLocOpBuilder &b, Value start, ArrayRef<Term> terms) {
  Type type = start.getType();
  // In one order, whichever way the program has nested them.
  SmallVector<Term> sorted(terms);
  std::ranges::stable_sort(sorted, {}, &Term::role);
  for (const Term &term : sorted)
    if (term.role == Term::Times)
      start = arith::MulFOp::create(b, start, convertFloat(b, term.value, type));
    else if (term.role == Term::Over)
      start = arith::DivFOp::create(b, start, convertFloat(b, term.value, type));
    else if (term.role == Term::If)
      start = arith::SelectOp::create(b, term.value, start, createReal(b, type, 0));
    else
      start = arith::SelectOp::create(b, term.value, createReal(b, type, 0), start);
  return start;
}

} // namespace heddle::fused
