// How a refusal or a fault travels from where it is found to the device interface.
#pragma once

#include "runtime/Device.h"

#include <charconv>
#include <stdexcept>

namespace heddle::sim {

/// Never leaves the simulator: each entry point is `guarded`.
struct Error : std::runtime_error {
  Error(runtime::Status::Code code, const std::string &message)
      : std::runtime_error(message), code(code) {}
  runtime::Status::Code code;
};

struct Position {
  uint32_t line = 0;
  uint32_t column = 0;
};

using runtime::concat;

template <typename Work>
runtime::Status guarded(Work work) {
  using runtime::Status;
  try {
    work();
    return {};
  } catch (const Error &error) {
    return {error.code, error.what()};
  } catch (const std::bad_alloc &) {
    return {Status::Refused, "error: the simulator is out of memory\n"};
  } catch (const std::exception &error) {
    return {Status::Internal, concat("error: the simulator failed: ", error.what(), "\n")};
  }
}

inline std::string hex(uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

inline std::string_view withoutByteOrderMark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

/// One line of a report: `file:line:col: severity: message`.
inline std::string diagnostic(std::string_view file, Position position, std::string_view severity,
                              std::string_view message) {
  return concat(file, ":", position.line, ":", position.column, ": ", severity, ": ", message,
                "\n");
}

[[noreturn]] inline void refuseAt(std::string_view file, Position position,
                                  std::string_view message) {
  throw Error(runtime::Status::Refused, diagnostic(file, position, "error", message));
}

} // namespace heddle::sim
