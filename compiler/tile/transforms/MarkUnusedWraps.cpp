#include "compiler/tile/analysis/Ties.h"
#include "compiler/tile/analysis/Window.h"
#include "compiler/tile/transforms/Passes.h"

namespace heddle::tile {
#define GEN_PASS_DEF_MARKUNUSEDWRAPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// A tile, and the dimension along which the wrapped elements lie.
using Taint = std::pair<Value, unsigned>;

bool masksOut(AccessInterface access, unsigned dim, const BlockDescription::Axis &wrapping) {
  auto block = access.getAddress().getDefiningOp<BlockOp>();
  return block && llvm::any_of(block.describe().bounds, [&](const BlockDescription::Bound &bound) {
           return bound.dim == dim && bound.predicate == arith::CmpIPredicate::slt &&
                  bound.first == wrapping.offset && bound.limit == wrapping.modulus;
         });
}

/// Adds what a use makes of the wrapped elements, unless it may mix them with others.
bool spread(OpOperand &use, unsigned dim, const BlockDescription::Axis &wrapping,
            SetVector<Taint> &taints) {
  Operation *op = use.getOwner();
  auto reaches = [&](ValueRange values, unsigned along) {
    for (Value value : values)
      taints.insert({value, along});
    return true;
  };
  Operation *flow = op->hasTrait<OpTrait::IsTerminator>() ? op->getParentOp() : op;
  // In a loop's next trip, a mask of the same values would stand for other elements.
  auto variesInside = [&](Value value) {
    return flow->isAncestor(value.getParentBlock()->getParentOp());
  };
  for (const Tie &tie : tiesOf(flow))
    if (llvm::is_contained(tie.sources, &use))
      return !variesInside(wrapping.offset) && !variesInside(wrapping.modulus) &&
             reaches(tie.values, dim);
  unsigned last = shapeOf(use.get()).rank() - 1;
  if (isa<DotOp>(op))
    return dim + use.getOperandNumber() != last || use.getOperandNumber() == 2
               ? reaches(op->getResults(), dim)
               : false;
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return reaches(op->getResults(),
                   llvm::find(transpose.getOrder(), dim) - transpose.getOrder().begin());
  // An integer division by the zero that takes their place would be undefined.
  return op->hasTrait<OpTrait::Elementwise>() && isPure(op) && reaches(op->getResults(), dim);
}

bool isUnused(LoadOp load, const BlockDescription::Axis &wrapping) {
  SetVector<Taint> taints;
  taints.insert({load, wrapping.dim});
  for (size_t i = 0; i < taints.size(); ++i) {
    auto [value, dim] = taints[i];
    for (OpOperand &use : value.getUses()) {
      bool stores = isa<StoreOp, AtomicOp>(use.getOwner()) && use.getOperandNumber() == 1;
      if (stores ? !masksOut(cast<AccessInterface>(use.getOwner()), dim, wrapping)
                 : !spread(use, dim, wrapping, taints))
        return false;
    }
  }
  return true;
}

struct MarkUnusedWraps : impl::MarkUnusedWrapsBase<MarkUnusedWraps> {
  void runOnOperation() override {
    getOperation().walk([](LoadOp load) {
      auto block = load.getAddress().getDefiningOp<BlockOp>();
      if (!block)
        return;
      SmallVector<int32_t> dims;
      for (const auto &term : block.describe().terms)
        for (const auto &axis : term.axes)
          if (axis.modulus && llvm::count(block.getDims(), axis.dim) == 1 &&
              !llvm::is_contained(block.getBoundDims(), axis.dim) && isUnused(load, axis))
            dims.push_back(int32_t(axis.dim));
      if (!dims.empty())
        load->setAttr(unusedWrapsAttr, DenseI32ArrayAttr::get(load.getContext(), dims));
    });
  }
};

} // namespace
} // namespace heddle::tile
