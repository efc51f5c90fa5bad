#include "compiler/tensor/analysis/Uses.h"

#include "compiler/tensor/analysis/Index.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {

Operation *lastUse(Value tensor, Block *block) {
  Operation *last = nullptr;
  for (Operation *user : tensor.getUsers()) {
    if (isa<tensor::DimOp>(user))
      continue;
    Operation *use = isa<array::ReshapeOp>(user) ? lastUse(user->getResult(0), block)
                                                 : block->findAncestorOpInBlock(*user);
    if (use && (!last || last->isBeforeInBlock(use)))
      last = use;
  }
  return last;
}

bool mayOverwrite(Operation *op, Value tensor) {
  SetVector<Value> inside;
  getUsedValuesDefinedAbove(op->getRegions(), inside);
  return lastUse(tensor, tensor.getParentBlock()) == op &&
         !llvm::is_contained(llvm::map_range(inside, withoutReshapes), tensor);
}

SmallVector<LoadOp> loadsInPlace(MapOp map) {
  Algebra algebra;
  return llvm::filter_to_vector(map.getOps<LoadOp>(), [&](LoadOp load) {
    return !map.getInto() && !load.getGuard() &&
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
