// The functions that the CUDA driver provides to a kernel.
#include "simulator/ptx/Instructions.h"

#include <algorithm>
#include <cstdio>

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

  std::string string(uint64_t address) const {
    if (address == 0)
      return "(null)";
    std::string text;
    while (char c = read<char>(address + text.size()))
      text += c;
    return text;
  }
};

class Formatter {
public:
  explicit Formatter(const Caller &caller) : caller(caller), cursor(caller.argument(1)) {}

  std::string format(std::string_view pattern) {
    for (size_t at = 0; at < pattern.size();) {
      size_t end = pattern.find_first_not_of("#0- +.123456789*hlzjt", at + 1);
      if (pattern[at] != '%' || end == std::string_view::npos) {
        text += pattern[at++];
      } else {
        convert(pattern.substr(at, end - at), pattern[end]);
        at = end + 1;
      }
    }
    return text;
  }

  int32_t argumentCount() const { return count; }

private:
  /// So that a wild width cannot exhaust the host's memory.
  static constexpr size_t maxFieldBytes = 4096;

  template <typename T>
  T next() {
    ++count;
    cursor = alignUp(cursor, sizeof(T)) + sizeof(T);
    return caller.read<T>(cursor - sizeof(T));
  }

  template <typename T>
  void print(const std::string &specification, T value) {
    std::array<char, maxFieldBytes> field{};
    if (std::snprintf(field.data(), field.size(), specification.c_str(), value) > 0)
      text += field.data();
  }

  /// The host's printf is only ever given a specification that was rebuilt here to fit its
  /// argument.
  void convert(std::string_view flags, char conversion) {
    auto isAmong = [=](std::string_view set) {
      return set.find(conversion) != std::string_view::npos;
    };
    bool wide = flags.find_first_of("lzjt") != std::string_view::npos;
    std::string specification;
    for (char c : flags) {
      if (c == '*')
        specification += std::to_string(next<int32_t>() % static_cast<int32_t>(maxFieldBytes));
      else if (c < 'a')
        specification += c;
    }
    auto halves = static_cast<unsigned>(std::min<ptrdiff_t>(std::ranges::count(flags, 'h'), 2));
    unsigned bits = wide ? 64 : 32 >> halves;
    if (isAmong("diouxX")) {
      uint64_t value = wide ? next<uint64_t>() : next<uint32_t>();
      value = isAmong("di") ? signExtend(value, bits) : value & lowBitsMask(bits);
      print(specification + "j" + conversion, uintmax_t{value});
    } else if (isAmong("fFeEgGaA")) {
      print(specification + conversion, next<double>());
    } else if (conversion == 'c') {
      print(specification + 'c', next<int32_t>());
    } else if (conversion == 's') {
      print(specification + 's', caller.string(next<uint64_t>()).c_str());
    } else if (conversion == 'p') {
      print(specification + 's', hex(next<uint64_t>()).c_str());
    } else {
      text += conversion == '%' ? "%" : std::string(flags) + conversion;
    }
  }

  const Caller &caller;
  uint64_t cursor;
  std::string text;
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
        Formatter formatter(caller);
        text += formatter.format(caller.string(caller.argument(0)));
        if (!site.results.empty())
          caller.setResult(formatter.argumentCount());
      }
      // As on a GPU, a kernel is not told if its output is lost.
      static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
      static_cast<void>(std::fflush(stdout));
    };
  return std::nullopt;
}

} // namespace heddle::sim::ptx
