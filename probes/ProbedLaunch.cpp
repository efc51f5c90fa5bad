#include "probes/ProbedLaunch.h"

namespace heddle::sim::probes {

static void check(const runtime::Status &status) {
  if (status.failed())
    throw Error(status.code, status.message);
}

ProbedLaunch::ProbedLaunch(const Request &request, size_t bufferBytes) : request(request) {
  check(request.device.allocate(bufferBytes, address));
}

ProbedLaunch::~ProbedLaunch() { static_cast<void>(request.device.release(address)); }

void ProbedLaunch::run(const std::string &text, std::span<std::byte> contents,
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

} // namespace heddle::sim::probes
