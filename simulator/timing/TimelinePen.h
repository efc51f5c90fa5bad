// Draws spans of time into a timeline's bins, which grow as the run does.
#pragma once

#include "simulator/timing/Estimate.h"

namespace heddle::sim::timing {

class TimelinePen {
public:
  /// The first rows are those of the units.
  enum Row : uint8_t { TensorRow, LoadRow, FirstWarpgroupRow };

  explicit TimelinePen(unsigned warpgroups);

  /// In cycles. A unit's row has only `Executing`.
  void draw(unsigned row, Activity activity, double from, double to);
  Timeline finish(double end, double clockMhz) const;

private:
  std::vector<std::vector<Activities>> rows;
  double binCycles = 1;
};

} // namespace heddle::sim::timing
