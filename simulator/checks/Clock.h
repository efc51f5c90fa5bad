// Happens-before, in two parts.
//
// Within a cluster it is a vector clock. Its agents are the warps, whose time advances whenever
// they synchronise, the mbarriers, whose time is their count of phases, and for each thread that
// gives work to the tensor core, the count of that work.
//
// Order that passes through atomics may come from any cluster. Vectors over the whole grid would
// make each atomic cost as much as the grid is large, so that order is kept as a graph, the
// `History`, which is searched only when two accesses would otherwise race.
#pragma once

#include "simulator/checks/Event.h"

#include <queue>
#include <unordered_map>

namespace heddle::sim::checks {

/// The latest time of each agent of one cluster.
class Times {
public:
  bool covers(const Event &event) const { return at(event.agent) >= event.time; }
  uint32_t at(uint32_t agent) const { return agent < times.size() ? times[agent] : 0; }
  void raise(uint32_t agent, uint32_t time);
  void join(const Times &other);

private:
  std::vector<uint32_t> times;
};

class History {
public:
  /// Stands for all the releases that can be reached from it; 0 for none.
  using Node = uint32_t;

  uint32_t size() const { return nodes.size(); }
  Node release(uint64_t cluster, Times times, Node earlier);
  Node join(Node a, Node b);
  bool covers(Node node, const Event &event);

private:
  struct Links {
    Node left = 0;
    Node right = 0;
    /// An index into `releases`, plus one; 0 for a join.
    uint32_t release = 0;
  };
  /// Questions come in runs about one node, so a search goes on from where the last one stopped.
  struct Search {
    Node start = 0;
    std::priority_queue<Node> frontier;
    std::unordered_map<uint64_t, Times> found;
  };

  std::vector<Links> nodes = {{}};
  std::vector<std::pair<uint64_t, Times>> releases;
  Search search;
};

/// All that is known to have happened, by a warp or at a barrier.
struct Clock {
  Times times;
  /// The part of it that a proxy fence has since made visible to the asynchronous proxy.
  Times fencedShared;
  Times fencedGlobal;
  /// What has been executed, though a relaxed step on the way leaves its effects unseen.
  Times executed;
  History::Node acquired = 0;

  void join(const Clock &other, History &history);
  /// Learns only that all of `other` has been executed.
  void follow(const Clock &other);
};

} // namespace heddle::sim::checks
