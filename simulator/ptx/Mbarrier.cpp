#include "simulator/ptx/Mbarrier.h"

#include "simulator/Cluster.h"
#include "simulator/checks/Checker.h"
#include "simulator/ptx/Instructions.h"

#include <algorithm>

namespace heddle::sim::ptx {

/// Marks an initialised mbarrier. Neither zeroed nor poisoned memory has these bits.
constexpr uint64_t validMark = 2;
constexpr int64_t maxCount = (1 << 20) - 1;

Mbarrier::Mbarrier(Warp &warp, unsigned lane, uint64_t address, Space space)
    : warp(warp), lane(lane) {
  if (space == Space::Generic && spaceOf(address) != Space::Shared)
    warp.fault(lane, "an mbarrier must be in shared memory");
  object = locateOne(warp, lane, address, {Access::Atomic, space, sizeof(State)});
}

void Mbarrier::requireOwn() const {
  if (warp.cluster.rankAt(object) != warp.block.rank)
    warp.fault(lane, "only its own block can initialise, invalidate or wait on an mbarrier");
}

void Mbarrier::checkAccess(Access::Kind kind) const {
  if (checks::Checker *checker = warp.checker())
    checker->accessObject(warp, {laneBit(lane), object, sizeof(State), /*shared=*/true}, kind,
                          kind == Access::Store ? checks::Scope::None : checks::Scope::Cluster);
}

bool Mbarrier::runToCommit() const {
  std::deque<TensorWork> &queue = warp.cluster.tensorWork;
  auto commit = std::ranges::find_if(queue, [&](const TensorWork &work) {
    return std::ranges::count(work.mbarriers, object) != 0;
  });
  if (commit == queue.end())
    return false;
  for (ptrdiff_t left = commit - queue.begin(); left >= 0; --left, queue.pop_front())
    queue.front().run(warp);
  return true;
}

void Mbarrier::prepareOverwrite() const {
  checkAccess(Access::Store);
  while (runToCommit())
    continue;
}

Mbarrier::State Mbarrier::read() const {
  auto state = readAs<State>(object);
  if (state.mark != validMark)
    warp.fault(lane, "the mbarrier is not initialised");
  return state;
}

void Mbarrier::update(State state) {
  if (state.pendingArrivals == 0 && state.pendingBytes == 0) {
    state.phase ^= 1;
    state.pendingArrivals = state.expectedArrivals;
    warp.cluster.wakeSleepers();
    if (checks::Checker *checker = warp.checker())
      checker->order.endPhase(
          warp, lane, object,
          std::ranges::count(warp.cluster.transfers, object, &Transfer::mbarrier) != 0);
  }
  writeAs(object, state);
}

void Mbarrier::initialize(uint32_t arrivals) {
  requireOwn();
  if (arrivals == 0 || arrivals > maxCount)
    warp.fault(lane, concat("an mbarrier cannot expect ", arrivals, " arrivals"));
  prepareOverwrite();
  if (checks::Checker *checker = warp.checker())
    checker->order.initialize(object);
  writeAs(object, State{0, arrivals, arrivals, 0, validMark});
}

void Mbarrier::invalidate() {
  requireOwn();
  prepareOverwrite();
  poison(object, sizeof(State));
}

uint64_t Mbarrier::arrive(uint32_t arrivals, bool drops, bool releases) {
  read();
  checkAccess(Access::Atomic);
  if (checks::Checker *checker = warp.checker())
    checker->order.arrive(warp, lane, object, releases);
  return count(arrivals, drops);
}

uint64_t Mbarrier::count(uint32_t arrivals, bool drops) {
  State state = read();
  if (arrivals > state.pendingArrivals)
    warp.fault(lane, concat(arrivals, " arrivals at an mbarrier that awaits ",
                            uint64_t{state.pendingArrivals}));
  state.pendingArrivals -= arrivals;
  state.expectedArrivals -= drops ? arrivals : 0;
  update(state);
  return state.phase;
}

void Mbarrier::expectBytes(int64_t bytes) {
  State state = read();
  if (std::abs(state.pendingBytes + bytes) > maxCount)
    warp.fault(lane, "the mbarrier's count of bytes overflows");
  state.pendingBytes += bytes;
  update(state);
}

void Mbarrier::awaitCopy(uint32_t bytes, std::function<void()> copy) {
  read();
  warp.cluster.transfers.push_back({object, bytes, std::move(copy)});
  warp.cluster.wakeSleepers();
}

bool Mbarrier::hasEnded(uint64_t parity, bool acquires) {
  requireOwn();
  std::deque<Transfer> &transfers = warp.cluster.transfers;
  for (auto next = transfers.begin(); read().phase == parity % 2;) {
    next = std::ranges::find(next, transfers.end(), object, &Transfer::mbarrier);
    if (next == transfers.end()) {
      if (!runToCommit())
        return false;
      continue;
    }
    next->copy();
    int64_t bytes = next->bytes;
    next = transfers.erase(next);
    expectBytes(-bytes);
  }
  if (checks::Checker *checker = warp.checker())
    checker->order.passPhase(warp, lane, object, acquires);
  checkAccess(Access::Atomic);
  return true;
}

namespace {

/// The mbarrier operand, whose state space is among the modifiers.
struct MbarrierOperand {
  Space space;
  Address address;

