#include "host/Checks.h"

#include "host/Environment.h"
#include "host/Placement.h"

#include <algorithm>
#include <sstream>

namespace heddle::host {

static double timeoutFromEnvironment() {
  std::string text = environmentVariable("HEDDLE_TIMEOUT");
  char *end = nullptr;
  double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds >= 0))
    refuse({}, "HEDDLE_TIMEOUT must be a number of seconds, not '" + text + "'", Status::Usage);
  return seconds;
}

static void validateWarningName(const std::string &name) {
  if (std::ranges::count(sim::warningNames, name) != 0)
    return;
  std::string known;
  for (std::string_view each : sim::warningNames)
    known += (known.empty() ? "" : ", ") + std::string(each);
  refuse({}, "there is no warning named '" + name + "'; the names are " + known, Status::Usage);
}

void Checks::applyTo(const runtime::Device &device) {
  options.check |= environmentFlag("HEDDLE_CHECK");
  if (options.timeoutSeconds == 0)
    options.timeoutSeconds = timeoutFromEnvironment();
  if (std::string names = environmentVariable("HEDDLE_SUPPRESS"); !names.empty()) {
    std::istringstream list(names);
    for (std::string name; std::getline(list, name, ',');)
      suppressed.push_back(name);
  }
  std::ranges::for_each(suppressed, validateWarningName);

  if (&device == simulator().get())
    simulator()->setOptions(options);
  else if (options.check || options.timeoutSeconds != 0)
    refuse({}, std::string(options.check ? "--check and HEDDLE_CHECK"
                                         : "--timeout and HEDDLE_TIMEOUT") +
                   " do not work on a GPU (" + device.name() +
                   "); choose the simulator with --device sim or HEDDLE_DEVICE=sim");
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
