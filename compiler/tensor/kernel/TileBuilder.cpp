#include "compiler/tensor/kernel/TileBuilder.h"

#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

static Type withElement(Type type, Type element) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.clone(element) : element;
}

static Type storedType(Type element) {
  return element.isInteger() ? IntegerType::get(element.getContext(), 8 * bytesOf(element))
                             : element;
}

Axes axesOf(ArrayRef<Tile> tiles) {
  return llvm::accumulate(tiles, Axes(0), [](Axes axes, Tile tile) { return axes | tile.axes; });
}

SmallVector<Value> valuesOf(ArrayRef<Tile> tiles) {
  return llvm::map_to_vector(tiles, std::mem_fn(&Tile::value));
}

void assign(DenseMap<Value, Tile> &known, ValueRange values, ArrayRef<Tile> tiles) {
  for (auto [value, tile] : llvm::zip(values, tiles))
    known[value] = tile;
}

Value castInteger(ImplicitLocOpBuilder &b, Value value, Type element, bool isSigned) {
  Type type = withElement(value.getType(), element);
  if (type == value.getType())
    return value;
  if (getElementTypeOrSelf(value).getIntOrFloatBitWidth() > element.getIntOrFloatBitWidth())
    return b.createOrFold<arith::TruncIOp>(type, value);
  return isSigned ? b.createOrFold<arith::ExtSIOp>(type, value)
                  : b.createOrFold<arith::ExtUIOp>(type, value);
}

SmallVector<int64_t> TileBuilder::shapeOf(Axes axes, Axes present) const {
  SmallVector<int64_t> shape;
  for (auto [axis, range] : llvm::enumerate(ranges))
    if (axes >> axis & 1)
      shape.push_back(present >> axis & 1 ? range.size : 1);
  return shape;
}

Type TileBuilder::typeOf(Type element, Axes axes) const {
  return axes ? RankedTensorType::get(shapeOf(axes, axes), element) : element;
}

Value TileBuilder::spread(Tile tile, Axes axes) {
  if (tile.axes == axes)
    return tile.value;
  assert(!(tile.axes & ~axes) && "spreading only adds axes");
  Type type = typeOf(tile.element(), axes);
  if (!tile.axes)
    return createOrFold<tile::SplatOp>(type, tile.value);
  Value flat = tile::ReshapeOp::create(
      *this, RankedTensorType::get(shapeOf(axes, tile.axes), tile.element()), tile.value);
  return tile::BroadcastOp::create(*this, type, flat);
}

Tiles TileBuilder::spreadEach(ArrayRef<Tile> tiles, Axes axes) {
  return llvm::map_to_vector(tiles, [&](Tile tile) { return Tile(spread(tile, axes), axes); });
}

Tiles TileBuilder::selectEach(Tile condition, ArrayRef<Tile> yes, ArrayRef<Tile> no) {
  Tiles chosen;
  for (auto [x, y] : llvm::zip(yes, no))
    chosen.push_back(select(condition, x, y));
  return chosen;
}

Value TileBuilder::asTile(Tile tile, Axes axes) {
  if (!tile || axes)
    return tile ? spread(tile, axes) : Value();
  return tile::SplatOp::create(*this, RankedTensorType::get({1}, tile.element()), tile.value);
}

Tile TileBuilder::convert(Tile real, Type element) {
  Type type = typeOf(element, real.axes);
  if (bytesOf(element) < bytesOf(real.element()))
    real.value = arith::TruncFOp::create(*this, type, real.value);
  else if (element != real.element())
    real.value = arith::ExtFOp::create(*this, type, real.value);
  return real;
}

Tile TileBuilder::bitcast(Tile tile, Type element) {
  return {createOrFold<arith::BitcastOp>(typeOf(element, tile.axes), tile.value), tile.axes};
}

Tile TileBuilder::reshape(Tile tile, Axes axes) {
  if (!axes)
    return tile;
  return {createOrFold<tile::ReshapeOp>(typeOf(tile.element(), axes), tile.value), axes};
}

Tile TileBuilder::repeat(Tile tile, Axis axis, int64_t times) {
  SmallVector<int64_t> shape(llvm::cast<ShapedType>(tile.value.getType()).getShape());
  auto *added = shape.insert(shape.begin() + std::popcount(tile.axes & ((2U << axis) - 1)), 1);
  Value flat =
      tile::ReshapeOp::create(*this, RankedTensorType::get(shape, tile.element()), tile.value);
  *added = times;
  tile.value = tile::BroadcastOp::create(*this, RankedTensorType::get(shape, tile.element()), flat);
  return reshape(tile, tile.axes);
}

Tile TileBuilder::count(Axis axis, Value origin) {
  if (!bit(axis))
    return origin;
  Tile steps(tile::IotaOp::create(*this, typeOf(getI32Type(), bit(axis))), bit(axis));
  return apply<arith::AddIOp>(cast(steps, origin.getType()), origin);
}

Tile TileBuilder::inside(Axes axes) {
  Tile mask;
  for (auto [axis, range] : llvm::enumerate(ranges))
    if ((axes >> axis & 1) && range.limit)
      mask = both(mask, isBelow(count(Axis(axis), range.origin), range.limit));
  return mask;
}

