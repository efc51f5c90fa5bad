// Products. The result's layout says which instruction is meant.
#include "compiler/frontend/gluon/Converter.h"
#include "compiler/tile/explicit/Fragments.h"

namespace heddle::tt {

namespace {

using tile::DotSpace;

bool isBuffer(Value value) { return isa<tile::BufferType>(value.getType()); }

/// As for a plain product, a limit within K asks for every bit of an 8-bit float's sums.
template <typename Op>
tile::DotOp createDot(ImplicitLocOpBuilder &b, Op op, ValueRange operands, tile::Engine engine) {
  int64_t depth = tile::tileOf(op.getA()).getShape().back();
  auto dot =
      tile::DotOp::create(b, operands[2].getType(), operands[0], operands[1], operands[2],
                          op.getInputPrecision() == Precision::TF32,
                          op.getMaxNumImpreciseAcc() > 0 && op.getMaxNumImpreciseAcc() <= depth,
                          tile::EngineAttr::get(b.getContext(), engine));
  dot->setAttr(tile::asWrittenAttr, b.getUnitAttr());
  return dot;
}

/// Of the instructions that leave these sums, the first that is `depth` deep, or else the first.
void chooseInstruction(tile::DotOp dot, const Layout &sums, int64_t depth) {
  Attribute best;
  for (auto [index, instruction] : llvm::enumerate(tile::chipOf(dot).matrixInstructions)) {
    dot->setAttr(tile::instructionAttr, Builder(dot).getI32IntegerAttr(int(index)));
    DotSpace product(dot);
    if (product.instruction() != &instruction || !tile::suitsSums(dot, sums) ||
        instruction.k > product.extent(DimK))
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
LogicalResult convertDot(Converter &c, DotOp op) {
  ImplicitLocOpBuilder &b = c.b;
  StringRef kind = kindOf(c.writtenType(op));
  bool isSquare = kind == "amd_mfma" || kind == "amd_wmma";
  if (!llvm::is_contained({Precision::IEEE, Precision::TF32}, op.getInputPrecision())) {
    c.holdAround(op);
    return success();
  }
  SmallVector<Value> operands{c.held(op.getA()), c.held(op.getB()), c.held(op.getC())};
  auto dot =
      createDot(b, op, operands,
                isSquare || kind == "nvidia_mma" ? tile::Engine::Warp : tile::Engine::Scalar);
  if (failed(dot.verify()))
    return failure();
  if (!isSquare)
    return c.replace(op, dot.getResult());

  Layout sums = c.layoutOf(op);
  Shape shape = tile::shapeOf(op);
  unsigned last = shape.rank() - 1;
  // A WMMA layout leaves out the only shape that there is.
  SmallVector<int64_t> instruction = listOf(c.writtenType(op), "instrShape");
  int64_t depth = instruction.empty() ? 16 : instruction.back();
  if (!(sums.bases(Layout::Lane)[0] & shape.field(last))) {
    chooseInstruction(dot, sums, depth);
    return c.replace(op, dot.getResult());
  }
  auto order = llvm::to_vector(llvm::seq<int32_t>(int32_t(shape.rank())));
  std::swap(order[last - 1], order[last]);
  for (Value &operand : operands)
    operand = tile::TransposeOp::create(b, operand, order);
  dot.erase();
  dot = createDot(b, op, {operands[1], operands[0], operands[2]}, tile::Engine::Warp);
  sums = sums.rename([&](Bits basis) { return shape.transpose(basis, order); });
  chooseInstruction(dot, sums, depth);
  return c.replace(op, tile::TransposeOp::create(b, tile::hold(b, dot, sums), order).getResult());
}

StringRef findObstacle(tile::DotOp dot, const Layout &sums) {
  DotSpace product(dot);
  const MatrixInstruction *instruction = product.instruction();
  if (!instruction || (instruction->input == MatrixInput::Float8 && dot.getFullPrecision()))
    return "no wgmma has its types and its precision";
  if (dot.getType().getRank() != 2 || product.extent(DimM) < instruction->m ||
      product.extent(DimN) < instruction->n || product.extent(DimK) < instruction->k)
    return "it is smaller than a wgmma";
  if (!tile::suitsSums(dot, sums))
    return "a wgmma does not leave its sums in this layout";
  for (DotSpace::Operand operand : {DotSpace::A, DotSpace::B})
    if (isBuffer(dot->getOperand(operand)) && !tile::readsInPlace(dot, operand))
      return "a buffer is not swizzled by 32, 64 or 128 bytes, along a dimension that wgmma can "
             "read";
  return {};
}

LogicalResult convertGroupDot(Converter &c, GroupDotOp op) {
  ImplicitLocOpBuilder &b = c.b;
  const Chip &chip = tile::chipOf(op);
  if (!chip.findMatrixInstruction(MatrixInput::F16, /*group=*/true) || chip.tensorColumns)
    return op.emitError("warpgroup_mma needs sm_90a, not ") << chip.name;
  Value sums = c.held(op.getC());
  if (op.getUseC())
    sums = arith::SelectOp::create(b, op.getUseC(), sums,
                                   arith::ConstantOp::create(b, b.getZeroAttr(op.getType())));
  auto dot = createDot(b, op, {c.held(op.getA()), op.getB(), sums}, tile::Engine::Group);
  if (failed(dot.verify()))
    return failure();

  if (StringRef obstacle = findObstacle(dot, c.layoutOf(op)); !obstacle.empty()) {
    op.emitWarning("the operands of this product are copied, and it is not asynchronous: ")
        << obstacle;
    b.setInsertionPoint(dot);
    for (OpOperand &operand : dot->getOpOperands())
      if (isBuffer(operand.get()))
        operand.set(tile::SharedLoadOp::create(b, tile::tileOf(operand.get()).dropEncoding(),
                                               operand.get()));
    dot.removeEngineAttr();
    dot->removeAttr(tile::asWrittenAttr);
    b.setInsertionPoint(op);
    return c.replace(op, dot.getResult());
  }
  Value result = dot;
  if (!op.getIsAsync())
    result = tile::AwaitDotsOp::create(b, result.getType(), c.held(result, op), 0).getResult(0);
  return c.replace(op, result);
}

LogicalResult convertWait(Converter &c, GroupWaitOp op) {
  const Chip &chip = tile::chipOf(op);
  if (!chip.findMatrixInstruction(MatrixInput::F16, /*group=*/true) || chip.tensorColumns)
    return op.emitError("warpgroup_mma_wait needs sm_90a");
  SmallVector<Value> tiles, results;
  for (Value input : op.getInputs())
    if (!isBuffer(input))
      tiles.push_back(c.held(input));
  auto wait = tile::AwaitDotsOp::create(c.b, ValueRange(tiles).getTypes(), tiles, op.getPendings());
  unsigned next = 0;
  for (Value input : op.getInputs()) {
    if (isBuffer(input))
      tile::KeepOp::create(c.b, input);
    results.push_back(isBuffer(input) ? input : wait.getResult(next++));
  }
  return c.replace(op, results);
}

} // namespace

Outcome convertProduct(Converter &c, Operation *op) {
  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](DotOp dot) { return convertDot(c, dot); })
      .Case([&](GroupDotOp dot) { return convertGroupDot(c, dot); })
      .Case([&](GroupWaitOp wait) { return convertWait(c, wait); })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tt
