// The conversion of each `tt` op.
#pragma once

#include "compiler/frontend/triton/Triton.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::tt {

/// What one op's conversion works with.
struct Site {
  ImplicitLocOpBuilder &b;
  ConversionPatternRewriter &rewriter;
  const TypeConverter &converter;
  /// The op's converted operands. A descriptor is several values.
  ArrayRef<ValueRange> operands;
  Operation *op;

  ValueRange all(Value original) const;
  /// The converted operand, or null for an absent one.
  Value operator[](Value original) const { return original ? all(original).front() : Value(); }
  SmallVector<Value> flatOperands() const;
  Type resultType(unsigned index = 0) const {
    return converter.convertType(op->getResult(index).getType());
  }
};

using Results = SmallVector<Value>;

/// The tile level has no scalar accesses or maps: a scalar is a tile of one element there.
Value asTile(ImplicitLocOpBuilder &b, Value value);
RankedTensorType asTile(Type type);
/// A tile in the shape of one of the op's results, which may be a scalar.
Value asResult(const Site &site, Value tile, unsigned index = 0);
/// The value, with the promise that it is a multiple of `divisibility`.
Value promise(ImplicitLocOpBuilder &b, Value value, int64_t divisibility);
/// A scalar constant, or a tile of them.
Value constantLike(ImplicitLocOpBuilder &b, Type type, TypedAttr element);
Value convertFloat(ImplicitLocOpBuilder &b, Value value, Type type, bool towardZero = false);
tile::AtomicOp createAtomic(ImplicitLocOpBuilder &b, tile::AtomicKind kind, Semantics semantics,
                            Scope scope, Value pointers, Value value, Value mask,
                            Value expected = {});

tile::AtomicKind atomicKindOf(Update update);
std::optional<tile::AtomicKind> atomicKindOf(Reduction reduction, bool isUnsigned);
/// Two 4-bit floats from each byte, the first from the low half, as f16 neighbours along `dim`.
Value unpackFloat4(ImplicitLocOpBuilder &b, Value bytes, unsigned dim);

template <typename Op>
std::pair<tile::Caching, tile::Eviction> hintsOf(Op op) {
  using enum tile::Caching;
  CachePolicyAttr policy = op.getCachePolicyAttr();
  Cache cache = policy ? policy.getCacheModifier() : op.getCache().value_or(Cache::NONE);
  Evict evict = policy ? policy.getEvictionPolicy() : op.getEvict().value_or(Evict::EVICT_NORMAL);
  constexpr std::array cachings = {Normal, All, Outer, All, Streaming, Bypass, Bypass};
  return {cachings[int(cache) - 1], tile::Eviction(int(evict) - 1)};
}

/// Turns branches into `scf`. An early `return` is their usual source.
LogicalResult liftBranches(ModuleOp module);

/// Each refuses what its op's conversion cannot take.
LogicalResult check(DotScaledOp op);
LogicalResult check(InlineAsmOp op);
LogicalResult check(MapOp op);

Value convert(const Site &site, AtomicPollOp op);
Value convert(const Site &site, DotScaledOp op);
Results convert(const Site &site, InlineAsmOp op);
Results convert(const Site &site, MapOp op);
/// A `tile.map` whose body is what `body` builds from its arguments.
tile::MapOp createMap(ImplicitLocOpBuilder &b, TypeRange results, ValueRange sources, int pack,
                      function_ref<Results(ValueRange)> body);

/// Each returns the values that replace the op's results, or nothing if the op is not of its kind.
std::optional<Results> convertComputation(const Site &site);
std::optional<Results> convertMemoryOp(const Site &site);

} // namespace heddle::tt
