// Each vendor's GPUs. Every call leaves the thread's current context or device as it found it.
#pragma once

#include "runtime/Device.h"

namespace heddle::runtime {

/// Works in the thread's current context if that is on this GPU, else in the GPU's primary context,
/// which is also PyTorch's.
Status openCudaDevice(int ordinal, std::unique_ptr<Device> &device);
Status openHipDevice(int ordinal, std::unique_ptr<Device> &device);

} // namespace heddle::runtime
