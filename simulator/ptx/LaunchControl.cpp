// Cluster launch control: a cluster cancels one that has not started, and does its work.
#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"
#include "simulator/ptx/Mbarrier.h"

namespace heddle::sim::ptx {
namespace {

/// The real one is opaque, so this layout is the simulator's own.
struct Response {
  Extent firstBlock = {poisonWord, poisonWord, poisonWord};
  uint32_t isCancelled = 0;
};

void send(Warp &warp, unsigned lane, const Response &response, uint32_t address, uint32_t barrier) {
  std::byte *to = locateOne(warp, lane, address, {Access::Store, Space::Cluster, sizeof response});
  Mbarrier mbarrier(warp, lane, barrier, Space::Cluster);
  if (checks::Checker *checker = warp.checker()) {
    // Kernels rely on a response to show that the earlier ones were read before it was asked for.
    checker->order.arrive(warp, lane, mbarrier.place(), /*releases=*/true);
    checker->startTmaLoad(warp, {laneBit(lane), to, sizeof response, /*shared=*/true}, {},
                          mbarrier.place());
  }
  poison(to, sizeof response);
  mbarrier.awaitCopy(sizeof response, [=] { writeAs(to, response); });
}

void decodeCancel(Decoder &decoder) {
  decoder.expectAll({"async", "mbarrier::complete_tx::bytes"});
  decoder.takeType("b128");
  bool multicasts = decoder.take("multicast::cluster::all");
  if (multicasts)
    decoder.requireChip(blackwellChips);
  Space space = decoder.take("shared::cta") ? Space::Shared : Space::Generic, barrierSpace = space;
  Address to = decoder.address(space);
  Address barrier = decoder.address(barrierSpace);
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    Cluster &cluster = warp.cluster;
    if (warp.block.sawFailedCancel)
      warp.fault(lane, "the block tries to cancel a cluster after it has seen such a try fail");
    // The low half of a generic address is the shared one.
    auto own = [&](const Address &address, Space in) {
      uint64_t at = address.of(warp, lane);
      if ((in == Space::Generic && spaceOf(at) != Space::Shared) || rankOf(at) != warp.block.rank)
        warp.fault(lane, "the response and its mbarrier must be in the block's own shared memory");
      return static_cast<uint32_t>(at);
    };
    uint32_t place = own(to, space), mbarrier = own(barrier, barrierSpace);
    Response response;
    if (std::optional<uint64_t> taken = cluster.cancelAnother())
      response = {cluster.grid.placeOfBlock(*taken, 0), 1};
    for (unsigned rank : EachLane(multicasts ? lowLanes(cluster.size()) : laneBit(rankOf(place))))
      send(warp, lane, response, addressInBlock(place, rank), addressInBlock(mbarrier, rank));
  });
}

void decodeQuery(Decoder &decoder) {
  std::string_view what = decoder.expect(
      "is_canceled get_first_ctaid get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z");
  bool tests = what == "is_canceled", takesAll = what == "get_first_ctaid";
  if (takesAll)
    decoder.expect("v4");
  Type type = decoder.takeType(tests ? "pred" : "b32");
  std::vector<Register> results = decoder.destinations(type, takesAll ? 4 : 1);
  std::vector<Register> halves = decoder.sources(decoder.takeType("b128"), 1);
  size_t first = tests || takesAll ? 0 : what.back() - 'x';
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    auto response = std::bit_cast<Response>(
        std::array{warp.read(halves[0], true, lane), warp.read(halves[1], true, lane)});
    if (tests) {
      warp.values(results[0])[lane] = response.isCancelled == 1;
      warp.block.sawFailedCancel |= response.isCancelled == 0;
      return;
    }
    for (size_t i = 0; i < results.size(); ++i)
      warp.values(results[i])[lane] =
          first + i < response.firstBlock.size() ? response.firstBlock[first + i] : poisonWord;
  });
}

} // namespace

void decodeLaunchControl(Decoder &decoder) {
  decoder.requireCapability(100);
  decoder.expect("try_cancel query_cancel") == "try_cancel" ? decodeCancel(decoder)
                                                            : decodeQuery(decoder);
}

} // namespace heddle::sim::ptx
