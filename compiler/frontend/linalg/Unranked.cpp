#include "compiler/frontend/linalg/Linalg.h"

#include "mlir/Dialect/Shape/IR/Shape.h"

namespace heddle::frontend {

static bool isUnranked(Type type) { return isa<UnrankedTensorType>(type); }

static bool isRankBlind(Operation *op, const Rules &rules) {
  if (isa<func::ReturnOp>(op) || (llvm::none_of(op->getOperandTypes(), isUnranked) &&
                                  llvm::none_of(op->getResultTypes(), isUnranked)))
    return true;
  // A function may flatten its argument, and give its result the argument's shape.
  if (isa<shape::ShapeOfOp>(op))
    return llvm::all_of(op->getUsers(), [](Operation *user) {
      return isa<shape::NumElementsOp>(user) ||
             (isa<tensor::ReshapeOp>(user) && isUnranked(user->getResultTypes()[0]));
    });
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    auto shape = reshape.getShape().getDefiningOp<shape::ShapeOfOp>();
    return !isUnranked(reshape.getType()) || (shape && isUnranked(shape.getArg().getType()));
  }
  if (isa<func::CallOp>(op))
    return op->getNumResults() == 1;
  StringRef name = op->getName().getStringRef();
  return (rules.onScalars.contains(name) || name.starts_with("chlo.broadcast_") ||
          rules.onScalars.contains(op->getName().getDialectNamespace())) &&
         llvm::none_of(op->getOperandTypes(), [](Type type) {
           return isa<RankedTensorType>(type) && cast<ShapedType>(type).getRank() > 0;
         });
}

void requireRankBlind(ProgramBuilder &b, const Rules &rules, ModuleOp module) {
  module.walk([&](Operation *op) {
    if (b.hasRefused || isRankBlind(op, rules))
      return;
    b.setLoc(op->getLoc());
    b.subject = op->getName().getStringRef();
    b.refuse("needs ranked tensors: only elementwise functions take unranked ones");
  });
}

SmallVector<int32_t> unrankedSources(Value value) {
  SetVector<Value> reached(&value, &value + 1);
  SmallVector<int32_t> sources;
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (!isUnranked(reached[i].getType()))
      continue;
    if (!op)
      sources.push_back(int32_t(cast<BlockArgument>(reached[i]).getArgNumber()));
    else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
      reached.insert_range(reshape.getShape().getDefiningOp()->getOperands());
    else
      reached.insert_range(op->getOperands());
  }
  return sources;
}

Arrays runUnranked(Importer &importer, func::FuncOp source, const Arrays &arguments,
                   ArrayRef<unsigned> unranked) {
  ProgramBuilder &b = importer.b;
  Scalars shape = arguments[unranked[0]].shape();
  Scalar alike = b.boolean(true);
  for (unsigned number : unranked)
    for (auto [size, other] : llvm::zip(shape, arguments[number].shape()))
      alike = alike & size.eq(other);
  auto flat = [&] {
    Arrays flattened = arguments;
    for (unsigned number : unranked)
      flattened[number] = b.reshape(arguments[number], b.product(shape));
    Arrays results = importer.run(source.getBody(), flattened);
    for (auto [x, result] : llvm::zip(results, source.front().back().getOperands()))
      if (!unrankedSources(result).empty())
        x = b.reshape(x, shape);
    return State{results};
  };
  return b.branch(alike, flat, [&] { return State{importer.run(source.getBody(), arguments)}; })
      .arrays;
}

} // namespace heddle::frontend
