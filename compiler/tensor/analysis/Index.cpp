#include "compiler/tensor/analysis/Index.h"

namespace heddle::fused {

using Product = Index::Monomial;

static Product without(const Product &product, const Product &factors) {
  Product rest;
  std::ranges::set_difference(product, factors, std::back_inserter(rest));
  return rest;
}

/// The terms that a divisor of one term divides, divided, and then the others.
static std::pair<Index, Index> divideTerms(const Index &dividend, const Index &divisor) {
  if (divisor.terms.size() != 1 || divisor.terms.begin()->second < 0)
    return {0, dividend};
  auto &[factors, scale] = *divisor.terms.begin();
  Index quotient;
  for (const auto &[product, coefficient] : dividend.terms)
    if (std::ranges::includes(product, factors) && (coefficient % scale == 0 || product.empty()))
      quotient.add(without(product, factors), llvm::divideFloorSigned(coefficient, scale));
  return {quotient, dividend - quotient * divisor};
}

Index Algebra::intern(Atom atom) {
  auto same = llvm::find_if(atoms, [&](const Atom &other) {
    return other.kind == atom.kind && other.value == atom.value &&
           other.dividend == atom.dividend && other.divisor == atom.divisor;
  });
  unsigned id = same - atoms.begin();
  if (id < atoms.size())
    return {{id}, 1};
  if (atom.value) {
    for (Operation *op = atom.value.getParentBlock()->getParentOp(); op; op = op->getParentOp())
      ++atom.depth;
  } else {
    atom.divisions = 1 + std::max(divisionsIn(atom.dividend), divisionsIn(atom.divisor));
    atom.depth = mostOf(atom.dividend, &Atom::depth);
  }
  atoms.push_back(std::move(atom));
  return {{id}, 1};
}

unsigned Algebra::mostOf(const Index &index, unsigned Atom::*measure) const {
  unsigned most = 0;
  for (const auto &term : index.terms)
    for (unsigned id : term.first)
      most = std::max(most, atoms[id].*measure);
  return most;
}

Index Algebra::variable(Value value, const Index &extent) {
  return known[value] = extent == 1 ? 0 : intern({Atom::Variable, value, 0, extent});
}

Index Algebra::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Index index = read(value);
  return known[value] = index;
}

/// A longer product stays one atom, since repeated squares would grow without end.
constexpr size_t maxExpansion = 256;

static size_t degreeSumOf(const Index &index) {
  size_t sum = 0;
  for (const auto &term : index.terms)
    sum += term.first.size();
  return sum;
}

Index Algebra::read(Value value) {
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return *constant;
  Operation *op = value.getDefiningOp(), *owner = value.getParentBlock()->getParentOp();
  if (!op && (isa<MapOp>(owner) || isSweep(owner)))
    return variable(value,
                    ofSizes(owner->getOperand(cast<BlockArgument>(value).getArgNumber())).front());
  if (isa_and_nonnull<arith::MulIOp>(op))
    if (Index x = of(op->getOperand(0)), y = of(op->getOperand(1));
        x.constant() || y.constant() || degreeSumOf(x) * degreeSumOf(y) <= maxExpansion)
      return x * y;
  // A sum on the host stays whole, so that every size is one term.
  if (!value.getParentRegion()->getParentOfType<MapOp>())
    return intern({Atom::Host, value, 0, 0, isa_and_nonnull<tensor::DimOp>(op)});
  if (isa_and_nonnull<arith::AddIOp>(op))
    return of(op->getOperand(0)) + of(op->getOperand(1));
  if (isa_and_nonnull<arith::SubIOp>(op))
    return of(op->getOperand(0)) - of(op->getOperand(1));
  if (isa_and_nonnull<arith::DivUIOp, arith::RemUIOp, arith::DivSIOp, arith::RemSIOp>(op)) {
    Index x = of(op->getOperand(0)), y = of(op->getOperand(1));
    if (isa<arith::DivUIOp, arith::RemUIOp>(op) || (isAtMost(0, x) && isAtMost(0, y))) {
      auto [quotient, remainder] = divide(x, y);
      return isa<arith::DivUIOp, arith::DivSIOp>(op) ? quotient : remainder;
    }
  }
  return intern({Atom::Opaque, value});
}

SmallVector<Index> Algebra::ofSizes(ValueRange sizes) {
  return llvm::map_to_vector(sizes, [&](Value value) {
    Index size = of(value);
    if (size.terms.size() == 1)
      if (auto &[product, scale] = *size.terms.begin(); product.size() == 1 && scale > 0)
        if (!std::exchange(atoms[product[0]].isSize, true))
          atomBounds.clear();
    return size;
  });
}

