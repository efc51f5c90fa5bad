#include "compiler/tile/transforms/Channels.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {

namespace {

/// A producer is worth little with fewer stages. A loop that does nothing but multiply gains by
/// more, since they hide more of the memory's latency.
constexpr int enoughStages = 3, mostStages = 8;
/// An epilogue needs about this much memory.
constexpr int64_t epilogueBytes = 16384;

Operation *ownerOf(Operation *op) {
  Operation *loop = loopAround(op);
  return loop ? loop : op->getParentOfType<func::FuncOp>();
}

bool isByThreads(Operation *user) {
  return isa<SharedLoadOp, GatherOp, DotOp>(user) && !isGroupDot(user);
}

/// A producer has fewer warps, and so could move longer vectors than the buffer keeps whole.
RunAttr runOfCopy(LoadOp load) {
  RunAttr run = load.getRunAttr();
  if (!run)
    return run;
  int64_t vector = int64_t(1) << vectorOf(load).size();
  return RunAttr::get(run.getContext(), run.getDim(), run.getLength(),
                      std::min(vector, run.getVector()), vector > run.getVector() ? vector : 0);
}

class ChannelMaker {
public:
  explicit ChannelMaker(func::FuncOp kernel) : kernel(kernel), top(builderAtTop(kernel)) {}

  /// Loads that are first needed together share a channel. `place` marks that need.
  void make(Operation *place, ArrayRef<Fill> fills) {
    SmallVector<Value> rings;
    Channel &channel = channelFor(fills, rings);
    ImplicitLocOpBuilder b(fills[0].load->getLoc(), place);
    auto windows = llvm::map_to_vector(fills, [&](Fill fill) {
      return fill.tma ? fill.tma->createWindow(b, fill.load.getType()) : Value();
    });
    Value filled = ReserveOp::create(b, channel.mbarriers);
    // TMA goes first, since it takes one instruction and then needs no thread.
    for (auto [fill, ring, window] : llvm::zip(fills, rings, windows))
      if (fill.tma) {
        LoadOp load = fill.load;
        fill.tma->explain();
        TmaLoadOp::create(b, load.getLoc(), stageOf(b, ring, filled), window, channel.mbarriers,
                          filled, Value(), load.getEviction());
      }
    for (auto [fill, ring] : llvm::zip(fills, rings))
      if (!fill.tma) {
        fill.load->emitRemark("the producer's threads copy this load");
        startCopyOf(b, fill.load, stageOf(b, ring, filled), runOfCopy(fill.load));
        channel.open.setTakesCopies(true);
      }
    CommitOp::create(b, channel.mbarriers, filled, Value());

    auto receive = ReceiveOp::create(b, channel.mbarriers);
    auto stages = llvm::map_to_vector(rings, [&](Value ring) { return stageOf(b, ring, receive); });
    for (auto [fill, stage] : llvm::zip(fills, stages))
      readFromStage(fill.load, stage, place);
    b.setInsertionPointAfter(lastHolding(place, usersOfBuffer(receive)));
    uses.emplace_back(receive, ReleaseOp::create(b, channel.mbarriers, receive, Value()));
  }

  BarrierOp finish(int blocks) {
    for (auto [receive, release] : uses)
      addFences(receive, release);
    for (int stages = 2; blocks && stages <= mostStages; ++stages)
      for (Channel &channel : channels)
        if (Operation *loop = channel.owners[0]->getParentOp();
            isInnermost(loop) && stagesOf(channel.mbarriers) == stages - 1 &&
            (stages <= enoughStages || collectOps<DotOp>(loop).size() == 1)) {
          resize(channel, stages);
          if (residentBlocks(kernel, stages > 2 ? epilogueBytes : 0) < blocks)
            resize(channel, stages - 1);
        }
    return BarrierOp::create(top);
  }

private:
  struct Channel {
    OpenChannelOp open;
    Value mbarriers;
    SmallVector<Value> rings;
    /// The types of the rings of dot operands. Fills that only ride along are left out.
    SmallVector<Type> operands;
    /// The loops' bodies that use it, or outside a loop the regions.
    SmallVector<Region *> owners;
  };

