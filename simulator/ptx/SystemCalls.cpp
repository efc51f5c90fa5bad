// The functions that the CUDA driver provides to a kernel.
#include "simulator/Printing.h"
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

/// One lane's view of a call. Every pointer is followed with the usual checks.
struct Caller {
  Warp &warp;
  unsigned lane;
  const Signature &site;

  uint64_t argument(size_t index) const {
    const Slot &slot = site.arguments[index];
    uint64_t value = 0;
    std::memcpy(&value, warp.slotBytes(*warp.frame(), slot, lane),
                std::min<size_t>(slot.bytes, sizeof value));
    return value;
  }

  void setResult(int32_t value) const {
    const Slot &slot = site.results[0];
    std::memcpy(warp.slotBytes(*warp.frame(), slot, lane), &value,
                std::min<size_t>(slot.bytes, sizeof value));
  }

  template <typename T>
  T read(uint64_t address) const {
    return readAs<T>(locateOne(warp, lane, address, {Access::Load, Space::Generic, sizeof(T)}));
  }

  std::string string(uint64_t address) const { return readString(warp, lane, address); }
};

/// vprintf's arguments lie in memory, each aligned to its size.
struct Arguments final : PrintArguments {
  explicit Arguments(const Caller &caller) : caller(caller), cursor(caller.argument(1)) {}

  uint64_t next(size_t bytes) override {
    ++count;
    cursor = alignUp(cursor, bytes) + bytes;
    return bytes == sizeof(uint64_t) ? caller.read<uint64_t>(cursor - bytes)
                                     : caller.read<uint32_t>(cursor - bytes);
  }
  std::string nextString() override { return caller.string(next(sizeof(uint64_t))); }

  const Caller &caller;
  uint64_t cursor;
  int32_t count = 0;
};

} // namespace

std::optional<Action> systemCall(std::string_view name, const Signature &site) {
  if (name == "__assertfail" && site.arguments.size() == 5)
    return [site](Warp &warp, LaneMask lanes) {
      Caller caller{warp, firstLane(lanes), site};
      warp.fault(caller.lane, concat("assertion failed: ", caller.string(caller.argument(0)),
                                     ", at ", caller.string(caller.argument(1)), ":",
                                     static_cast<uint32_t>(caller.argument(2)), " in ",
                                     caller.string(caller.argument(3))));
    };
  if (name == "vprintf" && site.arguments.size() == 2)
    return [site](Warp &warp, LaneMask lanes) {
      std::string text;
      for (unsigned lane : EachLane(lanes)) {
        Caller caller{warp, lane, site};
        Arguments arguments(caller);
        text += formatText(caller.string(caller.argument(0)), arguments);
        if (!site.results.empty())
          caller.setResult(arguments.count);
      }
      printText(text);
    };
  return std::nullopt;
}

} // namespace heddle::sim::ptx
