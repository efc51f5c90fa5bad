#include "compiler/tensor/analysis/Uses.h"

#include "compiler/tensor/analysis/Index.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {

Operation *lastUse(Value tensor, Block *block, Operation *except) {
  Operation *last = nullptr;
  for (Operation *user : tensor.getUsers()) {
    if (isa<tensor::DimOp>(user))
      continue;
    Operation *use = isa<array::ReshapeOp>(user) ? lastUse(user->getResult(0), block, except)
                                                 : block->findAncestorOpInBlock(*user);
    if (use && use != except && (!last || last->isBeforeInBlock(use)))
      last = use;
  }
  return last;
}

bool mayOverwrite(Operation *op, Value tensor) {
  if (isa<array::LaunchOp>(op) &&
      llvm::count(llvm::map_range(op->getOperands(), withoutReshapes), tensor) > 1)
    return false;
  SetVector<Value> inside;
  getUsedValuesDefinedAbove(op->getRegions(), inside);
  return lastUse(tensor, tensor.getParentBlock()) == op &&
         !llvm::is_contained(llvm::map_range(inside, withoutReshapes), tensor);
}

SetVector<Value> inputsOf(Operation *op) {
  SetVector<Value> inputs;
  for (Value value : valuesUsedBy(op))
    if (isa<TensorType>(value.getType()))
      inputs.insert(withoutReshapes(value));
  return inputs;
}

bool isDonated(Value tensor, std::optional<unsigned> result) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  auto function = argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!function || !isa<TensorType>(tensor.getType()))
    return false;
  unsigned number = argument.getArgNumber();
  if (auto alias = function.getArgAttrOfType<IntegerAttr>(number, "tf.aliasing_output"))
    return !result || alias.getValue() == *result;
  auto donor = function.getArgAttrOfType<BoolAttr>(number, "jax.buffer_donor");
  return donor && donor.getValue();
}

SmallVector<std::pair<BlockArgument, OpOperand *>, 2> roundOf(OpResult result) {
  SmallVector<std::pair<BlockArgument, OpOperand *>, 2> round;
  Operation *loop = result.getOwner();
  if (!isa<scf::ForOp, scf::WhileOp>(loop))
    return round;
  // Counted from the end, since a counter or a condition may come first.
  unsigned count = loop->getNumResults(), later = count - result.getResultNumber();
  for (Region &region : loop->getRegions()) {
    Operation *end = region.front().getTerminator();
    if (region.getNumArguments() != count + isa<scf::ForOp>(loop))
      return {};
    round.emplace_back(region.getArgument(region.getNumArguments() - later),
                       &end->getOpOperand(end->getNumOperands() - later));
  }
  return round;
}

/// Whether each op from an argument to a use is the only one to take the memory of the last.
static bool staysInPlace(BlockArgument argument, OpOperand *use) {
  while (use) {
    Operation *op = use->getOwner();
    Value tensor = withoutReshapes(use->get());
    if (tensor.getParentBlock() != argument.getOwner() || !mayOverwrite(op, tensor) ||
        llvm::count(llvm::map_range(op->getOperands(), withoutReshapes), tensor) > 1)
      return false;
    if (tensor == argument)
      return true;
    use = destinationOf(tensor);
  }
  return false;
}

OpOperand *destinationOf(Value result) {
  Operation *op = result.getDefiningOp();
  if (!op || !isa<TensorType>(result.getType()))
    return nullptr;
  if (auto map = dyn_cast<MapOp>(op))
    return map.getInto() ? &map.getIntoMutable()[0] : nullptr;
  if (auto launch = dyn_cast<array::LaunchOp>(op))
    return &launch.getDestinationsMutable()[cast<OpResult>(result).getResultNumber()];
  auto round = roundOf(cast<OpResult>(result));
  if (round.empty() ||
      !llvm::all_of(round, [](auto each) { return staysInPlace(each.first, each.second); }))
    return nullptr;
  unsigned later = op->getNumResults() - cast<OpResult>(result).getResultNumber();
  return &op->getOpOperand(op->getNumOperands() - later);
}

SmallVector<MapOp> launchOf(MapOp map) {
  // Only the host's arithmetic may stand between two members.
  auto neighbour = [](Operation *op, bool isNext) {
    do
      op = isNext ? op->getNextNode() : op->getPrevNode();
    while (op && isa<arith::ArithDialect>(op->getDialect()));
    return dyn_cast_or_null<MapOp>(op);
  };
  while (MapOp before = map.getJoins() ? neighbour(map, false) : nullptr)
    map = before;
  SmallVector<MapOp> members{map};
  while ((map = neighbour(map, true)) && map.getJoins())
    members.push_back(map);
  return members;
}

SmallVector<LoadOp> loadsInPlace(MapOp map) {
  Algebra algebra;
  return llvm::filter_to_vector(map.getOps<LoadOp>(), [&](LoadOp load) {
    return !map.getInto() && !map.getLayouts() && !load.getGuard() &&
           algebra.positionOf(load) == algebra.positionOf(map);
  });
}

bool readsOnlyInPlace(MapOp map, Value tensor) {
  SmallVector<LoadOp> inPlace = loadsInPlace(map);
  return llvm::all_of(opsIn<LoadOp>(map), [&](LoadOp load) {
    return withoutReshapes(load.getSource()) != tensor || llvm::is_contained(inPlace, load);
  });
}

} // namespace heddle::fused
