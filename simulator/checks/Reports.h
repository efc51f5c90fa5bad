// How the checker words what it finds.
#pragma once

#include "simulator/checks/Event.h"

#include <set>

namespace heddle::sim::checks {

/// One side of a finding: "shared store", and who made it.
struct Party {
  std::string what;
  const Instruction *instruction;
  uint64_t cluster;
  uint32_t warp;
  unsigned lane;
};

/// An event, and the lane that a report names for it.
struct Step {
  EventRef event;
  unsigned lane = 0;

  Party party(std::string what) const {
    return {std::move(what), event->instruction, event->cluster, event->warp, lane};
  }
};

Party partyOf(const Event &event, unsigned lane, bool shared);
/// For `instruction`, or else for the one that the warp is executing.
Party partyOf(const Warp &warp, unsigned lane, std::string what,
              const Instruction *instruction = nullptr);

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

/// The warnings of one launch, with at most one for each name and line of source.
class Warnings {
public:
  explicit Warnings(std::vector<Warning> &list) : list(list) {}
  /// A finding is costly to word, so `describe` is called only for a new one. This may run for each
  /// granule of an access, where a std::function would allocate.
  void add(std::string_view name, const Cluster &cluster, const Instruction &instruction,
           const auto &describe) {
    if (isNew(name, instruction))
      record(name, cluster, describe());
  }

private:
  bool isNew(std::string_view name, const Instruction &instruction);
  void record(std::string_view name, const Cluster &cluster, const Finding &finding);

  std::vector<Warning> &list;
  std::set<std::tuple<std::string_view, uint32_t, uint32_t>> seen;
};

} // namespace heddle::sim::checks
