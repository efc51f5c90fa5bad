#include "compiler/tile/analysis/HostCode.h"

namespace heddle::tile {

static bool divides(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::CeilDivSIOp>(
      op);
}

bool Uniformity::operator()(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (!isa<IntegerType, LLVM::LLVMPointerType>(value.getType()))
    return false;
  Operation *op = value.getDefiningOp();
  if (!op)
    return isa<func::FuncOp>(value.getParentBlock()->getParentOp());
  using namespace arith;
  bool uniform =
      (divides(op) || isa<ConstantOp, NumProgramsOp, AddIOp, SubIOp, MulIOp, MinSIOp, MaxSIOp,
                          MinUIOp, MaxUIOp, AndIOp, OrIOp, XOrIOp, ShLIOp, ShRSIOp, ShRUIOp, CmpIOp,
                          SelectOp, ExtSIOp, ExtUIOp, TruncIOp>(op)) &&
      value.getType().isInteger() && llvm::all_of(op->getOperands(), std::ref(*this));
  return known[value] = uniform;
}

HostCode::HostCode(func::FuncOp kernel) : b(kernel.getLoc(), kernel.getContext()) {
  for (Value parameter : kernel.getArguments())
    fromKernel.map(parameter, block.addArgument(parameter.getType(), b.getLoc()));
  // The runtime refuses a launch with any other extent.
  for (int axis = 0; axis < 3; ++axis)
    ranges.note(block.addArgument(b.getI64Type(), b.getLoc()), RangeAnalysis::upTo(64, UINT32_MAX));
  b.setInsertionPointToEnd(&block);
}

Value HostCode::unique(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return value;
  SmallVector<const void *, 4> key{op->getName().getAsOpaquePointer(),
                                   op->getAttrDictionary().getAsOpaquePointer(),
                                   value.getType().getAsOpaquePointer()};
  for (Value operand : op->getOperands())
    key.push_back(operand.getAsOpaquePointer());
  auto [entry, isNew] = expressions.try_emplace(key, value);
  if (isNew && ranges.visit(op) && isa<arith::CmpIOp>(op))
    if (std::optional<APInt> truth = ranges.of(value).getConstantValue())
      entry->second = arith::ConstantIntOp::create(b, truth->isOne(), 1);
  return entry->second;
}

Value HostCode::copyOf(Value uniform) {
  if (Value made = fromKernel.lookupOrNull(uniform))
    return made;
  Operation *op = uniform.getDefiningOp();
  assert(op && "the only uniform arguments are the kernel's parameters");
  if (auto count = dyn_cast<NumProgramsOp>(op))
    return unique(arith::TruncIOp::create(b, uniform.getType(), gridExtent(count.getAxis())));
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return copyOf(v); });
  // The kernel may never reach a division by zero that the host would.
  if (divides(op) && !matchPattern(operands[1], m_NonZero()))
    operands[1] =
        apply<arith::MaxUIOp>(operands[1], arith::ConstantIntOp::create(b, uniform.getType(), 1));
  Operation *copy = b.clone(*op, fromKernel);
  copy->setOperands(operands);
  return copy->getResult(0);
}

Value HostCode::valueOf(Value uniform) {
  Value value = copyOf(uniform);
  if (!value.getType().isInteger())
    return unique(LLVM::PtrToIntOp::create(b, b.getI64Type(), value));
  return value.getType().isInteger(64)
             ? value
             : unique(b.createOrFold<arith::ExtSIOp>(b.getI64Type(), value));
}

SmallVector<Value> HostCode::copyTo(ImplicitLocOpBuilder &site, ValueRange arguments,
                                    ValueRange results) {
  DenseSet<Value> needed(results.begin(), results.end());
  for (Operation &op : llvm::reverse(block))
    if (needed.contains(op.getResult(0)))
      needed.insert_range(op.getOperands());
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block)
    if (needed.contains(op.getResult(0))) {
      Operation *copy = site.clone(op, mapping);
      copy->setLoc(site.getLoc());
      if (SmallVector<Value> folded; succeeded(site.tryFold(copy, folded)) && !folded.empty()) {
        mapping.map(op.getResult(0), folded[0]);
        copy->erase();
      }
    }
  return llvm::map_to_vector(results, [&](Value result) { return mapping.lookup(result); });
}

} // namespace heddle::tile
