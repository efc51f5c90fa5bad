#include "compiler/tile/transforms/ChooseTransfers.h"

#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/analysis/Pressure.h"
#include "compiler/tile/transforms/Rings.h"

namespace heddle::tile {

namespace {

/// With room for this many warps, blocks hide each other's waits better than a producer would.
constexpr int crowdedWarps = 16;
/// A smaller tile is not worth TMA's instructions, unless a producer issues them.
constexpr int64_t minBytesWithoutProducer = 4096;
/// With less in an iteration, the mbarriers cost the consumers more than their own copies.
constexpr int64_t minBytesForSingleWarp = 8192;
/// The registers that a consumer spends on the next iteration's scales, before it asks the
/// producer.
constexpr int mostPrefetched = 8;
/// What a producer's thread may keep.
constexpr int fewestRegisters = 32, plainRegisters = 40, roomyRegisters = 56, mostRegisters = 88;

bool isInLoop(LoadOp load) { return bool(loopAround(load)); }

bool isAskedFor(Fill fill) { return fill.tma && fill.load->hasAttr(byTmaAttr); }

bool movesWholeVectors(AccessInterface access) {
  return access.getRunOrDefault().vector * elementBytes(access.getTile()) >=
         chipOf(access).vectorBytes;
}

bool isBesideStore(Fill fill) {
  auto loop = dyn_cast<scf::ForOp>(fill.load->getParentOp());
  return loop && isInnermost(loop) && !loop.getOps<StoreOp>().empty();
}

/// What a producer's thread holds of the addresses that it copies from.
int registersToCopy(LoadOp load) {
  if (load.getAddress().getDefiningOp<BlockOp>() && !load.getMask())
    return 4;
  int64_t vectors = layoutOf(load).numRegisters() >> vectorOf(load).size();
  return int(2 * vectors * numWarpsOf(load) / groupWarps);
}

} // namespace

bool mayTakeTma(func::FuncOp kernel) {
  auto gains = [](LoadOp op) { return op->hasAttr(byTmaAttr) || (isInLoop(op) && feedsDot(op)); };
  return chipOf(kernel).tma && isEnabled(kernel, Feature::Tma) && anyOp(kernel, gains);
}

Value padsWithNan(Operation *access) {
  auto load = dyn_cast<LoadOp>(access);
  auto splat = load && load.getFill() ? load.getFill().getDefiningOp<SplatOp>() : nullptr;
  auto select = splat ? splat.getScalar().getDefiningOp<arith::SelectOp>() : nullptr;
  APFloat fill(0.0);
  return select && isAllZeroBits(select.getFalseValue()) &&
                 matchPattern(select.getTrueValue(), m_ConstantFloat(&fill)) && fill.isNaN()
             ? select.getCondition()
             : Value();
}

Transfers::Transfers(func::FuncOp kernel, StringRef againstProducer)
    : host(kernel), kernel(kernel), againstProducer(againstProducer), alignment(kernel),
      order(kernel) {
  kernel.walk([&](LoadOp load) { consider(load); });
  // A load of another's indices has to stay in registers.
  Slice needed;
  for (Fill fill : fills)
    needed.add(fill.load);
  llvm::erase_if(fills, [&](Fill fill) { return needed.values.contains(fill.load); });

  auto isOperandInLoop = [](Fill fill) { return !fill.rides && isInLoop(fill.load); };
  if (llvm::any_of(fills, isOperandInLoop) && hasDots(kernel))
    chooseProducer();
  if (!producer)
    keepWhatNeedsNoProducer();
  if (llvm::none_of(fills, isOperandInLoop) && llvm::none_of(fills, isAskedFor))
    fills.clear();
  if (fills.empty() || !isEnabled(kernel, Feature::TmaStores))
    return;
  // A store that needs no change of layout is as quick from registers.
  kernel.walk([&](StoreOp store) {
    // In the loop that multiplies, the waits for its buffer would cost more than it saves.
    auto loop = loopAround(store);
    // Nor does it pay where other blocks hide the epilogue.
    bool isHidden = (loop && isInnermost(loop)) || (producer && producer->isSingleWarp);
    bool pays = !(isHidden && movesWholeVectors(store)) &&
                store.getValue().getDefiningOp<ConvertLayoutOp>();
    if ((pays || store->hasAttr(byTmaAttr)) && store.getTile().getRank() > 1)
      if (TmaAccess *tma = tryTma(store))
        stores.push_back(tma);
  });
}

SmallVector<TmaAccess *> Transfers::tmaAccesses() const {
  SmallVector<TmaAccess *> accesses;
  for (Fill fill : fills)
    if (fill.tma)
      accesses.push_back(fill.tma);
  llvm::append_range(accesses, stores);
  return accesses;
}

void Transfers::consider(LoadOp load) {
  auto loop = loopAround(load);
  bool isOperand =
      load.getType().getRank() > 1 &&
      (load->hasAttr(byTmaAttr) ||
       (feedsDot(load) && (stagingOf(load) || (loop && tileBytes(load) >= minRingBytes))));
  bool rides =
      !isOperand && loop && hasDots(loop) && load.getType().getNumElements() > 1 &&
      std::max<int>(registersToHold(load), readersLayoutOf(load).numRegisters()) > mostPrefetched;
  if ((!isOperand && !rides) || load.use_empty())
    return;
  if (!order.letsPass(load, firstNeedOf(load))) {
    load.emitRemark("this load misses TMA: ")
        << (load.getIsVolatile() ? "it is volatile"
                                 : "it may read what the program has written or waited for");
    return;
  }
  TmaAccess *tma = isOperand || tileBytes(load) >= minRingBytes ? tryTma(load) : nullptr;
  if (tma ||
      (loop && findCopyObstacle(load).empty() && isEnabled(kernel, Feature::GatheringProducers)))
    fills.push_back({load, tma, rides});
}

TmaAccess *Transfers::tryTma(AccessInterface access) {
  TmaAccess &tma = all.emplace_back(TmaAccess{Window(host, alignment, access)});
  StringRef obstacle = tma.window.obstacle;
  if (auto load = dyn_cast<LoadOp>(*access);
      obstacle.empty() && load && !requireZeroFill(load, tma.window.scalars))
    obstacle = "its fill is not zero";
  if (obstacle.empty() && (access.getTile().getElementType().isInteger(1) || !tma.chooseBuffer()))
    obstacle = "TMA cannot copy its shape, or the layout that its dot needs";
  if (obstacle.empty())
    return &tma;
  access->emitRemark("this ") << access->getName().stripDialect() << " misses TMA: " << obstacle;
  return nullptr;
}

/// A descriptor from the host chooses its fill by a parameter.
bool Transfers::requireZeroFill(LoadOp load, Scalars &scalars) {
  if (!load.getFill() || isAllZeroBits(load.getFill()) ||
      (load.getAddress().getDefiningOp<BlockOp>().getLimits().empty() && !load.getMask()))
    return true;
  Value pads = padsWithNan(load);
  if (!pads || !host.isUniform(pads))
    return false;
  scalars.failure = "this descriptor pads with NaN";
  scalars.requireMultiple(host.valueOf(pads), 2);
  return true;
}

StringRef Transfers::findProducerObstacle() const {
  if (!isEnabled(kernel, Feature::SpecializedWarps))
    return "that is disabled";
  if (numWarpsOf(kernel) != groupWarps && numWarpsOf(kernel) != 2 * groupWarps)
    return "that takes 4 or 8 warps";
  if (!againstProducer.empty())
    return againstProducer;
  if (hasCall(kernel))
    return "a print or an assertion is a call, which keeps registers from changing hands";
  return {};
}

/// Loops with like rings share them, so the hungriest loop stands for all.
int64_t Transfers::estimateSharedBytes() const {
  struct Bytes {
    int64_t rings = 0, staged = 0;
  };
  DenseMap<Operation *, Bytes> loops;
  for (Fill fill : fills) {
    Bytes &bytes = loops[loopAround(fill.load)];
    bytes.rings += tileBytes(fill.load) * stagesFor(fill.load);
    bytes.staged += stagingOf(fill.load) ? tileBytes(fill.load) : 0;
  }
  int64_t now = allocateShared(kernel).totalBytes, most = now;
  for (Bytes bytes : llvm::make_second_range(loops))
    most = std::max(most, bytes.rings + std::max<int64_t>(now - bytes.staged, 0));
  return most;
}

void Transfers::chooseProducer() {
  bool asked = false;
  kernel.walk([&](scf::ForOp loop) { asked |= bool(loop->removeAttr(specializeAttr)); });
  StringRef obstacle = findProducerObstacle();
  SmallVector<Fill> taken;
  DenseMap<Operation *, int> addresses;
  bool gathers = isEnabled(kernel, Feature::GatheringProducers);
  for (Fill fill : fills) {
    Slice slice;
    slice.add(fill.load);
    if (slice.canRunAhead(order) && (gathers || !slice.hasTiles()))
      taken.push_back(fill);
    else if (obstacle.empty() && !fill.rides && isInLoop(fill.load) && numStagesOf(fill.load) > 1)
      obstacle = "its loads' addresses or loops depend on the consumers' work";
    addresses[fill.load->getParentOp()] += fill.tma ? 0 : registersToCopy(fill.load);
  }
  if (!obstacle.empty()) {
    kernel.emitRemark("warps are not specialised: ") << obstacle;
    return;
  }

  int held = std::ranges::max(llvm::make_second_range(addresses));
  int needed = registersNeeded(kernel), widest = widestInstruction(kernel);
  const Chip &chip = chipOf(kernel);
  int64_t room = blocksThatFit(chip, estimateSharedBytes());
  bool isOneGroup = numWarpsOf(kernel) == groupWarps;
  Producer plan{room > 1 && isOneGroup ? 2 : 1, std::min(mostRegisters, plainRegisters + held)};
  bool hasIssuers = hasTensorDots(kernel);
  // Such a producer also tracks the programs that its block steals.
  if (hasIssuers && held && plan.blocks == 1)
    plan.registers = std::min(mostRegisters, plan.registers + 8);
  auto shares = [&] {
    return shareRegisters(kernel, plan.blocks, plan.registers, hasIssuers && held);
  };
  if (!held && needed > shares().consumer)
    plan.registers = fewestRegisters;
  // The coordinates of several loops need more registers, if the consumers can spare them.
  constexpr int margin = 64;
  if (!held && addresses.size() > 2 &&
      needed + margin <= shareRegisters(kernel, plan.blocks, roomyRegisters, false).consumer)
    plan.registers = roomyRegisters;
  // Accumulators in tensor memory leave more.
  for (int more = mostRegisters; hasIssuers && more > plan.registers; more -= 8)
    if (needed + (held ? margin : margin / 2) <=
        shareRegisters(kernel, plan.blocks, more, held).consumer)
      plan.registers = more;
  // A chip with TMA and no warpgroup MMA needs a producer for the same large tiles.
  constexpr int64_t groupRows = 64;
  bool hasGroups = chip.findMatrixInstruction(MatrixInput::F16, /*group=*/true);
  bool isAsynchronous = anyOp(kernel, [&](DotOp dot) {
    return hasGroups ? isGroupDot(dot)
                     : dot.getEngine() == Engine::Warp && DotSpace(dot).extent(DimM) >= groupRows;
  });
  // Two warpgroups gain more by overlapping several dots. And a kernel that loops over its own
  // tiles is launched with one block for each multiprocessor, which TMA then keeps busy.
  size_t dots = collectOps<DotOp>(kernel).size(),
         loops = llvm::count_if(collectOps<LoopLikeOpInterface>(kernel), hasDots);
  bool onlyGathers = llvm::none_of(taken, [](Fill fill) { return fill.tma; });
  bool isCrowded = (isOneGroup || (dots == 1 && (loops == 1 || onlyGathers))) &&
                   room * numWarpsOf(kernel) >= crowdedWarps &&
                   crowdedWarps * chip.warpSize * needed <= chip.registers;
  StringRef loss;
  // Without a producer, a load under a branch does not run ahead at all.
  auto isUnderBranch = [](Fill fill) {
    return !fill.rides && isInLoop(fill.load) && !isa<scf::ForOp>(fill.load->getParentOp());
  };
  bool needsProducer = asked || hasIssuers || llvm::any_of(taken, isUnderBranch);
  if (!needsProducer && !isAsynchronous)
    loss = "its dots are not asynchronous";
  else if (!needsProducer && (isCrowded || (plan.blocks > 1 && widest > shares().launched)))
    loss = "more of its blocks share a multiprocessor without them";
  else if (!needsProducer && llvm::any_of(taken, isBesideStore))
    loss = "each iteration stores a result, which keeps its warps in step anyway";
  else if (!asked && !hasIssuers && needed > shares().consumer)
    loss = "its tiles need the registers that a producer would take";
  if (!loss.empty()) {
    if (!isAsynchronous || !trySingleWarp(taken, room, needed))
      kernel.emitRemark("specialised warps would not pay: ") << loss;
    return;
  }
  if (needed > shares().consumer || widest > shares().launched)
    plan.blocks = 1;
  plan.isAsked = asked;
  producer = plan;
  fills = taken;
}

/// One warp is enough to issue TMA, and takes few registers from the blocks that the kernel would
/// have without it.
bool Transfers::trySingleWarp(ArrayRef<Fill> taken, int64_t room, int needed) {
  auto byTma =
      llvm::filter_to_vector(taken, [](Fill fill) { return fill.tma && isInLoop(fill.load); });
  int64_t bytes = 0;
  for (Fill fill : fills)
    if (!fill.rides && isInLoop(fill.load)) {
      if (llvm::none_of(byTma, [&](Fill other) { return other.load == fill.load; }))
        return false;
      bytes += tileBytes(fill.load);
    }
  const Chip &chip = chipOf(kernel);
  int threads = numWarpsOf(kernel) * chip.warpSize;
  int blocks = int(std::min<int64_t>(
      {room, chip.registers / threads / needed, crowdedWarps / numWarpsOf(kernel)}));
  if (bytes < minBytesForSingleWarp || blocks < 1 || registersBesideWarp(kernel, blocks) < needed)
    return false;
  producer = {.blocks = blocks, .registers = plainRegisters, .isSingleWarp = true};
  fills = byTma;
  return true;
}

/// The warps that multiply lose less time to their own wide copies than to placing windows.
void Transfers::keepWhatNeedsNoProducer() {
  DenseSet<Operation *> needsTma;
  for (Fill fill : fills)
    if (isAskedFor(fill) ||
        (fill.tma && tileBytes(fill.load) >= minBytesWithoutProducer &&
         (!movesWholeVectors(fill.load) || !findCopyObstacle(fill.load).empty())))
      needsTma.insert(fill.load->getParentOp());
  llvm::erase_if(fills, [&](Fill fill) {
    Operation *parent = fill.load->getParentOp();
    return !fill.tma || fill.rides ||
           (isInLoop(fill.load) && !(isa<scf::ForOp>(parent) && needsTma.contains(parent)));
  });
}

} // namespace heddle::tile
