// The `tt` ops on pointers and descriptors.
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

Value asTile(ImplicitLocOpBuilder &b, Value value) {
  if (!value || isa<ShapedType>(value.getType()))
    return value;
  return tile::SplatOp::create(b, asTile(value.getType()), value);
}

RankedTensorType asTile(Type type) {
  return isa<ShapedType>(type) ? cast<RankedTensorType>(type) : RankedTensorType::get({1}, type);
}

Value asResult(const Site &site, Value tile, unsigned index) {
  Type type = site.resultType(index);
  if (isa<ShapedType>(type))
    return tile::ReshapeOp::create(site.b, type, tile);
  return tile::ExtractOp::create(site.b, type, tile);
}

Results asResults(const Site &site, Operation *made) {
  return llvm::map_to_vector(made->getResults(), [&](OpResult tile) {
    return asResult(site, tile, tile.getResultNumber());
  });
}

tile::AtomicOp createAtomic(ImplicitLocOpBuilder &b, tile::AtomicKind kind, Semantics semantics,
                            Scope scope, Value pointers, Value value, Value mask, Value expected) {
  constexpr std::array scopes = {tile::Scope::Device, tile::Scope::Block, tile::Scope::System};
  value = asTile(b, value);
  return tile::AtomicOp::create(b, value.getType(), asTile(b, pointers), value, asTile(b, expected),
                                asTile(b, mask), kind, tile::Ordering(int(semantics) - 1),
                                scopes[int(scope) - 1], nullptr);
}

tile::AtomicKind atomicKindOf(Update update) {
  using enum tile::AtomicKind;
  return std::array{And, Or, Xor, Add, Add, Max, Min, Umax, Umin, Exchange}[int(update) - 1];
}

std::optional<tile::AtomicKind> atomicKindOf(Reduction reduction, bool isUnsigned) {
  using enum tile::AtomicKind;
  if (reduction == Reduction::INC || reduction == Reduction::DEC)
    return std::nullopt;
  std::array kinds = {Add, isUnsigned ? Umin : Min, isUnsigned ? Umax : Max, Add, Add, And, Or,
                      Xor};
  return kinds[int(reduction) - 1];
}

Value promise(ImplicitLocOpBuilder &b, Value value, int64_t divisibility) {
  return tile::AssumeOp::create(b, value.getType(), value, nullptr,
                                b.getDenseI64ArrayAttr(divisibility), nullptr);
}

namespace {

template <typename Op>
Results convertAtomic(const Site &site, Op op, tile::AtomicKind kind, Value value, Value mask,
                      Value expected = {}) {
  Value old = createAtomic(site.b, kind, op.getSem(), op.getScope(), site[op.getPtr()], value, mask,
                           expected);
  return op->getNumResults() ? Results{asResult(site, old)} : Results();
}

/// TLE marks an asynchronous load, and the load that a copy to a descriptor stores.
template <typename Op>
Op withRequests(Op access, Operation *load, ArrayRef<StringRef> names) {
  auto asked = load ? load->getAttrOfType<BoolAttr>("tt.load.async") : nullptr;
  for (StringRef name : names)
    if (asked && asked.getValue())
      tile::setFlag(access, name);
  return access;
}

/// Triton requires a base and outer strides that are multiples of 16 bytes, and an inner stride
/// of one.
template <typename Op>
Value blockOf(const Site &site, Op op, Type element) {
  ImplicitLocOpBuilder &b = site.b;
  tile::MapArray descriptor(site.all(op.getDesc()));
  auto type = RankedTensorType::get(op.getDesc().getType().getBlock().getShape(), element);
  tile::BlockDescription block{promise(b, descriptor.base, 16)};
  block.terms.push_back({arith::ConstantIntOp::create(b, 0, 64)});
  for (auto [dim, index, extent, stride] :
       llvm::enumerate(op.getIndices(), descriptor.extents, descriptor.strides)) {
    Value step = dim + 1 == descriptor.strides.size()
                     ? arith::ConstantIntOp::create(b, 1, 64)
                     : promise(b, stride, 16 / tile::elementBytes(element));
    Value offset = arith::ExtSIOp::create(b, b.getI64Type(), site[index]);
    block.terms[0].axes.push_back({unsigned(dim), offset, step});
    // A negative coordinate is a large unsigned one.
    block.bounds.push_back({unsigned(dim), arith::CmpIPredicate::ult, site[index], extent});
  }
  return tile::BlockOp::create(b, type, block);
}

/// What a load reads outside the descriptor's extents. Null stands for zeros.
Value paddingOf(const Site &site, Value descriptor, RankedTensorType type) {
  ImplicitLocOpBuilder &b = site.b;
  auto real = dyn_cast<FloatType>(type.getElementType());
  if (!real)
    return {};
  Value nan = arith::ConstantFloatOp::create(b, real, APFloat::getNaN(real.getFloatSemantics()));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(real));
  Value padsWithNan = tile::MapArray(site.all(descriptor)).fillsWithNan;
  return tile::SplatOp::create(b, type, arith::SelectOp::create(b, padsWithNan, nan, zero));
}

