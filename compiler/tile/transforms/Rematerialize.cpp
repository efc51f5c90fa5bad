#include "compiler/tile/transforms/LayoutTransfer.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"
#include "compiler/tile/transforms/Rings.h"

#include "mlir/IR/Iterators.h"

namespace heddle::tile {
#define GEN_PASS_DEF_REMATERIALIZE
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

constexpr int64_t maxElements = 1024;
/// In instructions. A conversion costs a barrier, and keeps an address from running ahead.
constexpr int64_t plainBudget = 96, addressBudget = 512;
/// A thread loads no more elements for itself. Beyond that it shares the loading, and converts.
constexpr unsigned maxLoaded = 8, maxIndices = 32;

int64_t weightOf(Operation *op) {
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(op))
    return matchPattern(op->getOperand(1), m_Constant()) ? 4 : 20;
  if (isa<math::MathDialect>(op->getDialect()) || isa<LibraryCallOp, arith::DivFOp, LoadOp>(op))
    return 4;
  return isElementwise(op);
}

bool feedsAddress(Value tile) {
  for (Worklist values(tile); Value value = values.next();)
    for (Operation *user : value.getUsers()) {
      if (auto access = dyn_cast<AccessInterface>(user))
        if (llvm::is_contained({access.getAddress(), access.getMask()}, value))
          return true;
      if (isPure(user) && !isa<DotOp>(user))
        values.insert_range(user->getResults());
    }
  return false;
}

/// Makes one conversion's result from its sources.
class Copier {
public:
  Copier(ConvertLayoutOp op, bool kernelHasDots)
      : root(op), isAddress(feedsAddress(op)), kernelHasDots(kernelHasDots) {}

  void run() {
    if ((isAddress || root.getType().getNumElements() <= maxElements) &&
        canCopy(root.getSource(), layoutOf(root)) && converted != root.getSource())
      replaceOp(root, copy(root.getSource(), layoutOf(root)));
  }

private:
  bool canCopy(Value value, const Layout &layout) {
    if (!isa<RankedTensorType>(value.getType()) || layoutOf(value) == layout ||
        !copies.try_emplace({value, withLayout(tileOf(value), layout)}).second)
      return true;
    Operation *op = value.getDefiningOp();
    if (!op || op->getNumResults() != 1 ||
        (!isAddress && tileOf(value).getNumElements() > maxElements))
      return false;
    if (auto load = dyn_cast<LoadOp>(op)) {
      if (load.getIsVolatile() || load.getType().getNumElements() > maxElements)
        return false;
      // A kernel that is bound by memory converts its data in order to keep each access coalesced.
      if (!isAddress && !kernelHasDots)
        return false;
      // If it comes through a ring, its conversion is free.
      if (layout.numRegisters() > (isAddress ? maxIndices : maxLoaded))
        return !std::exchange(converted, value) && loopAround(load);
    } else if (!isPure(op) ||
               !(isElementwise(op) || isa<arith::ConstantOp, IotaOp, SplatOp, ReshapeOp,
                                          BroadcastOp, TransposeOp, ConvertLayoutOp>(op))) {
      return false;
    }
    // What a loop does not repeat costs it nothing but registers.
    budget -=
        1 + weightOf(op) * layout.numRegisters() / (op->getBlock() == root->getBlock() ? 1 : 4);
    return budget >= 0 && llvm::all_of(op->getOperands(), [&](Value operand) {
             return canCopy(operand, operandLayout(op, layout).value_or(layout));
           });
  }

  Value copy(Value value, const Layout &layout) {
    if (!isa<RankedTensorType>(value.getType()) || layoutOf(value) == layout)
      return value;
    RankedTensorType type = withLayout(tileOf(value), layout);
    if (Value made = copies.lookup({value, type}))
      return made;
    Operation *op = value.getDefiningOp();
    if (isa<ConvertLayoutOp>(op))
      return copy(op->getOperand(0), layout);
    ImplicitLocOpBuilder b(op->getLoc(), op->getNextNode());
    if (value == converted)
      return copies[{value, type}] = convertLayout(b, value, layout);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return copy(operand, operandLayout(op, layout).value_or(layout));
    });
    Operation *made = b.clone(*op);
    made->setOperands(operands);
    made->getResult(0).setType(type);
    if (auto constant = dyn_cast<arith::ConstantOp>(made))
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue()).reshape(type));
    return copies[{value, type}] = made->getResult(0);
  }

  ConvertLayoutOp root;
  bool isAddress, kernelHasDots;
  int64_t budget = isAddress ? addressBudget : plainBudget;
  /// The one load that is converted in the root's place.
  Value converted;
  DenseMap<std::pair<Value, Type>, Value> copies;
};

struct Rematerialize : impl::RematerializeBase<Rematerialize> {
  void runOnOperation() override {
    if (!isEnabled(getOperation(), Feature::Rematerialization))
      return;
    bool kernelHasDots = hasDots(getOperation());
    for (ConvertLayoutOp op : collectOps<ConvertLayoutOp>(getOperation()))
      Copier(op, kernelHasDots).run();
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isOpTriviallyDead(op))
        op->erase();
    });
  }
};

} // namespace
} // namespace heddle::tile
