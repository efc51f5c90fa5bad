#include "compiler/tile/ir/Explicit.h"

#include "llvm/Support/xxhash.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/ExplicitOps.cpp.inc"

namespace heddle::tile {

Value hold(ImplicitLocOpBuilder &b, Value tile, const Layout &layout) {
  return HoldOp::create(b, tile, LayoutAttr::get(b.getContext(), layout));
}

LogicalResult HoldOp::verify() {
  const Layout &layout = getLayout().getValue();
  ThreadBits threads = threadBitsOf(*this);
  if (!isTile(getType()) || !layout.isDistributedOver(shapeOf(*this).all()) ||
      layout.bases(Layout::Lane).size() != threads.lanes ||
      layout.bases(Layout::Warp).size() != threads.warps)
    return emitOpError("needs a layout of its tile for ") << numWarpsOf(*this) << " warps";
  return success();
}

std::string symbolSuffixFor(StringRef source) {
  return "_" + llvm::utohexstr(llvm::xxh3_64bits(source));
}

int64_t lengthOf(Type parameter) {
  auto vector = dyn_cast<VectorType>(parameter);
  return vector ? vector.getNumElements() : 1;
}

/// Calls `visit` with each tile or scalar, and with the type that the function has for it.
static bool allPassed(ThreadCallOp op, function_ref<bool(Value, Type)> visit) {
  return llvm::all_of_zip(op.getArguments(), op.getSignature().getInputs(), visit) &&
         llvm::all_of_zip(op.getResults(), op.getSignature().getResults(), visit);
}

size_t ThreadCallOp::countCalls() {
  size_t calls = 1;
  allPassed(*this, [&](Value value, Type parameter) {
    if (isTile(value.getType()) && tileOf(value).getEncoding())
      calls = layoutOf(value).numRegisters() / lengthOf(parameter);
    return true;
  });
  return calls;
}

LogicalResult ThreadCallOp::verify() {
  bool fits = allPassed(*this, [&](Value value, Type parameter) {
    if (!isTile(value.getType()))
      return lengthOf(parameter) == 1;
    return !tileOf(value).getEncoding() ||
           layoutOf(value).numRegisters() == countCalls() * lengthOf(parameter);
  });
  return fits ? success() : emitOpError("needs arguments and results that take equally many calls");
}

void ThreadCallOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  effects.emplace_back(MemoryEffects::Write::get());
  for (OpOperand &argument : getArgumentsMutable())
    if (isa<BufferType>(argument.get().getType()))
      effects.emplace_back(MemoryEffects::Write::get(), &argument);
}

LogicalResult AwaitDotsOp::verify() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("needs a result like each operand");
  return success();
}

void SharedIndexOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  effects.emplace_back(MemoryEffects::Read::get(), &getBufferMutable());
  if (getKind() != AtomicKind::Load)
    effects.emplace_back(MemoryEffects::Write::get(), &getBufferMutable());
}

LogicalResult SharedIndexOp::verify() {
  RankedTensorType whole = tileOf(getBuffer()), picked = getType();
  if ((getMask() && getMask().getType().getShape() != picked.getShape()) ||
      (getKind() == AtomicKind::Cas) != (getExpected() && getExpected().getType() == picked) ||
      runOf(*this, picked).dim >= picked.getRank())
    return emitOpError("needs a mask and a run that fit its tile, and an expected tile for cas");
  std::optional<uint32_t> axis = getAxis();
  auto fits = [&](int64_t dim) {
    return dim == axis || picked.getDimSize(dim) <= whole.getDimSize(dim);
  };
  if (axis && (whole.getRank() != picked.getRank() || *axis >= whole.getRank() ||
               !llvm::all_of(llvm::seq(whole.getRank()), fits) ||
               whole.getElementType() != picked.getElementType()))
    return emitOpError("needs a tile that lies within the buffer, except along the axis");
  return success();
}

LogicalResult ClusterLoadOp::verify() {
  if (getType().getElementType() != tileOf(getBuffer()).getElementType() ||
      int(getSteps().size()) != std::popcount(shapeOf(*this).all()))
    return emitOpError("needs the buffer's elements, and a step for each bit of their index");
  return success();
}

RowsOp rowsOf(Operation *copy) {
  return isa<TmaLoadOp, TmaStoreOp>(copy) ? copy->getOperand(1).getDefiningOp<RowsOp>() : nullptr;
}

Value RoleOp::capture(Value outer) {
  if (auto found = llvm::find(getCaptures(), outer); found != getCaptures().end())
    return getBody()->getArgument(found - getCaptures().begin());
  getCapturesMutable().append(outer);
  return getBody()->addArgument(outer.getType(), outer.getLoc());
}

LogicalResult RoleOp::verifyRegions() {
  if (!llvm::equal(getOperandTypes(), getBody()->getArgumentTypes()) ||
      !(*this)->hasAttr(numWarpsAttr))
    return emitOpError("needs a number of warps, and an argument for each capture");
  return success();
}

RejoinOp rejoinOf(ForkOp fork) {
  Operation *next = fork->getNextNode();
  while (next && !isa<ForkOp, RejoinOp>(next))
    next = next->getNextNode();
  return dyn_cast_or_null<RejoinOp>(next);
}

ForkOp forkAround(Operation *op) {
  for (; op && !isa<FunctionOpInterface>(op); op = op->getParentOp())
    for (Operation *before = op; before && !isa<RejoinOp>(before); before = before->getPrevNode())
      if (auto fork = dyn_cast<ForkOp>(before))
        return fork;
  return {};
}

LogicalResult ForkOp::verifyRegions() {
  if (!llvm::all_of(*getBody(), llvm::IsaPred<RoleOp>) || !rejoinOf(*this) ||
      (*this)->getParentOfType<RoleOp>())
    return emitOpError("needs only roles in it, a rejoin after it, and no other fork between");
  return success();
}

} // namespace heddle::tile
