// Each warp takes its steps in order, and the warp whose time is earliest goes next. A unit is a
// queue that knows when it will be free, so an operation's end is known as soon as it is issued.
#include "simulator/timing/Replay.h"

#include "simulator/Block.h"
#include "simulator/ptx/Mbarrier.h"
#include "simulator/timing/CommonMemory.h"
#include "simulator/timing/TimelinePen.h"

#include <algorithm>
#include <deque>
#include <queue>

namespace heddle::sim::timing {
namespace {

/// How far a pipe, the queue before shared memory and L1, and the way to L2 may be behind a warp.
constexpr double pipeDepth = 8, memoryQueueDepth = 64, requestQueueDepth = 2000;
/// A warp goes on without asking who is next while it is no further ahead than this.
constexpr double tolerance = 4;
constexpr unsigned maxWarpgroups = 8;
constexpr int64_t cancelResponseBytes = 16;
constexpr std::array activityOfGroup = {AwaitsGlobal, AwaitsWgmma, AwaitsGlobal, AwaitsTensorMemory,
                                        AwaitsTensorMemory};

struct Multiprocessor {
  struct Scheduler {
    Queue issue;
    std::array<Queue, PipeCount> pipes;
    /// When each of the latest `wgmma`s ends.
    std::deque<double> wgmmas;
    /// Its quarter of tensor memory, as threads reach it.
    Queue tensorMemory;
  };
  std::array<Scheduler, schedulerCount> schedulers;
  /// Threads' accesses wait only for one another. `wgmma` also waits for what they and TMA take.
  Queue threadAccesses, sharedMemory;
  Queue tma, fromL2, toL2;
  /// When each of the latest `tcgen05` instructions for the tensor core ends.
  std::deque<double> tensorWork;
  /// By basic block, when its code arrives. 0 if nothing has asked for it.
  std::vector<double> codeAt;
};

/// Work that a warp commits in groups, which end in order.
struct Groups {
  double latestEnd = 0;
  std::deque<double> committed;

  void add(double end) { latestEnd = std::max(latestEnd, end); }
  double wait(uint32_t pending) {
    double end = 0;
    for (; committed.size() > pending; committed.pop_front())
      end = committed.front();
    return end;
  }
};

struct Slot;

struct Runner {
  Slot *slot = nullptr;
  Multiprocessor *multiprocessor = nullptr;
  Multiprocessor::Scheduler *scheduler = nullptr;
  uint32_t id = 0, rank = 0;
  /// Its row of the timeline, or `none`.
  uint32_t row = Code::none;

  const WarpTrace *trace = nullptr;
  double time = 0;
  size_t nextVisit = 0, firstSlot = 0, nextSlot = 0;
  uint32_t step = 0, endStep = 0;
  bool isBlocked = false;
  /// By scoreboard.
  std::vector<std::pair<double, Activity>> results;
  std::array<Groups, 5> groups;
  double sharedDone = 0, loadsDone = 0, storesDone = 0, tensorWorkDone = 0;
  uint64_t clusterArrivals = 0;
};

struct Barrier {
  uint32_t expected = 0, arrived = 0;
  double latest = 0, endedAt = 0;
  uint64_t phases = 0;
  int64_t bytes = 0;
  std::vector<Runner *> waiters;
};

/// The place of one resident cluster.
struct Slot {
  std::span<Runner> runners;
  Assignment assignment;
  bool isInFirstWave = false;
  /// Where its time is added up.
  Totals *totals = nullptr;
  double startedAt = 0;
  /// By rank.
  std::vector<uint32_t> liveWarps;
  /// Those of the program, and then one for each warpgroup.
  std::vector<std::array<Barrier, Block::barrierCount + maxWarpgroups>> barriers;
  Barrier clusterBarrier;
  std::map<uint32_t, Barrier> mbarriers;
  double endsAt = 0;
};

class Replay {
public:
  Replay(const Machine &machine, std::span<const Assignment> clusters, bool isMiddle)
      : machine(machine), gpu(machine.gpu), grid(machine.grid), code(machine.code),
        schedule(machine.schedule), clusters(clusters), isMiddle(isMiddle), memory(machine),
        multiprocessors(grid.blocksPerCluster()),
        slots(std::min<size_t>(machine.resident, clusters.size())),
        runners(slots.size() * grid.warpsPerCluster()) {
    if (grid.options.profile && !isMiddle)
      pen.emplace((grid.warpsPerBlock() + warpsPerGroup - 1) / warpsPerGroup);
    for (Multiprocessor &each : multiprocessors)
      each.codeAt.assign(code.blocks.size(), isMiddle ? 1 : 0);
    for (uint32_t id = 0; id < runners.size(); ++id) {
      uint32_t slot = id / grid.warpsPerCluster(), warp = id % grid.warpsPerBlock();
      uint32_t rank = id % grid.warpsPerCluster() / grid.warpsPerBlock();
      Multiprocessor &own = multiprocessors[rank];
      runners[id] = {&slots[slot], &own,
                     &own.schedulers[(slot * grid.warpsPerBlock() + warp) % schedulerCount], id,
                     rank};
      if (pen && id == warp && warp % warpsPerGroup == 0)
        runners[id].row = TimelinePen::FirstWarpgroupRow + warp / warpsPerGroup;
      slots[slot].runners =
          std::span(runners).subspan(size_t{slot} * grid.warpsPerCluster(), grid.warpsPerCluster());
    }
    totals.steps.resize(grid.options.profile ? schedule.steps.size() : 0);
  }

