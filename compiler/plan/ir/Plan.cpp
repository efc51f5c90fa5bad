#include "compiler/plan/ir/Plan.h"

// clang-format off
#include "compiler/plan/ir/PlanDialect.cpp.inc"
#include "compiler/plan/ir/PlanEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/plan/ir/PlanTypes.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/plan/ir/PlanOps.cpp.inc"
// clang-format on

namespace heddle::plan {

void PlanDialect::initialize() {
  addTypes<TensorMapType>();
  addOperations<
#define GET_OP_LIST
#include "compiler/plan/ir/PlanOps.cpp.inc"
      >();
}

void FuncOp::build(OpBuilder &b, OperationState &state, StringRef name, TypeRange inputs,
                   TypeRange outputs) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.name = b.getStringAttr(name);
  properties.outputs = b.getTypeArrayAttr(outputs);
  state.addRegion()->emplaceBlock().addArguments(
      inputs, SmallVector<Location>(inputs.size(), state.location));
}

ParseResult FuncOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &b = parser.getBuilder();
  Properties &properties = state.getOrAddProperties<Properties>();
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<Type> outputs;
  if (parser.parseAttribute(properties.name) ||
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true,
                               /*allowAttrs=*/true) ||
      parser.parseOptionalArrowTypeList(outputs))
    return failure();
  properties.outputs = b.getTypeArrayAttr(outputs);
  properties.arg_attrs = b.getArrayAttr(llvm::map_to_vector(arguments, [&](auto &each) {
    return Attribute(each.attrs ? each.attrs : b.getDictionaryAttr({}));
  }));
  if (succeeded(parser.parseOptionalKeyword("takes_grid")))
    properties.takes_grid = b.getUnitAttr();
  Region &body = *state.addRegion();
  if (parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(body, arguments))
    return failure();
  if (body.empty())
    body.emplaceBlock();
  return success();
}

void FuncOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getNameAttr() << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer, [&](BlockArgument argument) {
    ArrayRef<NamedAttribute> attributes;
    if (ArrayAttr all = getArgAttrsAttr())
      attributes = cast<DictionaryAttr>(all[argument.getArgNumber()]).getValue();
    printer.printRegionArgument(argument, attributes);
  });
  printer << ')';
  printer.printOptionalArrowTypeList(llvm::to_vector(getOutputs().getAsValueRange<TypeAttr>()));
  printer << (getTakesGrid() ? " takes_grid" : "");
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult FuncOp::verify() {
  if (getArgAttrs() && getArgAttrs()->size() != getBody()->getNumArguments())
    return emitOpError("needs one dictionary of attributes for each parameter");
  if (!llvm::all_of(getOutputs().getAsValueRange<TypeAttr>(), llvm::IsaPred<BaseMemRefType>))
    return emitOpError("can return only memrefs");
  return success();
}

LogicalResult TensorMapOp::verify() {
  size_t rank = getExtents().size();
  if (rank < 1 || rank > 5 || getBox().size() != rank || getStrides().size() != rank - 1)
    return emitOpError("needs one to five extents, as many in its box, and one stride fewer");
  return success();
}

SmallVector<LaunchOp> launchesOf(FunctionOpInterface kernel) {
  SmallVector<LaunchOp> launches;
  for (FuncOp function : kernel->getParentOfType<ModuleOp>().getOps<FuncOp>())
    function.walk([&](LaunchOp launch) {
      if (launch.getKernelAttr().getAttr() == kernel.getNameAttr())
        launches.push_back(launch);
    });
  return launches;
}

Value constant(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantOp::create(b, b.getI64IntegerAttr(value));
}

Value offset(ImplicitLocOpBuilder &b, Value address, Value bytes) {
  return LLVM::GEPOp::create(b, address.getType(), b.getI8Type(), address, bytes);
}

} // namespace heddle::plan
