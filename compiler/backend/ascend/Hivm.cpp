#include "compiler/backend/ascend/Hivm.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

namespace heddle::ascend {

namespace {

constexpr StringLiteral syntaxAttr = "syntax";
constexpr std::array<StringLiteral, 2> foreignNames = {"hivm", "hacc"};

void print(Operation *op, OpAsmPrinter &printer) {
  printer << " ";
  for (StringRef rest = op->getAttrOfType<StringAttr>(syntaxAttr); !rest.empty();) {
    char mark = rest.front();
    rest = rest.drop_front();
    unsigned number = 0;
    if (mark != '%' && mark != '!')
      printer << mark;
    else if (rest.consumeInteger(10, number) && rest.consume_front("r"))
      printer << op->getResult(0).getType();
    else if (mark == '%')
      printer << op->getOperand(number);
    else
      printer << op->getOperand(number).getType();
  }
}

template <size_t Number>
struct ForeignDialect : Dialect {
  static StringRef getDialectNamespace() { return foreignNames[Number]; }
  explicit ForeignDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ForeignDialect>()) {
    allowUnknownOperations();
  }
  llvm::unique_function<void(Operation *, OpAsmPrinter &)>
  getOperationPrinter(Operation *) const override {
    return print;
  }
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ForeignDialect)
};

std::string listOf(Extents numbers) {
  return llvm::formatv("[{0}]", llvm::make_range(numbers.begin(), numbers.end()));
}

/// The next type on the way from one to another, if no single cast does it.
Type stepBetween(Builder &b, Type from, Type to) {
  bool fromFloat = isa<FloatType>(from), toFloat = isa<FloatType>(to);
  unsigned fromBits = from.getIntOrFloatBitWidth(), toBits = to.getIntOrFloatBitWidth();
  if (fromFloat && !from.isF32())
    return b.getF32Type();
  if (fromFloat)
    return toFloat || toBits >= 32 ? to : b.getI32Type();
  if (fromBits == 8)
    return b.getF16Type();
  if (toFloat || (fromBits == 16 && toBits > 16))
    return b.getF32Type();
  return fromBits == 64 ? b.getI32Type() : to;
}

} // namespace

void registerHivmDialects(DialectRegistry &registry) {
  registry.insert<ForeignDialect<0>, ForeignDialect<1>, bufferization::BufferizationDialect>();
}

Value HivmBuilder::foreign(const Twine &name, const Twine &syntax, ValueRange operands,
                           Type result) {
  OperationState state(getLoc(), name.str(), operands, result ? TypeRange(result) : TypeRange());
  state.addAttribute(syntaxAttr, getStringAttr(syntax));
  Operation *op = OpBuilder::create(state);
  return result ? op->getResult(0) : Value();
}

Attribute HivmBuilder::hacc(StringRef text) {
  return OpaqueAttr::get(getStringAttr("hacc"), text, getNoneType());
}

Value HivmBuilder::apply(StringRef name, ValueRange ins, Value out, const Twine &clauses) {
  auto each = [&](char mark) {
    return llvm::join(
        llvm::map_range(llvm::seq(ins.size()), [&](size_t i) { return mark + std::to_string(i); }),
        ", ");
  };
  Type result = dyn_cast<RankedTensorType>(out.getType());
  std::string syntax = llvm::formatv("ins({0} : {1}) outs(%{2} : !{2}){3}{4}", each('%'), each('!'),
                                     ins.size(), clauses.str(), result ? " -> !r" : "");
  SmallVector<Value> operands(ins);
  operands.push_back(out);
  return foreign("hivm.hir." + name, syntax, operands, result);
}

Value HivmBuilder::empty(Extents extents, Type element) {
  return tensor::EmptyOp::create(*this, extents, element);
}

Value HivmBuilder::buffer(Extents extents, Type element) {
  return memref::AllocOp::create(*this, MemRefType::get(extents, element));
}

Value HivmBuilder::toTensor(Value buffer) {
  return bufferization::ToTensorOp::create(
      *this, RankedTensorType::get(extentsOf(buffer), getElementTypeOrSelf(buffer)), buffer,
      /*restrict=*/true, /*writable=*/true);
}

Value HivmBuilder::index(int64_t value) { return arith::ConstantIndexOp::create(*this, value); }

Value HivmBuilder::toIndex(Value integer) {
  return createOrFold<arith::IndexCastOp>(getIndexType(), integer);
}

