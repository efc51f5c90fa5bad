// The functions that the CUDA driver provides to a kernel.
#include "simulator/Printing.h"
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

/// One lane's view of a call. Every pointer is followed with the usual checks.
struct Caller final : PrintArguments {
  Caller(Warp &warp, unsigned lane, const Signature &site) : warp(warp), lane(lane), site(site) {}

  uint64_t argument(size_t index) const {
    const Slot &slot = site.arguments[index];
    uint64_t value = 0;
    std::memcpy(&value, warp.slotBytes(*warp.frame(), slot, lane), std::min(slot.bytes, 8U));
    return value;
  }
  std::string string(size_t index) const { return readString(warp, lane, argument(index)); }

  /// vprintf's variable arguments lie in memory, each aligned to its size.
  uint64_t next(size_t bytes) override {
    ++count;
    cursor = alignUp(cursor, bytes) + bytes;
    const std::byte *at =
        locateOne(warp, lane, cursor - bytes, {Access::Load, Space::Generic, uint32_t(bytes)});
    return bytes == sizeof(uint64_t) ? readAs<uint64_t>(at) : readAs<uint32_t>(at);
  }
  std::string nextString() override { return readString(warp, lane, next(sizeof(uint64_t))); }

  Warp &warp;
  unsigned lane;
  const Signature &site;
  uint64_t cursor = argument(1);
  int32_t count = 0;
};

} // namespace

std::optional<Action> systemCall(std::string_view name, const Signature &site) {
  if (name == "__assertfail" && site.arguments.size() == 5)
    return [site](Warp &warp, LaneMask lanes) {
      Caller caller{warp, firstLane(lanes), site};
      warp.fault(caller.lane,
                 concat("assertion failed: ", caller.string(0), ", at ", caller.string(1), ":",
                        static_cast<uint32_t>(caller.argument(2)), " in ", caller.string(3)));
    };
  if (name == "vprintf" && site.arguments.size() == 2)
    return [site](Warp &warp, LaneMask lanes) {
      std::string text;
      for (unsigned lane : EachLane(lanes)) {
        Caller caller{warp, lane, site};
        text += formatText(caller.string(0), caller);
        if (!site.results.empty())
          std::memcpy(warp.slotBytes(*warp.frame(), site.results[0], lane), &caller.count,
                      std::min(site.results[0].bytes, 4U));
      }
      printText(text);
    };
  return std::nullopt;
}

} // namespace heddle::sim::ptx
