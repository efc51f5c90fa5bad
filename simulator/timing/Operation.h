// What the timing model knows of one PTX statement.
#pragma once

#include "simulator/ptx/Decoder.h"

#include <algorithm>

namespace heddle::sim::timing {

enum class Kind : uint8_t {
  Compute,
  Mma,
  /// `shfl` and the others that pass through the pipe of shared memory.
  Shuffle,
  /// Between registers and tensor memory.
  TensorLoad,
  TensorStore,
  Load,
  Store,
  Atomic,
  /// `cp.async`.
  Copy,
  Wgmma,
  /// `tcgen05.mma`, `.cp` or `.shift`.
  TensorWork,
  // No operation moves across those from here on.
  TmaLoad,
  TmaStore,
  Commit,
  Wait,
  Barrier,
  ClusterArrive,
  ClusterWait,
  MbarrierInit,
  MbarrierArrive,
  /// `cp.async.mbarrier.arrive`.
  MbarrierAfterCopies,
  MbarrierWait,
  TensorCommit,
  /// `clusterlaunchcontrol.try_cancel`.
  Cancel,
  Fence,
  TensorMap,
  /// A branch, a call or an exit.
  Control,
};

/// The kinds of asynchronous work that a warp commits and waits for in groups.
enum class Group : uint8_t { Copies, Wgmmas, TmaStores, TensorLoads, TensorStores };

using ptx::Place;

struct Operation {
  Kind kind = Kind::Compute;
  /// Views of the image's text.
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  /// The first and the last type among the modifiers.
  ptx::Type type = ptx::b32;
  ptx::Type sourceType = ptx::b32;

  /// Its instructions in the function, of which `main` does the work.
  uint32_t first = 0, main = 0, end = 0;
  uint32_t line = 0;

  /// With the guard and the bases of addresses.
  std::vector<Register> reads;
  std::vector<Register> writes;
  Register guard;
  /// The operands that are values, and those that are addresses.
  std::vector<Register> sources;
  std::vector<Place> places;

  /// For each lane of an access, and the lanes that give an address.
  uint32_t bytes = 0;
  LaneMask lanes = ~LaneMask{0};
  /// Of a `cp.async`: the predicate or the size that may keep a lane from reading.
  Register skipsSource, sourceBytes;
  /// Of TMA: the number of coordinates, or 0 for a run of bytes.
  unsigned rank = 0;
  /// Of a commit or a wait, and how many groups the wait leaves pending.
  Group group = Group::Copies;
  uint32_t pending = 0;
  /// Whether the wait needs no commit.
  bool awaitsAll = has("wait_all wait::ld wait::st");
  /// Of an MMA.
  uint32_t m = 0, n = 0, k = 0;
  unsigned operandBits = 0;
  /// Also if A is in tensor memory: either way it is not read from shared memory.
  bool hasAInRegisters = false;
  /// Of a `tcgen05.mma`.
  Register descriptor;
  bool pairs = has("cta_group::2");
  /// Whether a barrier does not wait, and whether other blocks can observe a fence.
  bool onlyArrives = has("arrive");
  bool ordersDevice = has("gl gpu sys");
  /// Of a call.
  bool prints = false;
  bool asserts = false;
  bool passesRegisters = false;

  /// Both take a string of words.
  bool is(std::string_view opcodes) const { return ptx::isAmong(opcode, opcodes); }
  bool has(std::string_view choices) const { return !ptx::findAmong(modifiers, choices).empty(); }
  bool isAny(std::initializer_list<Kind> kinds) const {
    return std::ranges::count(kinds, kind) != 0;
  }
  /// Whether it may see what another block writes while it runs.
  bool isStrong() const {
    return kind == Kind::Atomic || has("volatile relaxed acquire release cv");
  }
  bool isMma() const { return kind == Kind::Mma || kind == Kind::Wgmma; }
  /// Whether a tensor core gets it, and goes on with it in the background.
  bool isQueued() const { return kind == Kind::Wgmma || kind == Kind::TensorWork; }
  bool isParameter() const { return is("ld st") && has("param param::entry param::func"); }
};

Operation describe(const Function &function, uint32_t first, const ptx::Statement &statement,
                   ptx::Decoded decoded);

} // namespace heddle::sim::timing
