// A stand-in for libcuda.so.1 that runs kernels on the simulator and enforces the driver's rules:
// a context must be current, shared memory above 48 KB must be opted into, work waits in its stream
// until someone synchronises, a tensor map has limits, and a fault spoils the context for good.
//
// It has an sm_90 GPU, an sm_86 with no memory pools, and an sm_75. A "cubin" is ELF's magic number
// followed by PTX. For other processes, MOCK_CUDA_FIRST_GPU hides the GPUs before that one,
// MOCK_CUDA_CAPABILITY takes the place of the second's 86, and MOCK_CUDA_TRACE prints the events to
// standard error.
#pragma once

#include <string>
#include <vector>

namespace mock {

struct State {
  /// "load ptx", "load cubin", "launch on stream 0"...
  std::vector<std::string> events;
  /// Allocations, modules, pools, graphs and references to contexts.
  int numLiveObjects = 0;
  /// The call with this number fails, counting from 1 those that acquire or queue something.
  int callToFail = 0;
  int numCalls = 0;
  bool faulted = false;
  /// As in the capture of a graph: nothing may wait, or allocate outside a stream.
  bool capturing = false;
};

State &state();

} // namespace mock
