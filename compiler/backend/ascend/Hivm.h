// Builds HIVM, the dialect of Huawei's compiler for Ascend, as that compiler's parser wants it.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::ascend {

/// Those that the builder needs. `hivm` and `hacc` have no op classes: each op carries
/// its own syntax.
void registerHivmDialects(DialectRegistry &registry);

using Extents = ArrayRef<int64_t>;

inline bool isScalar(Value value) { return !isa<ShapedType>(value.getType()); }
inline Extents extentsOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getShape(); }

/// Its values are tensors and scalars. Where an operand may be a scalar, it stands for a tensor
/// that has that value throughout.
class HivmBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// In `syntax`, `%N` stands for an operand, `!N` for its type, and `!r` for the result's.
  Value foreign(const Twine &name, const Twine &syntax, ValueRange operands, Type result = {});
  Attribute hacc(StringRef text);
  /// `hivm.hir.NAME ins(...) outs(...) CLAUSES`, which yields a tensor unless `out` is a buffer.
  Value apply(StringRef name, ValueRange ins, Value out, const Twine &clauses = "");
  Value empty(Extents extents, Type element);
  Value buffer(Extents extents, Type element);
  /// Nothing may write the buffer afterwards.
  Value toTensor(Value buffer);

  Value index(int64_t value);
  Value toIndex(Value integer);
  /// A scalar of that value's element type.
  Value number(Value like, double value);

  /// A scalar is spread, and a tensor is repeated along its dimensions of extent one.
  Value broadcast(Value value, Extents extents);
  Value reshape(Value tensor, Extents extents);
  Value transpose(Value tensor, ArrayRef<int64_t> order);
  /// Each element's index along `dim`, or else its row-major index.
  Value iota(Extents extents, std::optional<size_t> dim = {});
  /// By as many casts as the vector unit needs. Integers wrap, and floats round as `mode` says.
  Value convert(Value value, Type to, bool isSigned = true, StringRef mode = "rint");

  /// At least one operand of each of these is a tensor, and all have a type that the unit has.
  Value unary(StringRef name, Value x);
  Value binary(StringRef name, Value x, Value y);
  /// `mode` is one of eq, ne, lt, le, gt and ge. Integers are signed.
  Value compare(StringRef mode, Value x, Value y);
  Value select(Value mask, Value x, Value y);

  /// Masks are packed into bits, which the scalar unit cannot reach. This widens one.
  Value addressable(Value value);
  /// Of a value that `addressable` gave, as the type that it had before.
  Value element(Value value, ValueRange indices, Type type);
  SmallVector<Value> elements(ValueRange values, ValueRange indices, TypeRange types);
  /// Makes tensors on the scalar unit, in row-major order. Along `reversed` it goes backwards. The
  /// body also gets the tensors so far.
  using ElementBody = function_ref<SmallVector<Value>(ValueRange indices, ValueRange sofar)>;
  SmallVector<Value> byElements(Extents extents, TypeRange elements, ElementBody body,
                                std::optional<size_t> reversed = {});
};

} // namespace heddle::ascend
