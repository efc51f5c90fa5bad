// An array in the host's memory, and its form as a .npy file.
#pragma once

#include "runtime/Elements.h"

namespace heddle::cli {

struct Array {
  /// NumPy's code for the elements' kind: 'b', 'i', 'u', 'f', 'c', or 'V' for a type that it lacks.
  char kind = 'f';
  uint32_t elementBytes = 4;
  std::vector<int64_t> shape;
  /// Little-endian, with the last dimension contiguous.
  std::vector<std::byte> data;
  /// Null if neither the file nor the parameter tells.
  const runtime::ElementType *element = nullptr;

  size_t size() const { return data.size() / elementBytes; }
  size_t numbers() const { return data.size() / numberBytes(); }
  /// A complex element is two numbers, and the two functions below count the numbers.
  uint32_t numberBytes() const { return kind == 'c' ? elementBytes / 2 : elementBytes; }
  uint64_t bitsAt(size_t index) const;
  void setBits(size_t index, uint64_t bits);
  /// As NumPy spells it: "<f4".
  std::string dtype() const;
};

/// The size of an array's data, unless that overflows.
std::optional<size_t> dataBytes(const std::vector<int64_t> &shape, uint32_t elementBytes);

/// Reads the bytes of the file at `path`. `location` is where a failure is reported.
Array fromNpy(std::string_view file, const std::string &path, std::string_view location);
std::string toNpy(const Array &array);

} // namespace heddle::cli
