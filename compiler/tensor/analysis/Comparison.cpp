#include "compiler/tensor/analysis/Comparison.h"

namespace heddle::fused {

void Comparison::pair(Region &r, Region &s) {
  for (auto [x, y] : llvm::zip(r.getArguments(), s.getArguments())) {
    equal.insert({x, y});
    if (x.getType().isIndex())
      algebra.substitute(x, algebra.of(y));
  }
}

bool Comparison::same(ValueRange xs, ValueRange ys) {
  return llvm::equal(xs, ys, [&](Value x, Value y) { return same(x, y); });
}

static bool sameElement(Algebra &algebra, LoadOp x, LoadOp y) {
  return x && y && !x.getGuard() && !y.getGuard() &&
         withoutReshapes(x.getSource()) == withoutReshapes(y.getSource()) &&
         algebra.positionOf(x) == algebra.positionOf(y);
}

bool Comparison::same(Value x, Value y) {
  if (x == y || equal.contains({x, y}))
    return true;
  if (x.getType() != y.getType())
    return false;
  if ((x.getType().isIndex() && algebra.of(x) == algebra.of(y)) ||
      sameElement(algebra, x.getDefiningOp<LoadOp>(), y.getDefiningOp<LoadOp>()))
    return true;
  Operation *p = x.getDefiningOp(), *q = y.getDefiningOp();
  if (!p || !q || p->getName() != q->getName() ||
      p->getAttrDictionary() != q->getAttrDictionary() ||
      cast<OpResult>(x).getResultNumber() != cast<OpResult>(y).getResultNumber() ||
      !(isa<arith::ConstantOp>(p) || p->getParentOfType<MapOp>()) ||
      !same(p->getOperands(), q->getOperands()))
    return false;
  for (auto [r, s] : llvm::zip(p->getRegions(), q->getRegions())) {
    pair(r, s);
    if (!same(yielded(r), yielded(s)))
      return false;
  }
  equal.insert({x, y});
  return true;
}

} // namespace heddle::fused
