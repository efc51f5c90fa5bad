#include "compiler/tile/analysis/Scalars.h"

namespace heddle::tile {

using namespace arith;

/// A longer sum, or a longer product, is left as an atom.
constexpr size_t maxTerms = 32, maxDegree = 8;

static scf::ForOp loopOf(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument ? dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp()) : nullptr;
}

//===--- Polynomials ---===//

Polynomial Scalars::atomFor(Value value) {
  auto number = unsigned(llvm::find(atoms, value) - atoms.begin());
  if (number == atoms.size())
    atoms.push_back(value);
  return {{number}, 1};
}

Polynomial Scalars::modular(Value value) {
  if (auto found = polynomials.find(value); found != polynomials.end())
    return found->second;
  Polynomial polynomial = expand(value);
  if (value.getDefiningOp() &&
      (polynomial.terms.size() > maxTerms ||
       llvm::any_of(polynomial.terms, [](auto &term) { return term.first.size() > maxDegree; })))
    polynomial = atomFor(value);
  return polynomials[value] = polynomial;
}

Polynomial Scalars::exact(Value value) {
  Polynomial polynomial = modular(value);
  scf::ForOp loop = loopOf(value);
  if (lowBitsOnly || elementBytes(value) == 8 || matchPattern(value, m_Constant()) ||
      (loop && value == loop.getInductionVar()) || polynomial == atomFor(value))
    return polynomial;
  return requireInt32(polynomial) ? polynomial : atomFor(value);
}

Polynomial Scalars::expand(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  if (scf::ForOp loop = loopOf(value); loop && value == loop.getInductionVar()) {
    if (!lowBitsOnly && loop.getUnsignedCmp() && !measureIterations(loop))
      requireOrder(host.constant(1), host.constant(0));
    Polynomial first = exact(loop.getLowerBound());
    return first + exact(loop.getStep()) * atomFor(value);
  }
  if (elementBytes(value) < 4)
    return atomFor(value);
  if (scf::ForOp loop = loopOf(value))
    return expandCarried(loop, cast<BlockArgument>(value));
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<TruncIOp, ExtSIOp>(op))
    return isa<TruncIOp>(op) ? modular(op->getOperand(0)) : exact(op->getOperand(0));
  if (!isa_and_nonnull<AddIOp, SubIOp, MulIOp, ShLIOp, AddPtrOp>(op))
    return atomFor(value);

  Polynomial x = modular(op->getOperand(0));
  if (auto add = dyn_cast<AddPtrOp>(op))
    return x + exact(add.getOffset()) * add.getScale();
  Polynomial y = modular(op->getOperand(1));
  if (isa<ShLIOp>(op)) {
    uint64_t shift = y.constant().value_or(-1);
    return shift < 31 ? x * (1 << shift) : atomFor(value);
  }
  return isa<AddIOp>(op) ? x + y : (isa<SubIOp>(op) ? x - y : x * y);
}

Polynomial Scalars::expandCarried(scf::ForOp loop, BlockArgument carried) {
  // What is learnt while the value stands for itself is true, but is not in terms of the
  // iteration count, so it is forgotten again.
  DenseMap<Value, Polynomial> before = polynomials;
  Polynomial self = polynomials[carried] = atomFor(carried);
  Polynomial step = modular(loop.getTiedLoopYieldedValue(carried)->get()) - self;
  polynomials = std::move(before);
  if (step.partWhere([&](unsigned n) { return loop.isDefinedOutsideOfLoop(atoms[n]); }) != step)
    return self;
  Polynomial first = modular(loop.getTiedLoopInit(carried)->get());
  return first + step * atomFor(loop.getInductionVar());
}

Polynomial Scalars::uniformPart(const Polynomial &polynomial) {
  return polynomial.partWhere([&](unsigned number) { return host.isUniform(atoms[number]); });
}

Value Scalars::onHost(const Polynomial &uniform) {
  Value sum = host.constant(0);
  for (const auto &[monomial, coefficient] : uniform.terms) {
    Value product = host.constant(coefficient);
    for (unsigned number : monomial)
      product = host.apply<MulIOp>(host.valueOf(atoms[number]), product);
    sum = host.apply<AddIOp>(product, sum);
  }
  return sum;
}

//===--- Ranges. Each factor is held to 32 bits, so the host's own arithmetic cannot wrap. ---===//

std::optional<Scalars::Range> Scalars::rangeOf(const Polynomial &polynomial) {
  Range sum{host.constant(0), host.constant(0)};
  for (const auto &[monomial, coefficient] : polynomial.terms) {
    if (!llvm::isInt<32>(coefficient))
      return std::nullopt;
    bool varies = !isUniform({monomial, 1});
    Range product{host.constant(1), host.constant(1)};
    for (auto [index, number] : llvm::enumerate(monomial)) {
      std::optional<Range> factor = rangeOfAtom(atoms[number]);
      if (!factor)
        return std::nullopt;
      if (monomial.size() > 1 && varies)
        requireOrder(host.constant(0), factor->low);
      product = {host.apply<MulIOp>(factor->low, product.low),
                 host.apply<MulIOp>(factor->high, product.high)};
      if (index && varies)
        requireOrder(product.high, host.constant(INT32_MAX));
      else if (index)
        requireInt32(product, /*natural=*/false);
    }
    if (coefficient < 0)
      std::swap(product.low, product.high);
    Value scale = host.constant(coefficient);
    product = {host.apply<MulIOp>(product.low, scale), host.apply<MulIOp>(product.high, scale)};
    if (!llvm::isInt<24>(coefficient))
      requireInt32(product, /*natural=*/false);
    sum = {host.apply<AddIOp>(product.low, sum.low), host.apply<AddIOp>(product.high, sum.high)};
  }
  return sum;
}