  Totals run(double stagger) {
    for (size_t i = 0; i < slots.size(); ++i)
      start(slots[i], fullAt = stagger * double(i));
    while (ended != clusters.size()) {
      if (agenda.empty())
        reportDeadlock();
      Runner &runner = runners[agenda.top().second];
      agenda.pop();
      advance(runner);
    }
    if (!isMiddle)
      totals.cycles = lastEnd = std::max(lastEnd, memory.idleAt());
    // Writes may lag for longer than the stretch that is measured, but not for ever.
    totals.cycles = std::max(totals.cycles, std::ranges::max(totals.busy));
    return std::move(totals);
  }

  Timeline timeline() const { return pen ? pen->finish(lastEnd, machine.clockMhz) : Timeline(); }

private:
  // Clusters.

  void start(Slot &slot, double time) {
    slot.isInFirstWave = !isMiddle && started < slots.size();
    // The middle is measured only once the multiprocessor is full.
    bool isMeasured =
        !isMiddle || (started >= slots.size() && time >= fullAt && measured != clusters.size());
    slot.totals = isMeasured ? &totals : &unmeasured;
    slot.startedAt = time;
    slot.assignment = clusters[isMeasured ? measured++ : started % clusters.size()];
    slot.liveWarps.assign(grid.blocksPerCluster(), grid.warpsPerBlock());
    slot.barriers.assign(grid.blocksPerCluster(), {});
    slot.clusterBarrier = {};
    slot.mbarriers.clear();
    double interval = gpu.blockInterval * slot.assignment.copies / gpu.multiprocessors;
    if (++started > slots.size() || !isMiddle)
      time = launcher.take(time, interval);
    // The first wave's is a part of the launch's overhead.
    time += slot.isInFirstWave ? 0 : gpu.blockLatency;
    const WarpTrace *trace = slot.assignment.trace->warps.data();
    for (Runner &runner : slot.runners) {
      runner = {runner.slot,      runner.multiprocessor,
                runner.scheduler, runner.id,
                runner.rank,      runner.row,
                trace++,          time};
      runner.results.resize(schedule.scoreboards);
      agenda.emplace(time, runner.id);
    }
  }

  void exit(Runner &runner) {
    Slot &slot = *runner.slot;
    runner.isBlocked = true;
    runner.trace = nullptr;
    slot.endsAt = std::max({slot.endsAt, runner.time, runner.sharedDone});
    --slot.liveWarps[runner.rank];
    for (Barrier &barrier : slot.barriers[runner.rank])
      releaseIfComplete(barrier, runner);
    releaseClusterIfComplete(slot);
    if (std::ranges::max(slot.liveWarps) != 0)
      return;
    lastEnd = std::max(lastEnd, slot.endsAt);
    if (slot.totals == &totals) {
      ++ended;
      totals.cycles += (slot.endsAt - slot.startedAt) / double(slots.size());
    }
    if (isMiddle || started != clusters.size())
      start(slot, slot.endsAt);
  }

