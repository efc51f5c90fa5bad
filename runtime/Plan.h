// The plan interpreter.
#pragma once

#include "runtime/Bundle.h"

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
};

struct Call {
  std::span<const Argument> arguments;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  /// Zeros leave the choice to the function.
  std::array<uint32_t, 3> block = {0, 0, 0};
  /// Dynamic shared memory beyond what the function asks for itself.
  uint32_t sharedBytes = 0;
  void *stream = nullptr;
};

/// Checks that each step names only what exists, which `runPlan` takes for granted.
Status verifyPlan(const Function &function, size_t numImages);

/// `modules` holds the function's images, loaded.
Status runPlan(const Function &function, std::span<const std::unique_ptr<Module>> modules,
               const Call &call);

/// `file:line:col: error: text` and a line break. The location may be empty.
std::string errorAt(std::string_view location, std::string_view text);

} // namespace heddle::runtime
