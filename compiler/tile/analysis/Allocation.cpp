#include "compiler/tile/analysis/Allocation.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/TensorMemory.h"

namespace heddle::tile {

namespace {

using Buffer = Allocation::Buffer;

/// The longest period of a swizzle that hardware applies to addresses.
constexpr int64_t maxAlignment = 1024;

/// Reusing memory takes a barrier, so small buffers get their own, up to this much in all.
constexpr int64_t unsharedBytes = 2048;

/// TMA's boxes need this much, and an author may put one in any buffer but an mbarrier.
constexpr int64_t writtenAlignment = 128, mbarrierBytes = 8;

int64_t alignmentOf(AllocOp op) {
  int64_t stage = op.getType().getStageBytes();
  if (isInTensorMemory(op))
    return std::clamp<int64_t>(stage, 16, 128);
  if (!op->hasAttr(asWrittenAttr) || stage == mbarrierBytes)
    return std::clamp<int64_t>(llvm::bit_floor(uint64_t(stage)), 16, maxAlignment);
  return std::clamp<int64_t>(llvm::PowerOf2Ceil(op.getType().getBytes()), writtenAlignment,
                             maxAlignment);
}

/// The first wait after `start` that is sure to run and to end its work, or else the function.
Operation *endOfWork(Operation *start, Background kind) {
  Operation *function = start->getParentOfType<FunctionOpInterface>();
  for (; start != function && !isa<RoleOp>(start); start = start->getParentOp())
    for (Operation *next = start; next; next = next->getNextNode())
      if (Wait wait = writtenWaitOf(next); wait.ends == kind && wait.drains)
        return next;
  return function;
}

/// The same for an MMA or a copy to tensor memory. Nothing tells which commit a wait is for, so
/// this is the last wait for any before more such work starts, and outside the loops that reuse
/// `alloc`.
Operation *endOfTensorWork(Operation *start, AllocOp alloc, const DenseSet<Operation *> &waits) {
  if (Operation *outer = alloc->getBlock()->findAncestorOpInBlock(*start))
    start = outer;
  for (; !isa<FunctionOpInterface>(start); start = start->getParentOp()) {
    Operation *last = nullptr;
    for (Operation *next = start; next && !isa<RoleOp>(next); next = next->getNextNode()) {
      if (last && containsOp<TensorDotOp, TensorCopyOp>(next))
        break;
      if (anyOp(next, [&](Operation *op) { return waits.contains(op); }))
        last = next;
    }
    if (last)
      return last;
  }
  return start;
}

/// The waits of an author's on the mbarriers that MMAs commit to.
DenseSet<Operation *> findWaitsForCommits(Operation *function) {
  DenseSet<Operation *> mbarriers, waits;
  function->walk(
      [&](TensorCommitOp op) { mbarriers.insert_range(allocationsOf(op.getMbarrier())); });
  for (AwaitOp wait : collectOps<AwaitOp>(function))
    for (AllocOp alloc : allocationsOf(wait.getMbarrier()))
      if (mbarriers.contains(alloc) && alloc->hasAttr(asWrittenAttr))
        waits.insert(wait);
  return waits;
}

class Liveness {
public:
  Liveness(Operation *function, bool repeats, bool inTensorMemory = false) {
    // In post-order, a loop's number is the end of all that it holds.
    function->walk([&](Operation *op) { position.try_emplace(op, position.size()); });
    function->walk([&](AllocOp alloc) {
      BufferType type = alloc.getType();
      if (type.isInTensorMemory() == inTensorMemory && !alloc->getParentOfType<IssuerOp>())
        buffers[alloc] = {alloc, type.getBytes(), 0, position[alloc], position[alloc]};
    });
    DenseSet<Operation *> closed, waits = findWaitsForCommits(function);
    function->walk([&](InvalidateMbarrierOp close) {
      closed.insert_range(allocationsOf(close.getMbarrier()));
    });
    function->walk([&](Operation *op) {
      for (Value operand : op->getOperands())
        if (isa<BufferType>(operand.getType()))
          for (AllocOp alloc : allocationsOf(operand)) {
            keep(alloc, isa<RoleOp>(op) ? rejoinOf(op->getParentOfType<ForkOp>()) : op);
            // An mbarrier must be invalidated before its bytes hold anything else.
            if (isa<OpenChannelOp>(op) || (repeats && op->getParentOfType<ProducerOp>()) ||
                (isa<InitMbarrierOp>(op) && !closed.contains(alloc)))
              keep(alloc, function);
          }
      for (const BufferUse &use : bufferUsesOf(op))
        if (use.starts != Background::None && use.starts != Background::TmaLoad)
          for (AllocOp alloc : allocationsOf(use.buffer))
            if (alloc->hasAttr(asWrittenAttr))
              keep(alloc, use.starts == Background::TensorWork ? endOfTensorWork(op, alloc, waits)
                                                               : endOfWork(op, use.starts));
    });
    // A role runs beside the others, and beside all that follows its fork.
    for (Buffer &buffer : llvm::make_second_range(buffers))
      if (auto role = buffer.op->getParentOfType<RoleOp>()) {
        auto fork = role->getParentOfType<ForkOp>();
        buffer.role = role;
        buffer.forked = {firstIn(fork), position[rejoinOf(fork)]};
      }
  }

