#include "compiler/tensor/transforms/Signature.h"

#include "compiler/tensor/ir/Array.h"

namespace heddle::fused {

static Type callerType(Type type, DictionaryAttr attributes) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
  Type element = tensor.getElementType();
  if (attributes && attributes.contains(array::complexAttr))
    return MemRefType::get(
        tensor.getShape().drop_back(element.isF64()),
        ComplexType::get(element.isF64() ? element : Float32Type::get(type.getContext())));
  if (attributes && attributes.contains(array::unsignedAttr))
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth(), IntegerType::Unsigned);
  if (attributes && attributes.contains(array::unrankedAttr))
    return UnrankedMemRefType::get(element, Attribute());
  return MemRefType::get(tensor.getShape(), element);
}

Signature::Signature(ImplicitLocOpBuilder &b, func::FuncOp function) : b(b), function(function) {
  SmallVector<Type> inputs, outputs;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    inputs.push_back(callerType(type, function.getArgAttrDict(index)));
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    outputs.push_back(callerType(type, function.getResultAttrDict(index)));
  entry = plan::FuncOp::create(b, function.getName(), inputs, outputs);
  for (BlockArgument argument : function.getArguments())
    parameterOf(argument).setLoc(argument.getLoc());
  b.setInsertionPointToStart(entry.getBody());
}

/// Folds `step` over the extents of an unranked parameter.
static Value foldExtents(ImplicitLocOpBuilder &b, Value array,
                         function_ref<Value(Value total, Value extent)> step) {
  Value zero = plan::constant(b, 0), one = plan::constant(b, 1);
  auto loop = scf::ForOp::create(b, zero, plan::RankOp::create(b, array), one, one);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value extent = plan::ExtentOp::create(b, array, loop.getInductionVar());
  scf::YieldOp::create(b, step(loop.getRegionIterArg(0), extent));
  return loop.getResult(0);
}

SmallVector<Value> Signature::sizesAtRank(BlockArgument argument, int64_t rank) {
  Value array = parameterOf(argument);
  if (rank == 1)
    return {foldExtents(b, array, [&](Value total, Value extent) -> Value {
      return arith::MulIOp::create(b, total, extent);
    })};
  Value given = plan::RankOp::create(b, array);
  Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::sle, given, plan::constant(b, rank));
  plan::RequireOp::create(b, fits, plan::Failure::Fault,
                          "argument " + std::to_string(argument.getArgNumber()) +
                              " has shape {0}, but the program takes ranks up to " +
                              std::to_string(rank),
                          array);
  return llvm::map_to_vector(llvm::seq(rank), [&](int64_t dim) -> Value {
    return plan::ExtentOp::create(b, array,
                                  arith::AddIOp::create(b, given, plan::constant(b, dim - rank)));
  });
}

SmallVector<Value> Signature::checkedSizes(BlockArgument argument) {
  if (isa<UnrankedMemRefType>(parameterOf(argument).getType()))
    return sizesAtRank(argument, cast<ShapedType>(argument.getType()).getRank());
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(argument.getType()).getShape()))
    sizes.push_back(
        ShapedType::isStatic(size)
            ? plan::constant(b, size)
            : plan::ExtentOp::create(b, parameterOf(argument), plan::constant(b, int64_t(dim))));
  return sizes;
}

void Signature::addExtents(unsigned index, ValueRange sizes, ArrayRef<int32_t> sources) {
  if (sizes.size() == 1) {
    foldExtents(b, parameterOf(function.getArgument(sources[0])), [&](Value total, Value extent) {
      plan::AddExtentOp::create(b, index, extent);
      return total;
    });
    return;
  }
  Value rank = plan::constant(b, 0);
  for (int32_t source : sources)
    rank = arith::MaxSIOp::create(
        b, rank, plan::RankOp::create(b, parameterOf(function.getArgument(source))));
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    Value has = arith::CmpIOp::create(b, arith::CmpIPredicate::sge, rank,
                                      plan::constant(b, int64_t(sizes.size() - dim)));
    OpBuilder inside = scf::IfOp::create(b, has).getThenBodyBuilder();
    plan::AddExtentOp::create(inside, b.getLoc(), index, size);
  }
}

Value Signature::result(unsigned index, ValueRange sizes, BlockArgument donor) {
  if (auto sources = function.getResultAttrOfType<DenseI32ArrayAttr>(index, array::unrankedAttr))
    addExtents(index, std::exchange(sizes, ValueRange()), sources);
  if (function.getResultAttr(index, array::complexAttr))
    sizes = sizes.drop_back(getElementTypeOrSelf(function.getResultTypes()[index]).isF64());
  return plan::ResultOp::create(b, index, sizes,
                                donor ? b.getI32IntegerAttr(int(donor.getArgNumber())) : nullptr);
}

} // namespace heddle::fused
