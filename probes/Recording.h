// The readings of the clock that one launch leaves, whatever language its kernel is in.
#pragma once

#include "probes/Probes.h"

namespace heddle::sim::probes {

constexpr std::string_view beginMark = "// heddle.begin ";
constexpr std::string_view endMark = "// heddle.end";

struct Mark {
  /// 0 for a slot that was never reached, 1 for an end, and else 2 more than a label's number.
  uint32_t tag;
  uint32_t clock;
};
constexpr uint32_t endTag = 1;
constexpr uint32_t firstLabelTag = 2;

struct Recording {
  /// Decides which blocks are timed, and gives each of their warps its slots.
  void makeRoom(const runtime::Launch &launch, unsigned laneCount);
  std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(marks)); }

  uint32_t blocks = 0, warps = 0, marksInShared = 0;
  std::vector<Mark> marks;
  std::vector<std::string_view> labels;
  int64_t instructionsPerMark = 0;
  /// Of the GPU's clock. It wraps.
  unsigned clockBits = 32;
};

/// These throw an Error.
void recordPtx(const Request &request, Recording &recording);
void recordLlvmIr(const Request &request, Recording &recording);

} // namespace heddle::sim::probes
