// The `tt` ops on pointers and descriptors.
#include "compiler/frontend/triton/Patterns.h"

namespace heddle::tt {

namespace {

/// The tile level has no scalar accesses: a scalar is a tile of one element there.
Value asTile(ImplicitLocOpBuilder &b, Value value) {
  if (!value || isa<ShapedType>(value.getType()))
    return value;
  return tile::SplatOp::create(b, RankedTensorType::get({1}, value.getType()), value);
}

Type asTile(Type type) { return isa<ShapedType>(type) ? type : RankedTensorType::get({1}, type); }

Results asResult(const Site &site, Value value) {
  if (site.op->getNumResults() == 0)
    return {};
  if (isa<ShapedType>(site.resultType()))
    return {tile::ReshapeOp::create(site.b, site.resultType(), value)};
  return {tile::ExtractOp::create(site.b, site.resultType(), value)};
}

template <typename Op>
std::pair<tile::Caching, tile::Eviction> hintsOf(Op op) {
  using enum tile::Caching;
  CachePolicyAttr policy = op.getCachePolicyAttr();
  Cache cache = policy ? policy.getCacheModifier() : op.getCache().value_or(Cache::NONE);
  Evict evict = policy ? policy.getEvictionPolicy() : op.getEvict().value_or(Evict::EVICT_NORMAL);
  constexpr std::array cachings = {Normal, All, Outer, All, Streaming, Bypass, Bypass};
  return {cachings[int(cache) - 1], tile::Eviction(int(evict) - 1)};
}

template <typename Op>
Results convertAtomic(const Site &site, Op op, tile::AtomicKind kind, Value value, Value mask,
                      Value expected = {}) {
  ImplicitLocOpBuilder &b = site.b;
  constexpr std::array scopes = {tile::Scope::Device, tile::Scope::Block, tile::Scope::System};
  value = asTile(b, value);
  return asResult(site, tile::AtomicOp::create(b, value.getType(), asTile(b, site[op.getPtr()]),
                                               value, asTile(b, expected), asTile(b, mask), kind,
                                               tile::Ordering(int(op.getSem()) - 1),
                                               scopes[int(op.getScope()) - 1], nullptr));
}

/// A descriptor's values, in the order in which a kernel takes them as parameters.
struct Descriptor {
  explicit Descriptor(ValueRange values)
      : base(values[0]), padsWithNan(values[1]), extents(values.slice(2, values.size() / 2 - 1)),
        strides(values.take_back(extents.size())) {}
  Value base, padsWithNan;
  ValueRange extents, strides;
};

Value promise(ImplicitLocOpBuilder &b, Value value, int64_t divisibility) {
  return tile::AssumeOp::create(b, value.getType(), value, nullptr,
                                b.getDenseI64ArrayAttr(divisibility), nullptr);
}

/// Triton requires a base and outer strides that are multiples of 16 bytes, and an inner stride
/// of one.
template <typename Op>
Value blockOf(const Site &site, Op op, Type element) {
  ImplicitLocOpBuilder &b = site.b;
  Descriptor descriptor(site.all(op.getDesc()));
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

Results convertDescriptorLoad(const Site &site, DescriptorLoadOp op) {
  ImplicitLocOpBuilder &b = site.b;
  Type element = op.getType().getElementType();
  Value block = blockOf(site, op, element), fill;
  if (auto real = dyn_cast<FloatType>(element)) {
    Value nan = arith::ConstantFloatOp::create(b, real, APFloat::getNaN(real.getFloatSemantics()));
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(real));
    Value padding =
        arith::SelectOp::create(b, Descriptor(site.all(op.getDesc())).padsWithNan, nan, zero);
    fill = tile::SplatOp::create(b, tile::tileOf(block), padding);
  }
  auto [caching, eviction] = hintsOf(op);
  return asResult(site, tile::LoadOp::create(b, tile::tileOf(block), block, nullptr, fill, false,
                                             nullptr, caching, eviction));
}

template <typename Op>
std::pair<Value, Value> blockAndValue(const Site &site, Op op) {
  Value block = blockOf(site, op, op.getSrc().getType().getElementType());
  return {block, tile::ReshapeOp::create(site.b, tile::tileOf(block), site[op.getSrc()])};
}

std::optional<Results> convertDescriptorReduce(const Site &site, DescriptorReduceOp op) {
  using enum tile::AtomicKind;
  if (op.getKind() == Reduction::INC || op.getKind() == Reduction::DEC)
    return std::nullopt;
  bool isUnsigned = op.getDesc().getType().getBlock().getElementType().isUnsignedInteger();
  std::array kinds = {Add, isUnsigned ? Umin : Min, isUnsigned ? Umax : Max, Add, Add, And, Or,
                      Xor};
  auto [block, value] = blockAndValue(site, op);
  tile::AtomicOp::create(site.b, value.getType(), block, value, nullptr, nullptr,
                         kinds[int(op.getKind()) - 1], tile::Ordering::Relaxed, tile::Scope::Device,
                         nullptr);
  return Results();
}

} // namespace

std::optional<Results> convertMemoryOp(const Site &site) {
  using enum tile::AtomicKind;
  ImplicitLocOpBuilder &b = site.b;
  auto tileFor = [&](Value original) { return asTile(b, site[original]); };
  return TypeSwitch<Operation *, std::optional<Results>>(site.op)
      .Case([&](AddPtrOp op) {
        int scale = tile::elementBytes(pointeesOf(op.getType()));
        return Results{tile::AddPtrOp::create(b, site[op.getPtr()], site[op.getOffset()], scale)};
      })
      .Case([&](LoadOp op) {
        auto [caching, eviction] = hintsOf(op);
        return asResult(site,
                        tile::LoadOp::create(b, asTile(site.resultType()), tileFor(op.getPtr()),
                                             tileFor(op.getMask()), tileFor(op.getOther()),
                                             op.getIsVolatile(), nullptr, caching, eviction));
      })
      .Case([&](StoreOp op) {
        auto [caching, eviction] = hintsOf(op);
        tile::StoreOp::create(b, tileFor(op.getPtr()), tileFor(op.getValue()),
                              tileFor(op.getMask()), nullptr, caching, eviction);
        return Results();
      })
      .Case([&](AtomicRmwOp op) {
        constexpr std::array kinds = {And, Or, Xor, Add, Add, Max, Min, Umax, Umin, Exchange};
        return convertAtomic(site, op, kinds[int(op.getAtomicRmwOp()) - 1], site[op.getVal()],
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
      .Case([&](MakeDescriptorOp op) {
        Results values = site.flatOperands();
        values.insert(values.begin() + 1,
                      arith::ConstantIntOp::create(b, op.getPadding() != Padding::ZERO, 1));
        return values;
      })
      .Case([&](DescriptorLoadOp op) { return convertDescriptorLoad(site, op); })
      .Case([&](DescriptorStoreOp op) {
        auto [block, value] = blockAndValue(site, op);
        tile::StoreOp::create(b, block, value, Value(), tile::RunAttr());
        return Results();
      })
      .Case([&](DescriptorReduceOp op) { return convertDescriptorReduce(site, op); })
      .Case<BarrierOp, gpu::BarrierOp>([&](auto) {
        tile::BarrierOp::create(b);
        return Results();
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace heddle::tt
