// An AMD GPU, through HIP 6 or later.
#pragma once

#include "runtime/Device.h"

namespace heddle::runtime {

/// Every call leaves the thread's current device as it found it.
Status openHipDevice(int ordinal, std::unique_ptr<Device> &device);

} // namespace heddle::runtime
