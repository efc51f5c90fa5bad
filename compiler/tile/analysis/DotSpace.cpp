#include "compiler/tile/analysis/DotSpace.h"

#include "compiler/layout/Boxes.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

std::optional<MatrixInput> matrixInputOf(DotOp op) {
  Type a = tileOf(op.getA()).getElementType(), b = tileOf(op.getB()).getElementType();
  Type c = op.getType().getElementType();
  const Chip &chip = chipOf(op);
  if (!op.getScales().empty()) {
    Type scale = tileOf(op.getScales()[0]).getElementType();
    if (!a.isInteger() || !b.isInteger())
      return MatrixInput::Mx8;
    return scale.isInteger() ? MatrixInput::Mx4 : MatrixInput::Nv4;
  }
  auto both = [&](auto isKind) { return c.isF32() && isKind(a) && isKind(b); };
  if (both(llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>))
    return MatrixInput::Float8;
  if (both(llvm::IsaPred<Float8E4M3FNUZType, Float8E5M2FNUZType>))
    return MatrixInput::Float8Fnuz;
  if (a != b)
    return std::nullopt;
  if (c.isInteger(32) && a.isInteger(8))
    return MatrixInput::Int8;
  if ((c.isF32() || (c.isF16() && chip.hasHalfAccumulators)) && a.isF16())
    return MatrixInput::F16;
  if (c.isF32() && a.isBF16())
    return MatrixInput::BF16;
  if (c.isF32() && a.isF32())
    return op.getTf32() && chip.findMatrixInstruction(MatrixInput::TF32, /*group=*/false)
               ? MatrixInput::TF32
               : MatrixInput::F32;
  if (c.isF64() && a.isF64())
    return MatrixInput::F64;
  return std::nullopt;
}

const MatrixInstruction *chooseInstruction(DotOp op) {
  std::optional<MatrixInput> input = matrixInputOf(op);
  if (!input || op.getEngine() == Engine::Scalar ||
      (input == MatrixInput::Float8 && op.getFullPrecision()))
    return nullptr;
  const Chip &chip = chipOf(op);
  DotSpace space(op);
  auto fits = [&](const MatrixInstruction &group) {
    // Scales need columns beside the accumulator's.
    int64_t columns = space.extent(DimN) * std::max<int64_t>(1, space.extent(DimM) / 128);
    return numWarpsOf(op) >= 1 << group.groupWarps.size() && space.extent(DimM) >= group.m &&
           space.extent(DimN) >= group.n &&
           (!group.usesTensorMemory || (isEnabled(op, Feature::TensorMemory) &&
                                        columns + !op.getScales().empty() <= chip.tensorColumns));
  };
  if (op.getEngine() != Engine::Warp && op.getType().getRank() == 2)
    for (const MatrixInstruction &each : llvm::reverse(chip.matrixInstructions))
      if (each.input == input && each.isGroup() && fits(each))
        return &each;
  return chip.findMatrixInstruction(*input, /*group=*/false);
}

DotSpace::DotSpace(DotOp op) : dot(op) {
  ArrayRef<int64_t> c = op.getType().getShape();
  int64_t m = c[c.size() - 2], n = c.back();
  int64_t depth =
      std::max(tileOf(op.getA()).getShape().back(), tileOf(op.getB()).getShape().end()[-2]);
  extents = {m, n, depth, op.getType().getNumElements() / m / n};
  Engine engine = op.getEngine().value_or(Engine::Scalar);
  std::optional<MatrixInput> input = matrixInputOf(op);
  if (!op.getScales().empty())
    depthPerScale = input == MatrixInput::Mx8 ? 32 : (input == MatrixInput::Mx4 ? 16 : 8);
  if (!input || engine == Engine::Scalar)
    return;
  chosen = chipOf(op).findMatrixInstruction(*input, engine == Engine::Group);
  ArrayRef<MatrixInstruction> all = chipOf(op).matrixInstructions;
  if (auto place = op->getAttrOfType<IntegerAttr>(instructionAttr);
      place && chosen && place.getValue().ult(all.size()) && all[place.getInt()].input == input &&
      all[place.getInt()].isGroup() == chosen->isGroup())
    chosen = &all[place.getInt()];
}

