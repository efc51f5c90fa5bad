// The conversion of each `tt` op.
#pragma once

#include "compiler/frontend/triton/Triton.h"
#include "compiler/tile/ir/Explicit.h"
#include "compiler/tile/ir/Kernel.h"
#include "compiler/tile/transforms/Rearrange.h"

#include "mlir/Dialect/UB/IR/UBOps.h"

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
  SmallVector<Type> resultTypes() const;
  void moveRegion(Region &from, Region &to) const {
    rewriter.inlineRegionBefore(from, to, to.end());
  }
  Type resultType(unsigned index = 0) const {
    return converter.convertType(op->getResult(index).getType());
  }
};

using Results = SmallVector<Value>;

/// The values that take the place of an op's results: given as such, or as the op that has them.
struct Replacement {
  Replacement() = default;
  Replacement(Value value) : values{value} {}
  Replacement(ValueRange range) : values(range) {}
  Replacement(ResultRange range) : values(range) {}
  Replacement(Results all) : values(std::move(all)) {}
  Replacement(std::derived_from<OpState> auto op) : values(op->getResults()) {}
  Results values;
};

/// The tile level has no scalar accesses or maps: a scalar is a tile of one element there.
Value asTile(ImplicitLocOpBuilder &b, Value value);
RankedTensorType asTile(Type type);
/// A tile in the shape of one of the op's results, which may be a scalar.
Value asResult(const Site &site, Value tile, unsigned index = 0);
Results asResults(const Site &site, Operation *made);
/// The value, with the promise that it is a multiple of `divisibility`.
Value promise(ImplicitLocOpBuilder &b, Value value, int64_t divisibility);
/// A scalar constant, or a tile of them.
Value constantLike(ImplicitLocOpBuilder &b, Type type, TypedAttr element);
Value integersLike(ImplicitLocOpBuilder &b, Value like, int64_t number);
/// Exchanges a dimension of a tile with the next.
Value swapWithNext(ImplicitLocOpBuilder &b, Value tile, unsigned dim);
/// Reduces a tile by one commutative op. The axis stays, with an extent of one.
Value reduceBy(ImplicitLocOpBuilder &b, StringRef op, Value tile, unsigned axis);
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
/// Rounds what is loaded through each parameter that has the attribute `tt.round_f32_to_tf32`.
LogicalResult roundDescriptorLoads(ModuleOp module);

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

/// Each returns nothing if the op is not of its kind.
std::optional<Replacement> convertComputation(const Site &site);
std::optional<Replacement> convertMemoryOp(const Site &site);

} // namespace heddle::tt
