// Asynchronous copies from global to shared memory, and the waits for them.
#include "compiler/thread/GlobalTile.h"
#include "compiler/thread/SharedTile.h"

namespace heddle::thread {

using namespace tile;

namespace {

MemoryHints hintsOf(AsyncCopyOp op) {
  return {op.getCaching(), op.getEviction(), false, isEnabled(op, Feature::CacheHints)};
}

BitList vectorOf(AsyncCopyOp op) {
  return splitBits(
      vectorBits(layoutOf(op.getTile()), op.getTile().getShape(), op.getRunOrDefault()));
}

void copyAnywhere(Lowering &l, AsyncCopyOp op) {
  const Layout &layout = layoutOf(op.getTile());
  GlobalTile global(l, op);
  SharedTile shared(l, op.getBuffer(), layout);
  Value enabled = l.b.both(l.scalar(op.getEnabled()), l.b.isFirstCopy(layout));
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Address to = shared.addressOf(elements[0]), from = global.addressOf(elements[0]);
    Value reads = op.getRunAttr() && op.getRunAttr().getRagged()
                      ? global.bytesInside(elements[0], int64_t(elements.size()))
                      : global.predicateOf(elements[0]);
    l.as<AsyncCopyEmitter>().startCopy(to, from, int(elements.size()) * elementBytes(op.getTile()),
                                       reads, enabled, hintsOf(op));
  });
}

/// For what the chip cannot copy by itself. The data lands before any wait asks for it.
void copyThroughRegisters(Lowering &l, AsyncCopyOp op) {
  l.b.when(l.scalar(op.getEnabled()), [&] {
    DenseMap<Bits, Value> loaded = GlobalTile(l, op).load(/*fill=*/nullptr, hintsOf(op));
    SharedTile(l, op.getBuffer(), layoutOf(op.getTile())).store([&](Bits e) { return loaded[e]; });
  });
}

/// What the swizzle adds to the lanes' part of an element.
Bits twistOf(const Layout &shared, Bits element, Bits laneField) {
  return combine(shared.bases(Layout::Offset), shared.offsetOf(element) & laneField);
}

/// How many instructions of `AsyncCopies::AfterPreviousLane` make the copy, or 0 if they cannot.
int countLaneCopies(AsyncCopyOp op) {
  const Chip &chip = chipOf(op);
  const Layout &layout = layoutOf(op.getTile()), &shared = layoutOf(op.getBuffer());
  BitList vector = vectorOf(op);
  int bytes = elementBytes(op.getTile()) << vector.size();
  if (chip.asyncCopies != AsyncCopies::AfterPreviousLane ||
      (bytes != chip.minAsyncCopyBytes && bytes != chip.maxAsyncCopyBytes) ||
      !fillsInLaneOrder(vector, layout, shared))
    return 0;
  return int(layout.numRegisters() >> vector.size());
}