Value convertDescriptorLoad(const Site &site, DescriptorLoadOp op) {
  Value block = blockOf(site, op, op.getType().getElementType());
  Value fill = paddingOf(site, op.getDesc(), tile::tileOf(block));
  auto [caching, eviction] = hintsOf(op);
  auto load = tile::LoadOp::create(site.b, tile::tileOf(block), block, nullptr, fill, false,
                                   nullptr, caching, eviction);
  return asResult(site, withRequests(load, op, {tile::asyncAttr, tile::byTmaAttr}));
}

/// The pointers and the mask for the rows that a gather or a scatter names.
template <typename Op>
std::pair<Value, Value> rowsOf(const Site &site, Op op, RankedTensorType type) {
  ImplicitLocOpBuilder &b = site.b;
  tile::MapArray descriptor(site.all(op.getDesc()));
  auto spread = [&](Value value) -> Value {
    Type whole = type.clone(getElementTypeOrSelf(value));
    if (tile::tileOf(value))
      return tile::BroadcastOp::create(b, whole, value);
    return tile::SplatOp::create(b, whole, value);
  };
  Value rows = site[op.getXOffsets()];
  rows =
      spread(tile::ReshapeOp::create(b, tile::tileOf(rows).clone({type.getDimSize(0), 1}), rows));
  if (tile::elementBytes(rows) < 4)
    rows = arith::ExtSIOp::create(b, type.clone(b.getI32Type()), rows);
  Value columns =
      spread(tile::IotaOp::create(b, type.clone({1, type.getDimSize(1)}, b.getI32Type())));
  columns = arith::AddIOp::create(b, columns, spread(site[op.getYOffset()]));

  int bytes = tile::elementBytes(type);
  Value starts = arith::ExtSIOp::create(b, type.clone(b.getI64Type()), rows);
  starts = arith::MulIOp::create(b, starts, spread(promise(b, descriptor.strides[0], 16 / bytes)));
  Value pointers = spread(promise(b, descriptor.base, 16));
  for (Value offsets : {starts, columns})
    pointers = tile::AddPtrOp::create(b, pointers, offsets, bytes);
  auto isBelow = [&](Value coordinates, Value extent) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, coordinates, spread(extent));
  };
  Value hasRow = isBelow(rows, descriptor.extents[0]);
  return {pointers, arith::AndIOp::create(b, hasRow, isBelow(columns, descriptor.extents[1]))};
}

template <typename Op>
std::pair<Value, Value> blockAndValue(const Site &site, Op op) {
  Value block = blockOf(site, op, op.getSrc().getType().getElementType());
  return {block, tile::ReshapeOp::create(site.b, tile::tileOf(block), site[op.getSrc()])};
}