Value HivmBuilder::number(Value like, double value) {
  Type type = getElementTypeOrSelf(like);
  return arith::ConstantOp::create(*this, isa<FloatType>(type)
                                              ? TypedAttr(getFloatAttr(type, value))
                                              : getIntegerAttr(type, int64_t(value)));
}

Value HivmBuilder::broadcast(Value value, Extents extents) {
  Type type = getElementTypeOrSelf(value);
  if (isScalar(value))
    return apply("vbrc", value, empty(extents, type));
  SmallVector<int64_t> dims;
  for (auto [dim, extent] : llvm::enumerate(extents))
    if (extentsOf(value)[dim] != extent)
      dims.push_back(int64_t(dim));
  if (dims.empty())
    return value;
  return apply("vbrc", value, empty(extents, type), " broadcast_dims = " + listOf(dims));
}

Value HivmBuilder::reshape(Value tensor, Extents extents) {
  auto from = cast<RankedTensorType>(tensor.getType());
  RankedTensorType to = from.clone(extents);
  if (from == to)
    return tensor;
  // The elements of a mask start at any bit, so they cannot be regrouped where they are.
  if (from.getElementType().isInteger(1) && from.getShape().back() != extents.back())
    return convert(reshape(convert(tensor, getF16Type(), false), extents), getI1Type());
  auto groups = getReassociationIndicesForReshape(from, to);
  if (!groups)
    return reshape(reshape(tensor, from.getNumElements()), extents);
  return from.getRank() < to.getRank() ? createOrFold<tensor::ExpandShapeOp>(to, tensor, *groups)
                                       : createOrFold<tensor::CollapseShapeOp>(to, tensor, *groups);
}

/// The unit exchanges two dimensions at a time.
Value HivmBuilder::transpose(Value tensor, ArrayRef<int64_t> order) {
  Type type = getElementTypeOrSelf(tensor);
  if (type.isInteger(1) && !isIdentityPermutation(order))
    return convert(transpose(convert(tensor, getF16Type(), false), order), type);
  auto now = llvm::to_vector(llvm::seq<int64_t>(std::ssize(order)));
  for (auto [dim, wanted] : llvm::enumerate(order)) {
    size_t other = llvm::find(now, wanted) - now.begin();
    if (other == dim)
      continue;
    auto exchange = llvm::to_vector(llvm::seq<int64_t>(std::ssize(order)));
    std::swap(exchange[dim], exchange[other]);
    std::swap(now[dim], now[other]);
    tensor = apply("vtranspose", tensor, empty(applyPermutation(extentsOf(tensor), exchange), type),
                   " permutation = " + listOf(exchange));
  }
  return tensor;
}

Value HivmBuilder::iota(Extents extents, std::optional<size_t> dim) {
  SmallVector<int64_t> own(extents);
  for (auto [each, extent] : llvm::enumerate(own))
    extent = dim.value_or(each) == each ? extent : 1;
  Value out = empty(computeProduct(own), getI32Type());
  Value flat = foreign("hivm.hir.varange", "offset[%0] strides[%1] outs(%2 : !2) -> !r",
                       {index(0), index(1), out}, out.getType());
  return broadcast(reshape(flat, own), extents);
}

Value HivmBuilder::convert(Value value, Type to, bool isSigned, StringRef mode) {
  Type from = getElementTypeOrSelf(value);
  if (from == to)
    return value;
  if (isScalar(value))
    return convertScalarToDtype(*this, getLoc(), value, to, !isSigned);
  if (to.isInteger(1))
    return compare("ne", value, number(value, 0));
  if (from.isInteger(1)) {
    Value like = empty({1}, to.isInteger(8) ? getI32Type() : to);
    return convert(select(value, number(like, isSigned ? -1 : 1), number(like, 0)), to);
  }
  unsigned bits = from.getIntOrFloatBitWidth();
  if (from.isInteger() && !isSigned && (!to.isInteger() || to.getIntOrFloatBitWidth() > bits)) {
    Value wide = convert(value, getIntegerType(bits < 32 ? 32 : 64));
    return convert(binary("vand", wide, number(wide, double(llvm::maxUIntN(bits)))), to);
  }
  Type next = stepBetween(*this, from, to);
  StringRef own = "rint";
  if (next.isInteger() && !from.isInteger())
    own = "trunc";
  else if (next.isInteger() && next.getIntOrFloatBitWidth() < bits)
    own = "truncwithoverflow";
  else if (from.isF32())
    own = mode;
  value = apply("vcast", value, empty(extentsOf(value), next), " round_mode = <" + own + ">");
  return convert(value, to, /*isSigned=*/true, mode);
}

