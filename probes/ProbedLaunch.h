// The buffer through which probes speak, and the launch of a kernel that has been given some.
#pragma once

#include "probes/Probes.h"
#include "simulator/Error.h"

namespace heddle::sim::probes {

/// Every failure is an Error.
class ProbedLaunch {
public:
  ProbedLaunch(const Request &request, size_t bufferBytes);
  ProbedLaunch(const ProbedLaunch &) = delete;
  ProbedLaunch &operator=(const ProbedLaunch &) = delete;
  ~ProbedLaunch();

  /// It is known before the code is made, so no kernel needs another parameter.
  uint64_t buffer() const { return address; }

  /// Runs `text` in place of the image's. The buffer starts as `contents`, which then gets what the
  /// kernel left.
  void run(const std::string &text, std::span<std::byte> contents,
           uint32_t dynamicSharedBytes) const;

  const Request &request;

private:
  uint64_t address = 0;
};

} // namespace heddle::sim::probes
