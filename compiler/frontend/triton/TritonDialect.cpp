#include "compiler/frontend/triton/Triton.h"

#include "mlir/Interfaces/FunctionImplementation.h"

// clang-format off
#include "compiler/frontend/triton/TritonDialect.cpp.inc"
#include "compiler/frontend/triton/TritonGpuDialect.cpp.inc"
#include "compiler/frontend/triton/ProtonDialect.cpp.inc"
#include "compiler/frontend/triton/TritonEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/frontend/triton/TritonAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/frontend/triton/TritonTypes.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/triton/TritonOps.cpp.inc"
// clang-format on

namespace heddle::tt {

constexpr auto addOps = addOwnOps<
#define GET_OP_LIST
#include "compiler/frontend/triton/TritonOps.cpp.inc"
    >;

void TTDialect::initialize() {
  addAttributes<CachePolicyAttr>();
  addTypes<PointerType, DescriptorType>();
  addOps(*this);
}

void TTGDialect::initialize() {
  addOps(*this);
  addGluon();
}

void ProtonDialect::initialize() { addOps(*this); }

Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

Type maskTypeFor(Type type) { return withElement(type, IntegerType::get(type.getContext(), 1)); }

Type pointeesOf(Type pointers) {
  // The parser asks before the verifier has seen that these are pointers.
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElement(pointers, pointer.getPointee()) : pointers;
}

LogicalResult PointerType::verify(function_ref<InFlightDiagnostic()> emitError, Type pointee, int) {
  if (isa<ShapedType>(pointee))
    return emitError() << "block pointers must be rewritten first, as Triton's `ttir` stage does";
  if (!pointee.isIntOrFloat() && !isa<PointerType>(pointee))
    return emitError() << "cannot point to " << pointee;
  return success();
}

// `<tensor<16x32xf32>>` until Triton 3.7, and then `<16x32xf32>`. Gluon adds a layout.
Type DescriptorType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape;
  Type type;
  Attribute layout;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(type) ||
      (succeeded(parser.parseOptionalComma()) && parser.parseAttribute(layout)) ||
      parser.parseGreater())
    return {};
  auto block = type.isIntOrFloat() ? RankedTensorType::get(shape, type, layout)
                                   : dyn_cast<RankedTensorType>(type);
  if (block && block.getRank() > 0 && block.getElementType().isIntOrFloat())
    return get(parser.getContext(), block);
  parser.emitError(start, "expected the shape and element type of a block");
  return {};
}

void DescriptorType::print(AsmPrinter &printer) const { printer << "<" << getBlock() << ">"; }

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  auto makeType = [](Builder &builder, ArrayRef<Type> inputs, ArrayRef<Type> results,
                     function_interface_impl::VariadicFlag,
                     std::string &) { return builder.getFunctionType(inputs, results); };
  return function_interface_impl::parseFunctionOp(
      parser, state, /*allowVariadic=*/false, getFunctionTypeAttrName(state.name), makeType,
      getArgAttrsAttrName(state.name), getResAttrsAttrName(state.name));
}

void FuncOp::print(OpAsmPrinter &printer) {
  function_interface_impl::printFunctionOp(printer, *this, /*isVariadic=*/false,
                                           getFunctionTypeAttrName(), getArgAttrsAttrName(),
                                           getResAttrsAttrName());
}

// Heddle's barrier orders every address space, so the list of them is read and dropped.
ParseResult BarrierOp::parse(OpAsmParser &parser, OperationState &state) {
  StringRef space;
  do {
    if (parser.parseKeyword(&space))
      return failure();
  } while (succeeded(parser.parseOptionalVerticalBar()));
  return parser.parseOptionalAttrDict(state.attributes);
}

void BarrierOp::print(OpAsmPrinter &printer) { printer << " all"; }

} // namespace heddle::tt
