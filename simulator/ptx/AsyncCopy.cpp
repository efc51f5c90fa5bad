// `cp.async`: each thread's own copies from global to shared memory.
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Mbarrier.h"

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
      countTraffic(warp, sources, {Access::Load, Space::Global, bytes});
    } else if (whole != 0) {
      sources = locate(warp, whole, from, {Access::Load, Space::Global, bytes});
    }
    warp.copies.start(warp, lanes, destinations, sources, bytes, sizes);
  }
};

void decodeCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.expect("ca cg") == "cg";
  decoder.expectAll({"shared shared::cta", "global"});
  Copy copy{decoder.addressIn(Space::Shared), decoder.addressIn(Space::Global)};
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

/// The arrival is due once the copies land. So it counts now, but awaits a byte that they bring.
void decodeArrival(Decoder &decoder) {
  decoder.expect("arrive");
  bool counts = decoder.take("noinc");
  Space space = decoder.takeSpace();
  decoder.takeType("b64");
  Address address = decoder.address(space);
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    Mbarrier mbarrier(warp, lane, address.of(warp, lane), space);
    mbarrier.expectBytes(1);
    mbarrier.arrive(counts ? 1 : 0, /*drops=*/false, /*releases=*/false);
    mbarrier.awaitCopy(1, warp.copies.landing(lane));
    if (checks::Checker *checker = warp.checker())
      checker->order.trackCopies(warp, lane, mbarrier.place());
  });
}

} // namespace

void decodeAsyncCopy(Decoder &decoder) {
  decoder.expect("async");
  decoder.requireCapability(80);
  if (decoder.take("mbarrier")) {
    decodeArrival(decoder);
  } else if (decoder.take("bulk")) {
    decodeTma(decoder);
  } else if (decoder.take("commit_group")) {
    decoder.emit([](Warp &warp, LaneMask lanes) { warp.copies.commit(warp, lanes); });
  } else if (decoder.take("wait_group")) {
    decoder.emit([pending = decoder.immediate()](Warp &warp, LaneMask lanes) {
      warp.copies.wait(warp, lanes, pending);
    });
  } else if (decoder.take("wait_all")) {
    decoder.emit([](Warp &warp, LaneMask lanes) {
      warp.copies.commit(warp, lanes);
      warp.copies.wait(warp, lanes, 0);
    });
  } else {
    decodeCopy(decoder);
  }
}

} // namespace heddle::sim::ptx
