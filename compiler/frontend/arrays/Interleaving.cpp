#include "compiler/frontend/arrays/Interleaving.h"

#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/tensor/ir/Array.h"

namespace heddle::frontend {

RankedTensorType interleavedType(Type tensor) {
  auto ranked = dyn_cast<RankedTensorType>(tensor);
  if (!ranked)
    refuse("passes {0}, but a complex array needs a rank", tensor);
  Builder b(tensor.getContext());
  if (realType(ranked.getElementType()).isF32())
    return ranked.clone(b.getI64Type());
  SmallVector<int64_t> shape(ranked.getShape());
  shape.push_back(2);
  return RankedTensorType::get(shape, b.getF64Type());
}

Array deinterleave(Array pairs) {
  ProgramBuilder &b = *pairs.builder;
  Scalars shape = pairs.shape();
  if (pairs.element().isF64())
    return b.map(Index(shape).drop_back(), [&](Index i) {
      Scalar real = pairs(joined(i, b.index(0)));
      return complex(real, pairs(joined(i, b.index(1))));
    });
  auto part = [&](int64_t shift) {
    return b.map(shape, [&](Index i) {
      return (pairs(i) >> shift).to(b.getI32Type()).bitsAs(b.getF32Type());
    });
  };
  Array real = part(0);
  return complex(real, part(32));
}

Array interleave(Array numbers) {
  ProgramBuilder &b = *numbers.builder;
  // Ahead of a reshape, this can be the epilogue of a product.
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

} // namespace heddle::frontend
