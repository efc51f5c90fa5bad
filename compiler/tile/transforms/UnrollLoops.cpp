#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/Dialect/SCF/Utils/Utils.h"

namespace heddle::tile {
#define GEN_PASS_DEF_UNROLLLOOPS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

/// In operations of one thread, once unrolled. More would cost compile time and registers.
constexpr int64_t maxWork = 512, maxIterations = 4, maxFactor = 256;

/// Unrolled, all of its loads can be in flight together.
bool isSmall(scf::ForOp loop, int64_t iterations) {
  int64_t threads = int64_t(numWarpsOf(loop)) * chipOf(loop).warpSize, work = 0;
  loop.getBody()->walk([&](Operation *op) {
    work += isa<DotOp, LoopLikeOpInterface>(op) ? maxWork : 1;
    if (op->getNumResults() && tileOf(op->getResult(0)))
      work += tileOf(op->getResult(0)).getNumElements() / threads;
  });
  return iterations > 1 && iterations <= maxIterations && iterations * work <= maxWork &&
         !loop->hasAttr(numStagesAttr);
}

struct UnrollLoops : impl::UnrollLoopsBase<UnrollLoops> {
  void runOnOperation() override {
    getOperation().walk([](scf::ForOp loop) {
      auto asked = dyn_cast_or_null<IntegerAttr>(loop->removeAttr(unrollAttr));
      std::optional<APInt> iterations = loop.getStaticTripCount();
      int64_t factor = asked ? std::min(asked.getInt(), maxFactor)
                             : int64_t(iterations ? iterations->getLimitedValue(maxFactor) : 1);
      if (factor < 2 || !isEnabled(loop, Feature::Unrolling) || loop.getUnsignedCmp() ||
          !(asked || isSmall(loop, factor)))
        return;
      if (llvm::any_of(loop.getOps<LoadOp>(), feedsDot)) {
        loop.emitRemark("this loop is not unrolled: its loads run ahead instead");
        return;
      }
      loop.emitRemark("unrolled ") << factor << " times";
      // Upstream's count of whole groups of iterations takes the loop to run.
      ImplicitLocOpBuilder b(loop.getLoc(), loop);
      loop.setUpperBound(
          b.createOrFold<arith::MaxSIOp>(loop.getUpperBound(), loop.getLowerBound()));
      (void)loopUnrollByFactor(loop, factor);
    });
  }
};

} // namespace
} // namespace heddle::tile
