// `cp.async.bulk`: TMA, for runs of bytes and for boxes of tensors.
#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Mbarrier.h"
#include "simulator/ptx/SharedMatrix.h"
#include "simulator/ptx/TensorMap.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr uint32_t boxAlignment = 128;

/// One copy, checked and ready. The box is its data in order, without a swizzle or padding.
struct Plan {
  /// A piece of the box that is inside the tensor.
  struct Run {
    uint32_t offset;
    uint32_t bytes;
    std::byte *global;
  };
  std::vector<Run> runs;
  uint32_t bytes = 0;
  std::byte *shared = nullptr;
  uint32_t sharedAddress = 0;
  Swizzle swizzle;
  /// How many bytes of the box each chunk of shared memory holds.
  uint32_t usedBytes = chunkBytes;
  bool fillsWithNan = false;
  Type element = b32;

  uint32_t sharedBytes() const { return bytes / usedBytes * chunkBytes; }
  checks::Touch sharedTouch(unsigned lane) const {
    return {laneBit(lane), shared, sharedBytes(), /*shared=*/true};
  }
  std::vector<checks::Touch> globalTouches(unsigned lane) const {
    std::vector<checks::Touch> touches;
    for (const Run &run : runs)
      touches.push_back({laneBit(lane), run.global, run.bytes});
    return touches;
  }

  std::byte *chunkAt(uint32_t offset) const {
    return shared + static_cast<int32_t>(swizzle.apply(sharedAddress + offset) - sharedAddress);
  }

  std::vector<Chunk> read(bool fromShared) const {
    std::vector<Chunk> box(bytes / chunkBytes);
    if (fromShared) {
      for (uint32_t i = 0; i < box.size(); ++i)
        box[i] = readAs<Chunk>(chunkAt(i * chunkBytes));
      return box;
    }
    std::span<std::byte> flat = std::as_writable_bytes(std::span(box));
    std::ranges::fill(flat, std::byte(fillsWithNan ? 0xff : 0));
    for (const Run &run : runs)
      std::memcpy(&flat[run.offset], run.global, run.bytes);
    return box;
  }

  /// These two return the work that is held back until the wait.
  std::function<void()> startLoad() const {
    poison(shared, sharedBytes());
    return [*this, early = read(/*fromShared=*/false)] {
      std::vector<Chunk> box = read(/*fromShared=*/false);
      poisonChanges(early, box);
      std::span flat = std::as_bytes(std::span(box));
      for (uint32_t i = 0; i < bytes / usedBytes; ++i) {
        if (usedBytes == chunkBytes)
          writeAs(chunkAt(i * chunkBytes), box[i]);
        else
          std::memcpy(chunkAt(i * chunkBytes), &flat[size_t{i} * usedBytes], usedBytes);
      }
    };
  }
  std::function<void()> startStore(const std::string &reduction) const {
    return [*this, reduction, early = read(/*fromShared=*/true)] {
      std::vector<Chunk> box = read(/*fromShared=*/true);
      poisonChanges(early, box);
      for (const Run &run : runs) {
        std::span from = std::as_bytes(std::span(box)).subspan(run.offset, run.bytes);
        if (reduction.empty())
          std::ranges::copy(from, run.global);
        else
          reduceInto(reduction, element, run.global, from);
      }
    };
  }
};

struct TmaCopy {
  bool stores = false;
  Address shared;
  /// Of the bytes, or of the tensor map.
  Address global;
  /// For a run of bytes.
  Register size;
  std::vector<Register> coordinates;
  /// Whether each row has a coordinate of its own.
  bool gathers = false;
  /// For a load. The mask of a multicast has a bit for each block that gets the data.
  Address barrier;
  Space sharedSpace = Space::Shared;
  Register multicast;
  /// Whether the mbarrier may be in the other block of a pair.
  bool pairs = false;
  /// For a store that combines: "add" or the like, and without a tensor map the type.
  std::string reduction;
  Type element = b32;

  void operator()(Warp &warp, unsigned lane) const {
    Plan plan = size ? planBytes(warp, lane) : planBox(warp, lane);
    count(warp.counters(), plan);
    uint32_t address = shared.of(warp, lane);
    if (stores)
      store(warp, lane, plan, address);
    else if (!multicast)
      load(warp, lane, plan, address, barrier.of(warp, lane));
    else
      for (unsigned rank : EachLane(ranksOfMulticast(warp, lane, multicast)))
        load(warp, lane, plan, addressInBlock(address, rank),
             mbarrierOfCopy(barrier.of(warp, lane), rank, pairs));
  }

private:
  void place(const Warp &warp, unsigned lane, Plan &plan, uint32_t address) const {
    plan.sharedAddress = address;
    plan.shared = locateOne(warp, lane, address,
                            {stores ? Access::Load : Access::Store, sharedSpace, plan.sharedBytes(),
                             size ? chunkBytes : boxAlignment});
  }

