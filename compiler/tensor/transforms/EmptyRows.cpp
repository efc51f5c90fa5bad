// Rows of an attention in which conditions on the weights leave no key.
#include "compiler/tensor/transforms/Attention.h"
#include "compiler/tensor/transforms/Inline.h"

namespace heddle::fused {

using Term = Weight::Term;

static bool isCheapCondition(const Term &term, MapOp map) {
  // Random bits take more, and a row of them is as good as never all zero.
  constexpr size_t mostOps = 64;
  SetVector<Operation *> slice = sliceOf(term.value, map);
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
  if (llvm::none_of(conditions, [&](const Term &term) { return isInside(sum, term.value); }))
    return allHold(b, conditions, {});
  auto map = sum->getParentOfType<MapOp>();
  auto needed = llvm::map_to_vector(conditions, [](const Term &term) { return term.value; });
  needed.push_back(sum.getExtent());
  SetVector<Operation *> slice = sliceOf(needed, map);

  ImplicitLocOpBuilder ahead = b;
  SubMap any(ahead, map, b.getI1Type(), [&](BlockArgument index) {
    return sum.getExtent() == index ||
           llvm::any_of(index.getUsers(), [&](Operation *user) { return slice.contains(user); });
  });
  auto cloneSlice = [&](bool isInLoop) {
    for (Operation *op : slice)
      if (sum->isAncestor(op) == isInLoop)
        ahead.clone(*op, any.mapping);
  };
  cloneSlice(false);
  auto holdFor = [&](Value key) {
    any.mapping.map(stepOf(sum), key);
    cloneSlice(true);
    return allHold(ahead, conditions, any.mapping);
  };
  Value no = arith::ConstantIntOp::create(ahead, 0, 1);
  Value keys = any.mapping.lookupOrDefault(sum.getExtent());
  YieldOp::create(ahead, reduceWith<arith::OrIOp>(ahead, keys, no, holdFor));
  return any.load(b);
}

Value spareEmptyRows(ImplicitLocOpBuilder &b, Value total, ReduceOp sum, ArrayRef<Term> terms) {
  auto map = sum->getParentOfType<MapOp>();
  auto conditions =
      llvm::filter_to_vector(terms, [&](const Term &term) { return isCheapCondition(term, map); });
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
