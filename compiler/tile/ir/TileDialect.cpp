// The dialect, its types and its attributes.
#include "compiler/tile/ir/TensorMemory.h"

#include "mlir/Interfaces/FoldInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"

// clang-format off
#include "compiler/tile/ir/TileDialect.cpp.inc"
#include "compiler/tile/ir/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/tile/ir/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/tile/ir/TileTypes.cpp.inc"
#include "compiler/tile/ir/TileInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "compiler/tile/ir/TileOps.cpp.inc"
// clang-format on

namespace heddle::tile {

namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final { return true; }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final { return true; }
};

/// A producer's tiles are laid out for its own warps, so its constants stay inside it.
struct Folding : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;
  bool shouldMaterializeInto(Region *region) const final {
    return isa<ProducerOp, IssuerOp>(region->getParentOp());
  }
};

struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;
  AliasResult getAlias(Attribute attribute, raw_ostream &os) const final {
    auto layout = dyn_cast<LayoutAttr>(attribute);
    if (!layout)
      return AliasResult::NoAlias;
    const Layout &value = layout.getValue();
    os << (value.bases(Layout::Lane).empty() ? "shared"
                                             : (isTensorLayout(value) ? "tensor" : "layout"));
    return AliasResult::FinalAlias;
  }
};

constexpr std::array<StringLiteral, Layout::NumAxes> axisNames = {"register", "lane", "warp",
                                                                  "offset", "padding"};

bool hasTileShape(RankedTensorType tile) {
  int64_t elements = 1;
  for (int64_t extent : tile.getShape()) {
    if (extent <= 0 || !llvm::isPowerOf2_64(extent) || extent > maxTileElements / elements)
      return false;
    elements *= extent;
  }
  return tile.getRank() > 0;
}

} // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "compiler/tile/ir/TileAttrs.cpp.inc"
      >();
  addTypes<BlockType, BufferType>();
  addOperations<
#define GET_OP_LIST
#include "compiler/tile/ir/TileOps.cpp.inc"
      ,
#define GET_OP_LIST
#include "compiler/tile/ir/ChannelOps.cpp.inc"
      ,
#define GET_OP_LIST
#include "compiler/tile/ir/ExplicitOps.cpp.inc"
      ,
#define GET_OP_LIST
#include "compiler/tile/ir/TensorMemoryOps.cpp.inc"
      >();
  addInterfaces<Folding, Inliner, Aliases>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  Layout::Bases bases;
  auto parseAxis = [&]() -> ParseResult {
    for (auto [name, list] : llvm::zip(axisNames, bases))
      if (succeeded(parser.parseOptionalKeyword(name)))
        return failure(parser.parseEqual() ||
                       parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
                         return parser.parseInteger(list.emplace_back());
                       }));
    return parser.emitError(parser.getCurrentLocation(), "expected register, lane, warp or offset");
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater, parseAxis))
    return {};
  return get(parser.getContext(), Layout(bases));
}

void LayoutAttr::print(AsmPrinter &printer) const {
  llvm::ListSeparator comma;
  printer << "<";
  for (auto [axis, name] : llvm::enumerate(axisNames))
    if (ArrayRef<Bits> bases = getValue().bases(Layout::Axis(axis)); !bases.empty()) {
      printer << StringRef(comma) << name << " = [";
      llvm::interleaveComma(bases, printer);
      printer << "]";
    }
  printer << ">";
}

BufferType BufferType::get(RankedTensorType tile, const Layout &layout, int stages) {
  return get(tile.getContext(), withLayout(tile, layout), stages);
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType tile, int stages) {
  auto layout = dyn_cast_or_null<LayoutAttr>(tile.getEncoding());
  auto fits = [&](const Layout &value, Bits all) {
    return isTensorLayout(value) ? coversTensorMemory(value, all)
                                 : value.isSharedOver(all | value.all());
  };
  if (!hasTileShape(tile) || !layout || !fits(layout.getValue(), Shape(tile.getShape()).all()))
    return emitError() << "a buffer's layout must map offsets to elements one to one";
  if (stages < 1)
    return emitError() << "a ring needs a stage";
  return success();
}

int64_t BufferType::getStageBytes() const {
  const Layout &layout = layoutOf(getTile());
  int64_t elements = int64_t(1) << layout.bases(Layout::Offset).size();
  return (elements + layout.paddingBefore(elements)) * elementBytes(getTile());
}

bool BufferType::isInTensorMemory() const { return isTensorLayout(layoutOf(getTile())); }

bool isTile(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  if (!tile || !hasTileShape(tile))
    return false;
  auto layout = dyn_cast_or_null<LayoutAttr>(tile.getEncoding());
  return layout ? layout.getValue().isDistributedOver(Shape(tile.getShape()).all())
                : !tile.getEncoding();
}

RankedTensorType tileOf(Type type) {
  return TypeSwitch<Type, RankedTensorType>(type)
      .Case<BlockType, BufferType>([](auto holder) { return holder.getTile(); })
      .Default([](Type other) { return dyn_cast<RankedTensorType>(other); });
}

const Layout &layoutOf(Type type) {
  assert(tileOf(type) && tileOf(type).getEncoding() && "the tile has no layout yet");
  return cast<LayoutAttr>(tileOf(type).getEncoding()).getValue();
}

RankedTensorType withLayout(RankedTensorType tile, const Layout &layout) {
  return tile.cloneWithEncoding(LayoutAttr::get(tile.getContext(), layout));
}

int elementBytes(Type type) {
  if (RankedTensorType tile = tileOf(type))
    type = tile.getElementType();
  return type.isIntOrFloat() ? int(llvm::divideCeil(type.getIntOrFloatBitWidth(), 8)) : 8;
}

bool haveSameElements(RankedTensorType a, RankedTensorType b) {
  return a.getShape() == b.getShape() && a.getElementType() == b.getElementType();
}

Type globalPointerType(MLIRContext *context) { return LLVM::LLVMPointerType::get(context, 1); }

bool isAllZeroBits(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

} // namespace heddle::tile
