#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/ir/Channel.h"
#include "compiler/tile/transforms/Rings.h"
#include "compiler/tile/transforms/RunAhead.h"

namespace heddle::tile {

namespace {

/// A load that runs an iteration early. Its tile waits in a buffer if it was bound for one, and
/// else in registers.
struct Early {
  LoadOp load;
  SharedStoreOp store;
  AllocOp buffer;
  /// Its number among the loop's carried values, if it has no buffer.
  unsigned carried = 0;
};

class Prefetcher {
public:
  explicit Prefetcher(scf::ForOp &loop) : b(loop.getLoc(), loop), loop(loop) {}

  bool run() {
    std::optional<Lookahead> lookahead = findLoads();
    if (!lookahead)
      return false;
    int copies = chipOf(loop).asyncCopies == AsyncCopies::Anywhere ? 0 : fitBuffers();
    loop.emitRemark() << loads.size()
                      << " of the loop's loads run an iteration ahead, through registers"
                      << (copies > 1 ? " and two buffers each" : "");
    Value zero = arith::ConstantIntOp::create(b, 0, 32),
          one = arith::ConstantIntOp::create(b, 1, 32);
    unsigned counter = loop.getNumResults();
    if (copies > 1)
      carry(loop, zero);
    for (Early &early : loads)
      if (!early.store)
        early.carried = carry(loop, early.load).getArgNumber() - 1;
    auto bufferOf = [&](Early &early, Value index) -> Value {
      return copies > 1 ? stageOf(b, early.buffer, index) : early.buffer;
    };

    RunAhead ahead(b, loop, *lookahead, /*distance=*/1);
    ahead.prime([&](IRMapping &mapping, Value exists) {
      SmallVector<Value> tiles = start(mapping, exists);
      // In an outer loop, other threads may still be reading the stages from its previous
      // iteration.
      if (copies > 1 && loopAround(loop))
        BarrierOp::create(b);
      for (auto [early, tile] : llvm::zip(loads, tiles))
        if (early.store)
          SharedStoreOp::create(b, tile, bufferOf(early, zero));
        else
          loop.getInitArgsMutable()[early.carried].set(tile);
    });

    b.setInsertionPointToStart(loop.getBody());
    SmallVector<Value> tiles;
    ahead.advance([&](IRMapping &mapping, Value exists) { tiles = start(mapping, exists); });
    holdInPlace();
    Value next;
    if (copies > 1) {
      BlockArgument current = loop.getRegionIterArg(counter);
      passOn(current, next = arith::XOrIOp::create(b, current, one));
      for (Early &early : loads)
        if (early.store)
          early.buffer.getResult().replaceUsesWithIf(bufferOf(early, current), [&](OpOperand &use) {
            return !isa<StageOp>(use.getOwner());
          });
      BarrierOp::create(b);
    }

    b.setInsertionPoint(loop.getBody()->getTerminator());
    holdInPlace();
    // The loads have had a whole iteration, so one wait serves for all.
    if (copies && loop.getOps<ProduceOp>().empty())
      AsyncWaitOp::create(b, ValueRange(), /*pending=*/0);
    for (auto [early, tile] : llvm::zip(loads, tiles)) {
      if (early.store) {
        SharedStoreOp::create(b, tile, bufferOf(early, next));
        early.store.erase();
      } else {
        early.load.replaceAllUsesWith(loop.getRegionIterArg(early.carried));
        passOn(loop.getRegionIterArg(early.carried), tile);
      }
      early.load.erase();
    }
    return true;
  }

private:
  std::optional<Lookahead> findLoads() {
    SmallVector<Value> addressing;
    for (Operation &op : *loop.getBody()) {
      if (isa<LoadOp>(op) && op.hasAttr(prefetchAttr))
        loads.push_back({cast<LoadOp>(op)});
      if (isa<ProduceOp>(op) || op.hasAttr(prefetchAttr))
        llvm::append_range(addressing, op.getOperands());
    }
    Lookahead all = findLookahead(loop, addressing).value_or(Lookahead());
    llvm::erase_if(loads, [&](const Early &early) {
      return llvm::is_contained(all.ops, early.load) || early.load->use_empty();
    });
    SmallVector<Value> operands;
    for (const Early &early : loads)
      llvm::append_range(operands, early.load->getOperands());
    return loads.empty() ? std::nullopt : findLookahead(loop, operands);
  }

  /// Takes the buffers out of the loop, and returns how many copies of each there is room for. A
  /// second saves a barrier in each iteration.
  int fitBuffers() {
    SmallVector<Early *> stored;
    for (Early &early : loads) {
      SharedStoreOp store = early.load->hasOneUse() ? stagingOf(early.load) : nullptr;
      if (!store || store->getBlock() != loop.getBody())
        continue;
      auto buffer = store.getBuffer().getDefiningOp<AllocOp>();
      early = {early.load, store, buffer};
      buffer->moveBefore(loop);
      stored.push_back(&early);
    }
    for (int copies = std::min(numStagesOf(loop) - 1, 2); copies && !stored.empty(); --copies) {
      for (Early *early : stored)
        setStages(early->buffer, copies);
      if (fitsShared(loop->getParentOfType<func::FuncOp>()))
        return copies;
    }
    for (Early *early : stored)
      early->buffer->moveBefore(std::exchange(early->store, nullptr));
    return 0;
  }

  SmallVector<Value> start(IRMapping &mapping, Value exists) {
    return llvm::map_to_vector(loads, [&](Early &early) -> Value {
      early.load->removeAttr(prefetchAttr);
      return onlyIf(cast<LoadOp>(b.clone(*early.load, mapping)), exists);
    });
  }

  /// Left alone, a scheduler saves registers by starting loads late and waiting for them early.
  void holdInPlace() {
    if (chipOf(loop).matrixUnits)
      PriorityOp::create(b, IntegerAttr());
  }

  ImplicitLocOpBuilder b;
  scf::ForOp &loop;
  SmallVector<Early> loads;
};

} // namespace

bool prefetchLoads(scf::ForOp &loop) { return Prefetcher(loop).run(); }

} // namespace heddle::tile
