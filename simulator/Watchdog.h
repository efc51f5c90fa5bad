// Stops a launch that has run out of time, or that its user has interrupted.
#pragma once

#include "simulator/Simulator.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace heddle::sim {

class Watchdog {
public:
  static constexpr std::chrono::milliseconds interval{20};

  /// Starts the clock, on the thread that makes the launch.
  explicit Watchdog(const Options &options) : options(options) {}

  /// Why the launch must stop; null if it may go on. Any thread may ask.
  const char *poll() {
    Clock::time_point now = Clock::now();
    if (options.timeoutSeconds > 0 &&
        std::chrono::duration<double>(now - start).count() > options.timeoutSeconds)
      return "timeout: the launch has run out of time";
    if (options.interrupted && std::this_thread::get_id() == launcher && !interrupted &&
        now - lastAsked >= interval) {
      lastAsked = now;
      interrupted = options.interrupted();
    }
    return interrupted ? "interrupted" : nullptr;
  }

private:
  using Clock = std::chrono::steady_clock;

  const Options &options;
  std::thread::id launcher = std::this_thread::get_id();
  Clock::time_point start = Clock::now();
  Clock::time_point lastAsked = start;
  std::atomic<bool> interrupted = false;
};

} // namespace heddle::sim
