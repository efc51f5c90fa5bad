// A stand-in for libamdhip64.so that runs kernels on the simulator and enforces HIP's rules: a
// module belongs to the device that was current when it was loaded, a code object fits one chip, a
// grid has fewer than 2^32 threads on an axis, work waits in its stream until someone synchronises,
// an error stays until it is read, and a fault spoils the device for good.
//
// A real code object is looked up among the bundles in the folder MOCK_HIP_BUNDLES, and its LLVM IR
// runs. Any other is ELF's magic number followed by LLVM IR. Only CDNA chips have memory pools.
#pragma once

#include <string>
#include <vector>

namespace mock {

struct HipState {
  /// At first the one that MOCK_HIP_CHIP names. Without that, a process has no AMD GPU.
  std::vector<std::string> chips;
  /// "launch on GPU 0, stream 0"...
  std::vector<std::string> events;
  /// Allocations, modules, pools and graphs.
  int numLiveObjects = 0;
  /// The call with this number fails, counting from 1 those that acquire or queue something.
  int callToFail = 0;
  int numCalls = 0;
  bool faulted = false;
};

HipState &hipState();

} // namespace mock