  void load(Warp &warp, unsigned lane, Plan &plan, uint32_t to, uint32_t barrierAddress) const {
    place(warp, lane, plan, to);
    Mbarrier mbarrier(warp, lane, barrierAddress, pairs ? Space::Cluster : sharedSpace);
    if (barrierAddress != mbarrierOfCopy(barrierAddress, rankOf(to), pairs))
      warp.fault(lane, concat("the mbarrier of a TMA copy must be in the ",
                              pairs ? "pair" : "block", " that gets its data"));
    if (checks::Checker *checker = warp.checker())
      checker->startTmaLoad(warp, plan.sharedTouch(lane), plan.globalTouches(lane),
                            mbarrier.place());
    mbarrier.awaitCopy(plan.bytes, plan.startLoad());
  }

  void store(Warp &warp, unsigned lane, Plan &plan, uint32_t from) const {
    place(warp, lane, plan, from);
    if (!reduction.empty() && !reduceInto(reduction, plan.element, nullptr, {}))
      warp.fault(lane, concat("a TMA copy cannot apply .", reduction, " to .", plan.element.name));
    if (checks::Checker *checker = warp.checker()) {
      checker->startTmaStore(warp, plan.sharedTouch(lane), plan.globalTouches(lane),
                             /*reduces=*/!reduction.empty());
      for (const Plan::Run &run : plan.runs)
        for (uint32_t done = 0; done < run.bytes; done += chunkBytes)
          checker->uninitialised.copyOut(warp,
                                         {laneBit(lane), plan.chunkAt(run.offset + done),
                                          std::min(chunkBytes, run.bytes - done)},
                                         run.global + done);
    }
    warp.tmaStores[lane].start(plan.startStore(reduction));
  }

  Access globalAccess(uint32_t bytes) const {
    return {stores ? Access::Store : Access::Load, Space::Global, bytes, chunkBytes};
  }

  static void count(Counters &counters, const Plan &plan) {
    counters.tmaBytes += plan.bytes;
    uintptr_t previous = 0;
    uint64_t used = 0;
    for (const Plan::Run &run : plan.runs) {
      uintptr_t first = reinterpret_cast<uintptr_t>(run.global) / sectorBytes;
      uintptr_t last = reinterpret_cast<uintptr_t>(run.global + run.bytes - 1) / sectorBytes;
      counters.globalSectors += last - first + (first == previous ? 0 : 1);
      previous = last;
      used += run.bytes;
    }
    counters.usedSectors += sectorsFor(used);
  }

  Plan planBytes(const Warp &warp, unsigned lane) const {
    uint32_t bytes = warp.values(size)[lane];
    if (bytes % chunkBytes != 0)
      warp.fault(lane, concat("a TMA copy of ", bytes, " bytes, which is not a multiple of 16"));
    if (bytes == 0)
      return {.element = element};
    return {.runs = {{0, bytes, locateOne(warp, lane, global.of(warp, lane), globalAccess(bytes))}},
            .bytes = bytes,
            .element = element};
  }

  Plan planBox(const Warp &warp, unsigned lane) const {
    const std::byte *encoded = TensorMap::locate(warp, lane, global.of(warp, lane), Access::Load);
    if (warp.checker() && spaceOf(global.of(warp, lane)) == Space::Global) {
      warp.checker()->accessObject(warp, {laneBit(lane), encoded, TensorMap::bytes}, Access::Load);
      warp.checker()->tensorMaps.use(warp, lane, encoded);
    }
    size_t rank = gathers ? 2 : coordinates.size();
    TensorMap map = TensorMap::read(warp, lane, encoded, rank);
    auto corner = [&](size_t i) -> int64_t {
      return fromStorage<int32_t>(warp.values(coordinates[i])[lane]);
    };
    auto bytesOf = [bits = map.elementBits()](int64_t elements) { return elements * bits / 8; };
    if (corner(0) * map.elementBits() % (8 * chunkBytes) != 0)
      warp.fault(lane, "the box does not start at a multiple of 16 bytes");
    if (map.isPadded() && (stores || corner(0) % map.box[0] != 0))
      warp.fault(lane, "padded elements can only be loaded, and from a multiple of 128 of them");
    if (map.elementBits() < 8 && !reduction.empty())
      warp.fault(lane, "a TMA copy cannot combine elements of less than a byte");
    if (gathers && map.box[1] != 1)
      warp.fault(lane, "the tensor map of a gather or a scatter must have a box of one row");
    uint32_t rows = gathers ? TensorMap::gatheredRows : 1;
    for (size_t i = 1; i < rank; ++i)
      rows *= map.box[i];

    uint32_t rowBytes = map.rowBytes();
    Plan plan{.bytes = rows * rowBytes,
              .swizzle = {chunkBytes << map.swizzle, chunkBytes << map.swizzleAtomicity},
              .usedBytes = map.isPadded() ? static_cast<uint32_t>(bytesOf(chunkBytes)) : chunkBytes,
              .fillsWithNan = map.fillsWithNan != 0,
              .element = *map.element()};
    int64_t left = std::max<int64_t>(corner(0), 0);
    int64_t right = std::min<int64_t>(corner(0) + map.box[0], map.extents[0]);
    for (uint32_t row = 0; row < rows && left < right; ++row) {
      uint64_t address = map.address + bytesOf(left);
      bool inside = true;
      for (size_t i = 1, rest = row; i < rank; rest /= map.box[i++]) {
        uint64_t coordinate = gathers ? corner(1 + row) : corner(i) + rest % map.box[i];
        inside &= coordinate < map.extents[i];
        address += coordinate * map.strides[i - 1];
      }
      auto bytes = static_cast<uint32_t>(bytesOf(right - left));
      if (inside)
        plan.runs.push_back({row * rowBytes + static_cast<uint32_t>(bytesOf(left - corner(0))),
                             bytes, locateOne(warp, lane, address, globalAccess(bytes))});
    }
    if (plan.runs.empty() && map.address == 0)
      warp.fault(
          lane, "a box that is all out of bounds reads at its tensor map's address, which is null");
    return plan;
  }
};

