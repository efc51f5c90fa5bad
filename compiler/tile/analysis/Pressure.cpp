#include "compiler/tile/analysis/Pressure.h"

#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/Channel.h"

#include "mlir/Transforms/RegionUtils.h"

namespace heddle::tile {

/// For addresses, scalars and the temporaries of a few elements.
constexpr int allowance = 32;

int registersOf(Value value) {
  auto tile = dyn_cast<RankedTensorType>(value.getType());
  if (!tile || !tile.getEncoding())
    return 0;
  return int(llvm::divideCeil(layoutOf(tile).numRegisters() * elementBytes(tile), 4));
}

namespace {

/// Whether it is an accumulator that a loop carries in tensor memory.
bool restsInTensorMemory(Value value) {
  auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
  if (auto argument = dyn_cast<BlockArgument>(value); loop && argument)
    value = loop.getTiedLoopYieldedValue(argument)->get();
  if (auto dot = value.getDefiningOp<DotOp>(); usesTensorMemory(dot) && dot->hasOneUse())
    value = dot->user_begin()->getResult(0);
  auto wait = value.getDefiningOp<DotWaitOp>();
  return loop && wait && usesTensorMemory(wait.getSource().getDefiningOp<DotOp>()) &&
         llvm::all_of(wait->getUsers(), llvm::IsaPred<scf::YieldOp, DotOp>);
}

/// Indices and masks are cheap to make again, and a change of shape takes no registers.
void markLive(Value value, SetVector<Value> &live) {
  Operation *op = value.getDefiningOp();
  if (isa_and_nonnull<BroadcastOp, ReshapeOp, TransposeOp>(op))
    return markLive(op->getOperand(0), live);
  // What a loop loads may wait in a ring until it is used.
  bool waits = isa_and_nonnull<LoadOp, ConvertLayoutOp>(op) && loopAround(op);
  if (registersOf(value) && !waits && !restsInTensorMemory(value) &&
      !isa_and_nonnull<SplatOp, arith::ConstantOp>(op) &&
      (isa<FloatType>(getElementTypeOrSelf(value)) || !op ||
       isa<DotOp, DotWaitOp, LoadOp, SharedLoadOp>(op)))
    live.insert(value);
}

void markCapturesLive(Operation *op, SetVector<Value> &live) {
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { markLive(use->get(), live); });
}

/// What is live once an op has run, and an A that a `wgmma` is still reading.
int countLive(const SetVector<Value> &live, Operation *op) {
  bool readsA =
      isGroupDot(op) && !usesTensorMemory(cast<DotOp>(op)) && !live.contains(op->getOperand(0));
  return llvm::sum_of(llvm::map_range(live, registersOf),
                      readsA ? registersOf(op->getOperand(0)) : 0);
}

/// The most that is live in the loops at or under `op`, beside `through`. An assembler interleaves
/// the elements of neighbouring ops, so tiles count only where they exist whole: at dots and loads.
int mostLiveIn(Operation *op, SetVector<Value> through) {
  if (isa<LoopLikeOpInterface>(op))
    markCapturesLive(op, through);
  bool counts = isa<LoopLikeOpInterface>(op) || loopAround(op);
  int most = 0;
  for (Region &region : op->getRegions()) {
    SetVector<Value> live = through;
    if (region.empty())
      continue;
    for (Operation &inner : llvm::reverse(region.front())) {
      if (counts && isa<DotOp, LoadOp, SharedLoadOp>(inner))
        most = std::max(most, countLive(live, &inner));
      live.set_subtract(inner.getResults());
      if (isa<scf::SCFDialect>(inner.getDialect()) && inner.getNumRegions()) {
        most = std::max(most, mostLiveIn(&inner, live));
        markCapturesLive(&inner, live);
      }
      for (Value operand : inner.getOperands())
        markLive(operand, live);
    }
  }
  return most;
}

} // namespace

int registersNeeded(Operation *root) {
  // Threads fetch an accumulator from tensor memory in the end, but no more than this at once.
  constexpr int mostFetched = 128;
  int most = mostLiveIn(root, {});
  if (chipOf(root).tensorColumns)
    root->walk([&](DotOp dot) {
      most = std::max(most, usesTensorMemory(dot) ? std::min(mostFetched, registersOf(dot)) : 0);
    });
  return most + allowance;
}

int widestInstruction(Operation *root) {
  constexpr int others = 32;
  int64_t most = 0;
  root->walk([&](DotOp dot) {
    if (DotSpace space(dot); space.isGroup() && !space.usesTensorMemory())
      most = std::max(most, space.instruction()->m * space.groupWidth(layoutOf(dot)) / groupWarps /
                                chipOf(dot).warpSize);
  });
  return int(most) + others;
}

} // namespace heddle::tile
