// The barrier of a cluster, and the addresses of its blocks' shared memory.
#include "simulator/Cluster.h"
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
  decoder.emitEachLane([=, rank = decoder.source(b32)](Warp &warp, unsigned lane) {
    uint64_t address = warp.read(from, type.isWide(), lane);
    uint32_t wanted = warp.values(rank)[lane];
    // Lanes often map a rank that does not exist, and then leave the address unused.
    uint32_t mapped = addressInBlock(address, std::min(wanted, warp.cluster.size()));
    warp.write(to, type.isWide(), lane, address >> 32 << 32 | mapped);
  });
}

void decodeRank(Decoder &decoder) {
  Type type = takeAddressType(decoder);
  decoder.emitOnStorage([]<typename T>(T address) { return rankOf(address); }, b32, type);
}

} // namespace

void decodeClusterBarrier(Decoder &decoder) {
  decoder.requireCapability(90);
  decoder.take("aligned");
  if (decoder.expect("arrive wait") == "wait") {
    decoder.take("acquire");
    decoder.emit([](Warp &warp, LaneMask lanes) {
      warp.cluster.wait(warp, lanes, "the cluster's barrier");
    });
  } else {
    bool releases = decoder.takeAny("release relaxed") != "relaxed";
    decoder.emit([=](Warp &warp, LaneMask lanes) { warp.cluster.arrive(warp, lanes, releases); });
  }
}

LaneMask ranksOfMulticast(const Warp &warp, unsigned lane, Register mask) {
  auto ranks = static_cast<uint16_t>(warp.values(mask)[lane]);
  if (ranks >> warp.cluster.size() != 0)
    warp.fault(lane, concat("the multicast mask ", hex(ranks), " exceeds a cluster of ",
                            warp.cluster.size(), " blocks"));
  return ranks;
}

void addClusterInstructions(InstructionSet &set) {
  set["mapa"] = decodeMapAddress;
  set["getctarank"] = decodeRank;
}

} // namespace heddle::sim::ptx