  [[noreturn]] void reportDeadlock() const {
    const Runner &stuck = *std::ranges::find_if(runners, &Runner::trace);
    uint32_t id = schedule.steps[stuck.step - 1].operation;
    const Function &function = code.program.functions[code.blocks[code.blockOf[id]].function];
    code.program.fail(function.code[code.operations[id]->main].origin,
                      "this wait never ends when the warps run at a GPU's pace, so there is no "
                      "estimate; run the kernel with --check or HEDDLE_CHECK=1 to look for a race",
                      runtime::Status::Refused);
  }

  // Warps.

  void advance(Runner &runner) {
    while (!runner.isBlocked) {
      if (!agenda.empty() && runner.time > agenda.top().first + tolerance)
        return agenda.emplace(runner.time, runner.id);
      if (runner.step != runner.endStep)
        takeStep(runner);
      else if (runner.nextVisit != runner.trace->visits.size())
        visit(runner, runner.trace->visits[runner.nextVisit++]);
      else
        return exit(runner);
    }
  }

  void visit(Runner &runner, uint32_t block) {
    const Schedule::Block &steps = schedule.blocks[block];
    runner.step = steps.begin;
    runner.endStep = steps.end;
    runner.firstSlot = std::exchange(runner.nextSlot, runner.nextSlot + code.blocks[block].slots);
    runner.slot->totals->work += steps.work;
    double &codeAt = runner.multiprocessor->codeAt[block];
    if (codeAt == 0)
      codeAt = runner.time + steps.instructions * gpu.fetchCycles;
    spend(runner, runner.step, AwaitsCode, codeAt);
  }

  /// Moves the warp's time on to `until`, if that is later.
  void spend(Runner &runner, uint32_t step, Activity activity, double until) {
    if (until <= runner.time)
      return;
    Totals &sums = *runner.slot->totals;
    sums.activities[activity] += until - runner.time;
    if (!sums.steps.empty())
      sums.steps[step][activity] += until - runner.time;
    if (runner.row != Code::none)
      pen->draw(runner.row, activity, runner.time, until);
    runner.time = until;
  }

  /// Only the first multiprocessor of a cluster is counted.
  void count(const Runner &runner, Unit unit, double cycles) {
    runner.slot->totals->busy[unit] += runner.rank == 0 ? cycles : 0;
  }

  void takeStep(Runner &runner) {
    const Step &step = schedule.steps[runner.step];
    double now = runner.time;
    for (uint32_t scoreboard : step.awaited)
      spend(runner, runner.step, runner.results[scoreboard].second,
            runner.results[scoreboard].first);
    if (runner.time > now + tolerance)
      return;

    now = runner.time;
    double end = runner.scheduler->issue.take(now, step.instructions);
    count(runner, Issue, step.instructions / schedulerCount);
    for (unsigned pipe = 0; pipe < PipeCount; ++pipe)
      if (step.pipes[pipe] != 0)
        end = std::max(end, usePipe(runner, Pipe(pipe), now, step.pipes[pipe]) - pipeDepth);
    if (step.spills != 0) {
      // About half are stores, which L1 passes on to L2.
      double stored =
          runner.multiprocessor->toL2.take(now, step.spills / 2 * lineBytes / gpu.storeBytes);
      end = std::max({end,
                      accessShared(runner, now, step.spills * gpu.accessCycles) - memoryQueueDepth,
                      stored - requestQueueDepth});
    }
    spend(runner, runner.step, Executing, now + step.cycles);
    spend(runner, runner.step, BusyPipe, end);
    ++runner.step;
    if (step.operation == Code::none)
      return;

    uint32_t slot = code.slotOf[step.operation];
    if (slot == Code::none)
      return perform(runner, step, {}, now);
    for (uint32_t index = runner.trace->slots[runner.firstSlot + slot];
         index != 0 && !runner.isBlocked; index = runner.trace->events[index].next)
      perform(runner, step, runner.trace->events[index], now);
  }

  double usePipe(Runner &runner, Pipe pipe, double now, double cycles) {
    constexpr std::array units = {FloatUnit, IntegerUnit, SpecialUnit, DoubleUnit, TensorCores};
    count(runner, units[pipe], cycles / schedulerCount);
    double end = runner.scheduler->pipes[pipe].take(now, cycles);
    if (pen && pipe == TensorPipe && runner.scheduler == multiprocessors[0].schedulers.data())
      pen->draw(TimelinePen::TensorRow, Executing, end - cycles, end);
    return end;
  }

