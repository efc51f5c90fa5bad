#include "simulator/timing/Tracer.h"

#include <algorithm>

namespace heddle::sim::timing {

/// Enough for a pipeline's prologue and its first iteration.
constexpr unsigned maxProbeRounds = 24;
/// A cluster that polls for this many turns on end is waiting for another.
constexpr unsigned patienceInTurns = 64;
/// Of clusters that run together, the first few keep their events and their walks.
constexpr uint64_t clustersWithEvents = 4, clustersWithWalks = 1024;

Extent launchedClusters(const Code &code, const Grid &grid, uint64_t resident) {
  if (code.has(Kind::Cancel) && volume(grid.clusters()) > resident)
    return {static_cast<uint32_t>(resident), 1, 1};
  return grid.clusters();
}

Tracer::Tracer(const Code &code, const Schedule &schedule, const Grid &grid, uint64_t resident)
    : recorder(code, schedule), code(code), whole(grid), resident(resident),
      launched(volume(launchedClusters(code, grid, resident))), slice(code), tallies(grid),
      watchdog(grid) {
  recorder.caches.crowding.assign(code.walkCount, static_cast<double>(resident));
  needsCompany = slice.drawsWorkInLoop() && launched <= resident;
  build();
}

void Tracer::build() {
  cluster.reset();
  recorder.tracksSharedStores = slice.readsSharedMemory();
  program = slice.build(recorder);
  grid.emplace(Grid{program, whole.kernel, whole.extent, whole.blockExtent,
                    whole.dynamicSharedBytes, whole.parameters, whole.regions, whole.options,
                    /*isStrict=*/false});
  cluster = makeCluster();
}

std::unique_ptr<Cluster> Tracer::makeCluster() {
  return std::make_unique<Cluster>(*grid, tallies, watchdog, nullptr, [this](uint64_t last) {
    // Whoever is free takes the next, so no pattern in the grid stays with one cluster.
    uint64_t next = (last / launched + 1) * launched + (last + launched * 5 / 13 + 1) % launched;
    return next < volume(whole.clusters()) ? std::optional(next) : std::nullopt;
  });
}

std::vector<Walk> Tracer::probe(uint64_t index) {
  if (!probeRounds) {
    // The first cluster is often unlike the others. And in some, warps take their turns in another
    // order, which may take a round more.
    run(launched * 5 / 13, /*keepsEvents=*/false, maxProbeRounds);
    probeRounds = lastNewWalk + 2;
  }
  std::vector<Walk> walks = run(index, /*keepsEvents=*/false, *probeRounds).walks;
  walks.resize(code.walkCount);
  return walks;
}

Trace Tracer::run(uint64_t index, bool keepsEvents, unsigned rounds) {
  while (true) {
    recorder.restoreMemory();
    recorder.forgetCaches();
    try {
      if (!needsCompany)
        return runAlone(index, keepsEvents, rounds);
      if (together.empty())
        runTogether();
      return together[keepsEvents ? index % clustersWithEvents : index];
    } catch (const Stuck &) {
      needsCompany = true;
    } catch (const Recorder::NeedsStores &) {
    } catch (const Error &) {
      // A value that was never stored may be the cause.
      if (recorder.missingStores.empty())
        throw;
    }
    for (uint32_t store : std::exchange(recorder.missingStores, {}))
      slice.add(store);
    build();
  }
}

Trace Tracer::runAlone(uint64_t index, bool keepsEvents, unsigned rounds) {
  Recorder::Session session(code, *cluster, keepsEvents);
  recorder.follow(session);
  cluster->reset(index);
  // Starting a warp costs about as much as this many steps.
  recorder.effort += 64 * grid->warpsPerCluster();
  auto progress = Cluster::Progress::Working;
  if (rounds != UINT32_MAX) {
    auto loads = [](const Walk &walk) { return walk.exists() && !walk.stores; };
    ptrdiff_t walks = 0;
    for (unsigned round = 0; round < rounds && progress != Cluster::Progress::Finished; ++round) {
      progress = cluster->run(1);
      ptrdiff_t now = std::ranges::count_if(session.trace.walks, loads);
      lastNewWalk = std::exchange(walks, now) != now ? round : lastNewWalk;
    }
  } else {
    for (unsigned polls = 0; (progress = cluster->run()) != Cluster::Progress::Finished;) {
      polls = progress == Cluster::Progress::Polling ? polls + 1 : 0;
      if (polls > patienceInTurns && slice.listensToOtherBlocks())
        throw Stuck();
    }
  }
  recorder.requireStores();
  return std::move(session.trace);
}

void Tracer::runTogether() {
  struct Running {
    std::unique_ptr<Cluster> cluster;
    std::optional<Recorder::Session> session;
  };
  uint64_t count = launched, next = 0;
  std::vector<Trace> traces(count);
  std::vector<Running> running(std::min(count, resident));
  for (uint64_t left = count; left != 0;) {
    for (auto &[own, session] : running) {
      if (!session && next == count)
        continue;
      if (!own)
        own = makeCluster();
      if (!session) {
        session.emplace(code, *own, next < clustersWithEvents);
        own->reset(next++);
      }
      recorder.follow(*session);
      if (own->run(1) != Cluster::Progress::Finished)
        continue;
      if (own->index() >= clustersWithWalks)
        session->trace.walks = {};
      traces[own->index()] = std::move(session->trace);
      session.reset();
      --left;
    }
  }
  recorder.requireStores();
  together = std::move(traces);
}

} // namespace heddle::sim::timing
