#include "compiler/frontend/gluon/Gluon.h"

namespace heddle::tt {

/// Some ops print a `memdesc` without its name.
static ParseResult parseMemory(OpAsmParser &parser, Type &type) {
  OptionalParseResult named = parser.parseOptionalType(type);
  return named.has_value() ? *named : ParseResult(success(bool(type = MemDescType::parse(parser))));
}

static void printMemory(OpAsmPrinter &printer, Operation *, Type type) { printer << type; }

using Operands = SmallVectorImpl<OpAsmParser::UnresolvedOperand>;

/// `, %mbarrier[%predicate]`, any number of times.
static ParseResult parseMbarriers(OpAsmParser &parser, Operands &mbarriers, Operands &predicates) {
  while (succeeded(parser.parseOptionalComma()))
    if (parser.parseOperand(mbarriers.emplace_back()) || parser.parseLSquare() ||
        parser.parseOperand(predicates.emplace_back()) || parser.parseRSquare())
      return failure();
  return success();
}

static void printMbarriers(OpAsmPrinter &printer, Operation *, ValueRange mbarriers,
                           ValueRange predicates) {
  for (auto [mbarrier, predicate] : llvm::zip(mbarriers, predicates))
    printer << ", " << mbarrier << "[" << predicate << "]";
}

} // namespace heddle::tt

// clang-format off
#include "compiler/frontend/gluon/NvidiaDialect.cpp.inc"
#include "compiler/frontend/gluon/AmdDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/frontend/gluon/GluonAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/frontend/gluon/GluonTypes.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/frontend/gluon/GluonOps.cpp.inc"
// clang-format on

namespace heddle::tt {

constexpr auto addOps = addOwnOps<
#define GET_OP_LIST
#include "compiler/frontend/gluon/GluonOps.cpp.inc"
    >;

void TTGDialect::addGluon() {
  allowUnknownOperations();
  addAttributes<EncodingAttr>();
  addTypes<MemDescType>();
  addOps(*this);
}

void TTNGDialect::initialize() {
  allowUnknownOperations();
  allowUnknownTypes();
  addOps(*this);
}

void AMDGDialect::initialize() {
  allowUnknownOperations();
  allowUnknownTypes();
  addOps(*this);
}

/// `name = value`, `name = word` or `name`, with commas between.
static ParseResult parseBareFields(DialectAsmParser &parser, NamedAttrList &fields) {
  for (StringRef name, word; succeeded(parser.parseOptionalKeyword(&name));) {
    Attribute value = parser.getBuilder().getUnitAttr();
    if (succeeded(parser.parseOptionalEqual()) &&
        !parser.parseOptionalAttribute(value).has_value()) {
      if (parser.parseKeyword(&word))
        return failure();
      value = parser.getBuilder().getStringAttr(word);
    }
    if (!value)
      return failure();
    fields.set(name, value);
    (void)parser.parseOptionalComma();
  }
  return parser.parseOptionalAttrDict(fields);
}

/// `kind`, `kind<{fields}>`, `kind<{fields}, alignment = 16>`, `kind<[32:+4] {fields}>` or, for
/// tensor memory, `kind<fields>`. One of any other form has no fields.
static Attribute parseEncoding(DialectAsmParser &parser) {
  StringRef kind;
  NamedAttrList fields;
  SmallVector<Attribute> padding;
  Builder &b = parser.getBuilder();
  auto parsePad = [&]() -> ParseResult {
    int64_t interval = 0, gap = 0;
    if (parser.parseInteger(interval) || parser.parseColon() || parser.parsePlus() ||
        parser.parseInteger(gap))
      return failure();
    padding.push_back(b.getI64ArrayAttr({interval, gap}));
    return success();
  };
  if (parser.parseKeyword(&kind))
    return {};
  bool isKnown =
      llvm::is_contained({"blocked", "slice", "dot_op", "linear", "generic_linear", "nvidia_mma",
                          "amd_mfma", "amd_wmma", "swizzled_shared", "amd_rotating_shared",
                          "nvmma_shared", "shared_linear", "padded_shared"},
                         kind);
  if (isKnown && (parser.parseLess() ||
                  parser.parseCommaSeparatedList(AsmParser::Delimiter::OptionalSquare, parsePad) ||
                  parser.parseOptionalAttrDict(fields)))
    return {};
  if ((kind.starts_with("tensor_memory_") || kind == "redOp") &&
      succeeded(parser.parseOptionalLess()) && parseBareFields(parser, fields))
    return {};
  if (!padding.empty())
    fields.set("padding", b.getArrayAttr(padding));
  parser.getContext()->loadDialect<TTGDialect>();
  return EncodingAttr::get(b.getContext(), b.getStringAttr(kind),
                           fields.getDictionary(b.getContext()));
}

void TTGDialect::printAttribute(Attribute attribute, DialectAsmPrinter &printer) const {
  auto encoding = cast<EncodingAttr>(attribute);
  printer << encoding.getKind().getValue();
  if (!encoding.getFields().empty())
    printer << "<" << encoding.getFields() << ">";
}

Attribute TTGDialect::parseAttribute(DialectAsmParser &parser, Type) const {
  return parseEncoding(parser);
}
Attribute AMDGDialect::parseAttribute(DialectAsmParser &parser, Type) const {
  return parseEncoding(parser);
}

/// NVIDIA's cache policy becomes the nearest of Triton's own.
Attribute TTNGDialect::parseAttribute(DialectAsmParser &parser, Type) const {
  if (!parser.getFullSymbolSpec().starts_with("cache_policy"))
    return parseEncoding(parser);
  std::optional<Cache> cache;
  std::optional<Evict> evict;
  SmallVector<StringRef> words;
  llvm::SplitString(parser.getFullSymbolSpec(), words, " ,<>");
  for (StringRef word : words) {
    cache = cache ? cache : symbolizeCache(word);
    evict = evict ? evict : symbolizeEvict(word);
  }
  getContext()->loadDialect<TTDialect>();
  return CachePolicyAttr::get(getContext(), cache.value_or(Cache::NONE),
                              evict.value_or(Evict::EVICT_NORMAL));
}

/// A token only orders ops that are in order anyway, so any value can stand for it.
Type TTGDialect::parseType(DialectAsmParser &parser) const {
  if (succeeded(parser.parseOptionalKeyword("async.token")))
    return parser.getBuilder().getI1Type();
  StringRef name;
  Type type;
  if (!generatedTypeParser(parser, &name, type).has_value())
    parser.emitError(parser.getNameLoc(), "unknown type ") << name;
  return type;
}

void TTGDialect::printType(Type type, DialectAsmPrinter &printer) const {
  (void)generatedTypePrinter(type, printer);
}

// `<64x16xf16, #shared, #smem, mutable, 64x64>`, where the last two are optional.
Type MemDescType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape, allocation;
  Type element;
  Attribute layout, space;
  if (parser.parseLess() || parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseComma() || parser.parseAttribute(layout) ||
      parser.parseComma() || parser.parseAttribute(space))
    return {};
  while (succeeded(parser.parseOptionalComma()))
    if (failed(parser.parseOptionalKeyword("mutable")) &&
        parser.parseDimensionList(allocation, /*allowDynamic=*/false, /*withTrailingX=*/false))
      return {};
  auto tile = parser.getChecked<RankedTensorType>(shape, element, layout);
  if (!tile || parser.parseGreater())
    return {};
  return get(parser.getContext(), tile, space, allocation.empty() ? shape : allocation);
}