/// `[map, {x, y}]`
void takeTensor(Decoder &decoder, unsigned rank, TmaCopy &copy) {
  unsigned count = copy.gathers ? 1 + TensorMap::gatheredRows : rank;
  Space space = Space::Generic;
  const Operand &operand = decoder.next();
  if (operand.kind != Operand::Memory || operand.items.size() != 2 ||
      operand.items[1].items.size() != count)
    decoder.refuse(concat("expected a tensor map and ", count, " coordinates in brackets"));
  copy.global = decoder.addressOf(operand.items[0], space);
  copy.global.offset += windowOf(space);
  for (const Operand &coordinate : operand.items[1].items)
    copy.coordinates.push_back(decoder.source(coordinate, b32));
}

void decodeCopy(Decoder &decoder) {
  unsigned rank = decoder.take("tensor") ? decoder.expect("1d 2d 3d 4d 5d")[0] - '0' : 0;
  decoder.take("tile");
  TmaCopy copy;
  // There is no cache to fill.
  bool prefetches = decoder.take("prefetch");
  std::string_view to = decoder.expect(prefetches ? "L2" : "global shared::cta shared::cluster");
  copy.stores = to == "global";
  copy.sharedSpace = to == "shared::cluster" ? Space::Cluster : Space::Shared;
  decoder.expect(copy.stores ? "shared::cta" : "global");
  copy.gathers = rank == 2 && !decoder.has("reduce") &&
                 decoder.take(copy.stores ? "tile::scatter4" : "tile::gather4");
  if (copy.gathers)
    decoder.requireCapability(100);
  if (rank != 0 && !copy.stores && !prefetches && decoder.has("cta_group::1 cta_group::2")) {
    decoder.requireChip(tcgen05Chips);
    copy.pairs = decoder.expect("cta_group::1 cta_group::2") == "cta_group::2";
  }
  if (!prefetches)
    decoder.expect(copy.stores ? "bulk_group" : "mbarrier::complete_tx::bytes");
  if (copy.stores && decoder.take("reduce")) {
    copy.reduction = decoder.expect("add min max and or xor inc dec");
    decoder.take("noftz");
    if (rank == 0)
      copy.element = decoder.takeType("f16 bf16 b32 u32 s32 b64 u64 s64 f32 f64");
  }
  bool loads = !copy.stores && !prefetches;
  if (loads)
    copy.shared = decoder.addressIn(Space::Shared);
  if (rank == 0)
    copy.global = decoder.addressIn(Space::Global);
  else
    takeTensor(decoder, rank, copy);
  if (copy.stores)
    copy.shared = decoder.addressIn(Space::Shared);
  if (rank == 0)
    copy.size = decoder.source(b32);
  if (loads)
    copy.barrier = decoder.addressIn(Space::Shared);
  if (copy.sharedSpace == Space::Cluster && decoder.take("multicast::cluster"))
    copy.multicast = decoder.source(bitsType(16));
  takeCacheHints(decoder);
  if (prefetches)
    return decoder.emitNothing();
  decoder.emitEachLane(std::move(copy));
}

} // namespace

void decodeTma(Decoder &decoder) {
  decoder.requireCapability(90);
  if (decoder.take("commit_group")) {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        warp.tmaStores[lane].commit();
      if (checks::Checker *checker = warp.checker())
        for (checks::Queue queue : {checks::Queue::TmaReads, checks::Queue::TmaWrites})
          checker->order.commit(warp, queue, lanes);
    });
  } else if (decoder.take("wait_group")) {
    // Reading and writing are one step here, so only the checker tells the two waits apart.
    decoder.emit([onlyReads = decoder.take("read"), pending = decoder.immediate()](Warp &warp,
                                                                                   LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        warp.tmaStores[lane].wait(pending);
      if (checks::Checker *checker = warp.checker()) {
        checker->order.wait(warp, checks::Queue::TmaReads, lanes, pending);
        if (!onlyReads)
          checker->order.wait(warp, checks::Queue::TmaWrites, lanes, pending);
      }
    });
  } else {
    decodeCopy(decoder);
  }
}

} // namespace heddle::sim::ptx
