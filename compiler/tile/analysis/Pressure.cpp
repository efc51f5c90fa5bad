#include "compiler/tile/analysis/Pressure.h"

namespace heddle::tile {

constexpr int allowance = 40;

int registersOf(Value value) {
  auto tile = dyn_cast<RankedTensorType>(value.getType());
  if (!tile || !tile.getEncoding())
    return 0;
  return int(llvm::divideCeil(layoutOf(tile).numRegisters() * elementBytes(tile), 4));
}

int registersNeeded(Operation *root) {
  int most = 0;
  root->walk([&](scf::ForOp loop) {
    int carried = 0, fresh = 0;
    for (Value value : loop.getResults())
      carried += registersOf(value);
    for (DotOp dot : loop.getOps<DotOp>())
      if (isAllZeroBits(dot.getC()))
        fresh = std::max(fresh, registersOf(dot));
    most = std::max(most, carried + fresh);
  });
  return most + allowance;
}

} // namespace heddle::tile