void Scalars::requireInt32(Range range, bool natural) {
  requireOrder(host.constant(natural ? 0 : INT32_MIN), range.low);
  requireOrder(range.high, host.constant(INT32_MAX));
}

std::optional<Scalars::Range> Scalars::requireInt32(const Polynomial &polynomial, bool natural) {
  std::optional<Range> range = rangeOf(polynomial);
  if (range)
    requireInt32(*range, natural);
  return range;
}

std::optional<Scalars::Range> Scalars::rangeOfAtom(Value atom) {
  if (auto found = ranges.find(atom); found != ranges.end())
    return found->second;
  std::optional<Range> range = measure(atom);
  if (range && elementBytes(atom) > 4)
    requireInt32(*range, /*natural=*/false);
  return ranges[atom] = range;
}

std::optional<Scalars::Range> Scalars::measure(Value atom) {
  if (host.isUniform(atom)) {
    Value value = host.valueOf(atom);
    return Range{value, value};
  }
  if (scf::ForOp loop = loopOf(atom))
    return atom == loop.getInductionVar() ? measureIterations(loop) : std::nullopt;
  Operation *op = atom.getDefiningOp();
  if (auto id = dyn_cast_or_null<ProgramIdOp>(op))
    return Range{host.constant(0),
                 host.apply<SubIOp>(host.gridExtent(id.getAxis()), host.constant(1))};
  if (isa_and_nonnull<ExtUIOp>(op))
    return requireInt32(exact(op->getOperand(0)), /*natural=*/true);
  if (isa_and_nonnull<SelectOp, MinSIOp, MaxSIOp, AndIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp,
                      ShRSIOp, ShRUIOp>(op))
    return measureBinary(op);
  return std::nullopt;
}

std::optional<Scalars::Range> Scalars::measureIterations(scf::ForOp loop) {
  Polynomial first = exact(loop.getLowerBound()), end = exact(loop.getUpperBound());
  std::optional<Range> span = rangeOf(end - first), step = rangeOf(exact(loop.getStep()));
  if (!span || !step ||
      (loop.getUnsignedCmp() && !(requireInt32(first, true) && requireInt32(end, true))))
    return std::nullopt;
  Value zero = host.constant(0), one = host.constant(1);
  Value last = host.apply<MaxSIOp>(host.apply<SubIOp>(span->high, one), zero);
  Range iterations{zero, host.apply<DivSIOp>(last, host.apply<MaxSIOp>(step->low, one))};
  requireInt32(iterations, /*natural=*/true);
  return iterations;
}

std::optional<Scalars::Range> Scalars::measureBinary(Operation *op) {
  ValueRange operands = op->getOperands().take_back(2);
  std::optional<Range> x = rangeOf(exact(operands[0])), y = rangeOf(exact(operands[1]));
  if (!x || !y)
    return std::nullopt;
  auto least = [&](Value a, Value c) { return host.apply<MinSIOp>(a, c); };
  auto most = [&](Value a, Value c) { return host.apply<MaxSIOp>(a, c); };
  if (isa<SelectOp, MinSIOp, MaxSIOp>(op))
    return Range{isa<MaxSIOp>(op) ? most(x->low, y->low) : least(x->low, y->low),
                 isa<MinSIOp>(op) ? least(x->high, y->high) : most(x->high, y->high)};

  Value zero = host.constant(0), one = host.constant(1);
  requireOrder(zero, x->low);
  if (isa<AndIOp>(op))
    return Range{zero, x->high};
  if (isa<ShRSIOp, ShRUIOp>(op)) {
    uint64_t shift = getConstantIntValue(operands[1]).value_or(-1);
    if (shift > 30)
      return std::nullopt;
    y = {host.constant(1 << shift), host.constant(1 << shift)};
  }
  requireOrder(one, y->low);
  if (isa<RemSIOp, RemUIOp>(op))
    return Range{zero, least(x->high, host.apply<SubIOp>(y->high, one))};
  return Range{isAllZeroBits(x->low) ? zero : host.apply<DivSIOp>(x->low, most(y->high, one)),
               host.apply<DivSIOp>(x->high, most(y->low, one))};
}

//===--- Conditions ---===//

void Scalars::require(Value condition) {
  if (matchPattern(condition, m_One()))
    return;
  required.push_back(condition);
  meanings.push_back(failure);
}

void Scalars::requireOrder(Value low, Value high) {
  // One side is a constant, and a strict comparison is a step less for the host.
  if (matchPattern(low, m_Constant()))
    low = host.apply<SubIOp>(low, host.constant(1));
  else
    high = host.apply<AddIOp>(high, host.constant(1));
  require(host.compare(CmpIPredicate::slt, low, high));
}

void Scalars::requireMultiple(Value value, int64_t powerOfTwo) {
  require(host.isMultiple(value, powerOfTwo));
}

bool Scalars::isImpossible() const { return llvm::any_of(required, isAllZeroBits); }

} // namespace heddle::tile