std::optional<Replacement> convertDescriptorReduce(const Site &site, DescriptorReduceOp op) {
  bool isUnsigned = op.getDesc().getType().getBlock().getElementType().isUnsignedInteger();
  std::optional<tile::AtomicKind> kind = atomicKindOf(op.getKind(), isUnsigned);
  if (!kind)
    return std::nullopt;
  auto [block, value] = blockAndValue(site, op);
  tile::AtomicOp::create(site.b, value.getType(), block, value, nullptr, nullptr, *kind,
                         tile::Ordering::Relaxed, tile::Scope::Device, nullptr);
  return Replacement();
}

} // namespace

std::optional<Replacement> convertMemoryOp(const Site &site) {
  using enum tile::AtomicKind;
  ImplicitLocOpBuilder &b = site.b;
  auto tileFor = [&](Value original) { return asTile(b, site[original]); };
  return TypeSwitch<Operation *, std::optional<Replacement>>(site.op)
      .Case([&](AddPtrOp op) {
        int scale = tile::elementBytes(pointeesOf(op.getType()));
        return tile::AddPtrOp::create(b, site[op.getPtr()], site[op.getOffset()], scale);
      })
      .Case([&](LoadOp op) {
        auto [caching, eviction] = hintsOf(op);
        auto loaded = tile::LoadOp::create(b, asTile(site.resultType()), tileFor(op.getPtr()),
                                           tileFor(op.getMask()), tileFor(op.getOther()),
                                           op.getIsVolatile(), nullptr, caching, eviction);
        return asResult(site, withRequests(loaded, op, {tile::asyncAttr}));
      })
      .Case([&](StoreOp op) {
        auto [caching, eviction] = hintsOf(op);
        return tile::StoreOp::create(b, tileFor(op.getPtr()), tileFor(op.getValue()),
                                     tileFor(op.getMask()), nullptr, caching, eviction);
      })
      .Case([&](AtomicRmwOp op) {
        return convertAtomic(site, op, atomicKindOf(op.getAtomicRmwOp()), site[op.getVal()],
                             site[op.getMask()]);
      })
      .Case([&](AtomicCasOp op) {
        return convertAtomic(site, op, Cas, site[op.getVal()], {}, site[op.getCmp()]);
      })
      .Case([&](AtomicLoadOp op) {
        Value ignored = arith::ConstantOp::create(b, b.getZeroAttr(site.resultType()));
        return convertAtomic(site, op, Load, ignored, site[op.getMask()]);
      })
      .Case([&](AtomicStoreOp op) {
        return convertAtomic(site, op, Store, site[op.getVal()], site[op.getMask()]);
      })
      .Case([&](AtomicPollOp op) { return convert(site, op); })
      .Case([&](MakeDescriptorOp op) {
        Results values = site.flatOperands();
        values.insert(values.begin() + 1,
                      arith::ConstantIntOp::create(b, op.getPadding() != Padding::ZERO, 1));
        return values;
      })
      .Case([&](DescriptorLoadOp op) { return convertDescriptorLoad(site, op); })
      .Case([&](DescriptorStoreOp op) {
        auto [block, value] = blockAndValue(site, op);
        return withRequests(tile::StoreOp::create(b, block, value, Value(), tile::RunAttr()),
                            op.getSrc().getDefiningOp(), {tile::byTmaAttr});
      })
      .Case([&](DescriptorReduceOp op) { return convertDescriptorReduce(site, op); })
      .Case([&](DescriptorGatherOp op) {
        auto [pointers, mask] = rowsOf(site, op, op.getType());
        Value fill = paddingOf(site, op.getDesc(), op.getType());
        return tile::LoadOp::create(b, op.getType(), pointers, mask, fill, false, nullptr);
      })
      .Case([&](DescriptorScatterOp op) {
        auto [pointers, mask] = rowsOf(site, op, op.getSrc().getType());
        return tile::StoreOp::create(b, pointers, site[op.getSrc()], mask, tile::RunAttr());
      })
      // A launch never begins before the one ahead of it has ended.
      .Case<AwaitGridOp, ReleaseGridOp>([](auto) { return Results(); })
      .Case<BarrierOp, gpu::BarrierOp>([&](auto) { return tile::BarrierOp::create(b); })
      .Default(std::nullopt);
}

} // namespace heddle::tt
