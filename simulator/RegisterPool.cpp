#include "simulator/RegisterPool.h"

#include "simulator/Block.h"

namespace heddle::sim {

void RegisterPool::reset(unsigned warpCount, uint32_t perThread) {
  shares.assign(warpCount, {perThread});
  spare = 0;
}

bool RegisterPool::resize(const Warp &warp, uint32_t perThread, bool grows) {
  Share &share = shares[warp.index];
  // Stock Triton asks again for what it has, without synchronising.
  if (perThread == share.perThread)
    return true;
  size_t done = share.requests.size();
  size_t first = warp.index - warp.index % warpsPerGroup;
  if (first + warpsPerGroup > shares.size())
    warp.fault(0, "setmaxnreg needs a whole warpgroup of four warps");
  for (const Share &other : std::span(shares).subspan(first, warpsPerGroup)) {
    if (other.requests.size() < done)
      warp.fault(0, "a warpgroup must synchronise between one setmaxnreg and the next");
    // Stock Triton gives each role of a warpgroup its own copy of the instruction.
    if (other.requests.size() > done && other.perThread != 0 && other.perThread != perThread)
      warp.fault(0, "the warps of a warpgroup must execute the same setmaxnreg");
  }
  if (share.perThread != 0) {
    if (grows ? perThread < share.perThread : perThread > share.perThread)
      warp.fault(0, concat("setmaxnreg cannot ", grows ? "raise " : "lower ", share.perThread,
                           " registers to ", perThread));
    if (perThread > share.perThread + spare)
      return false;
    spare += std::exchange(share.perThread, perThread) - perThread;
  }
  share.requests.push_back(&warp.instruction());
  return true;
}

void RegisterPool::finish(const Warp &warp) const {
  for (size_t index = 0; index < shares.size(); ++index) {
    const auto &mine = shares[index].requests;
    const auto &leaders = shares[index - index % warpsPerGroup].requests;
    if (mine.size() != leaders.size())
      warp.grid.program.fail((mine.size() > leaders.size() ? mine : leaders).back()->origin,
                             concat("only a part of warpgroup ", index / warpsPerGroup,
                                    " executes this setmaxnreg (", warp.block.describe(), ")"));
  }
}

} // namespace heddle::sim
