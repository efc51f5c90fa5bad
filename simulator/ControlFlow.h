// What the machine needs to know of a function's branches.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim {

/// Sets `Instruction::join` to the immediate post-dominator, and `Instruction::inMatrixLoop`
/// throughout each loop that holds a matrix instruction and no inner loop with one.
void analyzeControlFlow(Function &function);

} // namespace heddle::sim
