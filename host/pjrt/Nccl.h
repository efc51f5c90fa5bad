// Collectives among GPUs, through NCCL or RCCL. The library is found with `dlopen` when the first
// one is queued, so that nothing else needs it.
#pragma once

#include "host/pjrt/Collectives.h"

namespace heddle::host::pjrt {

class Communicators {
public:
  ~Communicators();
  /// Puts the collective into each member's stream.
  Status queue(const HostCall &call, std::span<const Member> members);

private:
  struct Library;
  Status open(const std::string &target);

  std::mutex mutex;
  std::shared_ptr<Library> library;
  /// By the GPUs' numbers, in the order of their ranks.
  std::map<std::vector<int>, std::vector<void *>> byDevices;
};

} // namespace heddle::host::pjrt