  /// Units are taken at `now`, the start of the step, so that they are taken in the order of time.
  /// The operation itself is issued at the warp's time.
  void perform(Runner &runner, const Step &step, const Event &event, double now) {
    const Operation &op = *code.operations[step.operation];
    Groups &groups = runner.groups[static_cast<size_t>(op.group)];
    Slot &slot = *runner.slot;
    switch (op.kind) {
    case Kind::Shuffle:
      return access(runner, step, {.passes = 1}, now);
    case Kind::Load:
    case Kind::Store:
    case Kind::Atomic:
    case Kind::Copy:
      return access(runner, step, event, now);
    case Kind::Wgmma:
      return multiply(runner, step, now);
    case Kind::TensorLoad:
    case Kind::TensorStore:
      return accessTensorMemory(runner, step, now);
    case Kind::TensorWork:
      return startTensorWork(runner, op, event, now);
    case Kind::TensorCommit:
      return update(runner, event.object, 1, 0,
                    std::max(runner.time, runner.tensorWorkDone) + gpu.tcgen05Latency,
                    /*isThread=*/!op.pairs);
    case Kind::Cancel:
      // The answer comes from the unit that deals out blocks, as a new block would.
      return update(runner, event.object, 0, -cancelResponseBytes, runner.time + gpu.blockLatency);
    case Kind::TmaLoad:
    case Kind::TmaStore:
      return copyByTma(runner, step, event, now);
    case Kind::Commit:
      groups.committed.push_back(groups.latestEnd);
      return op.group == Group::Wgmmas ? joinWarpgroup(runner) : void();
    case Kind::Wait:
      if (op.awaitsAll)
        groups.committed.push_back(groups.latestEnd);
      return stall(runner, activityOfGroup[static_cast<size_t>(op.group)], groups.wait(op.pending));
    case Kind::Barrier:
      return arrive(runner, op, event);
    case Kind::ClusterArrive:
      ++runner.clusterArrivals;
      ++slot.clusterBarrier.arrived;
      slot.clusterBarrier.latest = std::max(slot.clusterBarrier.latest, runner.time);
      return releaseClusterIfComplete(slot);
    case Kind::ClusterWait:
      return await(runner, slot.clusterBarrier, AwaitsBarrier,
                   slot.clusterBarrier.phases >= runner.clusterArrivals);
    case Kind::MbarrierInit:
      slot.mbarriers[event.object] = {.expected = event.count};
      return;
    case Kind::MbarrierArrive:
      return update(runner, event.object, event.count, event.bytes,
                    std::max(runner.time, runner.sharedDone));
    case Kind::MbarrierAfterCopies:
      return update(runner, event.object, event.count, 0, std::max(runner.time, groups.latestEnd));
    case Kind::MbarrierWait: {
      Barrier &mbarrier = slot.mbarriers[event.object];
      stall(runner, AwaitsMbarrier, runner.time + gpu.mbarrierLatency);
      return await(runner, mbarrier, AwaitsMbarrier, (mbarrier.phases ^ event.count) % 2 != 0);
    }
    case Kind::Fence:
      stall(runner, AwaitsShared, std::max(runner.time + gpu.fenceLatency, runner.sharedDone));
      if (op.ordersDevice)
        stall(runner, AwaitsGlobal, std::max(runner.time + gpu.l2Latency, runner.storesDone));
      return;
    default:
      // Only publishing a tensor map has two addresses.
      return stall(runner, AwaitsGlobal, runner.time + (op.places.size() > 1 ? gpu.l2Latency : 0));
    }
  }

  /// At the step that it has just taken.
  void stall(Runner &runner, Activity activity, double until) {
    spend(runner, runner.step - 1, activity, until);
  }

  // Memory and the tensor cores.

  double accessShared(Runner &runner, double now, double cycles) {
    count(runner, SharedMemory, cycles);
    runner.multiprocessor->sharedMemory.take(now, cycles);
    return runner.multiprocessor->threadAccesses.take(now, cycles);
  }

