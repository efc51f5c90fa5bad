#include "compiler/frontend/arrays/NarrowTypes.h"

namespace heddle::frontend {

bool isNarrow(Type element) {
  return element.isSignlessInteger(4) || element.isUnsignedInteger(4) ||
         isa<Float4E2M1FNType, Float8E8M0FNUType>(element);
}

Type carrierOf(Type element) {
  if (!isNarrow(element))
    return element;
  if (auto integer = dyn_cast<IntegerType>(element))
    return IntegerType::get(element.getContext(), 8, integer.getSignedness());
  return BFloat16Type::get(element.getContext());
}

static Type byteType(Builder &b) { return b.getIntegerType(8, /*isSigned=*/false); }

Scalar encode(Scalar number, Type narrow) {
  ScalarBuilder &b = *number.builder;
  if (narrow.isInteger()) {
    bool isUnsigned = narrow.isUnsignedInteger();
    if (number.isFloat())
      number = number.to(b.getI8Type()).clamp(isUnsigned ? 0 : -8, isUnsigned ? 15 : 7);
    return number.to(byteType(b)) & 15;
  }
  Scalar x =
      number.type().isF64() && isa<Float4E2M1FNType>(narrow) ? number : number.to(b.getF32Type());
  Scalar bits = x.bitsAs(b.getIntegerType(x.width()));
  if (isa<Float8E8M0FNUType>(narrow)) {
    Scalar power =
        (bits < 0x800000).select((bits > 0x400000).to(bits.type()), (bits + 0x400000) >> 23);
    return ((bits <= 0) | (bits >= 0x7f400000)).select(255, power).to(byteType(b));
  }
  // Halfway between two neighbours, the one with the even code wins.
  Scalar size = x.apply("math.absf"), code = (bits < 0).to(byteType(b)) << 3;
  for (auto [below, halfway] : llvm::enumerate(std::array{0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0}))
    code = code + (below % 2 ? size >= halfway : size > halfway).to(byteType(b));
  return code;
}

Scalar decode(Scalar bits, Type narrow) {
  ScalarBuilder &b = *bits.builder;
  if (narrow.isUnsignedInteger())
    return bits & 15;
  if (narrow.isInteger())
    return ((bits & 15) ^ 8).to(b.getI8Type()) - 8;
  Scalar code = bits.to(b.getIntegerType(16, /*isSigned=*/false));
  if (isa<Float8E8M0FNUType>(narrow))
    return (code << 7 | (code.eq(0) | code.eq(255)).select(0x40, code.like(0)))
        .bitsAs(b.getBF16Type());
  Scalar size = code & 7;
  return ((size < 2).select(size * 0x3f00, (size << 6) + 0x3f00) | (code & 8) << 12)
      .bitsAs(b.getBF16Type());
}

Attribute widenConstant(Attribute value) {
  auto typed = dyn_cast_or_null<TypedAttr>(value);
  Type narrow = typed ? getElementTypeOrSelf(typed.getType()) : Type();
  if (!narrow || !isNarrow(narrow))
    return value;
  Type wide = carrierOf(narrow);
  if (auto elements = dyn_cast<DenseElementsAttr>(value))
    return DenseElementsAttr::get(
        elements.getType().clone(wide),
        llvm::map_to_vector(elements.getValues<Attribute>(), widenConstant));
  if (auto real = dyn_cast<FloatAttr>(value))
    return FloatAttr::get(wide, real.getValueAsDouble());
  if (!isa<IntegerAttr>(value))
    refuse("needs dense elements");
  APInt bits = cast<IntegerAttr>(value).getValue();
  return IntegerAttr::get(wide, narrow.isUnsignedInteger() ? bits.zext(8) : bits.sext(8));
}

static bool isPaired(Type tensor) {
  return getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() == 4 &&
         cast<ShapedType>(tensor).getRank() > 0;
}

RankedTensorType packedType(Type tensor) {
  auto ranked = dyn_cast<RankedTensorType>(tensor);
  if (!ranked || (isPaired(tensor) && ranked.isDynamicDim(ranked.getRank() - 1)))
    refuse("passes {0}, whose last size must be static; pass its bytes, and bitcast them", tensor);
  SmallVector<int64_t> shape(ranked.getShape());
  if (isPaired(tensor))
    shape.back() = (shape.back() + 1) / 2;
  return RankedTensorType::get(shape,
                               IntegerType::get(tensor.getContext(), 8, IntegerType::Unsigned));
}

Array unpack(Array bytes, Type tensor) {
  ProgramBuilder &b = *bytes.builder;
  Type narrow = getElementTypeOrSelf(tensor);
  if (!isPaired(tensor))
    return b.map(bytes.shape(), [&](Index i) { return decode(bytes(i), narrow); });
  int64_t last = bytes.rank() - 1;
  Scalars shape = with(bytes.shape(), last, b.index(cast<ShapedType>(tensor).getShape().back()));
  return b.map(shape, [&](Index i) {
    Scalar both = bytes(with(i, last, i[last] / 2));
    return decode((i[last] % 2).eq(0).select(both, both >> 4), narrow);
  });
}

Array pack(Array values, Type tensor) {
  ProgramBuilder &b = *values.builder;
  Type narrow = getElementTypeOrSelf(tensor);
  RankedTensorType packed = packedType(tensor);
  if (!isPaired(tensor))
    return b.map(values.shape(), [&](Index i) { return encode(values(i), narrow); });
  int64_t last = values.rank() - 1;
  return b.map(with(values.shape(), last, b.index(packed.getShape().back())), [&](Index i) {
    auto half = [&](int64_t which) {
      return encode(values.readOr(with(i, last, i[last] * 2 + which)), narrow);
    };
    return half(0) | half(1) << 4;
  });
}

} // namespace heddle::frontend
