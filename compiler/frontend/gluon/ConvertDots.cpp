// Dots in registers, and warpgroup MMAs. The result's layout says which instruction is meant.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/tile/analysis/DotSpace.h"

namespace heddle::tt {

namespace {

using tile::DotSpace;

bool isBuffer(Value value) { return isa<tile::BufferType>(value.getType()); }

/// As for a plain dot, a limit within K asks that 8-bit floats be accumulated in full f32.
template <typename Op>
tile::DotOp createDot(ImplicitLocOpBuilder &b, Op op, ValueRange operands, tile::Engine engine) {
  int64_t depth = tile::tileOf(op.getA()).getShape().back();
  bool fullPrecision = op.getMaxNumImpreciseAcc() > 0 && op.getMaxNumImpreciseAcc() <= depth;
  return asWritten(tile::DotOp::create(b, operands[2].getType(), operands[0], operands[1],
                                       operands[2], op.getInputPrecision() == Precision::TF32,
                                       fullPrecision,
                                       tile::EngineAttr::get(b.getContext(), engine)));
}

/// Of the instructions with this accumulator, the first that is `depth` deep, or else the first.
void chooseInstruction(tile::DotOp dot, const Layout &accumulator, int64_t depth) {
  Attribute best;
  for (auto [index, instruction] : llvm::enumerate(tile::chipOf(dot).matrixInstructions)) {
    dot->setAttr(tile::instructionAttr, Builder(dot).getI32IntegerAttr(int(index)));
    DotSpace space(dot);
    if (space.instruction() != &instruction || !tile::suitsAccumulator(dot, accumulator) ||
        instruction.k > space.extent(DimK))
      continue;
    if (instruction.k == depth)
      return;
    best = best ? best : dot->getAttr(tile::instructionAttr);
  }
  if (best)
    dot->setAttr(tile::instructionAttr, best);
  else
    dot->removeAttr(tile::instructionAttr);
}

/// The chip's table has each of AMD's instructions with a row in each lane. For one with a column
/// there, the transposes are multiplied, in the other order.
LogicalResult convertPlainDot(Converter &c, DotOp op) {
  StringRef kind = kindOf(c.writtenType(op));
  bool isSquare = kind == "amd_mfma" || kind == "amd_wmma";
  if (!llvm::is_contained({Precision::IEEE, Precision::TF32}, op.getInputPrecision())) {
    c.holdAround(op);
    return success();
  }
  SmallVector<Value> operands{c.held(op.getA()), c.held(op.getB()), c.held(op.getC())};
  auto dot =
      createDot(c, op, operands,
                isSquare || kind == "nvidia_mma" ? tile::Engine::Warp : tile::Engine::Scalar);
  if (failed(dot.verify()))
    return failure();
  if (!isSquare)
    return c.replace(op, dot);

  Layout accumulator = c.layoutOf(op);
  Shape shape = tile::shapeOf(op);
  unsigned last = shape.rank() - 1;
  // A WMMA layout leaves out the only shape that there is.
  SmallVector<int64_t> instruction = listOf(c.writtenType(op), "instrShape");
  int64_t depth = instruction.empty() ? 16 : instruction.back();
  if (!(accumulator.bases(Layout::Lane)[0] & shape.field(last))) {
    chooseInstruction(dot, accumulator, depth);
    return c.replace(op, dot);
  }
  for (Value &operand : operands)
    operand = swapWithNext(c, operand, last - 1);
  dot.erase();
  dot = createDot(c, op, {operands[1], operands[0], operands[2]}, tile::Engine::Warp);
  ArrayRef<int32_t> order = operands[0].getDefiningOp<tile::TransposeOp>().getOrder();
  accumulator = accumulator.rename([&](Bits basis) { return shape.transpose(basis, order); });
  chooseInstruction(dot, accumulator, depth);
  return c.replace(op, swapWithNext(c, tile::hold(c, dot, accumulator), last - 1));
}

StringRef findObstacle(tile::DotOp dot, const Layout &accumulator) {
  DotSpace space(dot);
  const MatrixInstruction *instruction = space.instruction();
  if (!instruction || (instruction->input == MatrixInput::Float8 && dot.getFullPrecision()))
    return "no wgmma has its types and its precision";
  if (dot.getType().getRank() != 2 || space.extent(DimM) < instruction->m ||
      space.extent(DimN) < instruction->n || space.extent(DimK) < instruction->k)
    return "it is smaller than a wgmma";
  if (!tile::suitsAccumulator(dot, accumulator))
    return "a wgmma does not leave its accumulator in this layout";
  for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B})
    if (isBuffer(dot->getOperand(operand)) && !tile::readsInPlace(dot, operand))
      return "a buffer is not swizzled by 32, 64 or 128 bytes, along a dimension that wgmma can "
             "read";
  return {};
}

bool hasWgmma(const Chip &chip) {
  return chip.findMatrixInstruction(MatrixInput::F16, /*group=*/true) && !chip.tensorColumns;
}

LogicalResult convertWarpgroupDot(Converter &c, WarpgroupDotOp op) {
  if (const Chip &chip = tile::chipOf(op); !hasWgmma(chip))
    return op.emitError("warpgroup_mma needs sm_90a, not ") << chip.name;
  Value accumulator = c.held(op.getC());
  if (op.getUseC())
    accumulator = arith::SelectOp::create(
        c, op.getUseC(), accumulator, arith::ConstantOp::create(c, c.getZeroAttr(op.getType())));
  auto dot = createDot(c, op, {c.held(op.getA()), op.getB(), accumulator}, tile::Engine::Group);
  if (failed(dot.verify()))
    return failure();

  if (StringRef obstacle = findObstacle(dot, c.layoutOf(op)); !obstacle.empty()) {
    op.emitWarning("the operands of this MMA are copied, and it is not asynchronous: ") << obstacle;
    c.setInsertionPoint(dot);
    for (OpOperand &operand : dot->getOpOperands())
      if (isBuffer(operand.get()))
        operand.set(tile::SharedLoadOp::create(c, tile::tileOf(operand.get()).dropEncoding(),
                                               operand.get()));
    dot.removeEngineAttr();
    dot->removeAttr(tile::asWrittenAttr);
    c.setInsertionPoint(op);
    return c.replace(op, dot);
  }
  if (op.getIsAsync())
    return c.replace(op, dot);
  return c.replace(op, tile::AwaitDotsOp::create(c, Type(dot.getType()), c.held(dot, op), 0));
}

LogicalResult convertWait(Converter &c, WarpgroupWaitOp op) {
  if (!hasWgmma(tile::chipOf(op)))
    return op.emitError("warpgroup_mma_wait needs sm_90a");
  SmallVector<Value> tiles, results;
  for (Value input : op.getInputs())
    if (!isBuffer(input))
      tiles.push_back(c.held(input));
  auto wait = tile::AwaitDotsOp::create(c, ValueRange(tiles).getTypes(), tiles, op.getPendings());
  unsigned next = 0;
  for (Value input : op.getInputs()) {
    if (isBuffer(input))
      tile::KeepOp::create(c, input);
    results.push_back(isBuffer(input) ? input : wait.getResult(next++));
  }
  return c.replace(op, results);
}

} // namespace

Outcome convertDot(Converter &c, Operation *op) {
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](DotOp dot) { return convertPlainDot(c, dot); })
      .Case([&](WarpgroupDotOp dot) { return convertWarpgroupDot(c, dot); })
      .Case([&](WarpgroupWaitOp wait) { return convertWait(c, wait); })
      .Default(std::nullopt);
}

} // namespace heddle::tt
