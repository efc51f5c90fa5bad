#include "compiler/layout/Conversion.h"
#include "compiler/layout/SharedAccess.h"
#include "compiler/tile/transforms/Passes.h"
#include "compiler/tile/transforms/Rearrange.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PLANCONVERSIONS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

struct PlanConversions : impl::PlanConversionsBase<PlanConversions> {
  using Base::Base;

  void runOnOperation() override {
    for (ConvertLayoutOp op : collectOps<ConvertLayoutOp>(getOperation())) {
      Route route =
          cheapestConversion(layoutOf(op.getSource()), layoutOf(op), elementBytes(op)).route;
      constexpr std::array names = {"in registers", "by shuffles", "through shared memory"};
      op.emitRemark("a tile of ") << op.getType().getNumElements() << " elements changes layout "
                                  << names[int(route)];
      if (route != Route::SharedMemory)
        continue;
      ImplicitLocOpBuilder b(op.getLoc(), op);
      Value result = throughBuffer(b, op.getSource(), layoutOf(op));
      if (auto load = result.getDefiningOp<SharedLoadOp>())
        load->moveBefore(endOfGroup(op));
      replaceOp(op, result);
    }
  }

  /// Neighbouring conversions share one barrier if all store before any loads.
  Operation *endOfGroup(ConvertLayoutOp op) const {
    auto joins = [&](Operation *next) {
      return isa<ConvertLayoutOp>(next) && next->getOperand(0) != op.getResult() &&
             tileBytes(op) + tileBytes(next->getResult(0)) <= roundBytes;
    };
    Operation *next = op->getNextNode();
    while (joins(next))
      next = next->getNextNode();
    return next;
  }

  Value throughBuffer(ImplicitLocOpBuilder &b, Value value, const Layout &to) const {
    const Layout &from = layoutOf(value);
    Bits common = from.mask(Layout::Register) & to.mask(Layout::Register);
    if (tileBytes(value) <= roundBytes || !common) {
      const Banks &banks = chipOf(b.getInsertionBlock()->getParentOp()).readBanks;
      Value buffer = storeToBuffer(b, value, exchangeLayout(from, to, elementBytes(value), banks));
      return SharedLoadOp::create(b, withLayout(tileOf(value), to), buffer);
    }
    // Halves that differ in a bit that both sides keep in registers can go one after the other.
    Bits bit = std::bit_floor(common);
    ValueRange halves = splitAtBit(b, value, bit);
    Value even = throughBuffer(b, halves[0], to.without(bit));
    Value odd = throughBuffer(b, halves[1], to.without(bit));
    RankedTensorType pairs = tileOf(value).clone({tileOf(even).getNumElements(), 2});
    Layout paired =
        to.rename([&](Bits basis) { return basis == bit ? 1 : compress(basis, ~bit) << 1; });
    Value joined = JoinOp::create(b, withLayout(pairs, paired), even, odd);
    return moveBitsBack(b, joined, bit, tileOf(value).getShape());
  }
};

} // namespace
} // namespace heddle::tile
