// The lanes of a warp, in groups that run together, and the rules by which they reconverge.
//
// A branch that lanes take differently splits a path in two, and both remember a join: the branch's
// post-dominator. A path that gets there waits for every other path that holds that join, and they
// go on as one. Joins are only a preference. Where waiting would starve the warp, as when the
// holder of a lock waits for the lanes that spin on it, the waiting lanes go on alone.
#pragma once

#include "simulator/Program.h"
#include "simulator/checks/RegisterNote.h"

#include <algorithm>

namespace heddle::sim {

/// One activation of a function, for the lanes that made the call together.
struct Frame {
  const Function *function = nullptr;
  Buffer registers;
  /// Its part of each lane's local memory.
  uint32_t localBase = 0;
  uint32_t localEnd = 0;
  unsigned depth = 0;
  std::shared_ptr<Frame> caller;
  const Signature *callSite = nullptr;
  uint32_t returnPc = 0;
  /// Empty unless the launch is checked.
  checks::RegisterNotes notes;
};

/// The lanes that have converged at a collective instruction, and the operand of each.
struct Convergence {
  LaneMask lanes = 0;
  PerLane<uint64_t> values;
};

struct Path {
  enum class State : uint8_t {
    Ready,
    /// At the innermost of its joins.
    Joining,
    /// For the lanes in `awaited`, at a collective instruction.
    Converging,
    /// For the block.
    AtBarrier,
    /// For a change that `Cluster::wakeSleepers` announces.
    Sleeping,
  };
  struct Join {
    uint64_t id;
    const Frame *frame;
    uint32_t pc;
  };

  LaneMask lanes = 0;
  uint32_t pc = 0;
  State state = State::Ready;
  std::shared_ptr<Frame> frame;
  /// Innermost last.
  std::vector<Join> joins;
  LaneMask awaited = 0;
  /// The convergence that it waited for, until it executes the instruction again.
  std::shared_ptr<const Convergence> convergence;
  /// Its sleep was ended because nothing else could run.
  bool timedOut = false;
  /// For reports.
  const Instruction *stoppedAt = nullptr;
  std::string_view sleepsFor;
};

/// The paths of a warp that are not running.
class PathSet {
public:
  /// The path added last runs first, unless it has just had its turn.
  void add(Path path, bool hadItsTurn = false) {
    paths.insert(hadItsTurn ? paths.begin() : paths.end(), std::move(path));
  }
  bool takeReady(Path &path);
  void clear() { paths.clear(); }
  const std::vector<Path> &all() const { return paths; }
  size_t count(Path::State state) const { return std::ranges::count(paths, state, &Path::state); }

  /// Readies the paths whose join or convergence is complete. `offered` has each lane's operand.
  void settle(LaneMask liveLanes, const PerLane<uint64_t> &offered);
  /// Lets the lanes at one join go on without the rest. False if none wait at a join.
  bool abandonJoin();
  /// Readies every path in `state`. False if there is none.
  bool wake(Path::State state, bool timedOut = false);

private:
  bool completeJoin();
  bool completeConvergence(LaneMask liveLanes, const PerLane<uint64_t> &offered);
  void leaveJoin(uint64_t id);
  /// Readies the chosen paths, as one where they stand at the same instruction.
  void release(const std::function<bool(Path &)> &choose);

  std::vector<Path> paths;
};

} // namespace heddle::sim