  static void resize(Channel &channel, int stages) {
    for (Value ring : llvm::concat<Value>(channel.rings, MutableArrayRef(channel.mbarriers)))
      setStages(ring, stages);
  }

  /// Threads reach shared memory through one proxy, and TMA and warpgroup MMAs through another.
  static void addFences(ReceiveOp receive, ReleaseOp release) {
    for (Operation *user : receive->getUsers()) {
      auto stage = dyn_cast<StageOp>(user);
      if (!stage)
        continue;
      SmallVector<Operation *> readers = usersOfBuffer(stage), all = usersOfBuffer(stage.getRing());
      if (llvm::any_of(readers, isGroupDot) && llvm::any_of(all, llvm::IsaPred<AsyncCopyOp>))
        receive.setFences(true);
      if (llvm::any_of(readers, isByThreads)) {
        release.setAfterLoads(true);
        release.setFences(release.getFences() || llvm::any_of(all, llvm::IsaPred<TmaLoadOp>));
      }
    }
  }

  /// Loops that follow one another take the same rings, so the second fills while the first drains.
  /// So do the arms of a branch.
  Channel &channelFor(ArrayRef<Fill> fills, SmallVectorImpl<Value> &rings) {
    Operation *loop = ownerOf(fills[0].load);
    Region *owner =
        isa<func::FuncOp>(loop) ? fills[0].load->getParentRegion() : &loop->getRegion(0);
    int stages = stagesFor(fills[0].load);
    auto types = llvm::map_to_vector(fills, [&](Fill fill) -> Type {
      return BufferType::get(fill.load.getType(),
                             fill.tma ? fill.tma->shared : chooseCopyBuffer(fill.load), stages);
    });
    SmallVector<Type> operands;
    for (auto [type, fill] : llvm::zip(types, fills))
      if (!fill.rides || fills[0].rides)
        operands.push_back(type);
    auto *channel = llvm::find_if(channels, [&](const Channel &other) {
      return other.operands == operands && llvm::none_of(other.owners, [&](Region *region) {
               return region->isAncestor(owner) || owner->isAncestor(region);
             });
    });
    if (channel == channels.end()) {
      channel = &channels.emplace_back();
      channel->operands = operands;
      channel->open = openChannel(top, stages);
      channel->mbarriers = channel->open.getChannel();
    }
    channel->owners.push_back(owner);
    for (auto [type, fill] : llvm::zip(types, fills)) {
      auto *ring = llvm::find_if(channel->rings, [&](Value each) {
        return each.getType() == type && !llvm::is_contained(rings, each);
      });
      if (ring == channel->rings.end())
        ring = &channel->rings.emplace_back(
            AllocOp::create(top, fill.load->getLoc(), cast<BufferType>(type)));
      rings.push_back(*ring);
    }
    return *channel;
  }

  func::FuncOp kernel;
  ImplicitLocOpBuilder top;
  SmallVector<Channel, 0> channels;
  SmallVector<std::pair<ReceiveOp, ReleaseOp>> uses;
};

/// Where a fill that rides along joins a channel: at the last of `needs` that is in time for its
/// `own` need, or else at the first in its block.
Operation *hostOf(Operation *own, ArrayRef<Operation *> needs) {
  Operation *best = nullptr;
  for (Operation *need : needs) {
    if (need->getBlock() != own->getBlock())
      continue;
    bool isInTime = !own->isBeforeInBlock(need);
    if (!best || (best->isBeforeInBlock(need) ? isInTime : own->isBeforeInBlock(best)))
      best = need;
  }
  return best ? best : own;
}

/// Moves what a load needs, and is free to move, above `place`. Returns whether that is all.
bool hoistOperands(Operation *op, Operation *place) {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != place->getBlock() || source->isBeforeInBlock(place))
      return true;
    if (source == place || !isMemoryEffectFree(source) || source->getNumRegions() ||
        !hoistOperands(source, place))
      return false;
    source->moveBefore(place);
    return true;
  });
}