void MemDescType::print(AsmPrinter &printer) const {
  printer << "<";
  printer.printDimensionList(getTile().getShape());
  printer << "x" << getTile().getElementType() << ", " << getTile().getEncoding() << ", "
          << getSpace() << ", ";
  printer.printDimensionList(getAllocation());
  printer << ">";
}

// `%mbarrier, %predicate descs %a, %b : types`, where the predicate has no type.
ParseResult TensorCommitOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands, buffers;
  SmallVector<Type> types;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseOperandList(operands) ||
      (succeeded(parser.parseOptionalKeyword("descs")) && parser.parseOperandList(buffers)) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonTypeList(types))
    return failure();
  if (operands.size() > 1)
    types.insert(types.begin() + 1, parser.getBuilder().getI1Type());
  operands.append(buffers);
  return parser.resolveOperands(operands, types, start, state.operands);
}

void TensorCommitOp::print(OpAsmPrinter &printer) {
  printer.printGenericOp(*this, /*printOpName=*/false);
}

// `(%captures) attributes {...} default {...} partition0(%arguments) num_warps(1) {...} : type`
ParseResult SpecializeOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> captures;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseOperandList(captures, AsmParser::Delimiter::Paren) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) || parser.parseKeyword("default") ||
      parser.parseRegion(*state.addRegion()))
    return failure();
  OperationState others(state.location, PartitionsOp::getOperationName());
  SmallVector<int32_t> warps;
  while (succeeded(parser.parseOptionalKeyword("partition" + std::to_string(warps.size())))) {
    SmallVector<OpAsmParser::Argument> arguments;
    if (parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren, /*allowType=*/true) ||
        parser.parseKeyword("num_warps") || parser.parseLParen() ||
        parser.parseInteger(warps.emplace_back()) || parser.parseRParen() ||
        parser.parseRegion(*others.addRegion(), arguments, /*enableNameShadowing=*/true))
      return failure();
  }
  FunctionType type;
  if (parser.parseColonType(type) ||
      parser.resolveOperands(captures, type.getInputs(), start, state.operands))
    return failure();
  state.addTypes(type.getResults());
  state.addAttribute("partitionNumWarps", parser.getBuilder().getDenseI32ArrayAttr(warps));
  state.addRegion()->emplaceBlock().push_back(Operation::create(others));
  return success();
}

void SpecializeOp::print(OpAsmPrinter &printer) {
  printer.printGenericOp(*this, /*printOpName=*/false);
}

} // namespace heddle::tt
