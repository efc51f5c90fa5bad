// What the checker knows of one register of a frame.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::checks {

struct RegisterNote {
  // For the rules of `wgmma`.

  /// The last MMA to use it, and that one's group in `Warp::mmas`.
  const Instruction *mma = nullptr;
  uint64_t group = 0;
  /// That MMA's count of accumulator registers; 0 if it only reads this one.
  uint32_t accumulators = 0;
  /// The last other instruction to use it, and the number of fences before that.
  const Instruction *user = nullptr;
  uint32_t readAfter = 0;
  uint32_t writtenAfter = 0;

  // For `Uninitialised`.

  /// The lanes whose value may come from memory that was never written, and those where it does.
  LaneMask suspect = 0;
  LaneMask certain = 0;
  uint16_t origin = 0;
};

class RegisterNotes {
public:
  void reset(const Function &function) { notes.assign(function.registerBytes / stride, {}); }
  RegisterNote &operator[](Register reg) { return notes[reg.offset / stride]; }

private:
  static constexpr uint32_t stride = laneChunk * sizeof(uint32_t);
  std::vector<RegisterNote> notes;
};

} // namespace heddle::sim::checks