  void access(Runner &runner, const Step &step, const Event &event, double now) {
    const Operation &op = *code.operations[step.operation];
    double cycles = event.passes;
    if (event.isGlobal) {
      // What passes through L1 is written there and read again.
      bool copies = op.kind == Kind::Copy;
      double filled = (copies ? event.bytes : 0) + (event.usesL1 ? event.sectors * sectorBytes : 0);
      double moved = copies && !event.usesL1 ? 0 : event.bytes;
      cycles = std::max(cycles * gpu.lineCycles,
                        (filled * gpu.fillCycles + moved) / lineBytes + event.conflicts);
    }
    cycles = std::max(cycles, gpu.accessCycles);
    double served = std::max(accessShared(runner, now, cycles), runner.time + cycles);
    double done = served + gpu.sharedLatency;
    stall(runner, BusyPipe, served - memoryQueueDepth);
    if (!event.isGlobal) {
      runner.sharedDone = op.kind == Kind::Copy ? runner.sharedDone : served;
    } else if (op.kind == Kind::Store || (op.kind == Kind::Atomic && op.writes.empty())) {
      runner.storesDone =
          std::max(served, transfer(runner, requestOf(runner, step, event), now)) + gpu.l2Latency;
      stall(runner, AwaitsGlobal, runner.storesDone - requestQueueDepth);
    } else {
      if (event.sectors != 0) {
        CommonMemory::Request request = requestOf(runner, step, event);
        double arrives = std::max(served, transfer(runner, request, now));
        stall(runner, AwaitsGlobal, arrives - requestQueueDepth);
        done = memory.arrivalOf(request, runner.time, arrives);
      }
      // L1 answers in order.
      done = runner.loadsDone = std::max(done, runner.loadsDone);
    }
    if (op.kind == Kind::Copy)
      runner.groups[size_t(Group::Copies)].add(done + gpu.copyLatency);
    if (step.result != Code::none)
      runner.results[step.result] = {done, event.isGlobal ? AwaitsGlobal : AwaitsShared};
  }

  CommonMemory::Request requestOf(const Runner &runner, const Step &step,
                                  const Event &event) const {
    Kind kind = code.operations[step.operation]->kind;
    bool stores = kind == Kind::Store || kind == Kind::TmaStore;
    return {event, stores ? Access::Store : (kind == Kind::Atomic ? Access::Atomic : Access::Load),
            machine.sharing[code.walkOf[step.operation]], runner.slot->assignment.copies,
            runner.slot->isInFirstWave};
  }

  /// When the bytes have had their turn on the way to or from L2, in L2 and in DRAM.
  double transfer(Runner &runner, const CommonMemory::Request &request, double now) {
    double bytes = request.event.sectors * sectorBytes;
    return std::max(request.kind == Access::Load
                        ? receive(runner, runner.rank, now, bytes)
                        : runner.multiprocessor->toL2.take(now, bytes / gpu.storeBytes),
                    memory.take(request, now, *runner.slot->totals));
  }

  double receive(const Runner &runner, unsigned rank, double now, double bytes) {
    double cycles = bytes / gpu.loadBytes, end = multiprocessors[rank].fromL2.take(now, cycles);
    runner.slot->totals->busy[L2Link] += rank == 0 ? cycles : 0;
    if (pen && rank == 0)
      pen->draw(TimelinePen::LoadRow, Executing, end - cycles, end);
    return end;
  }

  void copyByTma(Runner &runner, const Step &step, const Event &event, double now) {
    const Operation &op = *code.operations[step.operation];
    CommonMemory::Request request = requestOf(runner, step, event);
    stall(runner, Executing, runner.time + gpu.tmaInterval);
    double done = std::max({runner.time, runner.multiprocessor->tma.take(now, event.requests),
                            transfer(runner, request, now)});
    double passes = double(event.bytes) / lineBytes;
    if (op.kind == Kind::TmaStore) {
      count(runner, SharedMemory, passes);
      runner.multiprocessor->sharedMemory.take(now, passes);
      return runner.groups[size_t(Group::TmaStores)].add(done + gpu.tmaLatency);
    }
    passes *= 1 - gpu.tmaOverlap;
    for (unsigned rank : EachLane(event.count)) {
      double arrives = done;
      if (rank != runner.rank)
        arrives = std::max(done, receive(runner, rank, now, event.sectors * sectorBytes));
      runner.slot->totals->busy[SharedMemory] += rank == 0 ? passes : 0;
      multiprocessors[rank].sharedMemory.take(now, passes);
      update(runner, ptx::mbarrierOfCopy(event.object, rank, op.pairs), 0, -event.bytes,
             memory.arrivalOf(request, runner.time, arrives) + gpu.tmaLatency,
             /*isThread=*/false);
    }
  }

