// Draws spans of time into a timeline's bins, which grow as the run does.
#pragma once

#include "simulator/timing/Estimate.h"

#include <algorithm>

namespace heddle::sim::timing {

/// A timeline ends early rather than have bins so long that iterations blur.
constexpr size_t binCount = 1024;
constexpr double maxBinCycles = 256;

inline void mergePairs(std::vector<Activities> &bins) {
  for (size_t bin = 0; bin < binCount / 2; ++bin)
    for (unsigned activity = 0; activity < ActivityCount; ++activity)
      bins[bin][activity] = (bins[2 * bin][activity] + bins[2 * bin + 1][activity]) / 2;
  std::fill(bins.begin() + binCount / 2, bins.end(), Activities());
}

class TimelinePen {
public:
  /// The first rows are those of the units.
  enum Row : uint8_t { TensorRow, LoadRow, FirstWarpgroupRow };

  explicit TimelinePen(unsigned warpgroups)
      : rows(FirstWarpgroupRow + warpgroups, std::vector<Activities>(binCount)) {}

  /// In cycles. A unit's row has only `Executing`.
  void draw(unsigned row, Activity activity, double from, double to) {
    for (; to >= binCycles * binCount && binCycles < maxBinCycles; binCycles *= 2)
      std::ranges::for_each(rows, mergePairs);
    from /= binCycles;
    to = std::min<double>(to / binCycles, binCount);
    for (auto bin = static_cast<size_t>(from); double(bin) < to; ++bin)
      rows[row][bin][activity] += std::min(to, double(bin + 1)) - std::max(from, double(bin));
  }

  Timeline finish(double end, double clockMhz) const {
    size_t bins = std::min(binCount, static_cast<size_t>(end / binCycles) + 1);
    Timeline timeline{.binMicroseconds = binCycles / clockMhz};
    for (size_t bin = 0; bin < bins; ++bin) {
      timeline.tensorCores.push_back(rows[TensorRow][bin][Executing]);
      timeline.loads.push_back(rows[LoadRow][bin][Executing]);
    }
    for (const std::vector<Activities> &row : std::span(rows).subspan(FirstWarpgroupRow))
      timeline.warpgroups.emplace_back(row.data(), row.data() + bins);
    return timeline;
  }

private:
  std::vector<std::vector<Activities>> rows;
  double binCycles = 1;
};

} // namespace heddle::sim::timing
