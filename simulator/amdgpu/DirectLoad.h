// The waits for loads that go from global memory straight to LDS.
#pragma once

#include "simulator/amdgpu/Emitter.h"

namespace heddle::sim::amdgpu {

/// Waits until at most `count` of the wave's direct loads are outstanding. The hardware also counts
/// its other accesses to global memory, but the back end is free to move, merge and drop those, so
/// a program that counts on them is not safe.
void emitLoadWait(Emitter &emitter, uint64_t count);

} // namespace heddle::sim::amdgpu
