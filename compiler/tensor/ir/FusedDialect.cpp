#include "compiler/tensor/ir/Fused.h"

// clang-format off
#include "compiler/tensor/ir/FusedDialect.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/tensor/ir/FusedOps.cpp.inc"
// clang-format on

namespace heddle::fused {

void FusedDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "compiler/tensor/ir/FusedOps.cpp.inc"
      >();
}

static LogicalResult verifySignature(Region &region, TypeRange takes, TypeRange yields) {
  if (!llvm::equal(region.getArgumentTypes(), takes) || !isa<YieldOp>(region.front().back()) ||
      !llvm::equal(yielded(region).getTypes(), yields))
    return region.getParentOp()->emitOpError("needs a region from (")
           << takes << ") to (" << yields << ")";
  return success();
}

void MapOp::build(OpBuilder &b, OperationState &state, TypeRange types, ValueRange extents,
                  Value into) {
  state.addTypes(types);
  state.addOperands(extents);
  if (into)
    state.addOperands(into);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {int(extents.size()), into ? 1 : 0};
  Block &body = state.addRegion()->emplaceBlock();
  for (size_t i = 0; i < extents.size(); ++i)
    body.addArgument(b.getIndexType(), state.location);
}

LogicalResult MapOp::verifyRegions() {
  auto elements =
      llvm::map_to_vector(getResults(), [](Value v) { return getElementTypeOrSelf(v); });
  if (getInto())
    elements.push_back(IntegerType::get(getContext(), 64));
  return verifySignature(getRegion(), getExtents().getTypes(), elements);
}

LogicalResult LoadOp::verify() {
  RankedTensorType type = getSource().getType();
  if (int64_t(getIndices().size()) != type.getRank() ||
      getSizes().size() != type.getNumDynamicDims())
    return emitOpError("needs an index for each dimension, and a size for each dynamic one");
  return success();
}

LogicalResult ReduceOp::verifyRegions() {
  SmallVector<Type> pairs(getResultTypes());
  llvm::append_range(pairs, getResultTypes());
  if (!getFirsts().empty() && !llvm::equal(getFirsts().getTypes(), getResultTypes()))
    return emitOpError("needs a first total for each result, or none");
  return success(
      succeeded(verifySignature(getElements(), getExtent().getType(), getResultTypes())) &&
      succeeded(verifySignature(getCombiner(), pairs, getResultTypes())));
}

LogicalResult AttendOp::verifyRegions() {
  OperandRange results = yielded(getElements());
  return verifySignature(getElements(), getExtent().getType(),
                         {getType(), results.empty() ? getType() : results.back().getType()});
}

SmallVector<Value> sizesOf(ImplicitLocOpBuilder &b, Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto map = dyn_cast_or_null<MapOp>(op))
    return map.getInto() ? sizesOf(b, map.getInto()) : SmallVector<Value>(map.getExtents());
  ValueRange given;
  if (isa_and_nonnull<array::ReshapeOp, tensor::EmptyOp>(op))
    given = op->getOperands().drop_front(isa<array::ReshapeOp>(op) ? 1 : 0);
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    if (ShapedType::isStatic(size)) {
      sizes.push_back(arith::ConstantIndexOp::create(b, size));
    } else if (given.empty()) {
      sizes.push_back(tensor::DimOp::create(b, tensor, int64_t(dim)));
    } else {
      sizes.push_back(given.front());
      given = given.drop_front();
    }
  return sizes;
}

Value withoutReshapes(Value tensor) {
  auto reshape = tensor.getDefiningOp<array::ReshapeOp>();
  return reshape ? withoutReshapes(reshape.getSource()) : tensor;
}

LoadOp createLoad(ImplicitLocOpBuilder &b, Value source, ValueRange indices, ValueRange sizes,
                  Value guard, Value fill) {
  auto type = cast<ShapedType>(source.getType());
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(dim))
      dynamic.push_back(size);
  return LoadOp::create(b, type.getElementType(), source, indices, dynamic, guard, fill, false);
}

SmallVector<Value> cloneBody(OpBuilder &b, Region &region, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(yielded(region), [&](Value v) { return mapping.lookupOrDefault(v); });
}

Value startElements(ImplicitLocOpBuilder &b, Region &region) {
  return b.createBlock(&region, {}, b.getIndexType(), b.getLoc())->getArgument(0);
}

} // namespace heddle::fused
