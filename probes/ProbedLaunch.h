// The buffer that probes write to, and the launch of a kernel that has been given some.
#pragma once

#include "probes/Probes.h"
#include "simulator/Error.h"

namespace heddle::sim::probes {

inline void check(const runtime::Status &status) {
  if (status.failed())
    throw Error(status.code, status.message);
}

/// Every failure is an Error.
class ProbedLaunch {
public:
  ProbedLaunch(const Request &request, size_t bufferBytes) : request(request) {
    check(request.device.allocate(bufferBytes, address));
  }

  ProbedLaunch(const ProbedLaunch &) = delete;
  ProbedLaunch &operator=(const ProbedLaunch &) = delete;
  ~ProbedLaunch() { static_cast<void>(request.device.release(address)); }

  /// It is known before the code is made, so no kernel needs another parameter.
  uint64_t buffer() const { return address; }

  /// Runs `text` in place of the image's. `contents` goes to the buffer, and comes back after.
  void run(const std::string &text, std::span<std::byte> contents,
           uint32_t dynamicSharedBytes) const {
    const auto &[device, original, kernel, plain, assemble] = request;
    std::string binary = assemble ? assemble(text) : "";
    std::unique_ptr<runtime::Module> module;
    check(device.load({original.target, original.name, text, binary}, module));

    std::vector<runtime::Region> regions(plain.regions.begin(), plain.regions.end());
    regions.push_back({address, contents.size(), "the probes' buffer"});
    runtime::Launch launch = plain;
    launch.regions = regions;
    launch.dynamicSharedBytes = dynamicSharedBytes;
    check(device.copyIn(address, contents, launch.stream));
    check(module->launch(kernel, launch));
    check(device.copyOut(contents, address, launch.stream));
    check(device.synchronize(launch.stream));
  }

  const Request &request;

private:
  uint64_t address = 0;
};

} // namespace heddle::sim::probes
