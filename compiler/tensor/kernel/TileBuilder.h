// Tile ops on values that know which axes of the block's work they vary along.
#pragma once

#include "compiler/tensor/ir/Array.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::fused {

/// In the order of a tile's dimensions, so that no dot needs a transpose: a matmul is
/// (Row, Depth) by (Depth, Column), and attention's scores are (Row, Head) by (Head, Depth).
enum Axis : uint8_t { Row, Head, Depth, Column, NumAxes };
/// A bit for each axis.
using Axes = unsigned;

/// A scalar if it has no axes.
struct Tile {
  Value value;
  Axes axes = 0;
  /// The axes along which every element past the limit is known to be zero.
  Axes zeroed = 0;

  Tile(Value value = {}, Axes axes = 0, Axes zeroed = 0)
      : value(value), axes(axes), zeroed(zeroed) {}
  explicit operator bool() const { return bool(value); }
  Type element() const { return getElementTypeOrSelf(value); }
};
using Tiles = SmallVector<Tile>;

Axes axesOf(ArrayRef<Tile> tiles);
SmallVector<Value> valuesOf(ArrayRef<Tile> tiles);

/// Maps each value to its tile.
void assign(DenseMap<Value, Tile> &known, ValueRange values, ArrayRef<Tile> tiles);

/// Sign-extends or truncates an integer, or a tile of them.
Value castInteger(ImplicitLocOpBuilder &b, Value value, Type element, bool isSigned = true);

class TileBuilder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// Where the tile stands along an axis. The origin is a multiple of the size. The limit is null
  /// if the tile cannot pass it.
  struct Range {
    int64_t size = 1;
    Value origin, limit;
  };
  std::array<Range, NumAxes> ranges;

  /// An axis of size one is no dimension of any tile.
  Axes bit(Axis axis) const { return ranges[axis].size > 1 ? 1U << axis : 0; }
  Type typeOf(Type element, Axes axes) const;
  Value spread(Tile tile, Axes axes);
  Tiles spreadEach(ArrayRef<Tile> tiles, Axes axes);

  Tile constant(TypedAttr value) { return {arith::ConstantOp::create(*this, value)}; }
  Tile constant(Type type, int64_t value) { return constant(getIntegerAttr(type, value)); }
  Tile real(Type type, double value) { return constant(getFloatAttr(type, value)); }
  Tile cast(Tile tile, Type element) {
    return {castInteger(*this, tile.value, element), tile.axes};
  }

  Tile convert(Tile real, Type element);
  Tile bitcast(Tile tile, Type element);
  /// The same elements along other axes, or along axes that now have other sizes.
  Tile reshape(Tile tile, Axes axes);
  /// Each element `times` over along an axis, whose size is that of the result.
  Tile repeat(Tile tile, Axis axis, int64_t times);

  /// An elementwise op whose result is like its operands.
  template <typename Op, typename... Operands>
  Tile apply(Operands... operands) {
    Axes axes = (Tile(operands).axes | ...);
    std::array values{spread(operands, axes)...};
    return {std::apply([&](auto... each) { return createOrFold<Op>(each...); }, values), axes};
  }
  template <typename Op, typename Predicate>
  Tile compare(Predicate predicate, Tile x, Tile y) {
    Axes axes = x.axes | y.axes;
    Value lhs = spread(x, axes);
    return {Op::create(*this, predicate, lhs, spread(y, axes)), axes};
  }
  Tile isBelow(Tile x, Tile y) { return compare<arith::CmpIOp>(arith::CmpIPredicate::slt, x, y); }
  /// In these two, a null condition is true.
  Tile both(Tile x, Tile y) { return x && y ? apply<arith::AndIOp>(x, y) : (x ? x : y); }
  Tile select(Tile condition, Tile yes, Tile no) {
    return condition ? apply<arith::SelectOp>(condition, yes, no) : yes;
  }

  Tiles selectEach(Tile condition, ArrayRef<Tile> yes, ArrayRef<Tile> no);

  /// `origin`, and the numbers after it along the axis.
  Tile count(Axis axis, Value origin);
  /// Which elements are within the limits of these axes, or null if all are.
  Tile inside(Axes axes);

  /// Adds each of the offsets, in elements.
  Tile advance(Tile pointers, ArrayRef<Tile> offsets, Type element);
  /// A boolean, or any integer of an odd width, takes whole bytes in memory.
  Tile load(Tile pointers, Type element, Tile mask, Tile fill);
  void store(Tile pointers, Tile value, Tile mask);

  using Combiner = function_ref<Tiles(ArrayRef<Tile> earlier, ArrayRef<Tile> later)>;
  Tiles reduce(Axis axis, ArrayRef<Tile> sources, bool commutative, Combiner combine);
  template <typename Op>
  Tile reduce(Axis axis, Tile source) {
    return reduce(axis, source, true,
                  [&](auto x, auto y) { return Tiles{apply<Op>(x[0], y[0])}; })[0];
  }
  /// The results have the `others` among their axes.
  Tiles scan(Axis axis, ArrayRef<Tile> sources, Axes others, Combiner combine);
  /// Adds `a` times `b` to an accumulator, with zeros past the limit of the axis that they share.
  Tile dot(Axis depth, Tile a, Tile b, Tile accumulator, array::Precision precision);

  Tiles loop(Value from, Value to, Value step, ArrayRef<Tile> carried,
             function_ref<Tiles(Value, ArrayRef<Tile>)> body);

private:
  void fillCombiner(Region &region, ArrayRef<Tile> sources, Combiner combine);
  /// The shape along `axes`, with ones for those that are not `present`.
  SmallVector<int64_t> shapeOf(Axes axes, Axes present) const;
  /// Memory ops take no scalars, so here one becomes a tile of one element.
  Value asTile(Tile tile, Axes axes);
};

} // namespace heddle::fused
