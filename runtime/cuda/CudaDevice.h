// An NVIDIA GPU, through its driver.
#pragma once

#include "runtime/Device.h"

namespace heddle::runtime {

/// Works in the thread's current context if that is on this GPU, else in the GPU's primary context,
/// which is also PyTorch's. Every call leaves the current context as it found it.
Status openCudaDevice(int ordinal, std::unique_ptr<Device> &device);

} // namespace heddle::runtime
