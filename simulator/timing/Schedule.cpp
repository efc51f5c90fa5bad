#include "simulator/timing/Schedule.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <set>
#include <unordered_map>

namespace heddle::sim::timing {
namespace {

/// Longer steps replay faster, and share a scheduler less finely.
constexpr float maxStepCycles = 48;
/// Its shape is known only when it runs, and this only measures a block's work.
constexpr float typicalTcgen05Cycles = 64;

bool isArithmetic(const Operation &op) { return op.kind == Kind::Compute || op.kind == Kind::Mma; }
bool isFixed(const Operation &op) { return op.kind >= Kind::TmaLoad; }
bool usesMemoryPipe(const Operation &op) {
  return op.kind >= Kind::Shuffle && op.kind <= Kind::Copy;
}
bool hasScoreboard(const Operation &op) { return usesMemoryPipe(op) && !op.writes.empty(); }
bool isShared(const Operation &op) {
  return op.places.empty() || windowOf(op.places.back().space) == windowOf(Space::Shared);
}

/// List scheduling by the critical path, for operations between two that are fixed.
class Reorderer {
public:
  Reorderer(const Code &code, const std::vector<Cost> &costs, const Gpu &gpu, uint32_t begin,
            uint32_t end)
      : code(code), costs(costs), gpu(gpu), begin(begin), nodes(end - begin) {
    link();
    for (uint32_t i = nodes.size(); i-- > 0;) {
      for (auto [user, delay] : nodes[i].users)
        nodes[i].height = std::max(nodes[i].height, nodes[user].height + delay);
      nodes[i].height = std::max(nodes[i].height, latencyOf(i));
    }
  }

  void appendTo(std::vector<uint32_t> &order) {
    for (uint32_t i = 0; i < nodes.size(); ++i)
      if (nodes[i].unmet == 0)
        waiting.emplace(nodes[i].readyAt, i);
    for (size_t left = nodes.size(); left != 0; --left) {
      uint32_t i = pick();
      order.push_back(begin + i);
      auto [pipe, cycles] = pipeOf(i);
      freeAt[pipe] = now + cycles;
      for (auto [user, delay] : nodes[i].users) {
        nodes[user].readyAt = std::max(nodes[user].readyAt, now + delay);
        if (--nodes[user].unmet == 0)
          waiting.emplace(nodes[user].readyAt, user);
      }
      now += costs[begin + i].instructions;
    }
  }

private:
  static constexpr unsigned memoryPipe = PipeCount, noPipe = PipeCount + 1;
  struct Node {
    std::vector<std::pair<uint32_t, float>> users;
    uint32_t unmet = 0;
    float height = 0, readyAt = 0;
  };
  using Keyed = std::pair<float, uint32_t>;
  using LeastFirst = std::priority_queue<Keyed, std::vector<Keyed>, std::greater<>>;

  const Operation &at(uint32_t i) const { return *code.operations[begin + i]; }

  float latencyOf(uint32_t i) const {
    const Operation &op = at(i);
    if (!hasScoreboard(op) && op.kind != Kind::Copy)
      return op.kind == Kind::Wgmma ? static_cast<float>(gpu.l2Latency) : costs[begin + i].latency;
    return static_cast<float>(isShared(op) ? gpu.sharedLatency : gpu.dramLatency);
  }

  std::pair<unsigned, float> pipeOf(uint32_t i) const {
    if (usesMemoryPipe(at(i)) && !code.isJoined(begin + i))
      return {memoryPipe, gpu.memoryInterval * (at(i).bytes > 8 ? 2 : 1)};
    const auto &pipes = costs[begin + i].pipes;
    const auto *busiest = std::ranges::max_element(pipes);
    if (*busiest == 0 || at(i).kind == Kind::Wgmma)
      return {noPipe, 0};
    return {busiest - pipes.begin(), *busiest};
  }

  /// From global memory, in this basic block.
  bool isLoadedEarlier(uint32_t reg) const {
    return std::ranges::any_of(code.writers[reg], [&](uint32_t id) {
      return id < begin && code.blockOf[id] == code.blockOf[begin] &&
             code.operations[id]->kind == Kind::Load && !isShared(*code.operations[id]);
    });
  }