  void multiply(Runner &runner, const Step &step, double now) {
    const Operation &op = *code.operations[step.operation];
    // A row of an operand has 32 bytes. The four warps read B together, and each its own rows of A.
    double passes = (op.n / 4.0 + (op.hasAInRegisters ? 0 : 16)) * sectorBytes / lineBytes;
    count(runner, SharedMemory, passes);
    double cycles = std::max<double>(step.tensorCycles, passes * schedulerCount);
    runner.scheduler->issue.take(now, gpu.wgmmaIssue * step.tensorCycles);
    std::deque<double> &queued = runner.scheduler->wgmmas;
    if (double(queued.size()) >= gpu.wgmmaQueue) {
      stall(runner, AwaitsWgmma, queued.front());
      queued.pop_front();
    }
    double end =
        std::max({runner.time + cycles, usePipe(runner, TensorPipe, now, step.tensorCycles),
                  runner.multiprocessor->sharedMemory.take(now, passes)});
    double done = queued.emplace_back(end) + gpu.wgmmaLatency;
    runner.groups[size_t(Group::Wgmmas)].add(done);
    if (schedule.serializesWgmma)
      stall(runner, AwaitsWgmma, done);
  }

  void accessTensorMemory(Runner &runner, const Step &step, double now) {
    const Operation &op = *code.operations[step.operation];
    double rate = op.kind == Kind::TensorLoad ? gpu.tensorLoadBytes : gpu.tensorStoreBytes;
    double cycles = double(op.bytes) * laneChunk * schedulerCount / rate;
    count(runner, TensorMemoryUnit, cycles / schedulerCount);
    double done = std::max(runner.scheduler->tensorMemory.take(now, cycles), runner.time + cycles) +
                  gpu.tensorLatency;
    runner.groups[static_cast<size_t>(op.group)].add(done);
    if (step.result != Code::none)
      runner.results[step.result] = {done, AwaitsTensorMemory};
  }

  /// One thread's instruction takes all four tensor cores, of one multiprocessor or of a pair.
  void startTensorWork(Runner &runner, const Operation &op, const Event &event, double now) {
    std::deque<double> &queued = runner.multiprocessor->tensorWork;
    if (double(queued.size()) >= gpu.tcgen05Queue) {
      stall(runner, BusyPipe, queued.front());
      queued.pop_front();
    }
    constexpr double flopsPerCell = 2 * 16;
    double working = event.count * flopsPerCell / gpu.tcgen05Flops;
    double cycles = std::max(working, event.bytes / gpu.tensorCopyBytes);
    double end = runner.time + std::max<double>(cycles, event.passes);
    for (unsigned flip = 0; flip <= (op.pairs ? 1 : 0); ++flip) {
      unsigned rank = runner.rank ^ flip;
      Multiprocessor &each = multiprocessors.at(rank);
      for (Multiprocessor::Scheduler &scheduler : each.schedulers)
        end = std::max(end, scheduler.pipes[TensorPipe].take(now, cycles));
      end = std::max(end, each.sharedMemory.take(now, event.passes));
      if (rank != 0)
        continue;
      runner.slot->totals->busy[TensorCores] += working;
      runner.slot->totals->busy[SharedMemory] += event.passes;
      if (pen)
        pen->draw(TimelinePen::TensorRow, Executing, end - cycles, end);
    }
    runner.tensorWorkDone = queued.emplace_back(end);
  }

  // Barriers.

  void await(Runner &runner, Barrier &barrier, Activity activity, bool hasEnded) {
    if (hasEnded)
      return stall(runner, activity, barrier.endedAt);
    runner.isBlocked = true;
    barrier.waiters.push_back(&runner);
  }

  void endPhase(Barrier &barrier, Activity activity, double latency) {
    ++barrier.phases;
    barrier.arrived = 0;
    barrier.endedAt = barrier.latest + latency;
    for (Runner *waiter : barrier.waiters) {
      stall(*waiter, activity, barrier.endedAt);
      waiter->isBlocked = false;
      agenda.emplace(waiter->time, waiter->id);
    }
    barrier.waiters.clear();
  }

