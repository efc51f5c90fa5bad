#include "simulator/Warp.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"

#include <algorithm>

namespace heddle::sim {

using State = Path::State;

/// Long enough that a warp all but always runs from one barrier to the next without a break, which
/// is the schedule most likely to expose a missing one.
constexpr unsigned iterationsPerTurn = 1 << 14;
/// How long lanes wait at a join for others that keep looping.
constexpr unsigned patienceInRounds = 16;
constexpr unsigned maxCallDepth = 1024;

static std::shared_ptr<Frame> makeFrame(const Function &function) {
  return std::make_shared<Frame>(Frame{&function, Buffer(function.registerBytes)});
}

Warp::Warp(Block &block, unsigned index)
    : block(block), cluster(block.cluster), grid(block.grid), index(index),
      id(block.rank * grid.warpsPerBlock() + index), laneCount(grid.program.laneCount),
      tallies(cluster.tallies), kernelFrame(makeFrame(grid.entry())) {}

void Warp::reset() {
  executed = 0;
  live = lowLanes(std::min(laneCount, grid.threadsPerBlock() - index * laneCount));
  blockChecker = cluster.checker();
  polled = false;
  roundsAtJoin = 0;
  gathering.reset();
  copies.clear();
  mmas.clear();
  tensorStores.clear();
  tmaStores.clear();
  waiting.clear();
  path = Path{live};
  current = &kernelFrame->function->code.front();
  enter(kernelFrame);
  waiting.add(std::move(path));
}

void Warp::run() {
  turnIsOver = false;
  iterations = 0;
  while (!turnIsOver && waiting.takeReady(path)) {
    while (path.lanes != 0 && path.state == State::Ready && !turnIsOver)
      blockChecker ? runPath<true>() : runPath<false>();
    path.stoppedAt = current;
    path.timedOut = false;
    if (path.lanes != 0)
      waiting.add(std::move(path), turnIsOver);
    settle();
  }
}

void Warp::notePassingRound() {
  roundsAtJoin = waiting.count(State::Joining) != 0 ? roundsAtJoin + 1 : 0;
  if (roundsAtJoin > patienceInRounds) {
    roundsAtJoin = 0;
    abandonJoin();
  }
}

bool Warp::abandonJoin() {
  // Lanes may skip a barrier only to exit.
  if (blockChecker && gathering && gathering->aligned && !canRun()) {
    for (const Path &other : waiting.all()) {
      if (other.state != State::Joining)
        continue;
      const std::vector<Instruction> &code = other.frame->function->code;
      const Instruction &next = code[other.pc];
      if (&next != &code.back() &&
          (next.fallsThrough || next.targets.size() != 1 || next.targets[0] + 1 != code.size()))
        reportDivergence(other.lanes, next);
    }
  }
  return waiting.abandonJoin();
}

void Warp::reportDivergence(LaneMask lanes, const Instruction &instead) const {
  auto arrived = std::ranges::find(waiting.all(), State::AtBarrier, &Path::state);
  checks::fail(cluster, {"divergent barrier",
                         checks::partyOf(*this, firstLane(arrived->lanes), "barrier",
                                         gathering->instruction),
                         "is reached by only a part of its warp",
                         checks::partyOf(*this, firstLane(lanes), "rest of the warp", &instead),
                         "all the lanes of a warp must execute the same aligned barrier"});
}

void Warp::count(int step) {
  if (current->counted) {
    counters().warpInstructions += step;
    executed += step;
  }
}

template <bool Checked>
void Warp::runPath() {
  const Instruction *code = path.frame->function->code.data();
  registers = path.frame->registers.data();
  bool joinsHere = !path.joins.empty() && path.joins.back().frame == path.frame.get();
  uint32_t joinPc = joinsHere ? path.joins.back().pc : noInstruction;
  for (redirected = false; !redirected;) {
    if (path.pc == joinPc) {
      path.state = State::Joining;
      return;
    }
    const Instruction &next = code[path.pc++];
    current = &next;
    count(1);
    LaneMask lanes = path.lanes;
    if (next.guard)
      lanes &= next.guardNegated ? ~test(next.guard) : test(next.guard);
    if (lanes == 0)
      continue;
    if constexpr (Checked)
      blockChecker->step(*this, lanes);
    next.action(*this, lanes);
  }
}

void Warp::settle() {
  waiting.settle(live, offers);
  if (live == 0) {
    for (auto &[lane, queue] : tmaStores)
      queue.finish();
    block.noteExit(*this);
  } else if (gathering && waiting.count(State::AtBarrier) == waiting.all().size()) {
    Arrival arrival = *gathering;
    gathering.reset();
    // Its turn ends even if it is the last to arrive, so that the block decides who goes first.
    turnIsOver = arrival.waits;
    if (!arrival.waits)
      waiting.wake(State::AtBarrier);
    block.arrive(*this, arrival);
  }
}

HEDDLE_VECTOR_CLONES static uint32_t lowBits(const uint32_t *values) {
  uint32_t mask = 0;
  for (unsigned lane = 0; lane < laneChunk; ++lane)
    mask |= (values[lane] & 1) << lane;
  return mask;
}

LaneMask Warp::test(Register predicate) const {
  LaneMask mask = 0;
  for (unsigned base = 0; base < laneCount; base += laneChunk)
    mask |= LaneMask{lowBits(values(predicate) + base)} << base;
  return mask;
}

LaneMask Warp::agreeing(LaneMask lanes, Register reg, bool wide) const {
  uint64_t value = read(reg, wide, firstLane(lanes));
  LaneMask same = 0;
  for (unsigned lane : EachLane(lanes))
    same |= read(reg, wide, lane) == value ? laneBit(lane) : 0;
  return same;
}

void Warp::split(LaneMask others, uint32_t othersPc, uint32_t joinPc) {
  // A loop that sheds lanes on every iteration needs only one join.
  bool hasJoin = !path.joins.empty() && path.joins.back().pc == joinPc &&
                 path.joins.back().frame == path.frame.get();
  if (joinPc != noInstruction && !hasJoin)
    path.joins.push_back({nextJoinId++, path.frame.get(), joinPc});
  Path other = path;
  other.lanes = others;
  other.pc = othersPc;
  waiting.add(std::move(other));
  path.lanes &= ~others;
  redirected = true;
}

void Warp::branch(LaneMask lanes, uint32_t target) {
  if (target < path.pc)
    endIteration();
  if (lanes == path.lanes)
    path.pc = target;
  else
    split(lanes, target, current->join);
}

void Warp::endIteration() {
  if (polled)
    cluster.notePollingLoop();
  if (std::exchange(polled, false) || ++iterations == iterationsPerTurn)
    endTurn();
}

void Warp::isolate(LaneMask lanes) {
  assert((lanes & ~path.lanes) == 0 && "only running lanes can go on alone");
  if (lanes == path.lanes)
    return;
  count(-1);
  split(path.lanes & ~lanes, path.pc - 1, current->targets.empty() ? path.pc : current->join);
}

void Warp::extendFrame(uint64_t bytes) {
  if (bytes > maxLocalBytes)
    fault(firstLane(path.lanes), concat("stack overflow: a thread needs more than ", maxLocalBytes,
                                        " bytes of local memory"));
  path.frame->localEnd = std::max<uint32_t>(path.frame->localEnd, bytes);
  if (bytes <= localStride)
    return;
  uint32_t stride = std::bit_ceil(bytes);
  Buffer grown(size_t{stride} * laneCount);
  for (unsigned lane = 0; lane < laneCount && localStride != 0; ++lane)
    std::memcpy(grown.data() + size_t{lane} * stride, localMemory(lane), localStride);
  local = std::move(grown);
  localStride = stride;
}

void Warp::enter(std::shared_ptr<Frame> frame) {
  const Function &function = *frame->function;
  if (grid.isStrict)
    frame->registers.poison();
  if (blockChecker)
    frame->notes.reset(function);
  frame->localEnd = frame->localBase;
  registers = frame->registers.data();
  path.frame = std::move(frame);
  extendFrame(path.frame->localBase + function.localBytes);
  if (function.localBytes != 0)
    for (unsigned lane : EachLane(path.lanes))
      poison(localMemory(lane) + path.frame->localBase, function.localBytes);
  path.pc = 0;
  redirected = true;
  for (const Function::Preset &preset : function.presets) {
    if (preset.compute)
      for (unsigned lane = 0; lane < laneCount; ++lane)
        write(preset.reg, preset.wide, lane, preset.compute(*this, lane));
    else if (preset.wide)
      std::fill_n(values<uint64_t>(preset.reg), laneCount, preset.value);
    else
      std::fill_n(values(preset.reg), laneCount, static_cast<uint32_t>(preset.value));
  }
}

std::byte *Warp::slotBytes(const Frame &frame, const Slot &slot, unsigned lane) const {
  if (!slot.reg)
    return localMemory(lane) + frame.localBase + slot.localOffset;
  return frame.registers.data() + slot.reg.offset + size_t{lane} * std::max(slot.bytes, 4U);
}

void Warp::copySlots(const Frame &from, const std::vector<Slot> &sources, const Frame &to,
                     const std::vector<Slot> &destinations) const {
  for (size_t i = 0; i < sources.size(); ++i)
    for (unsigned lane : EachLane(path.lanes))
      std::memcpy(slotBytes(to, destinations[i], lane), slotBytes(from, sources[i], lane),
                  std::min(sources[i].bytes, destinations[i].bytes));
}

void Warp::call(LaneMask lanes, const Function &callee, const Signature &site) {
  if (site.arguments.size() != callee.signature.arguments.size() ||
      site.results.size() != callee.signature.results.size())
    fault(firstLane(lanes), concat("the call does not match the signature of '", callee.name, "'"));
  if (path.frame->depth == maxCallDepth)
    fault(firstLane(lanes), concat("stack overflow: calls nest over ", maxCallDepth, " deep"));
  isolate(lanes);
  std::shared_ptr<Frame> frame = makeFrame(callee);
  frame->localBase = alignUp(path.frame->localEnd, callee.localAlignment);
  frame->depth = path.frame->depth + 1;
  frame->caller = path.frame;
  frame->callSite = &site;
  frame->returnPc = path.pc;
  enter(std::move(frame));
  copySlots(*path.frame->caller, site.arguments, *path.frame, callee.signature.arguments);
}

void Warp::leave() {
  std::shared_ptr<Frame> frame = path.frame;
  if (!frame->caller) {
    exit(path.lanes);
    return;
  }
  copySlots(*frame, frame->function->signature.results, *frame->caller, frame->callSite->results);
  path.pc = frame->returnPc;
  path.frame = frame->caller;
  redirected = true;
}

void Warp::exit(LaneMask lanes) {
  live &= ~lanes;
  path.lanes &= ~lanes;
  redirected = true;
}

void Warp::stopAndRetry(State state) {
  --path.pc;
  count(-1);
  path.state = state;
  redirected = true;
}

const Convergence *Warp::converge(LaneMask lanes, LaneMask members, Register offered, bool wide) {
  if (path.convergence) {
    lastConvergence = *path.convergence;
    path.convergence.reset();
    return &lastConvergence;
  }
  bool allHere = (members & live & ~lanes) == 0;
  PerLane<uint64_t> &shared = allHere ? lastConvergence.values : offers;
  if (offered)
    for (unsigned lane : EachLane(lanes))
      shared[lane] = read(offered, wide, lane);
  if (allHere) {
    lastConvergence.lanes = lanes;
    return &lastConvergence;
  }
  isolate(lanes);
  path.awaited = members;
  stopAndRetry(State::Converging);
  return nullptr;
}

bool Warp::convergeAll(LaneMask lanes) {
  if (!converge(lanes, allLanes()))
    return false;
  if (lanes != allLanes())
    fault(firstLane(~lanes),
          "every lane of the warp must execute this instruction, and one does not");
  return true;
}

void Warp::arrive(LaneMask lanes, const Arrival &arrival) {
  if (gathering && gathering->barrier != arrival.barrier)
    fault(firstLane(lanes), concat("lanes of one warp are at barriers ", gathering->barrier,
                                   " and ", arrival.barrier, " at once"));
  if (blockChecker && gathering && gathering->instruction != current &&
      (gathering->aligned || arrival.aligned))
    reportDivergence(lanes, *current);
  isolate(lanes);
  LaneMask earlierVotes = gathering ? gathering->votes : 0;
  gathering = arrival;
  gathering->votes |= earlierVotes;
  gathering->instruction = current;
  lastBarrier = arrival.barrier;
  path.state = State::AtBarrier;
  redirected = true;
}

void Warp::leaveBarrier(Tally result) {
  tally = result;
  waiting.wake(State::AtBarrier);
}

void Warp::sleep(LaneMask lanes, std::string_view awaited) {
  isolate(lanes);
  path.sleepsFor = awaited;
  stopAndRetry(State::Sleeping);
}

std::string Warp::describeWaits() const {
  std::string notes;
  for (const Path &stopped : waiting.all()) {
    std::string who = concat("warp ", index);
    if (cluster.size() > 1)
      who += " of " + describeBlock(block.coordinates());
    if (stopped.lanes != live)
      who += concat(" (lanes ", hex(stopped.lanes), ")");
    std::string what = concat(" waits for ", stopped.sleepsFor);
    if (stopped.state == State::AtBarrier)
      what = concat(" waits at barrier ", lastBarrier);
    else if (stopped.state == State::Converging)
      what = concat(" waits for lanes ", hex(stopped.awaited & live & ~stopped.lanes));
    notes += grid.program.report(stopped.stoppedAt->origin, "note", who + what);
  }
  return notes;
}

void Warp::fault(unsigned lane, std::string_view message) const {
  grid.program.fail(current->origin, concat(message, " (", block.describe(), ", warp ", index,
                                            ", lane ", lane, ")"));
}

} // namespace heddle::sim
