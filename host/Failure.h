// The command and the Python package have a caller to throw to, which the runtime has not.
#pragma once

#include "runtime/Plan.h"

#include <stdexcept>

namespace heddle::host {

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

/// The location is "file:line:col", or empty.
[[noreturn]] inline void refuse(std::string_view location, std::string_view text,
                                Status::Code code = Status::Refused) {
  throw Failure({code, runtime::errorAt(location, text)});
}

} // namespace heddle::host
