#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_STAGGERWARPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// What a thread may hold of the accumulator and both operands together.
constexpr int maxHeldBytes = 4 * 192;

bool usesBuffer(Operation &op) {
  return !isa<ViewOp, StageOp>(op) && llvm::any_of(op.getOperandTypes(), llvm::IsaPred<BufferType>);
}

/// The loop's dot, if the loop is a barrier, one accumulating dot of two buffers and at
/// most one more barrier, with loads and the filling of buffers around them.
DotOp findLoneDot(scf::ForOp loop) {
  DotOp dot;
  int barriers = 0;
  for (Operation &op : *loop.getBody()) {
    barriers += isa<BarrierOp>(op);
    bool fits = true;
    if (isa<DotOp>(op))
      fits = barriers == 1 && !std::exchange(dot, cast<DotOp>(op));
    else if (usesBuffer(op))
      fits = isa<AsyncWaitOp>(op) ? !barriers : barriers && isa<AsyncCopyOp, SharedStoreOp>(op);
    else if (!isa<BarrierOp>(op))
      fits = !ordersLoads(&op) && !op.getNumRegions();
    if (!fits || barriers > 2)
      return {};
  }
  if (!dot || !dot->hasOneUse() || !isa<scf::YieldOp>(*dot->user_begin()))
    return {};
  DotSpace space(dot);
  if (!isa<BufferType>(dot.getA().getType()) || !isa<BufferType>(dot.getB().getType()) ||
      !space.instruction() || space.extent(DimK) <= space.instruction()->k)
    return {};
  int bytes = int(layoutOf(dot).numRegisters()) * elementBytes(dot) +
              space.bytesPerThread(DotSpace::A) + space.bytesPerThread(DotSpace::B);
  return bytes <= maxHeldBytes ? dot : nullptr;
}

/// Reads an operand to registers, as the two halves of K.
std::array<Value, 2> readHalves(ImplicitLocOpBuilder &b, DotOp dot, DotSpace::Operand operand) {
  DotSpace space(dot);
  Value buffer = dot->getOperand(operand);
  Value tile =
      SharedLoadOp::create(b, withLayout(tileOf(buffer), space.operandLayout(operand)), buffer);
  SmallVector<int64_t> shape(tileOf(buffer).getShape());
  shape.end()[operand == DotSpace::A ? -1 : -2] /= 2;
  ValueRange halves = splitAtBit(b, tile, space.elementOf(operand, space.bitsOf(DimK).back()));
  return {reshape(b, halves[0], shape), reshape(b, halves[1], shape)};
}

// A warp that is one barrier behind is still ordered by any two barriers in a row. So each barrier
// is doubled, with half of the dot between, which then touches no shared memory.
void stagger(scf::ForOp loop, DotOp dot) {
  loop.emitRemark("two halves of the block take turns at the dot and at memory");
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto barriers = llvm::to_vector(loop.getOps<BarrierOp>());
  Operation *end = loop.getBody()->getTerminator();
  for (AsyncWaitOp wait : llvm::to_vector(loop.getOps<AsyncWaitOp>())) {
    // One for loads to registers belongs with the stores that follow the dot.
    if (wait.getBuffers().empty()) {
      if (wait->isBeforeInBlock(barriers.back()))
        wait->moveAfter(barriers.back());
      continue;
    }
    for (OpOperand &buffer : wait->getOpOperands())
      buffer.set(allocationOf(buffer.get()));
    b.clone(*wait);
    wait->moveBefore(end);
  }
  b.clone(*barriers[0]);
  barriers[0]->moveBefore(end);
  StaggerOp::create(b, /*upper=*/true);
  b.setInsertionPointAfter(loop);
  StaggerOp::create(b, /*upper=*/false);

  b.setInsertionPoint(dot);
  std::array left = readHalves(b, dot, DotSpace::A), right = readHalves(b, dot, DotSpace::B);
  if (barriers.size() == 1)
    barriers.push_back(BarrierOp::create(b));
  Value accumulator = dot.getC();
  for (auto [barrier, x, y] : llvm::zip(llvm::reverse(barriers), left, right)) {
    b.setInsertionPointAfter(barrier);
    PriorityOp::create(b, b.getI32IntegerAttr(1));
    Operation *half = b.clone(*dot);
    half->setOperands({x, y, accumulator});
    accumulator = half->getResult(0);
    PriorityOp::create(b, b.getI32IntegerAttr(0));
    BarrierOp::create(b);
  }
  replaceOp(dot, accumulator);
}

struct StaggerWarps : impl::StaggerWarpsBase<StaggerWarps> {
  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    if (numWarpsOf(kernel) != 2 * chipOf(kernel).matrixUnits ||
        !isEnabled(kernel, Feature::PingPong))
      return;
    for (scf::ForOp loop : collectOps<scf::ForOp>(kernel))
      if (DotOp dot = findLoneDot(loop))
        stagger(loop, dot);
  }
};

} // namespace
} // namespace heddle::tile
