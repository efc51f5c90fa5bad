#include "compiler/backend/ascend/Lowering.h"

namespace heddle::ascend {

using namespace tile;

/// The side of the smallest matmul that the cube computes.
static constexpr int64_t cubeSide = 16;

/// Whether an operand is zero once the loop's loads are masked.
static bool vanishes(Value operand, scf::ForOp loop) {
  if (auto transpose = operand.getDefiningOp<TransposeOp>())
    operand = transpose.getSource();
  auto load = operand.getDefiningOp<LoadOp>();
  return load && load->getParentOp() == loop && (!load.getFill() || isAllZeroBits(load.getFill()));
}

DotOp accumulatorOf(BlockArgument argument) {
  auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
  auto dot = argument.hasOneUse() ? dyn_cast<DotOp>(*argument.user_begin()) : nullptr;
  if (!loop || !dot || dot.getC() != argument || dot->getParentOp() != loop || !dot->hasOneUse() ||
      loop.getTiedLoopYieldedValue(argument)->get() != dot || elementBytes(dot.getType()) != 4 ||
      !isAllZeroBits(loop.getTiedLoopInit(argument)->get()))
    return nullptr;
  std::optional<APInt> iterations = loop.getStaticTripCount();
  if (iterations && !iterations->isZero())
    return dot;
  // Otherwise an iteration that should not have run must add zero, and do nothing else.
  bool isHarmless = llvm::all_of(loop.getBody()->without_terminator(), [](Operation &op) {
    return isa<LoadOp, DotOp>(op) || isMemoryEffectFree(&op);
  });
  for (OpResult result : loop.getResults()) {
    auto other = loop.getYieldedValues()[result.getResultNumber()].getDefiningOp<DotOp>();
    isHarmless &=
        result.use_empty() || (other && other.getC() == loop.getTiedLoopRegionIterArg(result) &&
                               vanishes(other.getA(), loop) && vanishes(other.getB(), loop));
  }
  return isHarmless ? dot : nullptr;
}

void lowerDot(Lowering &l, DotOp op) {
  HivmBuilder &b = l.b;
  SmallVector<int64_t> shape = l.shapeOf(op);
  Type input = l.elementOf(op.getA());
  if (!op.getScales().empty() || shape.size() > 3 || (input.isInteger() && !input.isInteger(8)))
    return l.refuse(
        op, "the cube of ", l.chip.name,
        " multiplies f16, bf16, f32 and i8, with at most one batch dimension and no scales");
  const MatrixBuffers &buffers = *l.chip.matrixBuffers;
  int64_t m = shape.end()[-2], n = shape.back(), k = l.shapeOf(op.getA()).back();
  for (auto [name, bytes, room] :
       {std::tuple("L0C", 4 * m * n, buffers.accumulator),
        {"L1", (m + n) * k * elementBytes(input), buffers.staging},
        {"L0A or L0B", std::max(m, n) * cubeSide * elementBytes(input), buffers.operand}})
    if (bytes > room)
      return l.refuse(op, "this dot needs ", bytes, " bytes of ", name, ", and ", l.chip.name,
                      " has ", room, "; use smaller blocks");

  // The cube transposes an operand as it reads it.
  std::string flags;
  SmallVector<Value> operands;
  for (auto [operand, flag] : {std::pair(op.getA(), "a_transpose"), {op.getB(), "b_transpose"}}) {
    Value tensor = l.tensorOf(operand);
    bool isTransposed = false;
    for (Operation *maker = tensor.getDefiningOp();
         shape.size() == 2 && maker && maker->getName().getStringRef() == "hivm.hir.vtranspose";
         maker = tensor.getDefiningOp()) {
      tensor = maker->getOperand(0);
      isTransposed = !isTransposed;
    }
    // Huawei's compiler hands an operand over to the cube only if a vector op has made it.
    Operation *maker = tensor.getDefiningOp();
    bool isComputed = maker && maker->getName().getStringRef().starts_with("hivm.hir.v");
    operands.push_back(
        isComputed || l.fetchedByCube.contains(tensor) ? tensor : b.binary("vor", tensor, tensor));
    flags += isTransposed ? (flags.empty() ? "" : ", ") + std::string(flag) : "";
  }

  Type accumulator = input.isInteger() ? Type(b.getI32Type()) : b.getF32Type();
  auto carried = dyn_cast<BlockArgument>(op.getC());
  bool staysInCube = carried && accumulatorOf(carried);
  Value clears = arith::ConstantIntOp::create(b, 1, 1);
  if (staysInCube) {
    auto loop = cast<scf::ForOp>(op->getParentOp());
    clears = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, l[loop.getInductionVar()],
                                   l[loop.getLowerBound()]);
  }
  // Huawei's compiler fills in the three extents.
  Value out = staysInCube ? l[carried] : b.empty(shape, accumulator);
  operands.append({clears, b.index(0), out});
  Value result = b.foreign(shape.size() == 2 ? "hivm.hir.mmadL1" : "hivm.hir.batchMmadL1",
                           (flags.empty() ? "" : "{" + flags + "} ") +
                               "ins(%0, %1, %2, %3, %3, %3 : !0, !1, i1, index, index, index) "
                               "outs(%4 : !4) -> !r",
                           operands, out.getType());
  if (!staysInCube && !isAllZeroBits(op.getC()))
    result = b.binary("vadd", result, b.convert(l[op.getC()], accumulator));
  l.define(op, b.convert(result, l.elementOf(op)));
}

} // namespace heddle::ascend
