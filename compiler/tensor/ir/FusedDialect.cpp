#include "compiler/tensor/ir/Fused.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Transforms/RegionUtils.h"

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

SmallVector<int64_t> MapOp::dimsOf(unsigned result) {
  if (ArrayAttr layouts = getLayoutsAttr())
    return llvm::to_vector(cast<DenseI64ArrayAttr>(layouts[result]).asArrayRef());
  return llvm::to_vector(llvm::seq<int64_t>(std::ssize(getExtents())));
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
  Type type = getMean().getType();
  SmallVector<Type> types{type, results.size() < 2 ? type : results[1].getType()};
  if (results.size() > 2)
    types.push_back(type);
  if (!getStatistics().empty() && getStatistics().size() != 2)
    return emitOpError("has two statistics, or none");
  return verifySignature(getElements(), getExtent().getType(), types);
}

SmallVector<Value> sizesOf(ImplicitLocOpBuilder &b, Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto map = dyn_cast_or_null<MapOp>(op))
    return map.getInto() ? sizesOf(b, map.getInto())
                         : llvm::map_to_vector(map.dimsOf(cast<OpResult>(tensor).getResultNumber()),
                                               [&](int64_t dim) { return map.getExtents()[dim]; });
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(type.getShape()))
    if (ShapedType::isStatic(size))
      sizes.push_back(createIndex(b, size));
    else if (auto reshape = dyn_cast_or_null<array::ReshapeOp>(op))
      sizes.push_back(reshape.getSizes()[type.getDynamicDimIndex(dim)]);
    else if (auto empty = dyn_cast_or_null<tensor::EmptyOp>(op))
      sizes.push_back(empty.getDynamicSize(dim));
    else
      sizes.push_back(tensor::DimOp::create(b, tensor, int64_t(dim)));
  return sizes;
}

Value withoutReshapes(Value tensor) {
  auto reshape = tensor.getDefiningOp<array::ReshapeOp>();
  return reshape ? withoutReshapes(reshape.getSource()) : tensor;
}

array::ReshapeOp plainReshapeOf(Value tensor) {
  auto reshape = tensor.getDefiningOp<array::ReshapeOp>();
  return reshape && !reshape->hasAttr(array::barrierAttr) ? reshape : nullptr;
}

MapOp startMap(ImplicitLocOpBuilder &b, TypeRange tensors, ValueRange extents, Value into) {
  auto map = MapOp::create(b, tensors, extents, into, /*strategy=*/nullptr, /*layouts=*/nullptr);
  b.createBlock(&map.getRegion(), {}, extents.getTypes(), SmallVector(extents.size(), b.getLoc()));
  return map;
}

MapOp createMap(ImplicitLocOpBuilder &b, TypeRange elements, ValueRange extents,
                ArrayRef<SmallVector<int64_t>> layouts) {
  SmallVector<Type> types;
  SmallVector<Attribute> lists;
  for (auto [result, element] : llvm::enumerate(elements)) {
    SmallVector<int64_t> dims = llvm::to_vector(llvm::seq<int64_t>(std::ssize(extents)));
    if (!layouts.empty())
      dims = layouts[result];
    lists.push_back(b.getDenseI64ArrayAttr(dims));
    for (int64_t &dim : dims)
      dim = getConstantIntValue(extents[dim]).value_or(ShapedType::kDynamic);
    types.push_back(RankedTensorType::get(dims, element));
  }
  MapOp map = startMap(b, types, extents);
  if (!layouts.empty())
    map.setLayoutsAttr(b.getArrayAttr(lists));
  return map;
}

Value loadResult(ImplicitLocOpBuilder &b, MapOp map, unsigned result, ValueRange indices) {
  auto own = llvm::map_to_vector(map.dimsOf(result), [&](int64_t dim) { return indices[dim]; });
  return createLoad(b, map.getResult(result), own, sizesOf(b, map.getResult(result)));
}