  void link() {
    auto follow = [&](uint32_t from, uint32_t to, float delay) {
      if (from == Code::none)
        return;
      nodes[from].users.emplace_back(to, delay);
      ++nodes[to].unmet;
    };
    std::unordered_map<uint32_t, uint32_t> writerOf;
    uint32_t lastWgmma = Code::none, lastShared = Code::none, lastGlobal = Code::none;
    for (uint32_t i = 0; i < nodes.size(); ++i) {
      const Operation &op = at(i);
      for (uint32_t reg : code.reads[begin + i]) {
        if (auto found = writerOf.find(reg); found != writerOf.end())
          follow(found->second, i,
                 at(found->second).kind == Kind::Wgmma ? 0 : latencyOf(found->second));
        else if (isLoadedEarlier(reg))
          nodes[i].readyAt = static_cast<float>(gpu.l2Latency);
      }
      if (code.isJoined(begin + i))
        follow(code.joinedWith[begin + i] - begin, i, 0);
      for (uint32_t reg : code.writes[begin + i])
        writerOf[reg] = i;
      if (op.isQueued())
        follow(std::exchange(lastWgmma, i), i, 0);
      if (op.places.empty() || !usesMemoryPipe(op) || op.has("nc"))
        continue;
      // `ptxas` cannot tell that two addresses differ, so nothing passes a store.
      uint32_t &lastStore = isShared(op) || op.kind == Kind::Copy ? lastShared : lastGlobal;
      follow(lastStore, i, 0);
      if (op.kind != Kind::Load)
        lastStore = i;
    }
  }

  /// The highest of the operations that can start now, or else as soon as possible.
  uint32_t pick() {
    while (true) {
      for (; !waiting.empty() && waiting.top().first <= now; waiting.pop()) {
        uint32_t i = waiting.top().second;
        ready[pipeOf(i).first].emplace(-nodes[i].height, i);
      }
      LeastFirst *best = nullptr;
      float next = waiting.empty() ? INFINITY : waiting.top().first;
      for (unsigned pipe = 0; pipe <= noPipe; ++pipe) {
        if (ready[pipe].empty())
          continue;
        if (freeAt[pipe] > now)
          next = std::min(next, freeAt[pipe]);
        else if (!best || ready[pipe].top() < best->top())
          best = &ready[pipe];
      }
      if (best) {
        uint32_t i = best->top().second;
        best->pop();
        return i;
      }
      now = next;
    }
  }

  const Code &code;
  const std::vector<Cost> &costs;
  const Gpu &gpu;
  uint32_t begin;
  std::vector<Node> nodes;
  float now = 0;
  LeastFirst waiting;
  std::array<LeastFirst, noPipe + 1> ready;
  std::array<float, noPipe + 1> freeAt = {};
};

class Scheduler {
public:
  Scheduler(const Code &code, const Gpu &gpu, const Assembly &assembly, Schedule &schedule)
      : code(code), gpu(gpu), costs(findCosts(code, gpu)), schedule(schedule),
        scoreboardOf(costs.size(), Code::none), readyAt(code.writers.size()) {
    double instructions = 1;
    for (uint32_t id = 0; id < costs.size(); ++id) {
      instructions += costs[id].instructions;
      if (hasScoreboard(*code.operations[id]))
        scoreboardOf[id] =
            code.isJoined(id) ? scoreboardOf[code.joinedWith[id]] : schedule.scoreboards++;
    }
    // `ptxas` tells how much it spills and not where, so every instruction gets a share.
    spillsPerInstruction = static_cast<float>(assembly.spillBytes / 4.0 / instructions);
  }

  void add(const BasicBlock &block) {
    std::vector<uint32_t> order;
    for (uint32_t begin = block.begin, id = begin; begin < block.end; ++id) {
      if (id != block.end && !isFixed(*code.operations[id]))
        continue;
      Reorderer(code, costs, gpu, begin, id).appendTo(order);
      if (id != block.end)
        order.push_back(id);
      begin = id + 1;
    }

    Schedule::Block steps{.begin = static_cast<uint32_t>(schedule.steps.size())};
    now = 0;
    freeAt = {};
    passed.clear();
    schedule.steps.emplace_back();
    for (uint32_t id : order)
      place(id);
    for (uint32_t id : order)
      for (uint32_t reg : code.writes[id])
        readyAt[reg] = 0;
    steps.end = schedule.steps.size();
    for (const Step &step : std::span(schedule.steps).subspan(steps.begin)) {
      steps.instructions += step.instructions;
      steps.work += step.cycles + step.tensorCycles;
    }
    schedule.blocks.push_back(steps);
  }

private:
  /// Whether the operation only gives its operands another name.
  bool isAlias(uint32_t id) const {
    return costs[id].instructions == 0 && std::ranges::all_of(code.writes[id], [&](uint32_t reg) {
             return code.writers[reg].size() == 1;
           });
  }