Tile TileBuilder::advance(Tile pointers, ArrayRef<Tile> offsets, Type element) {
  for (Tile offset : offsets) {
    Axes axes = pointers.axes | offset.axes;
    Value from = spread(pointers, axes);
    pointers = {tile::AddPtrOp::create(*this, from, spread(offset, axes), int(bytesOf(element))),
                axes};
  }
  return pointers;
}

Tile TileBuilder::load(Tile pointers, Type element, Tile mask, Tile fill) {
  Axes axes = pointers.axes | mask.axes | fill.axes;
  Type stored = storedType(element);
  Value address = asTile(pointers, axes), condition = asTile(mask, axes);
  Value other = fill ? castInteger(*this, asTile(fill, axes), stored, false) : Value();
  Value value = tile::LoadOp::create(*this, withElement(address.getType(), stored), address,
                                     condition, other, /*is_volatile=*/false, nullptr);
  if (!axes)
    value = tile::ExtractOp::create(*this, stored, value);
  if (!element.isInteger(1))
    return {castInteger(*this, value, element), axes};
  return compare<arith::CmpIOp>(arith::CmpIPredicate::ne, {value, axes}, constant(stored, 0));
}

void TileBuilder::store(Tile pointers, Tile value, Tile mask) {
  Axes axes = pointers.axes | value.axes | mask.axes;
  value.value = castInteger(*this, value.value, storedType(value.element()), false);
  Value address = asTile(pointers, axes), stored = asTile(value, axes);
  tile::StoreOp::create(*this, address, stored, asTile(mask, axes), nullptr);
}

void TileBuilder::fillCombiner(Region &region, ArrayRef<Tile> sources, Combiner combine) {
  InsertionGuard guard(*this);
  Block *block = createBlock(&region);
  std::array<Tiles, 2> sides;
  for (Tiles &side : sides)
    for (Tile source : sources)
      side.emplace_back(block->addArgument(source.element(), getLoc()));
  tile::YieldOp::create(*this, valuesOf(combine(sides[0], sides[1])));
}

Tiles TileBuilder::scan(Axis axis, ArrayRef<Tile> sources, Axes others, Combiner combine) {
  Axes axes = others | bit(axis);
  auto tiles = valuesOf(spreadEach(sources, axes));
  if (bit(axis)) {
    auto op = tile::ScanOp::create(*this, ValueRange(tiles).getTypes(), tiles, ValueRange(),
                                   std::popcount(axes & (bit(axis) - 1)), /*reverse=*/false);
    fillCombiner(op.getCombiner(), sources, combine);
    tiles = op.getResults();
  }
  return llvm::map_to_vector(tiles, [&](Value value) { return Tile(value, axes); });
}

Tiles TileBuilder::reduce(Axis axis, ArrayRef<Tile> sources, bool commutative, Combiner combine) {
  if (!bit(axis))
    return Tiles(sources);
  Axes axes = bit(axis) | axesOf(sources);
  Axes rest = axes & ~bit(axis);
  SmallVector<Value> tiles = valuesOf(spreadEach(sources, axes));
  auto types = llvm::map_to_vector(sources, [&](Tile source) -> Type {
    return RankedTensorType::get(shapeOf(axes, rest), source.element());
  });
  auto op = tile::ReduceOp::create(*this, types, tiles, std::popcount(axes & (bit(axis) - 1)),
                                   commutative);
  fillCombiner(op.getCombiner(), sources, combine);
  return llvm::map_to_vector(op.getResults(), [&](Value kept) {
    Type type = typeOf(getElementTypeOrSelf(kept), rest);
    return rest ? Tile(tile::ReshapeOp::create(*this, type, kept), rest)
                : Tile(tile::ExtractOp::create(*this, type, kept).getResult());
  });
}

Tile TileBuilder::dot(Axis depth, Tile a, Tile b, Tile accumulator, array::Precision precision) {
  auto operand = [&](Tile tile, Axes side) {
    if (!(tile.zeroed & bit(depth)))
      tile = select(inside(bit(depth)), tile, constant(getZeroAttr(tile.element())));
    return spread(tile, side | bit(depth));
  };
  Value lhs = operand(a, bit(Row)), rhs = operand(b, accumulator.axes & ~bit(Row));
  bool isF32 = a.element().isF32() && b.element().isF32();
  bool isFloat8 = a.element().isFloat(8) && b.element().isFloat(8);
  auto op = tile::DotOp::create(
      *this, accumulator.value.getType(), lhs, rhs, accumulator.value,
      /*tf32=*/isF32 && precision == array::Precision::Tf32,
      /*full_precision=*/(isFloat8 && precision != array::Precision::ShortSums) ||
          (isF32 && precision == array::Precision::Highest),
      nullptr);
  return {op.getResult(), accumulator.axes};
}

Tiles TileBuilder::loop(Value from, Value to, Value step, ArrayRef<Tile> carried,
                        function_ref<Tiles(Value, ArrayRef<Tile>)> body) {
  auto like = [&](ValueRange values) {
    Tiles tiles;
    for (auto [value, first] : llvm::zip(values, carried))
      tiles.emplace_back(value, first.axes);
    return tiles;
  };
  auto op = scf::ForOp::create(*this, from, to, step, valuesOf(carried), [](auto &&...) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  SmallVector<Value> next;
  for (auto [tile, first] :
       llvm::zip(body(op.getInductionVar(), like(op.getRegionIterArgs())), carried))
    next.push_back(spread(tile, first.axes));
  scf::YieldOp::create(*this, next);
  return like(op.getResults());
}

} // namespace heddle::fused
