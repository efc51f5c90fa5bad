#include "compiler/frontend/arrays/Storage.h"

#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

/// Whether two elements share each byte.
static bool isPaired(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return isNarrow(element) && element.getIntOrFloatBitWidth() == 4 &&
         cast<ShapedType>(tensor).getRank() > 0;
}

Type storedType(ScalarBuilder &b, Type declared) {
  Type element = getElementTypeOrSelf(declared);
  if (!isNarrow(element) && !isa<ComplexType>(element))
    return declared;
  auto ranked = dyn_cast<RankedTensorType>(declared);
  if (!ranked && !isNarrow(element))
    b.refuse("passes {0}, but a complex array needs a rank", declared);
  else if (!ranked || (isPaired(ranked) && ranked.isDynamicDim(ranked.getRank() - 1)))
    b.refuse("passes {0}, whose last size must be static; pass its bytes, and bitcast them",
             declared);
  if (b.hasRefused)
    return declared;
  Integers shape(ranked.getShape());
  if (realType(element).isF32())
    return ranked.clone(b.getI64Type());
  if (realType(element).isF64())
    shape.push_back(2);
  if (isPaired(ranked))
    shape.back() = (shape.back() + 1) / 2;
  return RankedTensorType::get(shape, isNarrow(element) ? b.getIntegerType(8, /*isSigned=*/false)
                                                        : realType(element));
}

static Array deinterleave(Array pairs) {
  ProgramBuilder &b = *pairs.builder;
  Scalars shape = pairs.shape();
  if (pairs.element().isF64())
    return b.map(Index(shape).drop_back(), [&](Index i) {
      return complex(pairs(joined(i, b.index(0))), pairs(joined(i, b.index(1))));
    });
  auto part = [&](int64_t shift) {
    return b.map(shape, [&](Index i) {
      return (pairs(i) >> shift).to(b.getI32Type()).bitsAs(b.getF32Type());
    });
  };
  return complex(part(0), part(32));
}

static Array interleave(Array numbers) {
  ProgramBuilder &b = *numbers.builder;
  // Ahead of a reshape, this can be the epilogue of a matmul.
  auto unshaped = [&](Value part) {
    auto reshape = part.getDefiningOp<array::ReshapeOp>();
    return Array{&b, reshape && !reshape->hasAttr(array::barrierAttr) ? reshape.getSource() : part};
  };
  Array real = unshaped(numbers.value), imag = unshaped(numbers.imaginary);
  if (real.value != numbers.value && valuesOf(real.shape()) == valuesOf(imag.shape())) {
    Array pairs = interleave(complex(real, imag));
    Scalars shape = numbers.shape();
    return b.reshape(pairs, pairs.element().isF64() ? joined(shape, b.index(2)) : shape);
  }
  if (numbers.real().element().isF64())
    return b.map(joined(numbers.shape(), b.index(2)), [&](Index i) {
      Scalar z = numbers(i.drop_back());
      return i.back().eq(0).select(z.real(), z.imag());
    });
  return b.map(numbers.shape(), [&](Index i) {
    auto bits = [&](Scalar x) { return x.bitsAs(b.getIntegerType(32, false)).to(b.getI64Type()); };
    Scalar z = numbers(i), low = bits(z.real());
    return low | bits(z.imag()) << 32;
  });
}

Array fromMemory(Array stored, Type declared) {
  ProgramBuilder &b = *stored.builder;
  Type element = getElementTypeOrSelf(declared);
  if (!isNarrow(element))
    return isa<ComplexType>(element) ? deinterleave(stored) : stored;
  if (!isPaired(declared))
    return b.map(stored.shape(), [&](Index i) { return decode(stored(i), element); });
  int64_t last = stored.rank() - 1;
  Scalars shape = with(stored.shape(), last, b.index(cast<ShapedType>(declared).getShape().back()));
  return b.map(shape, [&](Index i) {
    Scalar both = stored(with(i, last, i[last] / 2));
    return decode((i[last] % 2).eq(0).select(both, both >> 4), element);
  });
}

Array toMemory(Array values, Type declared) {
  ProgramBuilder &b = *values.builder;
  Type element = getElementTypeOrSelf(declared), type = storedType(b, declared);
  if (b.hasRefused || !isNarrow(element))
    return values.isComplex() ? interleave(values) : values;
  if (!isPaired(declared))
    return b.map(values.shape(), [&](Index i) { return encode(values(i), element); });
  int64_t last = values.rank() - 1;
  Scalar bytes = b.index(cast<ShapedType>(type).getShape().back());
  return b.map(with(values.shape(), last, bytes), [&](Index i) {
    auto half = [&](int64_t which) {
      return encode(values.readOr(with(i, last, i[last] * 2 + which)), element);
    };
    return half(0) | half(1) << 4;
  });
}

} // namespace heddle::frontend
