// `cp.async.bulk`: the copy engine, for runs of bytes and for boxes of tensors.
#include "simulator/Traffic.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/MemoryBarrier.h"
#include "simulator/ptx/TensorMap.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr uint32_t chunkBytes = sizeof(Chunk);
constexpr uint32_t boxAlignment = 128;

/// One copy, checked and ready. The box is the shared memory as it would be without a swizzle.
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
  uint32_t swizzleMask = 0;
  bool fillsWithNan = false;

  std::byte *chunkAt(uint32_t offset) const {
    return shared + (offset ^ ((sharedAddress + offset) >> 7 & swizzleMask) << 4);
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

  /// Returns the rest of the work.
  std::function<void()> start(bool stores) const {
    if (!stores)
      poison(shared, bytes);
    return [*this, stores, early = read(stores)] {
      std::vector<Chunk> box = read(stores);
      poisonChanges(early, box);
      if (stores)
        for (const Run &run : runs)
          std::memcpy(run.global, &std::as_bytes(std::span(box))[run.offset], run.bytes);
      else
        for (uint32_t i = 0; i < box.size(); ++i)
          writeAs(chunkAt(i * chunkBytes), box[i]);
    };
  }
};

struct BulkCopy {
  bool stores = false;
  Address shared;
  /// Of the bytes, or of the tensor map.
  Address global;
  /// For a run of bytes.
  Register size;
  std::vector<Register> coordinates;
  Address barrier;

  void operator()(Warp &warp, LaneMask lanes) const {
    for (unsigned lane : EachLane(lanes)) {
      Plan plan = size ? planBytes(warp, lane) : planBox(warp, lane);
      plan.sharedAddress = shared.of(warp, lane);
      plan.shared = locateOne(warp, lane, plan.sharedAddress,
                              {stores ? Access::Load : Access::Store, Space::Shared, plan.bytes,
                               size ? chunkBytes : boxAlignment});
      count(warp.counters(), plan);
      if (stores) {
        check(warp, lane, plan, nullptr);
        warp.asyncStores(lane).start(plan.start(stores));
      } else {
        MemoryBarrier signal(warp, lane, barrier, Space::Shared);
        check(warp, lane, plan, signal.place());
        signal.awaitCopy(plan.bytes, plan.start(stores));
      }
    }
  }

private:
  void check(const Warp &warp, unsigned lane, const Plan &plan, const std::byte *signal) const {
    checks::Checker *checker = warp.checker();
    if (!checker)
      return;
    std::vector<checks::Touch> runs;
    for (const Plan::Run &run : plan.runs)
      runs.push_back({laneBit(lane), run.global, run.bytes});
    checker->startBulkCopy(warp, {laneBit(lane), plan.shared, plan.bytes, /*shared=*/true}, runs,
                           signal);
    if (!stores)
      return;
    for (const Plan::Run &run : plan.runs)
      for (uint32_t done = 0; done < run.bytes; done += chunkBytes)
        checker->uninitialised.copyOut(warp,
                                       {laneBit(lane), plan.chunkAt(run.offset + done),
                                        std::min(chunkBytes, run.bytes - done)},
                                       run.global + done);
  }

  Access globalAccess(uint32_t bytes) const {
    return {stores ? Access::Store : Access::Load, Space::Global, bytes, chunkBytes};
  }

  static void count(Counters &counters, const Plan &plan) {
    counters.copyEngineBytes += plan.bytes;
    uintptr_t previous = 0;
    for (const Plan::Run &run : plan.runs) {
      uintptr_t first = reinterpret_cast<uintptr_t>(run.global) / sectorBytes;
      uintptr_t last = reinterpret_cast<uintptr_t>(run.global + run.bytes - 1) / sectorBytes;
      counters.globalSectors += last - first + (first == previous ? 0 : 1);
      previous = last;
    }
  }

  Plan planBytes(const Warp &warp, unsigned lane) const {
    uint32_t bytes = warp.values(size)[lane];
    if (bytes % chunkBytes != 0)
      warp.fault(lane, concat("a bulk copy of ", bytes, " bytes, which is not a multiple of 16"));
    if (bytes == 0)
      return {};
    return {{{0, bytes, locateOne(warp, lane, global.of(warp, lane), globalAccess(bytes))}}, bytes};
  }