/// Adds the places in a block at which a write may follow a load of the producer's. Returns whether
/// such a load is still open at the block's end.
bool findJoins(Block &block, const Slice &slice, bool isOpen,
               SmallVectorImpl<Operation *> &places) {
  for (Operation &op : block) {
    if (slice.ops.contains(&op) && !isa<LoadOp, LoopLikeOpInterface>(op)) {
      bool before = isOpen;
      for (Region &arm : op.getRegions())
        isOpen |= !arm.empty() && findJoins(arm.front(), slice, before, places);
      continue;
    }
    // A load and a write in one loop are known to be apart.
    if (containsOp<StoreOp, TmaStoreOp, AtomicOp>(&op) && std::exchange(isOpen, false))
      places.push_back(&op);
    isOpen |= anyOp(&op, [&](LoadOp load) { return slice.ops.contains(load); });
  }
  return isOpen;
}

} // namespace

SmallVector<Operation *> joinBeforeWrites(func::FuncOp kernel, const Slice &slice) {
  SmallVector<Operation *> places, steps;
  findJoins(kernel.front(), slice, /*isOpen=*/false, places);
  if (places.empty())
    return steps;
  ImplicitLocOpBuilder b = builderAtTop(kernel);
  OpenChannelOp open = openChannel(b, /*stages=*/1);
  open.setTakesCopies(llvm::any_of(slice.ops, llvm::IsaPred<AsyncCopyOp>));
  Value channel = open.getChannel();
  for (Operation *place : places) {
    b.setInsertionPoint(place);
    auto reserve = ReserveOp::create(b, channel);
    steps.append({reserve, CommitOp::create(b, channel, reserve, Value())});
    ReleaseOp::create(b, channel, ReceiveOp::create(b, channel), Value());
  }
  return steps;
}

Slice sliceOfFills(func::FuncOp kernel) {
  Slice slice;
  for (ReserveOp reserve : collectOps<ReserveOp>(kernel))
    for (Operation *op : fillOf(reserve))
      slice.add(op);
  return slice;
}

bool isInnermost(Operation *owner) {
  return isa<LoopLikeOpInterface>(owner) &&
         !anyOp(owner, [&](DotOp dot) { return ownerOf(dot) != owner; });
}

int stagesFor(LoadOp load) { return isInnermost(ownerOf(load)) ? numStagesOf(ownerOf(load)) : 1; }

BarrierOp makeChannels(func::FuncOp kernel, ArrayRef<Fill> fills, int blocks) {
  llvm::MapVector<Operation *, SmallVector<Fill>> groups;
  for (Fill fill : fills)
    if (!fill.rides)
      groups[firstNeedOf(fill.load)].push_back(fill);
  auto needs = llvm::to_vector(llvm::make_first_range(groups));
  for (Fill fill : fills)
    if (fill.rides) {
      Operation *own = firstNeedOf(fill.load), *need = hostOf(own, needs);
      bool joins = !own->isBeforeInBlock(need) && hoistOperands(fill.load, need);
      groups[joins ? need : own].push_back(fill);
    }

  // A need may be a conversion, which reading from a stage erases. So a dummy op keeps each place.
  OpBuilder b(kernel.getContext());
  auto places = llvm::map_to_vector(groups, [&](const auto &group) -> Operation * {
    b.setInsertionPoint(group.first);
    return AsyncFenceOp::create(b, kernel.getLoc());
  });
  ChannelMaker maker(kernel);
  for (auto [place, group] : llvm::zip(places, groups)) {
    maker.make(place, group.second);
    place->erase();
  }
  return maker.finish(blocks);
}

} // namespace heddle::tile