  explicit MbarrierOperand(Decoder &decoder)
      : space(decoder.takeSpace()), address(decoder.address(space)) {
    if (windowOf(space) != windowOf(Space::Shared) && space != Space::Generic)
      decoder.refuse("an mbarrier must be in shared memory");
  }
  Mbarrier of(Warp &warp, unsigned lane) const {
    return {warp, lane, address.of(warp, lane), space};
  }
};

void decodeArrive(Decoder &decoder, bool drops, bool releases) {
  bool expectsBytes = decoder.take("expect_tx");
  decoder.take("noComplete");
  Register token = decoder.destination(b64);
  MbarrierOperand operand(decoder);
  Register count = expectsBytes || decoder.operandsLeft() != 0
                       ? decoder.source(b32)
                       : decoder.builder.constant(1, /*wide=*/false);
  decoder.emitEachLane([=](Warp &warp, unsigned lane) {
    Mbarrier mbarrier = operand.of(warp, lane);
    uint32_t number = warp.values(count)[lane];
    if (expectsBytes)
      mbarrier.expectBytes(number);
    warp.values<uint64_t>(token)[lane] =
        mbarrier.arrive(expectsBytes ? 1 : number, drops, releases);
  });
}

void decodeWait(Decoder &decoder, bool maySleep, bool acquires) {
  bool hasToken = !decoder.take("parity");
  Register ended = decoder.destination(predicateType);
  MbarrierOperand operand(decoder);
  Register phase = decoder.source(hasToken ? b64 : b32);
  if (maySleep && decoder.operandsLeft() != 0)
    decoder.source(b32);
  decoder.emit([=](Warp &warp, LaneMask lanes) {
    LaneMask done = 0;
    for (LaneMask rest = lanes, alike; rest != 0; rest &= ~alike) {
      alike = warp.agreeing(warp.agreeing(rest, phase, hasToken), operand.address.base,
                            operand.address.wide);
      unsigned lane = firstLane(alike);
      done |=
          operand.of(warp, lane).hasEnded(warp.read(phase, hasToken, lane), acquires) ? alike : 0;
    }
    if (done == 0 && maySleep && !warp.hasTimedOut())
      return warp.sleep(lanes, "a phase of an mbarrier");
    if (done != lanes)
      warp.notePoll();
    for (unsigned lane : EachLane(lanes))
      warp.values(ended)[lane] = hasLane(done, lane);
  });
}

/// `init`, `inval`, `expect_tx` and `complete_tx`.
void decodeUpdate(Decoder &decoder, std::string_view kind) {
  MbarrierOperand operand(decoder);
  Register count = kind == "inval" ? Register() : decoder.source(b32);
  int64_t sign = kind == "expect_tx" ? 1 : -1;
  decoder.emitEachLane([=, initializes = kind == "init"](Warp &warp, unsigned lane) {
    Mbarrier mbarrier = operand.of(warp, lane);
    if (!count)
      mbarrier.invalidate();
    else if (initializes)
      mbarrier.initialize(warp.values(count)[lane]);
    else
      mbarrier.expectBytes(sign * warp.values(count)[lane]);
  });
}

} // namespace

void decodeMbarrier(Decoder &decoder) {
  decoder.requireCapability(80);
  std::string_view kind = decoder.takeAny("arrive arrive_drop test_wait try_wait");
  if (kind.empty())
    kind = decoder.expect("init inval expect_tx complete_tx");
  bool orders = !decoder.take("relaxed");
  decoder.ignore("acquire release cta cluster");
  decoder.takeType("b64");
  if (kind.starts_with("arrive"))
    decodeArrive(decoder, /*drops=*/kind == "arrive_drop", orders);
  else if (kind.ends_with("wait"))
    decodeWait(decoder, /*maySleep=*/kind == "try_wait", orders);
  else
    decodeUpdate(decoder, kind);
}

} // namespace heddle::sim::ptx
