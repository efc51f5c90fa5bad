#include "compiler/tile/analysis/UnusedRows.h"

#include "compiler/tile/analysis/Ties.h"

namespace heddle::tile {

namespace {

/// A tile, and the dimension along which the wrapped elements lie.
using Taint = std::pair<Value, unsigned>;

bool isSameNumber(Value x, Value y) {
  auto narrowest = [](Value value) {
    auto extension = value.getDefiningOp<arith::ExtSIOp>();
    return extension ? extension.getIn() : value;
  };
  std::optional<int64_t> constant = getConstantIntValue(x);
  return narrowest(x) == narrowest(y) || (constant && constant == getConstantIntValue(y));
}

Value scalarOf(Value tile) {
  auto splat = tile.getDefiningOp<SplatOp>();
  return splat ? splat.getScalar() : Value();
}

/// Whether a mask implies `offset + i < modulus`, where i is made of these bits of its index.
bool implies(Value mask, Bits bits, const BlockDescription::Axis &wrapping, int depth = 8) {
  Operation *op = mask.getDefiningOp();
  if (!op || !depth)
    return false;
  auto holdsFor = [&](Value part) { return implies(part, bits, wrapping, depth - 1); };
  if (isa<arith::AndIOp, ReshapeOp>(op))
    return llvm::any_of(op->getOperands(), holdsFor);
  if (auto spread = dyn_cast<BroadcastOp>(op)) {
    Bits missing = shapeOf(spread).fieldsMissingFrom(shapeOf(spread.getSource()));
    return !(bits & missing) &&
           implies(spread.getSource(), compress(bits, ~missing), wrapping, depth - 1);
  }
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::slt ||
      bits != shapeOf(mask).all())
    return false;
  Value index = compare.getLhs(), limit = scalarOf(compare.getRhs());
  while (auto renamed = index.getDefiningOp<ReshapeOp>())
    index = renamed.getSource();
  auto sum = index.getDefiningOp<arith::AddIOp>();
  Value first = sum && sum.getRhs().getDefiningOp<IotaOp>() ? scalarOf(sum.getLhs()) : Value();
  return first && limit && isSameNumber(first, wrapping.offset) &&
         isSameNumber(limit, wrapping.modulus);
}

bool masksOut(AccessInterface access, unsigned dim, const BlockDescription::Axis &wrapping) {
  auto block = access.getAddress().getDefiningOp<BlockOp>();
  if (!block)
    return access.getMask() &&
           implies(access.getMask(), shapeOf(access.getMask()).field(dim), wrapping);
  return llvm::any_of(block.describe().bounds, [&](const BlockDescription::Bound &bound) {
    return bound.dim == dim && bound.predicate == arith::CmpIPredicate::slt &&
           isSameNumber(bound.first, wrapping.offset) &&
           isSameNumber(bound.limit, wrapping.modulus);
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
  // In a loop's next iteration, a mask of the same values would stand for other elements.
  if (std::optional<Tie> tie = tieFedBy(use)) {
    auto variesInside = [flow = definerOf(tie->values[0])](Value value) {
      return flow->isAncestor(value.getParentBlock()->getParentOp());
    };
    return !variesInside(wrapping.offset) && !variesInside(wrapping.modulus) &&
           reaches(tie->values, dim);
  }
  if (isa<DotOp>(op)) {
    unsigned operand = use.getOperandNumber(), last = shapeOf(use.get()).rank() - 1;
    // The rows of B's scales are the result's columns.
    if (operand > 2)
      return dim == 0 && reaches(op->getResults(), operand - 3);
    // A dot sums over K, which is the last dimension of A and the one before it of B.
    return (operand == 2 || dim + operand != last) && reaches(op->getResults(), dim);
  }
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return reaches(op->getResults(),
                   llvm::find(transpose.getOrder(), dim) - transpose.getOrder().begin());
  // An integer division by the zero that takes their place would be undefined.
  return isElementwise(op) && isPure(op) && reaches(op->getResults(), dim);
}

} // namespace

bool isUnusedPastModulus(LoadOp load, const BlockDescription::Axis &wrapping) {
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

} // namespace heddle::tile
