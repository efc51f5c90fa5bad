#include "host/process/Waiting.h"

#include "llvm/Support/thread.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <unistd.h>

namespace heddle::host {

/// Passes recurse along chains of values, and a caller's thread may have little room.
constexpr unsigned stackBytes = 64 << 20;
constexpr std::chrono::milliseconds interval{20};

static std::atomic<bool (*)()> interruptCheck = nullptr;
static std::atomic<int> numBusy = 0;
/// Null but on a worker's thread.
static thread_local const std::atomic<bool> *isDropped = nullptr;

void setInterruptCheck(bool (*check)()) { interruptCheck = check; }

bool isInterrupted() {
  if (isDropped)
    return *isDropped;
  bool (*check)() = interruptCheck;
  return check && check();
}

Status Deadline::poll() {
  Clock::time_point now = Clock::now();
  if (seconds > 0 && std::chrono::duration<double>(now - start).count() > seconds)
    return {Status::Fault, runtime::errorAt(location, "timeout: ", what, " has run out of time")};
  if (now - lastAsked < interval)
    return {};
  lastAsked = now;
  return isInterrupted() ? Status{Status::Fault, runtime::errorAt(location, "interrupted")}
                         : Status();
}

struct Worker::State {
  std::shared_ptr<std::atomic<bool>> dropped = std::make_shared<std::atomic<bool>>(false);
  std::future<void> done;
  llvm::thread thread;
};

Worker::Worker(std::function<void()> work) : state(std::make_unique<State>()) {
  std::packaged_task<void()> task(std::move(work));
  state->done = task.get_future();
  state->thread = llvm::thread(std::optional(stackBytes),
                               [busy = std::make_unique<Busy>(), dropped = state->dropped,
                                task = std::move(task)]() mutable {
                                 isDropped = dropped.get();
                                 task();
                               });
}

Worker::~Worker() {
  if (!state->thread.joinable())
    return;
  *state->dropped = true;
  state->thread.detach();
}

void Worker::wait(Deadline deadline) {
  while (state->done.wait_for(interval) != std::future_status::ready)
    check(deadline.poll());
  state->thread.join();
  state->done.get();
}

Busy::Busy() { ++numBusy; }
Busy::~Busy() { --numBusy; }

void prepareExit() {
  // The handler that was registered last runs first.
  if (numBusy != 0)
    on_exit(
        [](int status, void *) {
          std::fflush(nullptr);
          _exit(status);
        },
        nullptr);
}

} // namespace heddle::host
