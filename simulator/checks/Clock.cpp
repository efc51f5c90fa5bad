#include "simulator/checks/Clock.h"

#include <algorithm>

namespace heddle::sim::checks {

void Times::raise(uint32_t agent, uint32_t time) {
  if (agent >= times.size())
    times.resize(agent + 1);
  times[agent] = std::max(times[agent], time);
}

void Times::join(const Times &other) {
  if (other.times.size() > times.size())
    times.resize(other.times.size());
  for (size_t agent = 0; agent < other.times.size(); ++agent)
    times[agent] = std::max(times[agent], other.times[agent]);
}

History::Node History::release(uint64_t cluster, Times times, Node earlier) {
  releases.emplace_back(cluster, std::move(times));
  nodes.push_back({earlier, 0, static_cast<uint32_t>(releases.size())});
  return size() - 1;
}

History::Node History::join(Node a, Node b) {
  auto [older, newer] = std::minmax(a, b);
  // A loop that spins on a flag joins the same node again and again.
  if (older == 0 || older == newer || nodes[newer].left == older || nodes[newer].right == older)
    return newer;
  nodes.push_back({older, newer});
  return size() - 1;
}

bool History::covers(Node node, const Event &event) {
  if (node < event.since)
    return false;
  if (search.start != node) {
    search = {.start = node};
    search.frontier.push(node);
  }
  const Times &known = search.found[event.cluster];
  // Links lead to older nodes, and one that is older than the event cannot know of it.
  while (!known.covers(event) && !search.frontier.empty() && search.frontier.top() >= event.since) {
    Node next = search.frontier.top();
    while (!search.frontier.empty() && search.frontier.top() == next)
      search.frontier.pop();
    const Links &links = nodes[next];
    for (Node link : {links.left, links.right})
      if (link != 0)
        search.frontier.push(link);
    if (links.release != 0) {
      const auto &[cluster, times] = releases[links.release - 1];
      search.found[cluster].join(times);
    }
  }
  return known.covers(event);
}

void Clock::join(const Clock &other, History &history) {
  times.join(other.times);
  fencedShared.join(other.fencedShared);
  fencedGlobal.join(other.fencedGlobal);
  executed.join(other.executed);
  acquired = history.join(acquired, other.acquired);
}

void Clock::follow(const Clock &other) {
  executed.join(other.times);
  executed.join(other.executed);
}

} // namespace heddle::sim::checks
