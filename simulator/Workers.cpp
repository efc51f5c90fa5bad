// Shares the blocks of a grid among the host's cores.
#include "simulator/Cluster.h"
#include "simulator/Watchdog.h"
#include "simulator/checks/Races.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <future>
#include <mutex>

namespace heddle::sim {
namespace {

/// Blocks that wait for one another need to be under way together. This is more than any GPU holds.
constexpr uint64_t maxResidentBlocks = 8192;
constexpr uint64_t maxResidentBytes = uint64_t{2} << 30;

class Workers {
public:
  Workers(const Grid &grid, Tallies &totals, std::vector<Warning> &warnings)
      : grid(grid), totals(totals), watchdog(grid), clusterCount(volume(grid.clusters())),
        workerCount(std::clamp<uint64_t>(std::thread::hardware_concurrency(), 1, clusterCount)),
        firstWave(std::clamp<uint64_t>(grid.options.multiprocessors / grid.blocksPerCluster(), 1,
                                       clusterCount)),
        nextLater(firstWave) {
    if (grid.options.check) {
      gridChecks = std::make_unique<checks::GridChecks>(checks::Warnings(warnings));
      // The checker then needs no locks, and its report is the same on every run.
      workerCount = 1;
    }
  }

  void run() {
    std::vector<std::future<void>> others;
    for (uint64_t i = 1; i < workerCount; ++i)
      others.push_back(std::async(std::launch::async, [this] { work(); }));
    work();
    // Only this thread can learn of an interrupt.
    for (const std::future<void> &other : others)
      while (other.wait_for(Watchdog::interval) == std::future_status::timeout)
        watchdog.poll();
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  using Clusters = std::vector<std::unique_ptr<Cluster>>;

  void work() {
    Tallies tallies(grid);
    // The host program may have changed the rounding mode or be flushing subnormals.
    std::fenv_t hostEnvironment{};
    std::fegetenv(&hostEnvironment);
    std::fesetenv(FE_DFL_ENV);
    uint64_t running = 0;
    try {
      runClusters(tallies, running);
    } catch (...) {
      std::scoped_lock lock(mutex);
      // Usually many blocks have the same fault. Naming the first keeps the report steady.
      if (!failure || running < failedCluster) {
        failure = std::current_exception();
        failedCluster = running;
      }
      stopped = true;
    }
    std::fesetenv(&hostEnvironment);
    std::scoped_lock lock(mutex);
    for (size_t line = 0; line < tallies.byLine.size(); ++line)
      totals.byLine[line] += tallies.byLine[line];
  }

  /// Runs one cluster at a time, but takes on more for as long as all that it has are polling.
  void runClusters(Tallies &tallies, uint64_t &running) {
    Clusters resident;
    Clusters spare;
    bool allPolling = true;
    while (!stopped) {
      if (allPolling)
        admit(resident, spare, tallies);
      if (resident.empty())
        return;
      size_t polling = 0;
      for (std::unique_ptr<Cluster> &cluster : resident) {
        running = cluster->index();
        Cluster::Progress progress = cluster->run();
        polling += progress == Cluster::Progress::Polling ? 1 : 0;
        if (progress == Cluster::Progress::Finished) {
          spare.push_back(std::move(cluster));
          watchdog.noteFinishedCluster();
        }
      }
      allPolling = polling == resident.size();
      if (allPolling)
        std::this_thread::yield();
      std::erase(resident, nullptr);
      allPolling |= resident.empty();
    }
  }

  /// Doubles the resident clusters, so that a barrier across the grid takes few rounds.
  void admit(Clusters &resident, Clusters &spare, Tallies &tallies) {
    uint64_t wanted = std::clamp<uint64_t>(2 * resident.size(), 1, residentLimit());
    while (resident.size() < wanted) {
      std::optional<uint64_t> index = nextOfFirstWave++;
      if (index >= firstWave)
        index = takeLater();
      if (!index)
        return;
      if (spare.empty())
        spare.push_back(std::make_unique<Cluster>(grid, tallies, watchdog, gridChecks.get(),
                                                  [this](uint64_t) { return takeLater(); }));
      resident.push_back(std::move(spare.back()));
      spare.pop_back();
      resident.back()->reset(*index);
    }
  }

  std::optional<uint64_t> takeLater() {
    uint64_t index = nextLater++;
    return index < clusterCount ? std::optional(index) : std::nullopt;
  }

  uint64_t residentLimit() const {
    const Function &function = grid.entry();
    uint64_t warpBytes = sizeof(Warp) + function.registerBytes +
                         uint64_t{function.localBytes} * grid.program.laneCount;
    uint64_t blockBytes = grid.sharedBytes() + grid.warpsPerBlock() * warpBytes;
    return std::min(maxResidentBlocks, maxResidentBytes / blockBytes) / grid.blocksPerCluster() /
               workerCount +
           1;
  }

  const Grid &grid;
  Tallies &totals;
  Watchdog watchdog;
  std::unique_ptr<checks::GridChecks> gridChecks;
  uint64_t clusterCount;
  uint64_t workerCount;
  /// On a GPU these clusters would all start at once, so none can cancel another of them.
  uint64_t firstWave;
  std::atomic<uint64_t> nextOfFirstWave = 0;
  std::atomic<uint64_t> nextLater;
  std::atomic<bool> stopped = false;
  std::mutex mutex;
  std::exception_ptr failure;
  uint64_t failedCluster = 0;
};

} // namespace

void runGrid(const Grid &grid, Tallies &totals, std::vector<Warning> &warnings) {
  if (volume(grid.extent) != 0)
    Workers(grid, totals, warnings).run();
}

} // namespace heddle::sim
