#include "compiler/tile/analysis/Product.h"

#include "compiler/tile/ir/Kernel.h"

namespace heddle::tile {

std::optional<MatrixInput> matrixInputOf(DotOp op) {
  Type a = tileOf(op.getA()).getElementType(), b = tileOf(op.getB()).getElementType();
  Type c = op.getType().getElementType();
  const Chip &chip = chipOf(op);
  auto both = [&](auto isKind) { return c.isF32() && isKind(a) && isKind(b); };
  if (both(llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>))
    return MatrixInput::Float8;
  if (both(llvm::IsaPred<Float8E4M3FNUZType, Float8E5M2FNUZType>))
    return MatrixInput::Float8Fnuz;
  if (a != b)
    return std::nullopt;
  if (c.isInteger(32) && a.isInteger(8))
    return MatrixInput::Int8;
  if ((c.isF32() || (c.isF16() && chip.hasHalfSums)) && a.isF16())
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

Product::Product(DotOp op) {
  ArrayRef<int64_t> c = op.getType().getShape();
  int64_t m = c[c.size() - 2], n = c.back();
  extents = {m, n, tileOf(op.getA()).getShape().back(), op.getType().getNumElements() / m / n};
  Engine engine = op.getEngine().value_or(Engine::Scalar);
  std::optional<MatrixInput> input = matrixInputOf(op);
  if (!input || engine == Engine::Scalar)
    return;
  chosen = chipOf(op).findMatrixInstruction(*input, engine == Engine::Group);
  ArrayRef<MatrixInstruction> all = chipOf(op).matrixInstructions;
  if (auto place = op->getAttrOfType<IntegerAttr>(instructionAttr);
      place && chosen && place.getValue().ult(all.size()) && all[place.getInt()].input == input &&
      all[place.getInt()].isGroup() == chosen->isGroup())
    chosen = &all[place.getInt()];
}

SmallVector<ProductBits> Product::bitsOf(ProductDim dim, unsigned from) const {
  SmallVector<ProductBits> bits;
  for (unsigned bit = from; (int64_t(1) << bit) < extents[dim]; ++bit)
    bits.push_back(productBit(dim, bit));
  return bits;
}

Bits Product::elementOf(Operand operand, ProductBits point) const {
  Bits element = 0;
  for (ProductDim dim : {DimBatch, operand == B ? DimK : DimM, operand == A ? DimK : DimN})
    element = element * extents[dim] + ((point >> (dim * productFieldBits)) & (extents[dim] - 1));
  return element;
}

BitList Product::elementsOf(Operand operand, ArrayRef<ProductBits> points) const {
  return llvm::map_to_vector<8>(points, [&](ProductBits p) { return elementOf(operand, p); });
}

ProductBits Product::pointOf(Bits resultElement) const {
  ProductBits point = 0;
  for (ProductDim dim : {DimN, DimM, DimBatch}) {
    point |= ProductBits(resultElement % extents[dim]) << (dim * productFieldBits);
    resultElement /= extents[dim];
  }
  return point;
}

Layout Product::layout(Operand operand, ArrayRef<ProductBits> lanes,
                       ArrayRef<ProductBits> warps) const {
  return Layout::distributed(elementOf(operand, ~ProductBits(0)), elementsOf(operand, lanes),
                             elementsOf(operand, warps));
}

Layout Product::operandLayout(Operand operand, const Layout &result) const {
  auto points = [&](Layout::Axis axis) {
    return llvm::map_to_vector(result.bases(axis), [&](Bits basis) { return pointOf(basis); });
  };
  if (!chosen)
    return layout(operand, points(Layout::Lane), points(Layout::Warp));
  return layout(operand, (operand == A ? chosen->a : chosen->b).lanes, points(Layout::Warp));
}

int64_t Product::groupWidth(const Layout &result) const {
  int64_t width = std::min<int64_t>(extents[DimN], chosen->maxN);
  while ((width - 1) & result.mask(Layout::Warp))
    width /= 2;
  return width;
}

bool feedsProduct(Value tile) {
  SetVector<Value> values;
  values.insert(tile);
  for (size_t i = 0; i < values.size(); ++i)
    for (OpOperand &use : values[i].getUses()) {
      Operation *user = use.getOwner();
      if (isa<DotOp>(user) && use.getOperandNumber() < 2)
        return true;
      if (auto store = dyn_cast<SharedStoreOp>(user))
        values.insert(store.getBuffer());
      else if (!isa<DotOp, BlockOp, AccessInterface>(user))
        values.insert_range(user->getResults());
    }
  return false;
}

} // namespace heddle::tile
