// Upstream's scalar ops, on tensors or within a region; constants of every dialect; and calls.
#include "compiler/frontend/linalg/Linalg.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"

namespace heddle::frontend {

/// An op of `arith` or `math` is its own rule.
static Scalars copyOp(Op source, ArrayRef<Scalar> given) {
  Operation *op = source.op;
  ProgramBuilder &b = source.b;
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>))
    b.refuse("is not supported on vectors in a tensor program");
  Scalars operands(given);
  Type result = source.resultElement();
  if (b.hasRefused)
    return {};
  if (auto narrow = dyn_cast<arith::TruncFOp>(op); narrow && !narrow.getRoundingmode())
    return {operands[0].to(result)};
  // Kernels also compute what a branch or a mask discards, and LLVM assumes that no divisor is 0.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::CeilDivSIOp,
          arith::CeilDivUIOp, arith::FloorDivSIOp>(op))
    operands[1] = operands[1].eq(0).select(1, operands[1]);
  bool widens = !isa<arith::SelectOp, arith::BitcastOp, arith::ExtFOp, arith::ConstantOp>(op);
  auto computedAs = [&](Type type) {
    bool inLibrary = isa<math::MathDialect>(op->getDialect()) && isNarrowFloat(type);
    return widens && (type.isFloat(8) || inLibrary) ? b.getF32Type() : type;
  };
  for (Scalar &x : operands)
    x = x.to(computedAs(x.type()));
  Operation *copy = b.insert(op->clone(Operation::CloneOptions().cloneOperands(false)));
  copy->setLoc(b.getLoc());
  copy->setOperands(valuesOf(operands));
  for (Value value : copy->getResults())
    value.setType(computedAs(getElementTypeOrSelf(value)));
  if (copy->getNumResults() == 1)
    return {Scalar(&b, b.simplify(copy)).to(result)};
  return b.wrap(copy->getResults(), copy->getResultTypes());
}

Scalar evaluateAffine(ScalarBuilder &b, AffineExpr expression, Index dims, Index symbols) {
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expression))
    return symbols[symbol.getPosition()];
  if (auto number = dyn_cast<AffineConstantExpr>(expression))
    return b.index(number.getValue());
  auto binary = cast<AffineBinaryOpExpr>(expression);
  Scalar x = evaluateAffine(b, binary.getLHS(), dims, symbols);
  Scalar y = evaluateAffine(b, binary.getRHS(), dims, symbols);
  auto floor = [&](Scalar n) { return (n < 0).select(n - y + 1, n) / y; };
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return x + y;
  case AffineExprKind::Mul:
    return x * y;
  case AffineExprKind::FloorDiv:
    return floor(x);
  case AffineExprKind::CeilDiv:
    return floor(x + y - 1);
  default:
    return x - floor(x) * y;
  }
}

/// `affine.apply`, `affine.min` or `affine.max`.
static Scalars applyMap(Op op, ArrayRef<Scalar> operands) {
  AffineMap map = op.get<AffineMapAttr>("map").getValue();
  std::optional<Scalar> result;
  for (AffineExpr expression : map.getResults()) {
    Scalar x = evaluateAffine(op.b, expression, operands, operands.drop_front(map.getNumDims()));
    result = !result ? x : isa<affine::AffineMinOp>(op.op) ? result->min(x) : result->max(x);
  }
  return {*result};
}

void addScalarRules(Rules &rules) {
  rules.onScalars["arith"] = rules.onScalars["math"] = copyOp;
  for (StringRef name : {"affine.apply", "affine.min", "affine.max"})
    rules.onScalars[name] = applyMap;
  for (StringRef name : {"arith.constant", "stablehlo.constant", "chlo.constant"}) {
    rules.add(name, [](Op op) { return op.importer.constant(op.find("value")); });
    rules.inFormulas[name] = [](Op op) {
      return Scalars{op.importer.scalarConstant(op.find("value"))};
    };
  }
  rules.add("func.call", [](Op op) { return op.importer.call(op.find("callee"), op.operands()); });
  rules.inFormulas["func.call"] = [](Op op) {
    return op.importer.evaluateCall(op.find("callee"), op.importer.scalars(op.op->getOperands()));
  };
}

} // namespace heddle::frontend
