// `cp.async`: each thread's own copies from global to shared memory.
#include "simulator/Traffic.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/MemoryBarrier.h"

namespace heddle::sim::ptx {
namespace {

struct Copy {
  Address to;
  Address from;
  uint32_t bytes = 0;
  /// At most one of these is present.
  Register sourceBytes;
  Register ignoresSource;

  void operator()(Warp &warp, LaneMask lanes) const {
    std::array<uint32_t, warpSize> sizes{};
    LaneMask whole = 0;
    LaneMask partial = 0;
    for (unsigned lane : EachLane(ignoresSource ? lanes & ~warp.test(ignoresSource) : lanes)) {
      uint32_t size = sizes[lane] = sourceBytes ? warp.values(sourceBytes)[lane] : bytes;
      if (size > bytes)
        warp.fault(lane, concat("a copy of ", bytes, " bytes cannot read ", size));
      (size == bytes ? whole : partial) |= size != 0 ? laneBit(lane) : 0;
    }
    Located destinations = locate(warp, lanes, to, {Access::Store, Space::Shared, bytes});
    Located sources;
    if (partial != 0) {
      // Only the bytes that are read have to be in bounds.
      sources.global = whole | partial;
      for (unsigned lane : EachLane(sources.global))
        sources.pointers[lane] = locateOne(warp, lane, from.of(warp, lane),
                                           {Access::Load, Space::Global, sizes[lane], bytes});
      countTraffic(warp, sources, bytes);
    } else if (whole != 0) {
      sources = locate(warp, whole, from, {Access::Load, Space::Global, bytes});
    }
    if (checks::Checker *checker = warp.checker())
      checker->startCopy(warp, destinations, sources, bytes, sizes);
    for (unsigned lane : EachLane(lanes))
      warp.asyncCopies().start(lane, destinations.pointers[lane],
                               sizes[lane] != 0 ? sources.pointers[lane] : nullptr, bytes,
                               sizes[lane]);
  }
};

void commitCopies(Warp &warp, LaneMask lanes) {
  warp.asyncCopies().commit(lanes);
  if (checks::Checker *checker = warp.checker())
    checker->order.commit(warp, checks::Queue::Copies, lanes);
}

void awaitCopies(Warp &warp, LaneMask lanes, uint64_t pendingGroups) {
  warp.asyncCopies().wait(lanes, pendingGroups);
  if (checks::Checker *checker = warp.checker())
    checker->order.wait(warp, checks::Queue::Copies, lanes, pendingGroups);
}

void decodeCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.expect("ca cg") == "cg";
  decoder.expect("shared shared::cta");
  decoder.expect("global");
  Space shared = Space::Shared;
  Space global = Space::Global;
  Copy copy{decoder.address(shared), decoder.address(global)};
  uint64_t bytes = decoder.immediate();
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    decoder.refuse(concat("it cannot copy ", bytes, " bytes"));
  copy.bytes = bytes;
  if (decoder.operandsLeft() != 0) {
    unsigned bits = decoder.peekRegisterBits();
    if (bits == 1)
      copy.ignoresSource = decoder.source(predicateType);
    else if (bits != 64 &&
             (bits != 0 || decoder.operandsLeft() > (decoder.has("L2::cache_hint") ? 1 : 0)))
      copy.sourceBytes = decoder.source(b32);
  }
  takeCacheHints(decoder);
  decoder.emit(copy);
}

/// An arrival that comes late is one that comes now, and a byte that the copies bring.
void decodeArrival(Decoder &decoder) {
  decoder.expect("arrive");
  bool counts = decoder.take("noinc");
  Space space = decoder.takeSpace();
  decoder.takeType("b64");
  Address address = decoder.address(space);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      MemoryBarrier barrier(warp, lane, address.of(warp, lane), space);
      barrier.expectBytes(1);
      barrier.arrive(counts ? 1 : 0, /*drops=*/false, /*releases=*/false);
      barrier.awaitCopy(1, warp.asyncCopies().landing(lane));
      if (checks::Checker *checker = warp.checker())
        checker->order.signalCopies(warp, lane, barrier.place());
    }
  });
}

void decodeAsyncCopy(Decoder &decoder) {
  decoder.expect("async");
  decoder.requireCapability(80);
  if (decoder.take("mbarrier")) {
    decodeArrival(decoder);
  } else if (decoder.take("bulk")) {
    decodeBulkCopy(decoder);
  } else if (decoder.take("commit_group")) {
    decoder.emit([](Warp &warp, LaneMask lanes) { commitCopies(warp, lanes); });
  } else if (decoder.take("wait_group")) {
    decoder.emit([pending = decoder.immediate()](Warp &warp, LaneMask lanes) {
      awaitCopies(warp, lanes, pending);
    });
  } else if (decoder.take("wait_all")) {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      commitCopies(warp, lanes);
      awaitCopies(warp, lanes, 0);
    });
  } else {
    decodeCopy(decoder);
  }
}

} // namespace

void addAsyncCopyInstructions(InstructionSet &set) { set["cp"] = decodeAsyncCopy; }

} // namespace heddle::sim::ptx
