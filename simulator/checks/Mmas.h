// The rules for the registers of one warp's asynchronous products: a fence between a thread's use
// and the product, and a wait between the product and a thread's use.
#pragma once

#include "simulator/checks/RegisterNote.h"

#include <span>

namespace heddle::sim::checks {

class Mmas {
public:
  /// Before every instruction.
  void step(const Warp &warp, LaneMask lanes) const {
    if (fences != 0)
      noteUses(warp, lanes);
  }
  void fence() { ++fences; }
  void start(const Warp &warp, std::span<const Register> accumulators,
             std::span<const Register> factors) const;
  void commit() { ++committed; }
  void wait(uint64_t pendingGroups);

private:
  void noteUses(const Warp &warp, LaneMask lanes) const;
  bool isInFlight(const RegisterNote &note) const { return note.group > retired; }

  uint32_t fences = 0;
  uint32_t committed = 0;
  uint32_t retired = 0;
};

} // namespace heddle::sim::checks