  void arrive(Runner &runner, const Operation &op, const Event &event) {
    Barrier &barrier = runner.slot->barriers[runner.rank][event.object];
    barrier.expected = event.count;
    ++barrier.arrived;
    barrier.latest = std::max({barrier.latest, runner.time, runner.sharedDone});
    releaseIfComplete(barrier, runner);
    if (!op.onlyArrives)
      await(runner, barrier, AwaitsBarrier, barrier.arrived == 0);
  }

  /// The four warps of a `wgmma` run it together, and kernels rely on that.
  void joinWarpgroup(Runner &runner) {
    uint32_t warp = runner.id % grid.warpsPerBlock();
    Barrier &barrier =
        runner.slot->barriers[runner.rank][Block::barrierCount + warp / warpsPerGroup];
    barrier.expected =
        std::min(warpsPerGroup, grid.warpsPerBlock() - warp / warpsPerGroup * warpsPerGroup);
    barrier.latest = std::max(barrier.latest, runner.time);
    if (++barrier.arrived == barrier.expected)
      endPhase(barrier, AwaitsWgmma, 0);
    await(runner, barrier, AwaitsWgmma, barrier.arrived == 0);
  }

  void releaseIfComplete(Barrier &barrier, const Runner &runner) {
    uint32_t expected = barrier.expected ? barrier.expected : runner.slot->liveWarps[runner.rank];
    if (barrier.arrived != 0 && barrier.arrived >= expected)
      endPhase(barrier, AwaitsBarrier, gpu.barrierLatency);
  }

  void releaseClusterIfComplete(Slot &slot) {
    Barrier &barrier = slot.clusterBarrier;
    if (barrier.arrived != 0 && std::ranges::none_of(slot.runners, [&](const Runner &runner) {
          return runner.trace && runner.clusterArrivals == barrier.phases;
        }))
      endPhase(barrier, AwaitsBarrier, gpu.l2Latency);
  }

  /// Counts arrivals and bytes at an mbarrier at once, though they come only at `time`.
  void update(Runner &runner, uint32_t object, uint32_t arrivals, int64_t bytes, double time,
              bool isThread = true) {
    Barrier &mbarrier = runner.slot->mbarriers[object];
    // The way to another multiprocessor is about two thirds of that to L2 and back.
    if (isThread && object != addressInBlock(object, runner.rank))
      time += gpu.l2Latency * 2 / 3;
    mbarrier.arrived += arrivals;
    mbarrier.bytes += bytes;
    mbarrier.latest = std::max(mbarrier.latest, time);
    if (mbarrier.arrived >= mbarrier.expected && mbarrier.bytes == 0)
      endPhase(mbarrier, AwaitsMbarrier, gpu.mbarrierLatency);
  }

  const Machine &machine;
  const Gpu &gpu;
  const Grid &grid;
  const Code &code;
  const Schedule &schedule;
  std::span<const Assignment> clusters;
  bool isMiddle;
  std::optional<TimelinePen> pen;

  CommonMemory memory;
  std::vector<Multiprocessor> multiprocessors;
  std::vector<Slot> slots;
  std::vector<Runner> runners;
  Queue launcher;
  using Entry = std::pair<double, uint32_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> agenda;

  size_t started = 0, measured = 0, ended = 0;
  double fullAt = 0, lastEnd = 0;
  Totals totals, unmeasured;
};

void addTo(std::span<double> sums, std::span<const double> parts, double times) {
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] += parts[i] * times;
}

} // namespace

void Totals::add(const Totals &other, double times) {
  cycles += other.cycles * times;
  work += other.work * times;
  dramBytes += other.dramBytes * times;
  addTo(busy, other.busy, times);
  addTo(activities, other.activities, times);
  for (size_t step = 0; step < steps.size(); ++step)
    addTo(steps[step], other.steps[step], times);
}

Totals replayLaunch(const Machine &machine, std::span<const Assignment> clusters,
                    Timeline &timeline) {
  Replay replay(machine, clusters, /*isMiddle=*/false);
  Totals totals = replay.run(0);
  timeline = replay.timeline();
  return totals;
}

Totals replayMiddle(const Machine &machine, std::span<const Assignment> clusters, double stagger) {
  return Replay(machine, clusters, /*isMiddle=*/true).run(stagger);
}

} // namespace heddle::sim::timing
