// Stops a launch that has run out of time or that its user has interrupted, and shows its progress.
#pragma once

#include "simulator/Grid.h"

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace heddle::sim {

class Watchdog {
public:
  static constexpr std::chrono::milliseconds interval{20};

  /// Starts the clock, on the thread that makes the launch.
  explicit Watchdog(const Grid &grid) : grid(grid), options(grid.options) {}
  ~Watchdog() {
    if (shownSeconds != 0)
      options.showProgress("");
  }

  void noteFinishedCluster() { finishedBlocks += grid.blocksPerCluster(); }

  /// Why the launch must stop; null if it may go on. Any thread may ask.
  const char *poll() {
    Clock::time_point now = Clock::now();
    double seconds = std::chrono::duration<double>(now - start).count();
    if (options.timeoutSeconds > 0 && seconds > options.timeoutSeconds)
      return "timeout: the launch has run out of time";
    if (std::this_thread::get_id() == launcher && !interrupted && now - lastAsked >= interval) {
      lastAsked = now;
      interrupted = options.interrupted && options.interrupted();
      showProgress(static_cast<uint64_t>(seconds));
    }
    return interrupted ? "interrupted" : nullptr;
  }

private:
  using Clock = std::chrono::steady_clock;

  void showProgress(uint64_t seconds) {
    if (options.showProgress && std::exchange(shownSeconds, seconds) != seconds)
      options.showProgress(concat("simulating '", grid.entry().name, "': ", finishedBlocks.load(),
                                  " of ", volume(grid.extent), " blocks in ", seconds, " s"));
  }

  const Grid &grid;
  const Options &options;
  std::thread::id launcher = std::this_thread::get_id();
  Clock::time_point start = Clock::now();
  Clock::time_point lastAsked = start;
  uint64_t shownSeconds = 0;
  std::atomic<uint64_t> finishedBlocks = 0;
  std::atomic<bool> interrupted = false;
};

} // namespace heddle::sim
