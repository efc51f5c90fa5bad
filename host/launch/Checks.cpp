#include "host/launch/Checks.h"

#include "host/launch/Placement.h"
#include "host/process/Environment.h"
#include "host/process/Waiting.h"
#include "host/profiler/Watcher.h"

#include <algorithm>
#include <atomic>
#include <iostream>
#include <unistd.h>

namespace heddle::host {

static void showOnTerminal(std::string_view line) {
  if (isatty(STDERR_FILENO))
    std::cerr << "\r\033[K" << line << std::flush;
}

static std::atomic<bool> checksGpu = false;

void Checks::applyTo(runtime::Device &device) {
  options.check |= environmentFlag("HEDDLE_CHECK");
  printsBuffers |= environmentFlag("HEDDLE_PRINT_BUFFERS");
  if (options.timeoutSeconds == 0)
    options.timeoutSeconds = environmentTimeout();
  std::ranges::move(environmentList("HEDDLE_SUPPRESS"), std::back_inserter(suppressed));
  for (const std::string &name : suppressed)
    if (std::ranges::count(sim::warningNames, name) == 0)
      refuseUsage("there is no warning named '", name, "'; the names are ",
                  runtime::listNames(sim::warningNames));

  Probes probes = recorder().probes;
  bool simulated = &device == simulator().get();
  bool guards = !simulated && (options.check || options.timeoutSeconds != 0);
  checksGpu = guards && options.check;
  if (simulated) {
    options.profile = probes == Probes::Layouts;
    options.interrupted = isInterrupted;
    options.showProgress = showOnTerminal;
    simulator()->setOptions(options);
  } else if (probes == Probes::Layouts) {
    refuse({}, "a profile needs the simulator; choose it with --device sim or HEDDLE_DEVICE=sim");
  } else if (guards && probes != Probes::None) {
    refuse({}, "on a GPU, a trace would time the checks; leave out --check and --timeout");
  }
  if (estimator && !simulated)
    refuse({},
           "an estimate needs the simulator; choose it with device=\"sim\" or HEDDLE_DEVICE=sim");
  if (guards || printsBuffers || probes != Probes::None || estimator)
    observer = watchLaunches(device, *this, probes, guards);
}

void Checks::watch(const runtime::Function &function, runtime::Call &call) const {
  call.observer = observer.get();
  if (estimator)
    estimator->expect(function);
  if (!function.takesGrid)
    call.poll = [deadline = Deadline(function.location, "the program's loop",
                                     options.timeoutSeconds)]() mutable { return deadline.poll(); };
}

void addProbes(CompileOptions &options) {
  options.probes = recorder().probes;
  // TMA's addresses never pass through a thread, where they could be checked.
  if (checksGpu)
    options.disabled.emplace_back("copy-engine");
}

std::vector<std::string> Checks::takeWarnings() const {
  std::vector<std::string> messages;
  if (!options.check)
    return messages;
  for (sim::Warning &warning : simulator()->takeWarnings())
    if (std::ranges::count(suppressed, warning.name) == 0)
      messages.push_back(std::move(warning.message));
  return messages;
}

} // namespace heddle::host