Value HivmBuilder::unary(StringRef name, Value x) {
  return apply(name, x, empty(extentsOf(x), getElementTypeOrSelf(x)));
}

Value HivmBuilder::binary(StringRef name, Value x, Value y) {
  Extents extents = extentsOf(isScalar(x) ? y : x);
  bool isBitwise = name == "vand" || name == "vor" || name == "vxor";
  if (isScalar(x) && name != "vsub" && name != "vdiv")
    std::swap(x, y);
  if (x.getType().isInteger(64))
    x = broadcast(x, extents);
  return apply(name, {x, isBitwise ? broadcast(y, extents) : y},
               empty(extents, getElementTypeOrSelf(x)));
}

Value HivmBuilder::compare(StringRef mode, Value x, Value y) {
  Extents extents = extentsOf(isScalar(x) ? y : x);
  Type type = getElementTypeOrSelf(x);
  if (type.isBF16() || (type.isInteger() && type.getIntOrFloatBitWidth() < 32)) {
    Type wide = type.isInteger() ? Type(getI32Type()) : getF32Type();
    return compare(mode, convert(x, wide), convert(y, wide));
  }
  x = broadcast(x, extents);
  // The vector unit can only tell whether integers are equal.
  if (type.isInteger(32) && mode != "eq" && mode != "ne") {
    y = binary(mode == "ge" || mode == "lt" ? "vmax" : "vmin", x, y);
    mode = mode == "ge" || mode == "le" ? "eq" : "ne";
  }
  return apply("vcmp", {x, y}, empty(extents, getI1Type()), " compare_mode = <" + mode + ">");
}

Value HivmBuilder::select(Value mask, Value x, Value y) {
  Type type = getElementTypeOrSelf(x);
  if (type.isInteger(1))
    return binary("vor", binary("vand", mask, x), binary("vand", unary("vnot", mask), y));
  if (type.isInteger(8))
    return convert(select(mask, convert(x, getI32Type()), convert(y, getI32Type())), type);
  return apply("vsel", {mask, x, y}, empty(extentsOf(mask), type));
}

Value HivmBuilder::addressable(Value value) {
  return getElementTypeOrSelf(value).isInteger(1) ? convert(value, getI32Type(), false) : value;
}

Value HivmBuilder::element(Value value, ValueRange indices, Type type) {
  return convert(isScalar(value) ? value : tensor::ExtractOp::create(*this, value, indices), type);
}

SmallVector<Value> HivmBuilder::elements(ValueRange values, ValueRange indices, TypeRange types) {
  return llvm::map_to_vector(llvm::seq(values.size()),
                             [&](size_t i) { return element(values[i], indices, types[i]); });
}

SmallVector<Value> HivmBuilder::byElements(Extents extents, TypeRange elements, ElementBody body,
                                           std::optional<size_t> reversed) {
  SmallVector<Value> zeros(extents.size(), index(0)), ones(extents.size(), index(1));
  auto ends = llvm::map_to_vector(extents, [&](int64_t extent) { return index(extent); });
  auto starts = llvm::map_to_vector(
      elements, [&](Type type) { return empty(extents, type.isInteger(1) ? getI32Type() : type); });
  auto step = [&](OpBuilder &, Location, ValueRange counters, ValueRange sofar) {
    SmallVector<Value> indices(counters);
    if (reversed)
      indices[*reversed] =
          arith::SubIOp::create(*this, index(extents[*reversed] - 1), indices[*reversed]);
    scf::ValueVector next;
    for (auto [value, tensor] : llvm::zip_equal(body(indices, sofar), sofar))
      next.push_back(tensor::InsertOp::create(*this, addressable(value), tensor, indices));
    return next;
  };
  SmallVector<Value> made;
  for (auto [tensor, type] : llvm::zip_equal(
           scf::buildLoopNest(*this, getLoc(), zeros, ends, ones, starts, step).results, elements))
    made.push_back(convert(tensor, type));
  return made;
}

} // namespace heddle::ascend
