// Rows of an attention in which conditions on the weights leave no key.
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {

using Term = Weight::Term;

static bool isCheapCondition(const Term &term) {
  // Random bits take more, and a row of them is as good as never all zero.
  constexpr size_t mostOps = 64;
  SetVector<Operation *> slice;
  addSlice(term.value.getDefiningOp(), slice);
  return term.isCondition() && slice.size() <= mostOps &&
         llvm::none_of(slice, [](Operation *op) { return op->getNumRegions(); });
}

static Value allHold(ImplicitLocOpBuilder &b, ArrayRef<Term> conditions, const IRMapping &mapping) {
  Value no = arith::ConstantIntOp::create(b, 0, 1), all = arith::ConstantIntOp::create(b, 1, 1);
  for (const Term &term : conditions)
    all =
        arith::SelectOp::create(b, mapping.lookupOrDefault(term.value),
                                term.role == Term::If ? all : no, term.role == Term::If ? no : all);
  return all;
}

/// If they vary with the key, a new map finds that, for just the indices that they vary with.
static Value holdForAnyKey(ImplicitLocOpBuilder &b, ReduceOp sum, ArrayRef<Term> conditions) {
  IRMapping mapping;
  if (llvm::none_of(conditions, [&](const Term &term) { return isInside(sum, term.value); }))
    return allHold(b, conditions, mapping);
  SetVector<Operation *> slice;
  for (const Term &term : conditions)
    addSlice(term.value.getDefiningOp(), slice);
  addSlice(sum.getExtent().getDefiningOp(), slice);
  auto map = sum->getParentOfType<MapOp>();
  SmallVector<Value> indices, extents;
  for (auto [index, extent] : llvm::zip(map.getBody()->getArguments(), map.getExtents()))
    if (sum.getExtent() == index ||
        llvm::any_of(index.getUsers(), [&](Operation *user) { return slice.contains(user); })) {
      indices.push_back(index);
      extents.push_back(extent);
    }

  ImplicitLocOpBuilder ahead(b.getLoc(), map);
  MapOp any = createMap(ahead, b.getI1Type(), extents);
  mapping.map(indices, any.getBody()->getArguments());
  auto cloneSlice = [&](bool isInLoop) {
    for (Operation *op : slice)
      if (sum->isAncestor(op) == isInLoop)
        ahead.clone(*op, mapping);
  };
  cloneSlice(false);
  Value no = arith::ConstantIntOp::create(ahead, 0, 1);
  ReduceOp found = createReduce(ahead, arith::OrIOp::getOperationName(),
                                mapping.lookupOrDefault(sum.getExtent()), no, [&](Value key) {
                                  mapping.map(stepOf(sum), key);
                                  cloneSlice(true);
                                  return SmallVector<Value>{allHold(ahead, conditions, mapping)};
                                });
  YieldOp::create(ahead, found.getResults());
  return createLoad(b, any.getResult(0), indices, extents);
}

Value spareEmptyRows(ImplicitLocOpBuilder &b, Value total, ReduceOp sum, ArrayRef<Term> terms) {
  auto map = sum->getParentOfType<MapOp>();
  SmallVector<Term> conditions = llvm::filter_to_vector(terms, isCheapCondition);
  std::ranges::stable_sort(conditions, {}, &Term::selects);
  // From the innermost condition outwards. One test serves those with no factor between them.
  for (size_t factors = SIZE_MAX; !conditions.empty(); conditions.pop_back()) {
    SmallVector<Term> after = llvm::filter_to_vector(terms, [&](const Term &term) {
      return !term.isCondition() && term.selects <= conditions.back().selects &&
             !isInside(sum, term.value) && !matchPattern(term.value, m_Constant());
    });
    // Where the attention itself divides afterwards, it has what the program has.
    if (std::exchange(factors, after.size()) == after.size() ||
        llvm::any_of(after, [&](const Term &term) { return holdsReduction(map, term.value); }))
      continue;
    Value empty = applyTerms(b, createReal(b, total.getType(), 0), after);
    total = arith::SelectOp::create(b, holdForAnyKey(b, sum, conditions), total, empty);
  }
  return total;
}

} // namespace heddle::fused
