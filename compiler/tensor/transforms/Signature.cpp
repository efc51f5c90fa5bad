#include "compiler/tensor/transforms/Signature.h"

#include "compiler/tensor/ir/Array.h"

namespace heddle::fused {

static Type callerType(Type type, DictionaryAttr attributes) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor)
    return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type;
  Type element = tensor.getElementType();
  if (attributes && attributes.contains(array::unsignedAttr))
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth(), IntegerType::Unsigned);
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

Value Signature::address(BlockArgument argument) {
  return plan::AddressOp::create(b, parameterOf(argument));
}

SmallVector<Value> Signature::checkedSizes(BlockArgument argument) {
  SmallVector<Value> sizes;
  SmallVector<std::string> expected;
  Value matches;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(argument.getType()).getShape())) {
    Value given = plan::ExtentOp::create(b, parameterOf(argument), plan::constant(b, int64_t(dim)));
    sizes.push_back(ShapedType::isDynamic(size) ? given : plan::constant(b, size));
    expected.push_back(ShapedType::isDynamic(size) ? "?" : std::to_string(size));
    if (ShapedType::isDynamic(size))
      continue;
    Value same = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, given, sizes.back());
    matches = matches ? arith::AndIOp::create(b, matches, same) : same;
  }
  if (matches)
    plan::RequireOp::create(b, matches, plan::Failure::Fault,
                            "argument " + std::to_string(argument.getArgNumber()) +
                                " has shape {0}, but the program takes " +
                                llvm::join(expected, "x"),
                            parameterOf(argument));
  return sizes;
}

bool Signature::isDonated(BlockArgument argument, unsigned result) {
  auto alias =
      function.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), "tf.aliasing_output");
  auto donor = function.getArgAttrOfType<BoolAttr>(argument.getArgNumber(), "jax.buffer_donor");
  return isa<TensorType>(argument.getType()) &&
         (alias ? alias.getValue() == result : donor && donor.getValue());
}

Value Signature::result(unsigned index, ValueRange sizes, BlockArgument donor) {
  return plan::ResultOp::create(b, index, sizes,
                                donor ? b.getI32IntegerAttr(int(donor.getArgNumber())) : nullptr);
}

} // namespace heddle::fused
