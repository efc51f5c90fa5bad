#include "compiler/layout/Conversion.h"

#include "compiler/layout/SharedAccess.h"

namespace heddle {

std::optional<WarpExchange> planWarpExchange(const Layout &from, const Layout &to,
                                             int elementBytes) {
  auto staysPut = [&](Layout::Axis axis) {
    return llvm::all_of_zip(from.bases(axis), to.bases(axis),
                            [](Bits source, Bits result) { return !source || source == result; });
  };
  if (!staysPut(Layout::Warp))
    return std::nullopt;

  Bits source = from.mask(Layout::Register), result = to.mask(Layout::Register);
  WarpExchange plan{.selected = source & ~result, .shuffles = !staysPut(Layout::Lane)};
  int wordBytes = elementBytes;
  for (Bits bit : splitBits(source & result))
    if (wordBytes < 4) {
      plan.packed |= bit;
      wordBytes *= 2;
    }
  int64_t words =
      int64_t(to.numRegisters() >> std::popcount(plan.packed)) * (wordBytes > 4 ? 2 : 1);
  int64_t choices = int64_t(1) << std::popcount(plan.selected);
  // A select costs half an instruction of the memory pipeline, and a shuffle a pass as well.
  plan.cost = words * (choices - 1) / 2 + (plan.shuffles ? 2 * words * choices : 0);
  return plan;
}

ConversionPlan cheapestConversion(const Layout &from, const Layout &to, int elementBytes) {
  if (from == to)
    return {Route::Registers, 0};
  constexpr int64_t barrierCost = 24;
  Layout shared = exchangeLayout(from, to, elementBytes);
  int64_t cost = barrierCost + sharedAccessCost(from, shared, elementBytes) +
                 sharedAccessCost(to, shared, elementBytes);
  // Both barriers stall every warp, and the buffer may cost a resident block: hence the margin.
  if (auto exchange = planWarpExchange(from, to, elementBytes);
      exchange && exchange->cost <= cost * 3 / 2)
    return {exchange->shuffles ? Route::Shuffles : Route::Registers, exchange->cost};
  return {Route::SharedMemory, cost};
}

} // namespace heddle
