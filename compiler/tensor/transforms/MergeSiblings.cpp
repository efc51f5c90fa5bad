#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Inline.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::fused {
#define GEN_PASS_DEF_MERGESIBLINGS
#include "compiler/tensor/Passes.h.inc"

namespace {

/// Each tensor takes registers, for as long as the kernel's loads are in flight.
constexpr size_t maxTensors = 16;

/// Where one map could stand for both, or null if they must stay apart.
Operation *findCommonPlace(MapOp first, MapOp second) {
  Algebra algebra;
  if (first.getInto() || first.getLayouts() || second.getInto() || second.getStrategy() ||
      algebra.ofSizes(first.getExtents()) != algebra.ofSizes(second.getExtents()) ||
      opsIn<LoadOp>(first).size() + opsIn<LoadOp>(second).size() + first.getNumResults() >=
          maxTensors ||
      Nest(second).kind != Kind::Elementwise)
    return nullptr;
  bool isNeededBetween = false;
  SmallVector<LoadOp> inPlace = loadsInPlace(second);
  for (Operation *user : first->getUsers()) {
    Operation *place = first->getBlock()->findAncestorOpInBlock(*user);
    if (place == second && !llvm::is_contained(inPlace, user))
      return nullptr;
    isNeededBetween |= place->isBeforeInBlock(second);
  }
  if (!isNeededBetween)
    return second;
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(second.getRegion(), inputs);
  auto isMadeLater = [&](Value input) {
    Operation *source = input.getDefiningOp();
    return source && source->getBlock() == first->getBlock() && first->isBeforeInBlock(source);
  };
  return llvm::any_of(inputs, isMadeLater) ? nullptr : first;
}

/// With an earlier map that makes, or also reads, elements that this one reads.
void mergeWithSibling(MapOp map) {
  SetVector<MapOp> siblings;
  for (LoadOp load : loadsInPlace(map)) {
    if (auto source = load.getSource().getDefiningOp<MapOp>())
      siblings.insert(source);
    for (Operation *user : load.getSource().getUsers())
      if (auto reader = dyn_cast<MapOp>(user->getParentOp()))
        siblings.insert(reader);
  }
  for (MapOp sibling : siblings)
    if (sibling->getBlock() == map->getBlock() && sibling->isBeforeInBlock(map))
      if (Operation *place = findCommonPlace(sibling, map))
        return (void)mergeMaps(sibling, map, place);
}

struct MergeSiblings : impl::MergeSiblingsBase<MergeSiblings> {
  void runOnOperation() override { llvm::for_each(opsIn<MapOp>(getOperation()), mergeWithSibling); }
};

} // namespace
} // namespace heddle::fused
