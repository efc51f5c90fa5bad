// The barrier of a cluster, and the addresses of its blocks' shared memory.
#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

namespace heddle::sim::ptx {
namespace {

/// The low half of a generic address is the shared one, so both kinds are treated alike.
Type takeAddressType(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.take("shared::cluster");
  return decoder.takeType("u32 u64");
}

void decodeMapAddress(Decoder &decoder) {
  Type type = takeAddressType(decoder);
  Register to = decoder.destination(type);
  Register from = decoder.source(type);
  decoder.emit([=, wide = type.isWide(), rank = decoder.source(b32)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes)) {
      uint64_t address = warp.read(from, wide, lane);
      uint32_t wanted = warp.values(rank)[lane];
      // Lanes often map a rank that does not exist, and then leave the address unused.
      uint32_t mapped = addressInBlock(address, std::min(wanted, warp.cluster().size()));
      warp.write(to, wide, lane, address >> 32 << 32 | mapped);
    }
  });
}

void decodeRank(Decoder &decoder) {
  Type type = takeAddressType(decoder);
  Register to = decoder.destination(b32);
  decoder.emit([=, wide = type.isWide(), from = decoder.source(type)](Warp &warp, LaneMask lanes) {
    for (unsigned lane : EachLane(lanes))
      warp.values(to)[lane] = rankOf(warp.read(from, wide, lane));
  });
}

} // namespace

void decodeClusterBarrier(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.take("aligned");
  if (decoder.expect("arrive wait") == "wait") {
    decoder.take("acquire");
    decoder.emit([](Warp &warp, LaneMask lanes) {
      if (!warp.cluster().hasPassed(warp))
        warp.sleep(lanes, "the cluster's barrier");
      else if (checks::Checker *checker = warp.checker())
        checker->order.passClusterBarrier(warp);
    });
    return;
  }
  decoder.emit(
      [releases = decoder.takeAny("release relaxed") != "relaxed"](Warp &warp, LaneMask lanes) {
        // Lanes that came by different paths each run this, and one path arrives for all.
        const Meeting *meeting = warp.meet(lanes, warp.allLanes());
        if (!meeting || !hasLane(lanes, firstLane(meeting->lanes)))
          return;
        if (checks::Checker *checker = warp.checker())
          checker->order.arriveAtCluster(warp, releases);
        warp.cluster().arrive(warp);
      });
}

LaneMask ranksOfMulticast(const Warp &warp, unsigned lane, Register mask) {
  auto ranks = static_cast<uint16_t>(warp.values(mask)[lane]);
  if (ranks >> warp.cluster().size() != 0)
    warp.fault(lane, concat("the multicast mask ", hex(ranks), " exceeds a cluster of ",
                            warp.cluster().size(), " blocks"));
  return ranks;
}

void addClusterInstructions(InstructionSet &set) {
  set["mapa"] = decodeMapAddress;
  set["getctarank"] = decodeRank;
}

} // namespace heddle::sim::ptx
