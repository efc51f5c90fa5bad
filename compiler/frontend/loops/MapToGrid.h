// Shares the iterations of a nest of `scf.parallel` loops among the threads of a launch.
//
// If the outer loop holds parallel loops and writes nothing outside them, a block takes each of its
// iterations and the threads share the inner loops. Otherwise a thread takes each iteration.
// Whatever lies deeper runs in order.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {

constexpr int32_t threadsPerNest = 128;

/// The blocks that a nest can use. `valueOf` gives each of its bounds at the builder's place.
Value countBlocks(ImplicitLocOpBuilder &b, scf::ParallelOp nest,
                  function_ref<Value(Value)> valueOf);

/// Replaces a nest within a kernel. A grid of any size then runs every iteration once.
void mapToGrid(scf::ParallelOp nest);

} // namespace heddle::frontend
