// Long work that its user can stop: by an interrupt, by a time limit, or by ending the process.
#pragma once

#include "host/Failure.h"

#include <chrono>
#include <functional>

namespace heddle::host {

/// For a program that handles Ctrl-C itself. Any thread that waits may ask the check now and then.
void setInterruptCheck(bool (*check)());

/// Whether the user has interrupted this thread, or nobody waits for its work any more.
bool isInterrupted();

/// What one thread asks, as often as it likes, while it does or awaits a piece of work.
class Deadline {
public:
  /// `what` names the work in messages. With no `seconds` there is no limit.
  explicit Deadline(std::string location = {}, const char *what = "", double seconds = 0)
      : location(std::move(location)), what(what), seconds(seconds) {}

  /// A fault if the work must stop.
  Status poll();

private:
  using Clock = std::chrono::steady_clock;

  std::string location;
  const char *what;
  double seconds;
  Clock::time_point start = Clock::now(), lastAsked = start;
};

/// A thread with a large stack. If it is dropped before it has ended, it is interrupted and left
/// to itself, so its work must own all that it uses.
class Worker {
public:
  explicit Worker(std::function<void()> work);
  ~Worker();

  /// Throws what the work threw, or else the deadline's fault.
  void wait(Deadline deadline = Deadline());

private:
  struct State;
  std::unique_ptr<State> state;
};

/// Marks, for as long as it lives, work that needs this library's static objects.
struct Busy {
  Busy();
  Busy(const Busy &) = delete;
  Busy &operator=(const Busy &) = delete;
  ~Busy();
};

/// To be called just before `exit`, which then destroys nothing if another thread is still busy.
void prepareExit();

} // namespace heddle::host
