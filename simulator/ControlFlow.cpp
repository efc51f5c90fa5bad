// What the machine needs to know of a function's branches.
#include "simulator/Warp.h"

#include <algorithm>
#include <utility>

namespace heddle::sim {
namespace {

using Edges = std::vector<std::vector<uint32_t>>;

/// The nodes that can be reached from `root` by the edges that `admits(from, to)` accepts.
std::vector<uint32_t> postOrder(const Edges &successors, uint32_t root, auto admits) {
  std::vector<uint32_t> order;
  std::vector<bool> seen(successors.size());
  std::vector<std::pair<uint32_t, size_t>> stack = {{root, 0}};
  seen[root] = true;
  while (!stack.empty()) {
    auto &[node, edge] = stack.back();
    if (edge == successors[node].size()) {
      order.push_back(node);
      stack.pop_back();
    } else if (uint32_t next = successors[node][edge++]; !seen[next] && admits(node, next)) {
      seen[next] = true;
      stack.emplace_back(next, 0);
    }
  }
  return order;
}

/// By the iteration of Cooper, Harvey and Kennedy. Nodes that the root does not reach are left
/// out, so a branch to a trap does not keep the other lanes from converging.
class DominatorTree {
public:
  DominatorTree(const Edges &successors, const Edges &predecessors, uint32_t root)
      : parents(successors.size(), noInstruction), ranks(successors.size()) {
    std::vector<uint32_t> order = postOrder(successors, root, [](auto, auto) { return true; });
    for (uint32_t rank = 0; rank < order.size(); ++rank)
      ranks[order[rank]] = rank;
    order.pop_back();
    std::ranges::reverse(order);
    parents[root] = root;
    for (bool changed = true; changed;) {
      changed = false;
      for (uint32_t node : order) {
        uint32_t parent = noInstruction;
        for (uint32_t from : predecessors[node])
          if (contains(from))
            parent = parent == noInstruction ? from : commonAncestor(parent, from);
        changed |= std::exchange(parents[node], parent) != parent;
      }
    }
  }

  uint32_t parent(uint32_t node) const { return parents[node]; }
  bool contains(uint32_t node) const { return parents[node] != noInstruction; }
  bool dominates(uint32_t above, uint32_t below) const {
    return contains(above) && contains(below) && ranks[above] >= ranks[below] &&
           commonAncestor(above, below) == above;
  }

private:
  uint32_t commonAncestor(uint32_t a, uint32_t b) const {
    while (a != b) {
      uint32_t &lower = ranks[a] < ranks[b] ? a : b;
      lower = parents[lower];
    }
    return a;
  }

  std::vector<uint32_t> parents;
  std::vector<uint32_t> ranks;
};

void markMatrixLoops(std::vector<Instruction> &code, const Edges &successors,
                     const Edges &predecessors) {
  DominatorTree dominators(successors, predecessors, 0);
  std::vector<std::vector<uint32_t>> loops;
  std::vector<bool> startsMatrixLoop(code.size());
  for (uint32_t header = 0; header < code.size(); ++header) {
    auto isLatch = [&](uint32_t pc) { return dominators.dominates(header, pc); };
    if (std::ranges::none_of(predecessors[header], isLatch))
      continue;
    // A natural loop is all that leads to a latch without passing the header.
    std::vector<uint32_t> body = postOrder(predecessors, header, [&](uint32_t from, uint32_t to) {
      return from == header ? isLatch(to) : dominators.contains(to);
    });
    if (std::ranges::any_of(body, [&](uint32_t pc) { return code[pc].multipliesMatrices; })) {
      startsMatrixLoop[header] = true;
      loops.push_back(std::move(body));
    }
  }
  for (const std::vector<uint32_t> &body : loops)
    if (std::ranges::count_if(body, [&](uint32_t pc) -> bool { return startsMatrixLoop[pc]; }) == 1)
      for (uint32_t pc : body)
        code[pc].inMatrixLoop = true;
}

} // namespace

void finishFunction(Function &function, std::span<const uint32_t> labels, const Origin &end) {
  function.code.push_back(
      {.action = [](Warp &warp, LaneMask) { warp.leave(); }, .counted = false, .origin = end});
  for (Instruction &instruction : function.code)
    for (uint32_t &target : instruction.targets)
      target = labels[target];
  analyzeControlFlow(function);
}

void analyzeControlFlow(Function &function) {
  std::vector<Instruction> &code = function.code;
  auto last = static_cast<uint32_t>(code.size() - 1);
  Edges forward(code.size());
  Edges backward(code.size());
  for (uint32_t pc = 0; pc < last; ++pc) {
    forward[pc] = code[pc].targets;
    if (code[pc].fallsThrough || code[pc].guard)
      forward[pc].push_back(pc + 1);
    for (uint32_t next : forward[pc])
      backward[next].push_back(pc);
  }

  DominatorTree postDominators(backward, forward, last);
  for (uint32_t pc = 0; pc < last; ++pc)
    code[pc].join = postDominators.parent(pc);
  if (std::ranges::any_of(code, &Instruction::multipliesMatrices))
    markMatrixLoops(code, forward, backward);
}

} // namespace heddle::sim
