// What a caller hands to a function, and gets back.
#pragma once

#include "runtime/Bundle.h"
#include "runtime/Memory.h"

#include <functional>

namespace heddle::runtime {

struct Argument {
  /// An array's address, an integer extended to 64 bits, or the bits of a float.
  uint64_t value = 0;
  /// The extents of an array whose parameter has a shape.
  std::span<const int64_t> shape;
  /// The allocation that an array lies in: all that the kernel may touch through it.
  uint64_t storageAddress = 0;
  uint64_t storageBytes = 0;
  /// The array is in the host's memory, and the device needs a copy. See `callWithCopies`.
  bool needsCopy = false;
  /// The array came from the device itself, so a GPU need not ask its driver where it is.
  bool reachable = false;
};

/// A dense row-major array. A caller that has memory for it sets `address` and `shape`.
struct Result {
  uint64_t address = 0;
  std::vector<int64_t> shape;
  uint64_t bytes = 0;
  /// The most that the caller has room to describe.
  size_t mostDimensions = SIZE_MAX;
  /// The memory came from the call's allocator, and is now the caller's to release.
  bool allocated = false;
  /// Asks `callWithCopies` to bring the elements into `onHost`, and leave nothing on the device.
  bool needsCopy = false;
  std::vector<std::byte> onHost;
};

struct Call {
  std::span<const Argument> arguments;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  /// Zeros leave the choice to the function.
  std::array<uint32_t, 3> block = {0, 0, 0};
  /// Dynamic shared memory beyond what the function asks for itself.
  uint32_t sharedBytes = 0;
  void *stream = nullptr;
  std::span<Result> results;
  /// For results and temporaries. Null stands for the device's own.
  Allocator *allocator = nullptr;
  /// For temporaries, in place of `allocator`.
  Allocator *workspace = nullptr;
  Observer *observer = nullptr;
  /// If set, is asked at each iteration of the plan's loops. A failure ends the call.
  std::function<Status()> poll;
  /// Takes the plan's `CallHost` steps.
  std::function<Status(uint32_t number, std::span<const uint64_t> addresses)> host;
  /// If set, collects the plan's notes. They last as long as the program.
  std::vector<const std::string *> *notes = nullptr;
  /// If set, is pointed at each step that launches a kernel, in turn.
  const step::LaunchKernel **launched = nullptr;
};

/// "a, b, c", for a message.
template <typename Name = std::identity>
std::string listNames(const auto &items, Name name = {}) {
  std::string text;
  for (const auto &item : items)
    text += concat(text.empty() ? "" : ", ", std::invoke(name, item));
  return text;
}

/// "3x?x4", or "()" for no dimensions.
std::string formatShape(std::span<const int64_t> shape);

/// Whether a shape is the declared one, in which -1 stands for any extent.
bool fitsShape(std::span<const int64_t> shape, const Parameter &declared);

/// Checks a call against the function's signature.
Status checkCall(const Function &function, const Call &call);

} // namespace heddle::runtime
