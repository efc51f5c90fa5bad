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

/// Follows which tiles are live. An assembler interleaves the elements of neighbouring ops, so they
/// are counted only where a tile must exist whole: at products and loads.
class Liveness {
public:
  /// The most that is live in the loops at or under `op`, beside `outside`.
  int mostIn(Operation *op, const SetVector<Value> &outside) {
    SetVector<Value> through = outside, used;
    if (isa<LoopLikeOpInterface>(op)) {
      getUsedValuesDefinedAbove(op->getRegions(), used);
      for (Value value : used)
        use(value, through);
    }
    bool counts = isa<LoopLikeOpInterface>(op) || op->getParentOfType<LoopLikeOpInterface>();
    int most = 0;
    for (Region &region : op->getRegions()) {
      SetVector<Value> live = through;
      if (region.empty())
        continue;
      for (Operation &inner : llvm::reverse(region.front())) {
        if (counts && isa<DotOp, LoadOp, SharedLoadOp>(inner))
          most = std::max(most, count(live, &inner));
        for (Value result : inner.getResults())
          live.remove(result);
        if (isa<scf::SCFDialect>(inner.getDialect()) && inner.getNumRegions()) {
          most = std::max(most, mostIn(&inner, live));
          used.clear();
          getUsedValuesDefinedAbove(inner.getRegions(), used);
          for (Value value : used)
            use(value, live);
        }
        for (Value operand : inner.getOperands())
          use(operand, live);
      }
    }
    return most;
  }

private:
  /// Indices and masks are cheap to make again, and a change of shape takes no registers.
  void use(Value value, SetVector<Value> &live) {
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<BroadcastOp, ReshapeOp, TransposeOp>(op))
      return use(op->getOperand(0), live);
    Type element = getElementTypeOrSelf(value);
    // What a loop loads may wait in a ring until it is used.
    bool waits =
        isa_and_nonnull<LoadOp, ConvertLayoutOp>(op) && op->getParentOfType<LoopLikeOpInterface>();
    if (registersOf(value) && !waits && !restsInTensorMemory(value) &&
        !isa_and_nonnull<SplatOp, arith::ConstantOp>(op) &&
        (isa<FloatType>(element) || !op || isa<DotOp, DotWaitOp, LoadOp, SharedLoadOp>(op)))
      live.insert(value);
  }

  /// What is live once an op has run, and an operand that a product is still reading.
  static int count(const SetVector<Value> &live, Operation *op) {
    int registers = 0;
    for (Value value : live)
      registers += registersOf(value);
    auto dot = dyn_cast<DotOp>(op);
    return registers + (dot && dot.getEngine() == Engine::Group && !usesTensorMemory(dot) &&
                                !live.contains(dot.getA())
                            ? registersOf(dot.getA())
                            : 0);
  }
};

} // namespace

int registersNeeded(Operation *root) {
  // Threads fetch an accumulator from tensor memory in the end, but no more than this at once.
  constexpr int mostFetched = 128;
  int most = Liveness().mostIn(root, {});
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
    if (DotSpace product(dot); product.isGroup() && !product.usesTensorMemory())
      most = std::max(most, product.instruction()->m * product.groupWidth(layoutOf(dot)) /
                                groupWarps / chipOf(dot).warpSize);
  });
  return int(most) + others;
}

} // namespace heddle::tile