ArrayRef<DotSpace::Operand> DotSpace::scales() const {
  static constexpr std::array both = {ScalesOfA, ScalesOfB};
  return ArrayRef(both).take_front(depthPerScale ? 2 : 0);
}

SmallVector<DotBits> DotSpace::bitsOf(DotDim dim, unsigned from) const {
  SmallVector<DotBits> bits;
  for (unsigned bit = from; (int64_t(1) << bit) < extents[dim]; ++bit)
    bits.push_back(dotBit(dim, bit));
  return bits;
}

Bits DotSpace::elementOf(Operand operand, DotBits point) const {
  bool isScales = operand > C;
  DotDim rows = operand == B ? DimK : (operand == ScalesOfB ? DimN : DimM);
  Bits element = 0;
  for (DotDim dim : {DimBatch, rows, operand == A || isScales ? DimK : DimN})
    element = element * extents[dim] + ((point >> (dim * dotFieldBits)) & (extents[dim] - 1));
  return isScales ? element / depthPerScale : element;
}

BitList DotSpace::elementsOf(Operand operand, ArrayRef<DotBits> points) const {
  return llvm::map_to_vector<8>(points, [&](DotBits p) { return elementOf(operand, p); });
}

DotBits DotSpace::pointOf(Bits resultElement) const {
  DotBits point = 0;
  for (DotDim dim : {DimN, DimM, DimBatch}) {
    point |= DotBits(resultElement % extents[dim]) << (dim * dotFieldBits);
    resultElement /= extents[dim];
  }
  return point;
}

Layout DotSpace::layout(Operand operand, ArrayRef<DotBits> lanes, ArrayRef<DotBits> warps) const {
  return Layout::distributed(elementOf(operand, ~DotBits(0)), elementsOf(operand, lanes),
                             elementsOf(operand, warps));
}

Layout DotSpace::operandLayout(Operand operand, const Layout &result) const {
  auto points = [&](Layout::Axis axis) {
    return llvm::map_to_vector(result.bases(axis), [&](Bits basis) { return pointOf(basis); });
  };
  if (!chosen)
    return layout(operand, points(Layout::Lane), points(Layout::Warp));
  if (operand > C)
    return layout(operand, chosen->scaleLanes[operand - ScalesOfA], points(Layout::Warp));
  return layout(operand, (operand == A ? chosen->a : chosen->b).lanes, points(Layout::Warp));
}

int64_t DotSpace::groupWidth(const Layout &result) const {
  assert(isGroup() && "only a warpgroup MMA has a choice of N");
  int64_t width = std::min<int64_t>(extents[DimN], chosen->maxN);
  while (!usesTensorMemory() && (width - 1) & result.mask(Layout::Warp))
    width /= 2;
  return width;
}

bool feedsDot(Value tile) {
  for (Worklist values(tile); Value value = values.next();)
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (isa<DotOp>(user) && use.getOperandNumber() != DotSpace::C)
        return true;
      if (auto store = dyn_cast<SharedStoreOp>(user))
        values.insert(store.getBuffer());
      else if (!isa<DotOp, BlockOp, AccessInterface>(user))
        values.insert_range(user->getResults());
    }
  return false;
}

bool suitsAccumulator(DotOp op, const Layout &result) {
  DotSpace space(op);
  const MatrixInstruction *instruction = space.instruction();
  if (!instruction)
    return true;
  auto elements = [&](ArrayRef<DotBits> points) { return space.elementsOf(DotSpace::C, points); };
  return llvm::equal(result.bases(Layout::Lane), elements(instruction->c.lanes)) &&
         llvm::equal(result.bases(Layout::Warp).take_front(instruction->groupWarps.size()),
                     elements(instruction->groupWarps)) &&
         !(unite(elements(instruction->c.registers)) & result.mask(Layout::Warp));
}

bool readsInPlace(DotOp op, DotSpace::Operand operand) {
  Value buffer = op->getOperand(operand);
  std::optional<Panels> panels =
      findPanels(layoutOf(buffer), shapeOf(buffer), elementBytes(buffer));
  return panels && (DotSpace(op).instruction()->readsTransposed ||
                    panels->major == (operand == DotSpace::A ? 1 : 0));
}

} // namespace heddle::tile
