// How the checker words what it finds.
#pragma once

#include "simulator/Simulator.h"
#include "simulator/checks/Event.h"

#include <set>

namespace heddle::sim {
class Cluster;
} // namespace heddle::sim

namespace heddle::sim::checks {

/// One side of a finding: "shared store", and who made it.
struct Party {
  std::string what;
  const Instruction *instruction;
  uint64_t cluster;
  uint32_t warp;
  unsigned lane;
};

Party partyOf(const Event &event, unsigned lane, bool shared);
/// The instruction that the warp is executing.
Party partyOf(const Warp &warp, unsigned lane, std::string what);

/// "offset 64 of shared memory, which has 4096 bytes"
std::string describePlace(const Cluster &cluster, const std::byte *pointer, bool shared);

/// "column 32 of tensor memory, in lanes 16 to 31"
std::string describeTensorPlace(const Cluster &cluster, unsigned rank, unsigned band,
                                uint32_t column);

/// Reads "kind: `later` `relation` `earlier`", and then where each of them is.
struct Finding {
  std::string_view kind;
  Party later;
  std::string relation;
  Party earlier;
  std::string advice;
};

constexpr const char *commitAdvice =
    "its thread must commit it to an mbarrier, and this one must come after a wait for that";

[[noreturn]] void fail(const Cluster &cluster, const Finding &finding);

/// Those of one launch, with one for each name and line of source.
class Warnings {
public:
  explicit Warnings(std::vector<Warning> &list) : list(list) {}
  /// A finding is costly to word, so ask this first.
  bool isNew(std::string_view name, const Instruction &instruction);
  void add(std::string_view name, const Cluster &cluster, const Finding &finding);

private:
  std::vector<Warning> &list;
  std::set<std::tuple<std::string_view, uint32_t, uint32_t>> seen;
};

} // namespace heddle::sim::checks