/// The hardware fixes where each lane's vector lands. So to fill a swizzled buffer, lanes trade
/// their sources: each fetches what belongs in its place.
void copyInLaneOrder(Lowering &l, AsyncCopyOp op) {
  ThreadBuilder &b = l.b;
  const Layout &layout = layoutOf(op.getTile()), &shared = layoutOf(op.getBuffer());
  size_t vector = vectorOf(op).size(), laneBits = layout.bases(Layout::Lane).size();
  int bytes = elementBytes(op.getTile());
  Bits laneField = Bits(l.chip.warpSize - 1) << vector;
  BitList sources(shared.bases(Layout::Offset).slice(vector, laneBits)), places(laneBits);
  for (Bits warp : layout.bases(Layout::Warp)) {
    sources.push_back(warp ^ twistOf(shared, warp, laneField));
    places.push_back(shared.offsetOf(warp) & ~laneField);
  }
  Value own = b.apply(sources), warpPlace = b.apply(places, l.warpUniformThreadId());
  // A block access can compute the address of any element. Others must come from the lane that has
  // them.
  bool computes = op.getAddress().getDefiningOp<BlockOp>() && !op.getMask();
  std::map<Bits, GlobalTile> tiles;
  forEachVector(op, [&](ArrayRef<Bits> elements) {
    Bits twist = twistOf(shared, elements[0], laneField);
    Value source = b.flip(own, b.i32(twist));
    GlobalTile &global = tiles.try_emplace(twist, l, op, computes ? source : Value()).first->second;
    Address from = global.addressOf(elements[0]);
    Value predicate = global.predicateOf(elements[0]);
    if (!computes && (twist || sources != layout.threadBases())) {
      BitList lanes = llvm::map_to_vector<8>(splitBits(layout.all()),
                                             [&](Bits bit) { return laneHolding(layout, bit); });
      Value lane = b.apply(lanes, source),
            &varying = from.threadOffset ? from.threadOffset : from.pointer;
      varying = l.shuffle(Shuffle::Index, varying, lane);
      predicate = predicate ? l.shuffle(Shuffle::Index, predicate, lane) : predicate;
    }
    // A wait counts instructions, so one that is not enabled runs too, and writes zeros.
    Value &enabled = from.threadOffset ? from.warpPredicate : predicate;
    enabled = b.both(enabled, l.scalar(op.getEnabled()));

    Value place = b.flip(warpPlace, b.i32(shared.offsetOf(elements[0]) & ~laneField));
    Value padded = addPadding(b, shared, place, /*unit=*/1);
    l.as<LdsEmitter>().startLaneCopy({b.advance(l.scalar(op.getBuffer()), padded, bytes)}, from,
                                     bytes << vector, predicate, hintsOf(op));
  });
}

/// The fewest lane copies on any path back from `op`, over so many commit groups, to the commit
/// before them. The hardware's wait counts instructions, and too low a count only makes it longer.
int countBack(Operation *op, int groups, bool cameAround = false) {
  int count = 0;
  for (Operation *earlier = op->getPrevNode(); earlier; earlier = earlier->getPrevNode()) {
    if (auto copy = dyn_cast<AsyncCopyOp>(earlier))
      count += countLaneCopies(copy);
    if (!containsOp<AsyncCommitOp>(earlier))
      continue;
    if (earlier->getNumRegions() || groups-- == 0)
      return count;
    cameAround = false;
  }
  Operation *parent = op->getParentOp();
  if (!isa<scf::ForOp, scf::IfOp>(parent))
    return count;
  int before = countBack(parent, groups);
  if (isa<scf::ForOp>(parent) && !cameAround)
    before =
        std::min(before, countBack(op->getBlock()->getTerminator(), groups, /*cameAround=*/true));
  return count + before;
}

void lowerCopy(Lowering &l, AsyncCopyOp op) {
  if (l.chip.asyncCopies == AsyncCopies::Anywhere)
    copyAnywhere(l, op);
  else if (countLaneCopies(op))
    copyInLaneOrder(l, op);
  else
    copyThroughRegisters(l, op);
}

void lowerCommit(Lowering &l, AsyncCommitOp) {
  if (l.chip.asyncCopies == AsyncCopies::Anywhere)
    l.as<AsyncCopyEmitter>().commitCopies();
}

void lowerWait(Lowering &l, AsyncWaitOp op) {
  int pending = int(op.getPending());
  if (l.chip.asyncCopies == AsyncCopies::Anywhere)
    l.as<AsyncCopyEmitter>().waitForCopies(pending);
  else if (l.chip.asyncCopies == AsyncCopies::AfterPreviousLane)
    l.as<LdsEmitter>().waitForLaneCopies(pending ? countBack(op, pending) : 0);
}

} // namespace

bool lowerCopyOp(Lowering &l, Operation *op) {
  return l.dispatch(op, lowerCopy, lowerCommit, lowerWait);
}

} // namespace heddle::thread
