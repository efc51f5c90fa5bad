// The command and the Python package have a caller to throw to, which the runtime has not.
#pragma once

#include "runtime/Elements.h"

#include <stdexcept>

namespace heddle::host {

using runtime::concat;
using runtime::Status;

/// `what()` is whole lines, as in a `Status`.
struct Failure : std::runtime_error {
  explicit Failure(const Status &status) : std::runtime_error(status.message), code(status.code) {}

  Status::Code code;
};

inline void check(const Status &status) {
  if (status.failed())
    throw Failure(status);
}

/// The location is "file:line:col", or empty. The text is joined as by `concat`.
[[noreturn]] void refuse(std::string_view location, const auto &...text) {
  throw Failure(runtime::refusal(location, text...));
}

[[noreturn]] void refuseUsage(const auto &...text) { throw Failure(runtime::misuse({}, text...)); }

/// Refuses a type that the host cannot pass.
inline const runtime::ElementType &elementOf(const runtime::Parameter &declared) {
  check(checkElementType(declared));
  return *runtime::findElementType(declared.type);
}

} // namespace heddle::host