SmallVector<Index> Algebra::sizesOf(LoadOp load) {
  SmallVector<Index> dynamic = ofSizes(load.getSizes());
  const Index *next = dynamic.begin();
  return llvm::map_to_vector(load.getSource().getType().getShape(), [&](int64_t size) {
    return ShapedType::isDynamic(size) ? *next++ : Index(size);
  });
}

Index Algebra::positionOf(LoadOp load) {
  SmallVector<Index> sizes = sizesOf(load);
  return flatten(llvm::map_to_vector(load.getIndices(), [&](Value v) { return of(v); }), sizes);
}

Index Algebra::positionOf(MapOp map, unsigned result) {
  SmallVector<Index> indices, sizes;
  for (int64_t dim : map.dimsOf(result)) {
    indices.push_back(of(map.getBody()->getArgument(dim)));
    sizes.push_back(ofSizes(map.getExtents()[dim])[0]);
  }
  return flatten(indices, sizes);
}

std::pair<Index, Index> Algebra::divide(const Index &dividend, const Index &divisor) {
  // No index into an empty tensor is ever used.
  if (divisor == 0)
    return {0, 0};
  auto [quotient, rest] = divideTerms(dividend, divisor);
  if (!isAtMost(0, rest))
    std::tie(quotient, rest) = std::pair(Index(), dividend);
  else if (rest == 0 || isAtMost(rest + 1, divisor))
    return {quotient, rest};
  return {quotient + intern({Atom::Quotient, {}, rest, divisor}),
          intern({Atom::Remainder, {}, rest, divisor})};
}

SmallVector<Index> Algebra::unflatten(Index position, ArrayRef<Index> sizes) {
  SmallVector<Index> indices(sizes.size());
  size_t first = llvm::find_if(sizes, [](const Index &size) { return size != 1; }) - sizes.begin();
  for (size_t dim = sizes.size(); dim-- > first;)
    if (dim == first)
      indices[dim] = position;
    else
      std::tie(position, indices[dim]) = divide(position, sizes[dim]);
  return indices;
}

Index Algebra::flatten(ArrayRef<Index> indices, ArrayRef<Index> sizes) {
  Index position;
  for (auto [index, size] : llvm::zip(indices, sizes))
    position = position * size + index;
  // c (x % d) + c d (x / d) is c x.
  auto joinOne = [&] {
    for (const auto &[product, coefficient] : position.terms)
      for (unsigned id : product) {
        if (atoms[id].kind != Atom::Remainder)
          continue;
        Atom atom = atoms[id];
        atom.kind = Atom::Quotient;
        Index scale(without(product, {id}), coefficient);
        Index parts = scale * (intern(atom) * atom.divisor + Index({id}, 1));
        if (std::ranges::includes(position.terms, parts.terms)) {
          position = position - parts + scale * atom.dividend;
          return true;
        }
      }
    return false;
  };
  while (joinOne())
    continue;
  return position;
}

SetVector<unsigned> Algebra::atomsIn(const Index &index) const {
  SetVector<unsigned> reached;
  auto reach = [&](const Index &from) {
    for (const auto &term : from.terms)
      reached.insert_range(term.first);
  };
  reach(index);
  for (size_t i = 0; i < reached.size(); ++i)
    reach(atoms[reached[i]].dividend);
  return reached;
}

bool Algebra::mentions(const Index &index, Value variable) const {
  return llvm::any_of(atomsIn(index), [&](unsigned id) { return atoms[id].value == variable; });
}

bool Algebra::isAlwaysWithin(const Index &x, const Index &size) {
  return isWithin(x, size) &&
         llvm::all_of(atomsIn(x), [&](unsigned id) { return isAtMost(0, atoms[id].dividend); });
}

std::optional<Index> Algebra::strideOf(const Index &index, Value variable) {
  auto [stride, rest] = divideTerms(index, of(variable));
  return mentions(stride, variable) || mentions(rest, variable) ? std::nullopt
                                                                : std::optional(stride);
}

bool Algebra::runsAlong(const Index &position, Value variable) {
  return llvm::any_of(position.terms, [&](const auto &term) {
    if (term.first.size() != 1 || (term.second != 1 && term.second != -1))
      return false;
    const Atom &atom = atoms[term.first[0]];
    return atom.value == variable ||
           (atom.kind == Atom::Remainder && runsAlong(atom.dividend, variable));
  });
}