  SmallVector<Buffer> all() const { return llvm::to_vector(llvm::make_second_range(buffers)); }

private:
  int firstIn(Operation *op) {
    int first = position[op];
    op->walk([&](Operation *inner) { first = std::min(first, position[inner]); });
    return first;
  }

  /// Up to the end of the op in the allocation's block that holds `user`.
  void keep(AllocOp alloc, Operation *user) {
    if (!buffers.contains(alloc))
      return;
    Buffer &buffer = buffers[alloc];
    Operation *within = alloc->getBlock()->findAncestorOpInBlock(*user);
    buffer.last = std::max(buffer.last, position[within ? within : user]);
    bool escapes = within ? within == user && user->hasTrait<OpTrait::IsTerminator>()
                          : alloc->hasAttr(asWrittenAttr);
    if (!escapes)
      return;
    // It leaves its block, or its work does: so it may last into the next iteration of any loop.
    for (Operation *outer = alloc; !isa<FunctionOpInterface, RoleOp>(outer);
         outer = outer->getParentOp())
      if (isa<LoopLikeOpInterface>(outer)) {
        buffer.first = std::min(buffer.first, firstIn(outer));
        buffer.last = std::max(buffer.last, position[outer]);
      }
    for (Operation *outer = user; !outer->isAncestor(alloc); outer = outer->getParentOp())
      buffer.last = std::max(buffer.last, position[outer]);
  }

  llvm::MapVector<Operation *, Buffer> buffers;
  DenseMap<Operation *, int> position;
};

bool liveTogether(const Buffer &a, const Buffer &b) {
  auto range = [&](const Buffer &buffer) {
    return buffer.role && a.role != b.role ? buffer.forked : std::pair(buffer.first, buffer.last);
  };
  return range(a).first <= range(b).second && range(b).first <= range(a).second;
}

/// Largest first, each at the lowest offset where it overlaps no buffer that is live with it.
Allocation pack(SmallVector<Buffer> buffers, int64_t unsharedBudget) {
  llvm::stable_sort(buffers, [](const Buffer &a, const Buffer &b) { return a.bytes > b.bytes; });
  size_t firstUnshared = buffers.size();
  while (firstUnshared > 0 && (unsharedBudget -= buffers[firstUnshared - 1].bytes) >= 0)
    --firstUnshared;

  int64_t total = 0;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    int64_t alignment = alignmentOf(buffer.op);
    auto isInTheWay = [&](const Buffer &other) {
      return (index >= firstUnshared || liveTogether(buffer, other)) &&
             other.offset < buffer.offset + buffer.bytes &&
             buffer.offset < other.offset + other.bytes;
    };
    ArrayRef<Buffer> placed = ArrayRef(buffers).take_front(index);
    for (const Buffer *other; (other = llvm::find_if(placed, isInTheWay)) != placed.end();)
      buffer.offset = int64_t(llvm::alignTo(other->offset + other->bytes, alignment));
    total = std::max(total, buffer.offset + buffer.bytes);
  }
  return {std::move(buffers), total};
}

/// For the mbarriers that dots get once they move to tensor memory.
int64_t reservedBytes(Operation *function) {
  constexpr int64_t eachDot = 96, rest = 128;
  int64_t dots =
      chipOf(function).tensorColumns ? llvm::count_if(collectOps<DotOp>(function), isGroupDot) : 0;
  return dots ? dots * eachDot + rest : 0;
}

} // namespace

Allocation allocateShared(Operation *function, bool repeats) {
  SmallVector<Buffer> buffers = Liveness(function, repeats).all();
  int64_t reserved = reservedBytes(function);
  Allocation allocation = pack(buffers, unsharedBytes);
  if (allocation.totalBytes + reserved > chipOf(function).sharedBytes)
    allocation = pack(buffers, 0);
  allocation.totalBytes += reserved;
  return allocation;
}

Allocation allocateTensorMemory(Operation *function) {
  return pack(Liveness(function, /*repeats=*/false, /*inTensorMemory=*/true).all(), 0);
}

bool hasRoomForRings(Operation *function, ArrayRef<LoadOp> loads) {
  int64_t all = 0, added = 0, limit = chipOf(function).sharedBytes;
  for (LoadOp load : loads) {
    all += tileBytes(load);
    added += llvm::any_of(load->getUsers(), llvm::IsaPred<SharedStoreOp>) ? 0 : tileBytes(load);
  }
  if (all > limit || (!added && !loads.empty()))
    return all <= limit;
  SmallVector<Buffer> buffers = Liveness(function, /*repeats=*/false).all();
  for (Buffer &buffer : buffers)
    buffer.bytes = buffer.op.getType().getStageBytes();
  return pack(buffers, 0).totalBytes + added + reservedBytes(function) <= limit;
}

bool fitsShared(Operation *function, int64_t moreBytes) {
  return allocateShared(function).totalBytes + moreBytes <= chipOf(function).sharedBytes;
}

int64_t residentBlocks(Operation *function, int64_t moreBytes, bool repeats) {
  return blocksThatFit(chipOf(function), allocateShared(function, repeats).totalBytes + moreBytes);
}

int64_t blocksThatFit(const Chip &chip, int64_t sharedBytes) {
  return (chip.sharedBytes + chip.reservedSharedBytes) / (sharedBytes + chip.reservedSharedBytes);
}

} // namespace heddle::tile