ReduceOp createReduce(ImplicitLocOpBuilder &b, StringRef combiner, Value extent, ValueRange firsts,
                      function_ref<SmallVector<Value>(Value)> elements) {
  auto reduce = ReduceOp::create(b, firsts.getTypes(), extent, firsts, /*commutative=*/true);
  OpBuilder::InsertionGuard guard(b);
  YieldOp::create(b, elements(startElements(b, reduce.getElements())));
  Block *block = b.createBlock(&reduce.getCombiner());
  SmallVector<Value> totals;
  for (Value first : llvm::concat<Value>(firsts, firsts))
    block->addArgument(first.getType(), b.getLoc());
  for (auto [i, first] : llvm::enumerate(firsts)) {
    std::array<Value, 2> pair{block->getArgument(i), block->getArgument(firsts.size() + i)};
    totals.push_back(
        b.create(OperationState(b.getLoc(), combiner, pair, first.getType()))->getResult(0));
  }
  YieldOp::create(b, totals);
  return reduce;
}

Value createReal(ImplicitLocOpBuilder &b, Type type, double number) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, number));
}

Value createIndex(ImplicitLocOpBuilder &b, int64_t number) {
  return arith::ConstantIndexOp::create(b, number);
}

Value isZero(ImplicitLocOpBuilder &b, Value real) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, real,
                               createReal(b, real.getType(), 0));
}

Value isBelow(ImplicitLocOpBuilder &b, Value x, Value limit) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, x, limit);
}

SubMap::SubMap(ImplicitLocOpBuilder &b, MapOp whole, TypeRange elements,
               function_ref<bool(BlockArgument)> keeps, Operation *sweep) {
  b.setInsertionPoint(whole);
  SmallVector<Value> extents;
  for (auto [index, extent] : llvm::zip(whole.getBody()->getArguments(), whole.getExtents()))
    if (keeps(index)) {
      indices.push_back(index);
      extents.push_back(extent);
    }
  if (sweep) {
    indices.push_back(stepOf(sweep));
    extents.push_back(createIndex(b, *lengthOf(sweep)));
  }
  map = createMap(b, elements, extents);
  mapping.map(indices, map.getBody()->getArguments());
}

Value createLoad(ImplicitLocOpBuilder &b, Value source, ValueRange indices, ValueRange sizes,
                 Value guard, Value fill) {
  auto type = cast<ShapedType>(source.getType());
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (type.isDynamicDim(dim))
      dynamic.push_back(size);
  return LoadOp::create(b, type.getElementType(), source, indices, dynamic, guard, fill, false);
}

IRMapping cloneInto(OpBuilder &b, Region &region, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    b.clone(op, mapping);
  return mapping;
}

SmallVector<Value> cloneBody(OpBuilder &b, Region &region, ValueRange arguments) {
  IRMapping mapping = cloneInto(b, region, arguments);
  return llvm::map_to_vector(yielded(region), [&](Value v) { return mapping.lookupOrDefault(v); });
}

SetVector<Value> valuesUsedBy(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

SetVector<Operation *> sliceOf(ValueRange values, Operation *outer) {
  BackwardSliceOptions options([&](Operation *op) { return outer->isProperAncestor(op); });
  options.inclusive = options.omitBlockArguments = true;
  SetVector<Operation *> slice;
  for (Value value : values)
    if (Operation *op = value.getDefiningOp())
      (void)getBackwardSlice(op, &slice, options);
  return slice;
}

SmallVector<Block *> hostBlocksOf(Operation *op) {
  SmallVector<Block *> blocks;
  op->walk([&](Block *block) {
    if (!block->getParent()->getParentOfType<MapOp>())
      blocks.push_back(block);
  });
  return blocks;
}

Value startElements(ImplicitLocOpBuilder &b, Region &region) {
  return b.createBlock(&region, {}, b.getIndexType(), b.getLoc())->getArgument(0);
}

} // namespace heddle::fused