  Plan planBox(const Warp &warp, unsigned lane) const {
    auto map = readAs<TensorMap>(
        locateOne(warp, lane, global.of(warp, lane),
                  {Access::Load, Space::Generic, TensorMap::bytes, TensorMap::alignment}));
    size_t rank = coordinates.size();
    if (std::string objection = map.findObjection(rank); !objection.empty())
      warp.fault(lane, "the tensor map " + objection);
    auto corner = [&](size_t i) -> int64_t {
      return fromStorage<int32_t>(warp.values(coordinates[i])[lane]);
    };
    uint32_t element = map.elementBytes();
    if (corner(0) * element % chunkBytes != 0)
      warp.fault(lane, "the box does not start at a multiple of 16 bytes");
    uint32_t rows = 1;
    for (size_t i = 1; i < rank; ++i)
      rows *= map.box[i];

    uint32_t rowBytes = map.box[0] * element;
    Plan plan{.bytes = rows * rowBytes,
              .swizzleMask = (1U << map.swizzle) - 1,
              .fillsWithNan = map.fillsWithNan != 0};
    int64_t left = std::max<int64_t>(corner(0), 0);
    int64_t right = std::min<int64_t>(corner(0) + map.box[0], map.extents[0]);
    for (uint32_t row = 0; row < rows && left < right; ++row) {
      uint64_t address = map.address + left * element;
      bool inside = true;
      for (size_t i = 1, rest = row; i < rank; rest /= map.box[i++]) {
        uint64_t coordinate = corner(i) + rest % map.box[i];
        inside &= coordinate < map.extents[i];
        address += coordinate * map.strides[i - 1];
      }
      auto bytes = static_cast<uint32_t>((right - left) * element);
      if (inside)
        plan.runs.push_back({static_cast<uint32_t>(row * rowBytes + (left - corner(0)) * element),
                             bytes, locateOne(warp, lane, address, globalAccess(bytes))});
    }
    return plan;
  }
};

/// `[address]`, or for a tensor `[map, {x, y}]`.
void takeGlobal(Decoder &decoder, unsigned rank, BulkCopy &copy) {
  Space space = rank == 0 ? Space::Global : Space::Generic;
  if (rank == 0) {
    copy.global = decoder.address(space);
    return;
  }
  const Operand &operand = decoder.next();
  if (operand.kind != Operand::Memory || operand.items.size() != 2 ||
      operand.items[1].items.size() != rank)
    decoder.refuse(concat("expected a tensor map and ", rank, " coordinates in brackets"));
  copy.global = decoder.addressOf(operand.items[0], space);
  copy.global.offset += windowOf(space);
  for (const Operand &coordinate : operand.items[1].items)
    copy.coordinates.push_back(decoder.source(coordinate, b32));
}

void decodeCopy(Decoder &decoder) {
  unsigned rank = decoder.take("tensor") ? decoder.expect("1d 2d 3d 4d 5d")[0] - '0' : 0;
  decoder.take("tile");
  BulkCopy copy{.stores = decoder.expect("global shared::cta shared::cluster") == "global"};
  decoder.expect(copy.stores ? "shared::cta" : "global");
  decoder.expect(copy.stores ? "bulk_group" : "mbarrier::complete_tx::bytes");
  Space shared = Space::Shared;
  if (copy.stores)
    takeGlobal(decoder, rank, copy);
  copy.shared = decoder.address(shared);
  if (!copy.stores)
    takeGlobal(decoder, rank, copy);
  if (rank == 0)
    copy.size = decoder.source(b32);
  if (!copy.stores)
    copy.barrier = decoder.address(shared);
  takeCacheHints(decoder);
  decoder.emit(std::move(copy));
}

} // namespace

void decodeBulkCopy(Decoder &decoder) {
  decoder.requireCapability(90);
  if (decoder.take("commit_group")) {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        warp.asyncStores(lane).commit();
      if (checks::Checker *checker = warp.checker())
        for (checks::Queue queue : {checks::Queue::BulkReads, checks::Queue::BulkWrites})
          checker->order.commit(warp, queue, lanes);
    });
  } else if (decoder.take("wait_group")) {
    // Reading and writing are one step here, so only the checker tells the two waits apart.
    decoder.emit([onlyReads = decoder.take("read"), pending = decoder.immediate()](Warp &warp,
                                                                                   LaneMask lanes) {
      for (unsigned lane : EachLane(lanes))
        warp.asyncStores(lane).wait(pending);
      if (checks::Checker *checker = warp.checker()) {
        checker->order.wait(warp, checks::Queue::BulkReads, lanes, pending);
        if (!onlyReads)
          checker->order.wait(warp, checks::Queue::BulkWrites, lanes, pending);
      }
    });
  } else {
    decodeCopy(decoder);
  }
}

} // namespace heddle::sim::ptx
