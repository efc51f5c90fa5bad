#include "simulator/Printing.h"

#include "simulator/Memory.h"

#include <algorithm>
#include <cstdio>

namespace heddle::sim {
namespace {

/// So that a wild width cannot exhaust the host's memory.
constexpr int32_t maxFieldBytes = 4096;

template <typename T>
std::string print(const std::string &specification, T value) {
  std::array<char, maxFieldBytes> field{};
  return std::snprintf(field.data(), field.size(), specification.c_str(), value) > 0 ? field.data()
                                                                                     : "";
}

/// The host's printf is only ever given a specification that was rebuilt here to fit its argument.
std::string convert(std::string_view flags, char conversion, PrintArguments &arguments) {
  auto isAmong = [=](std::string_view set) {
    return set.find(conversion) != std::string_view::npos;
  };
  auto nextInt = [&] { return static_cast<int32_t>(arguments.next(sizeof(int32_t))); };
  bool wide = flags.find_first_of("lzjt") != std::string_view::npos;
  std::string specification;
  for (char c : flags) {
    if (c == '*')
      specification += std::to_string(nextInt() % maxFieldBytes);
    else if (c < 'a')
      specification += c;
  }
  auto halves = static_cast<unsigned>(std::min<ptrdiff_t>(std::ranges::count(flags, 'h'), 2));
  unsigned bits = wide ? 64 : 32 >> halves;
  if (isAmong("diouxX")) {
    uint64_t value = arguments.next(wide ? sizeof(uint64_t) : sizeof(uint32_t));
    value <<= 64 - bits;
    value = isAmong("di") ? static_cast<int64_t>(value) >> (64 - bits) : value >> (64 - bits);
    return print(specification + "j" + conversion, uintmax_t{value});
  }
  if (isAmong("fFeEgGaA"))
    return print(specification + conversion, std::bit_cast<double>(arguments.next(sizeof(double))));
  if (conversion == 'c')
    return print(specification + 'c', nextInt());
  if (conversion == 's')
    return print(specification + 's', arguments.nextString().c_str());
  if (conversion == 'p')
    return print(specification + 's', hex(arguments.next(sizeof(uint64_t))).c_str());
  return conversion == '%' ? "%" : std::string(flags) + conversion;
}

} // namespace

std::string readString(Warp &warp, unsigned lane, uint64_t address) {
  if (address == 0)
    return "(null)";
  std::string text;
  while (char c = readAs<char>(
             locateOne(warp, lane, address + text.size(), {Access::Load, Space::Generic, 1})))
    text += c;
  return text;
}

std::string formatText(std::string_view pattern, PrintArguments &arguments) {
  std::string text;
  for (size_t at = 0; at < pattern.size();) {
    size_t end = pattern.find_first_not_of("#0- +.123456789*hlzjt", at + 1);
    if (pattern[at] != '%' || end == std::string_view::npos) {
      text += pattern[at++];
    } else {
      text += convert(pattern.substr(at, end - at), pattern[end], arguments);
      at = end + 1;
    }
  }
  return text;
}

void printText(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stdout));
  static_cast<void>(std::fflush(stdout));
}

} // namespace heddle::sim
