// Looking into a kernel on a device that cannot be looked into: its text is rewritten to leave a
// record in a buffer, and launched in place of the original. This works on code from any compiler,
// and on the very schedule that would otherwise run.
#pragma once

#include "runtime/Device.h"

#include <functional>
#include <vector>

namespace heddle::sim::probes {

struct Request {
  runtime::Device &device;
  const runtime::CodeImage &image;
  std::string_view kernel;
  const runtime::Launch &launch;
  /// Makes a binary of the text. Without it the device gets the text.
  std::function<std::string(const std::string &)> assemble;
};

struct Guards {
  /// Of each global access, against the launch's regions.
  bool checksBounds = true;
  /// For a loop that polls memory or an mbarrier, and for the whole launch. 0 for no limit.
  double waitSeconds = 10;
  double launchSeconds = 0;
};

/// Waits for a launch of PTX, and returns its first fault. A stray access is left out.
runtime::Status launchGuarded(const Request &request, const Guards &guards);

/// The time that warps spent between the comments `// heddle.begin LABEL` and `// heddle.end`.
struct Timeline {
  static constexpr uint32_t maxWarps = 512;
  static constexpr uint32_t maxMarksPerWarp = 4096;

  struct Span {
    std::string_view label;
    /// The block's number in the grid.
    uint32_t block;
    uint32_t warp;
    /// From the first mark of its block.
    int64_t start;
    int64_t length;
  };
  std::vector<Span> spans;
  /// Only the grid's first blocks are timed.
  uint32_t blocks = 0;
  /// How many of a warp's marks were kept in shared memory until it exited.
  uint32_t marksInShared = 0;
  bool isTruncated = false;
};

/// Waits for the launch. With `countsInstructions`, as the simulator's clock does, the probes' own
/// are taken out. Labels are views of the image's text.
runtime::Status launchTimed(const Request &request, bool countsInstructions, Timeline &timeline);

} // namespace heddle::sim::probes
