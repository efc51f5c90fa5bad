#include "compiler/driver/Kernels.h"

#include "compiler/backend/Symbol.h"
#include "compiler/plan/ir/Plan.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle {

namespace {

/// At run time, `culprit` takes the place of `{0}` in the message.
void requireEqual(ImplicitLocOpBuilder &b, Value value, int64_t expected, const Twine &message,
                  Value culprit) {
  Value equal =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value, plan::constant(b, expected));
  plan::RequireOp::create(b, equal, plan::Failure::Refused, message.str(), culprit);
}

void checkDivisibility(ImplicitLocOpBuilder &b, Value value, int64_t divisor, const Twine &name) {
  Type i64 = b.getI64Type();
  bool isAddress = isa<LLVM::LLVMPointerType>(value.getType());
  if (isAddress)
    value = LLVM::PtrToIntOp::create(b, i64, value);
  else if (value.getType().isIndex())
    value = arith::IndexCastOp::create(b, i64, value);
  else if (!value.getType().isSignlessInteger())
    return;
  else if (value.getType() != i64)
    value = arith::ExtSIOp::create(b, i64, value);
  Value rest = arith::RemSIOp::create(b, value, plan::constant(b, divisor));
  if (isAddress)
    requireEqual(b, rest, 0,
                 name + " must be aligned to " + Twine(divisor) + " bytes, but is off by {0}",
                 rest);
  else
    requireEqual(b, rest, 0, name + " must be a multiple of " + Twine(divisor) + ", but is {0}",
                 value);
}

/// A kernel takes an array as its address, and then its dynamic extents.
void passArray(ImplicitLocOpBuilder &b, TypedValue<MemRefType> array, const Twine &name,
               SmallVector<Value> &operands) {
  operands.push_back(plan::AddressOp::create(b, array));
  for (auto [dimension, expected] : llvm::enumerate(array.getType().getShape())) {
    Value extent = plan::ExtentOp::create(b, array, plan::constant(b, int64_t(dimension)));
    if (ShapedType::isDynamic(expected))
      operands.push_back(extent);
    else
      requireEqual(b, extent, expected,
                   "dimension " + Twine(dimension) + " of " + name + " must be " + Twine(expected) +
                       ", but is {0}",
                   extent);
  }
}

LogicalResult addEntry(ModuleOp module, FunctionOpInterface kernel) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), module.getBody());
  auto entry = plan::FuncOp::create(b, kernel.getName(), kernel.getArgumentTypes(), TypeRange());
  entry.setTakesGrid(true);
  if (auto threads = dyn_cast<gpu::GPUFuncOp>(*kernel); !threads)
    entry->setAttr(
        plan::blockAttr,
        b.getDenseI32ArrayAttr({tile::numWarpsOf(kernel) * tile::chipOf(kernel).warpSize, 1, 1}));
  else if (Attribute block = threads.getKnownBlockSizeAttr())
    entry->setAttr(plan::blockAttr, block);
  b.setInsertionPointToStart(entry.getBody());

  SmallVector<Value> operands;
  SmallVector<Attribute> attributes;
  for (auto [index, parameter] : llvm::enumerate(entry.getBody()->getArguments())) {
    b.setLoc(kernel.getArgument(index).getLoc());
    parameter.setLoc(b.getLoc());
    std::string name = "argument " + std::to_string(index);
    Type type = parameter.getType();
    size_t first = operands.size();
    if (auto array = dyn_cast<TypedValue<MemRefType>>(Value(parameter));
        array && array.getType().getElementType().isIntOrIndexOrFloat())
      passArray(b, array, name, operands);
    else if (type.isIntOrIndexOrFloat() || isa<LLVM::LLVMPointerType>(type))
      operands.push_back(parameter);
    else
      return b.emitError("a kernel cannot take ") << type;

    auto promise = kernel.getArgAttrOfType<IntegerAttr>(index, tile::divisibilityAttr);
    if (int64_t divisor = promise ? promise.getValue().getSExtValue() : 1; divisor > 1)
      checkDivisibility(b, operands[first], divisor, name);
    NamedAttrList described;
    if (Attribute pointee = kernel.getArgAttr(index, tile::pointeeAttr))
      described.set(plan::pointeeAttr, pointee);
    attributes.push_back(described.getDictionary(b.getContext()));
  }
  entry.setArgAttrsAttr(b.getArrayAttr(attributes));

  b.setLoc(kernel.getLoc());
  std::array<Value, 3> grid;
  for (uint32_t axis = 0; axis < 3; ++axis)
    grid[axis] = plan::GridOp::create(b, axis);
  plan::LaunchOp::create(b, kernel.getName(), grid[0], grid[1], grid[2], operands);
  return success();
}

} // namespace

LogicalResult addKernelEntries(ModuleOp module) {
  if (!module.getOps<plan::FuncOp>().empty())
    return success();
  SmallVector<FunctionOpInterface> kernels;
  module.walk<WalkOrder::PreOrder>([&](FunctionOpInterface function) {
    auto threads = dyn_cast<gpu::GPUFuncOp>(*function);
    if (!function.isExternal() &&
        (threads ? threads.isKernel() : function->hasAttr(tile::kernelAttr)))
      kernels.push_back(function);
    return WalkResult::skip();
  });
  return success(llvm::all_of(
      kernels, [&](FunctionOpInterface kernel) { return succeeded(addEntry(module, kernel)); }));
}

plan::KernelInfo takeSignature(gpu::GPUFuncOp kernel) {
  plan::KernelInfo signature{kernel.getName().str(), backend::symbolOf(kernel.getName())};
  if (std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize())
    llvm::copy(*block, signature.block.emplace().begin());
  if (auto bytes = dyn_cast_or_null<IntegerAttr>(kernel->removeAttr(tile::sharedBytesAttr)))
    signature.dynamicSharedBytes = bytes.getInt();

  std::vector<uint32_t> &sizes = signature.parameterBytes;
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    auto byValue = kernel.getArgAttrOfType<TypeAttr>(index, LLVM::LLVMDialect::getByValAttrName());
    sizes.push_back(byValue ? DataLayout().getTypeSize(byValue.getValue())
                            : plan::operandBytes(type));
    if (auto array = dyn_cast<MemRefType>(type))
      sizes.insert(sizes.end(), array.getNumDynamicDims(), sizeof(int64_t));
    kernel.removeArgAttr(index, tile::pointeeAttr);
    kernel.removeArgAttr(index, tile::divisibilityAttr);
  }
  return signature;
}

} // namespace heddle
