#include "compiler/tile/analysis/Allocation.h"

#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

namespace {

using Buffer = Allocation::Buffer;

/// The longest period of a swizzle that hardware applies to addresses.
constexpr int64_t maxAlignment = 1024;

/// Reusing memory takes a barrier, so small buffers get their own, up to this much in all.
constexpr int64_t unsharedBytes = 2048;

SmallVector<Buffer> findLiveRanges(Operation *function, bool repeats) {
  // In post-order, a loop's number is the end of all that it holds.
  DenseMap<Operation *, int> position;
  function->walk([&](Operation *op) { position.try_emplace(op, position.size()); });
  SmallVector<Buffer> buffers;
  function->walk([&](AllocOp alloc) {
    int last = position[alloc];
    for (Operation *user : usersOfBuffer(alloc)) {
      last = std::max(last, position[alloc->getBlock()->findAncestorOpInBlock(*user)]);
      // Signals would have to be closed before their bytes held anything else.
      if (isa<OpenChannelOp>(user) || (repeats && isa<BulkLoadOp>(user)))
        last = position[function];
    }
    BufferType type = alloc.getType();
    buffers.push_back({alloc, type.getStageBytes() * type.getStages(), 0, position[alloc], last});
  });
  return buffers;
}

/// Largest first, each at the lowest offset where it meets no rival.
Allocation pack(SmallVector<Buffer> buffers, int64_t unsharedBudget) {
  llvm::stable_sort(buffers, [](const Buffer &a, const Buffer &b) { return a.bytes > b.bytes; });
  size_t firstUnshared = buffers.size();
  while (firstUnshared > 0 && (unsharedBudget -= buffers[firstUnshared - 1].bytes) >= 0)
    --firstUnshared;

  int64_t total = 0;
  for (auto [index, buffer] : llvm::enumerate(buffers)) {
    int64_t alignment = std::clamp<int64_t>(buffer.op.getType().getStageBytes(), 16, maxAlignment);
    auto isInTheWay = [&](const Buffer &other) {
      return (index >= firstUnshared ||
              (other.first <= buffer.last && buffer.first <= other.last)) &&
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

} // namespace

Allocation allocateShared(Operation *function, bool repeats) {
  SmallVector<Buffer> buffers = findLiveRanges(function, repeats);
  Allocation roomy = pack(buffers, unsharedBytes);
  return roomy.totalBytes <= chipOf(function).sharedBytes ? roomy : pack(buffers, 0);
}

int64_t blocksThatFit(const Chip &chip, int64_t sharedBytes) {
  return (chip.sharedBytes + chip.reservedSharedBytes) / (sharedBytes + chip.reservedSharedBytes);
}

} // namespace heddle::tile
