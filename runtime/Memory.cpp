#include "runtime/Memory.h"

#include <algorithm>

namespace heddle::runtime {

Status Arena::allocate(uint64_t bytes, uint64_t &address) {
  uint64_t offset = 0;
  for (auto [begin, end] : parts) {
    if (bytes <= begin - offset)
      break;
    offset = (end + spacing - 1) & ~(spacing - 1);
  }
  if (offset > size || bytes > size - offset)
    return refusal({}, "the workspace has ", size, " bytes, and this call needs at least ",
                   offset + bytes);
  parts[offset] = offset + bytes;
  highest = std::max(highest, offset + bytes);
  address = start + offset;
  return {};
}

Status Arena::release(uint64_t address) {
  parts.erase(address - start);
  return {};
}

Status Allocations::allocate(uint64_t bytes, uint64_t &address) {
  address = 0;
  if (bytes == 0)
    return {};
  // Reserve first, so that nothing can throw between getting the memory and recording it.
  live.reserve(live.size() + 1);
  HEDDLE_PROPAGATE(allocator.allocate(bytes, address));
  live.push_back(address);
  return {};
}

Status Allocations::release(uint64_t address) {
  if (address == 0)
    return {};
  if (std::erase(live, address) == 0)
    return {Status::Internal, errorAt({}, "the launch plan releases memory that it does not hold")};
  return allocator.release(address);
}

Status Allocations::releaseAll() {
  Status first;
  for (; !live.empty(); live.pop_back())
    if (Status status = allocator.release(live.back()); !first.failed())
      first = std::move(status);
  return first;
}

} // namespace heddle::runtime
