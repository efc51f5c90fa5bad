// The graphs of both mock drivers: chains of launches, each of which waits for the one before.
#pragma once

#include <deque>
#include <functional>

namespace mock {

struct Node {
  size_t number;
  const void *function;
};

struct Graph {
  std::deque<Node> nodes;
  /// Each has its own copy of its arguments.
  std::vector<std::function<void()>> launches;

  /// Null unless the new node depends on the last one, and on no other.
  Node *add(const void *function, std::function<void()> launch, const Node *after, size_t count) {
    if (nodes.empty() ? count != 0 : count != 1 || after != &nodes.back())
      return nullptr;
    launches.push_back(std::move(launch));
    return &nodes.emplace_back(nodes.size(), function);
  }
};

} // namespace mock
