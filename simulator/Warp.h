// The register machine: one warp, executing each instruction for many lanes at once.
#pragma once

#include "simulator/Async.h"
#include "simulator/Grid.h"
#include "simulator/Paths.h"

#include <atomic>
#include <utility>

namespace heddle::sim {

namespace checks {
class Checker;
struct GridChecks;
} // namespace checks

/// A warp's arrival at one of its block's barriers.
struct Arrival {
  uint32_t barrier = 0;
  /// How many threads take part; 0 for all that have not exited.
  uint32_t threads = 0;
  bool waits = true;
  /// Lanes that vote yes.
  LaneMask votes = 0;
  /// Whether the lanes of the warp must all arrive by the same instruction.
  bool aligned = false;
  const Instruction *instruction = nullptr;
};

struct Tally {
  uint32_t yes = 0;
  uint32_t voters = 0;
};

class Warp {
public:
  Warp(Block &block, unsigned index);

  // For the block.

  /// Stands at the start of the kernel, with poisoned registers.
  void reset();
  bool canRun() const { return waiting.count(Path::State::Ready) != 0; }
  /// Runs until every lane has exited or waits, or a loop has had its turn.
  void run();
  /// Each warp has had a turn. Lanes give up waiting at a join after some such rounds.
  void notePassingRound();
  bool hasExited() const { return live == 0; }
  void leaveBarrier(Tally tally);
  bool abandonJoin();
  bool wakeSleepers(bool timedOut) { return waiting.wake(Path::State::Sleeping, timedOut); }
  /// A note for each group of lanes, on what it waits for.
  std::string describeWaits() const;
  const Instruction &waitingInstruction() const { return *waiting.all().front().stoppedAt; }

  // For instructions: state.

  Block &block;
  Cluster &cluster;
  const Grid &grid;
  /// Its number in its block, and among all the warps of its cluster.
  const unsigned index, id;
  const unsigned laneCount;

  /// Null unless the launch is checked.
  checks::Checker *checker() const { return blockChecker; }
  LaneMask allLanes() const { return lowLanes(laneCount); }
  LaneMask liveLanes() const { return live; }
  const Instruction &instruction() const { return *current; }
  const std::shared_ptr<Frame> &frame() const { return path.frame; }
  Counters &counters() const { return tallies.of(*current); }
  /// Its own part of `Counters::warpInstructions`.
  uint64_t instructionCount() const { return executed; }
  std::byte *localMemory(unsigned lane) const { return local.data() + size_t{lane} * localStride; }
  /// Makes the first `bytes` of local memory valid until the function returns.
  void extendFrame(uint64_t bytes);

  /// `T` is as wide as the register's storage: 32 or 64 bits.
  template <typename T = uint32_t>
  T *values(Register reg) const {
    return reinterpret_cast<T *>(registers + reg.offset);
  }
  uint64_t read(Register reg, bool wide, unsigned lane) const {
    return wide ? values<uint64_t>(reg)[lane] : values(reg)[lane];
  }
  void write(Register reg, bool wide, unsigned lane, uint64_t value) const {
    if (wide)
      values<uint64_t>(reg)[lane] = value;
    else
      values(reg)[lane] = static_cast<uint32_t>(value);
  }
  LaneMask test(Register predicate) const;
  /// Those of `lanes` that hold the same value in `reg` as the first of them.
  LaneMask agreeing(LaneMask lanes, Register reg, bool wide) const;
  std::byte *slotBytes(const Frame &frame, const Slot &slot, unsigned lane) const;

  AsyncCopies copies;
  AsyncQueue mmas;
  AsyncQueue tensorStores;
  /// By lane. What is left in them is done when the warp exits.
  std::map<unsigned, AsyncQueue> tmaStores;

  // For instructions: control.

  void branch(LaneMask lanes, uint32_t target);
  /// Goes on with `lanes` alone. The others execute the instruction afresh, and all join after it.
  void isolate(LaneMask lanes);
  void call(LaneMask lanes, const Function &callee, const Signature &site);
  /// Returns from the function; from the kernel, that is to exit.
  void leave();
  void exit(LaneMask lanes);
  /// Converges with the live lanes of `members`, wherever they are, and shares `offered` with them.
  /// Null if some have yet to come: the instruction must then do nothing, and runs again later.
  const Convergence *converge(LaneMask lanes, LaneMask members, Register offered = {},
                              bool wide = false);
  /// The same for an instruction that the whole warp must execute together.
  bool convergeAll(LaneMask lanes);
  void arrive(LaneMask lanes, const Arrival &arrival);
  /// The votes at the barrier that the warp passed last.
  Tally barrierTally() const { return tally; }
  /// Runs the instruction again after `Cluster::wakeSleepers`. A deadlock's report names `awaited`.
  void sleep(LaneMask lanes, std::string_view awaited);
  /// Whether the last sleep was ended because nothing else could run. Asking clears the flag.
  bool hasTimedOut() { return std::exchange(path.timedOut, false); }
  /// The instruction may be part of a wait for another thread, which therefore gets a turn soon.
  void notePoll() {
    std::atomic_thread_fence(std::memory_order_acquire);
    polled = true;
  }
  /// Lets the other warps run before its next instruction.
  void endTurn() { turnIsOver = redirected = true; }

  [[noreturn]] void fault(unsigned lane, std::string_view message) const;

private:
  template <bool Checked>
  void runPath();
  [[noreturn]] void reportDivergence(LaneMask lanes, const Instruction &instead) const;
  /// A negative step takes back an instruction that will run again.
  void count(int step);
  void settle();
  void enter(std::shared_ptr<Frame> frame);
  void copySlots(const Frame &from, const std::vector<Slot> &sources, const Frame &to,
                 const std::vector<Slot> &destinations) const;
  void split(LaneMask others, uint32_t othersPc, uint32_t joinPc);
  void stopAndRetry(Path::State state);
  void endIteration();

  Tallies &tallies;
  uint64_t executed = 0;
  checks::Checker *blockChecker = nullptr;
  LaneMask live = 0;

  Path path;
  PathSet waiting;
  std::byte *registers = nullptr;
  const Instruction *current = nullptr;
  /// The running path has changed in more than its program counter.
  bool redirected = false;
  uint64_t nextJoinId = 0;

  bool polled = false;
  bool turnIsOver = false;
  unsigned iterations = 0;
  unsigned roundsAtJoin = 0;

  std::shared_ptr<Frame> kernelFrame;
  Buffer local;
  uint32_t localStride = 0;
  Convergence lastConvergence;
  PerLane<uint64_t> offers = {};
  /// Held until all the live lanes are at the barrier.
  std::optional<Arrival> gathering;
  uint32_t lastBarrier = 0;
  Tally tally;
};

} // namespace heddle::sim