  void findAwaited(uint32_t id, std::vector<uint32_t> &awaited, unsigned depth = 0) {
    constexpr unsigned maxAliases = 8;
    for (uint32_t reg : code.reads[id]) {
      for (uint32_t writer : code.writers[reg]) {
        if (scoreboardOf[writer] != Code::none && passed.insert(scoreboardOf[writer]).second)
          awaited.push_back(scoreboardOf[writer]);
        else if (depth < maxAliases && scoreboardOf[writer] == Code::none && isAlias(writer))
          findAwaited(writer, awaited, depth + 1);
      }
    }
  }

  /// How long the warp cannot issue.
  float issueCycles(const Operation &op, const Cost &cost) const {
    if (op.kind == Kind::Control)
      return static_cast<float>(gpu.branchLatency);
    if (op.isQueued())
      return static_cast<float>(op.kind == Kind::Wgmma ? gpu.wgmmaInterval : gpu.tcgen05Interval);
    return cost.instructions;
  }

  void place(uint32_t id) {
    if (code.isJoined(id))
      return;
    const Operation &op = *code.operations[id];
    const Cost &cost = costs[id];
    float start = now;
    for (uint32_t reg : code.reads[id])
      start = std::max(start, readyAt[reg]);
    for (unsigned pipe = 0; pipe < PipeCount && isArithmetic(op); ++pipe)
      start = std::max(start, cost.pipes[pipe] != 0 ? freeAt[pipe] : 0);
    if (usesMemoryPipe(op))
      start = std::max(start, freeAt[PipeCount]);
    for (uint32_t reg : code.writes[id])
      readyAt[reg] = isArithmetic(op) ? start + cost.latency : 0;
    if (isAlias(id))
      return;

    std::vector<uint32_t> awaited;
    findAwaited(id, awaited);
    passed.erase(scoreboardOf[id]);
    if (cost.instructions == 0 && awaited.empty())
      return;
    if (const Step &last = schedule.steps.back();
        !last.lines.empty() &&
        (!awaited.empty() || last.operation != Code::none || last.cycles > maxStepCycles))
      schedule.steps.emplace_back();
    Step &step = schedule.steps.back();
    step.awaited.insert(step.awaited.end(), awaited.begin(), awaited.end());

    float spills = cost.instructions * spillsPerInstruction;
    float end = start + issueCycles(op, cost) + spills * static_cast<float>(gpu.spillLatency);
    step.cycles += end - std::exchange(now, end);
    step.instructions += cost.instructions + spills;
    step.spills += spills;
    if (step.lines.empty() || step.lines.back().first != op.line)
      step.lines.emplace_back(op.line, 0);
    step.lines.back().second += cost.instructions;
    if (usesMemoryPipe(op))
      freeAt[PipeCount] = start + static_cast<float>(gpu.memoryInterval);
    if (isArithmetic(op)) {
      for (unsigned pipe = 0; pipe < PipeCount; ++pipe) {
        step.pipes[pipe] += cost.pipes[pipe];
        freeAt[pipe] = cost.pipes[pipe] != 0 ? start + cost.pipes[pipe] : freeAt[pipe];
      }
    } else if (op.kind != Kind::Control) {
      step.operation = id;
      step.result = scoreboardOf[id];
      step.tensorCycles =
          op.kind == Kind::TensorWork ? typicalTcgen05Cycles : cost.pipes[TensorPipe];
    }
  }

  const Code &code;
  const Gpu &gpu;
  std::vector<Cost> costs;
  Schedule &schedule;
  std::vector<uint32_t> scoreboardOf;
  float spillsPerInstruction = 0;

  // Within one basic block.
  float now = 0;
  std::vector<float> readyAt;
  /// The pipes, and last the one to memory.
  std::array<float, PipeCount + 1> freeAt = {};
  /// The scoreboards that have been waited for.
  std::set<uint32_t> passed;
};

} // namespace

Schedule::Schedule(const Code &code, const Gpu &gpu, const Assembly &assembly)
    : serializesWgmma(assembly.serializesWgmma) {
  Scheduler scheduler(code, gpu, assembly, *this);
  for (const BasicBlock &block : code.blocks)
    scheduler.add(block);
}

} // namespace heddle::sim::timing
