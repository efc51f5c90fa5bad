// The registers that the warps of a block hand to one another. The simulator's own are unlimited,
// so this only keeps the books, and faults where a GPU would hang or be undefined.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim {

class RegisterPool {
public:
  /// `perThread` is what each thread starts with. With 0, a request has no effect, as on a GPU.
  void reset(unsigned warpCount, uint32_t perThread);
  /// False if the warp must wait for others to give registers back.
  bool resize(const Warp &warp, uint32_t perThread, bool grows);
  /// The warp is the block's last to exit.
  void finish(const Warp &warp) const;

private:
  struct Share {
    uint32_t perThread = 0;
    std::vector<const Instruction *> requests;
  };
  std::vector<Share> shares;
  uint32_t spare = 0;
};

} // namespace heddle::sim
