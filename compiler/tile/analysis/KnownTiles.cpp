#include "compiler/tile/analysis/KnownTiles.h"

namespace heddle::tile {

using Binary = int64_t (*)(int64_t, int64_t);

/// What is undefined comes out negative.
static Binary meaningOf(Operation *op) {
  using namespace arith;
  auto is = [](Binary meaning) { return [=](auto) { return meaning; }; };
  return TypeSwitch<Operation *, Binary>(op)
      .Case<AddIOp>(is([](auto x, auto y) { return x + y; }))
      .Case<SubIOp>(is([](auto x, auto y) { return x - y; }))
      .Case<MulIOp>(is([](auto x, auto y) { return x * y; }))
      .Case<DivSIOp, DivUIOp>(is([](auto x, auto y) { return y ? x / y : -1; }))
      .Case<RemSIOp, RemUIOp>(is([](auto x, auto y) { return y ? x % y : -1; }))
      .Case<ShLIOp>(is([](auto x, auto y) { return y < 32 ? x << y : -1; }))
      .Case<ShRSIOp, ShRUIOp>(is([](auto x, auto y) { return y < 32 ? x >> y : -1; }))
      .Case<AndIOp>(is([](auto x, auto y) { return x & y; }))
      .Default(Binary());
}

std::vector<int64_t> KnownTiles::compute(Operation *op, size_t count) {
  std::vector<int64_t> elements;
  auto each = [&](auto element) {
    elements.reserve(count);
    for (Bits index = 0; index < count; ++index)
      elements.push_back(element(index));
    return std::move(elements);
  };
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return each([&](Bits) { return constant.getSExtValue(); });
  if (isa<IotaOp>(op))
    return each([](Bits index) { return index; });
  Binary binary = meaningOf(op);
  if (!binary && !isa<SplatOp, ReshapeOp, BroadcastOp, TransposeOp, AssumeOp, arith::ExtSIOp,
                      arith::ExtUIOp, arith::TruncIOp>(op))
    return {};
  ArrayRef<int64_t> first = elementsOf(op->getOperands().front());
  ArrayRef<int64_t> last = first.empty() ? first : elementsOf(op->getOperands().back());
  if (last.empty())
    return {};
  if (binary)
    return each([&](Bits index) { return binary(first[index], last[index]); });
  if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    Bits kept = ~shapeOf(broadcast).fieldsMissingFrom(shapeOf(broadcast.getSource()));
    return each([&](Bits index) { return first[compress(index, kept)]; });
  }
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    Shape shape = shapeOf(transpose.getSource());
    elements.resize(count);
    for (auto [index, element] : llvm::enumerate(first))
      elements[shape.transpose(index, transpose.getOrder())] = element;
    return elements;
  }
  return each([&](Bits index) { return first[index % first.size()]; });
}

ArrayRef<int64_t> KnownTiles::elementsOf(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  std::vector<int64_t> elements;
  if (Operation *op = value.getDefiningOp(); op && elementBytes(value) >= 4)
    elements = compute(op, tileOf(value) ? tileOf(value).getNumElements() : 1);
  if (!llvm::all_of(elements, [](int64_t element) { return llvm::isUInt<31>(element); }))
    elements.clear();
  return known[value] = std::move(elements);
}

} // namespace heddle::tile