std::optional<Algebra::Bounds> Algebra::boundsOfAtom(unsigned id) {
  if (auto found = atomBounds.find(id); found != atomBounds.end())
    return found->second;
  std::optional<Bounds> bounds = findBounds(atoms[id]);
  return atomBounds[id] = bounds;
}

std::optional<Algebra::Bounds> Algebra::findBounds(const Atom &atom) {
  if (atom.kind == Atom::Host)
    return atom.isSize ? std::optional(Bounds{of(atom.value), of(atom.value)}) : std::nullopt;
  std::optional<Bounds> divisor = boundsOf(atom.divisor);
  if (atom.kind == Atom::Opaque || !divisor)
    return std::nullopt;
  if (atom.kind != Atom::Quotient)
    return Bounds{0, divisor->most - 1};
  std::optional<Bounds> dividend = boundsOf(atom.dividend);
  if (!dividend || divisor->least != divisor->most)
    return std::nullopt;
  auto [quotient, rest] = divideTerms(dividend->most + 1, atom.divisor);
  if (rest == 0)
    return Bounds{0, quotient - 1};
  return Bounds{0, rest.constant() && atom.divisor.constant() ? quotient : dividend->most};
}

std::optional<Algebra::Bounds> Algebra::boundsOf(const Index &index) {
  Bounds sum;
  for (const auto &[product, coefficient] : index.terms) {
    Bounds term{coefficient, coefficient};
    // Past this, a product of the bounds could wrap.
    double magnitude = std::abs(double(coefficient));
    if (llvm::all_of(product, [&](unsigned id) { return atoms[id].kind == Atom::Host; }))
      term = {{product, coefficient}, {product, coefficient}};
    else
      for (unsigned id : product) {
        std::optional<Bounds> factor = boundsOfAtom(id);
        if (!factor || (magnitude *= double(factor->most.constant().value_or(1))) > 0x1p60)
          return std::nullopt;
        term = {term.least * factor->least, term.most * factor->most};
      }
    if (coefficient < 0)
      std::swap(term.least, term.most);
    sum = {sum.least + term.least, sum.most + term.most};
  }
  return sum;
}

bool Algebra::isAtMost(const Index &x, const Index &y) {
  std::optional<Bounds> gap = boundsOf(y - x);
  return gap && llvm::all_of(gap->least.terms, [&](const auto &term) {
           return term.second > 0 &&
                  llvm::all_of(term.first, [&](unsigned id) { return atoms[id].isSize; });
         });
}

Value Algebra::emit(ImplicitLocOpBuilder &b, const Index &index) {
  DenseMap<unsigned, Value> emitted;
  std::function<Value(const Index &)> emitSum;
  auto emitAtom = [&](unsigned id) -> Value {
    const Atom &atom = atoms[id];
    if (atom.value)
      return atom.value;
    if (Value known = emitted.lookup(id))
      return known;
    Value x = emitSum(atom.dividend), y = emitSum(atom.divisor);
    return emitted[id] = atom.kind == Atom::Quotient ? Value(arith::DivUIOp::create(b, x, y))
                                                     : arith::RemUIOp::create(b, x, y);
  };
  emitSum = [&](const Index &whole) {
    auto terms = whole.terms;
    std::ranges::sort(terms, {}, [&](const auto &term) {
      return std::pair<unsigned, const Product &>(mostOf({term.first, 1}, &Atom::depth),
                                                  term.first);
    });
    Value sum;
    for (const auto &[product, coefficient] : terms) {
      Value term = coefficient != 1 || product.empty() ? createIndex(b, coefficient) : Value();
      for (unsigned id : product) {
        Value factor = emitAtom(id);
        term = term ? arith::MulIOp::create(b, factor, term) : factor;
      }
      sum = sum ? arith::AddIOp::create(b, sum, term) : term;
    }
    return sum ? sum : createIndex(b, 0);
  };
  return emitSum(index);
}

std::optional<unsigned> takeSharedIndex(Algebra &algebra, Index &position, Value variable) {
  for (const auto &[product, coefficient] : position.terms) {
    if (product.size() != 1)
      continue;
    unsigned id = product[0];
    Algebra::Atom atom = algebra.atom(id);
    if (atom.kind != Algebra::Atom::Quotient || atom.dividend != algebra.of(variable) ||
        !llvm::isPowerOf2_64(atom.divisor.constant().value_or(0)))
      continue;
    Index rest = position - Index(product, coefficient);
    if (algebra.mentions(rest, variable))
      break;
    position = rest;
    return id;
  }
  return std::nullopt;
}

} // namespace heddle::fused
