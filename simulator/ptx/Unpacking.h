// `mov.b32 {low, high}, word` costs the assembler no instruction: it only names a register's
// halves. So compilers feel free to put it between a `wgmma` with f16 accumulators and the wait for
// those.
#pragma once

#include "simulator/ptx/Syntax.h"

namespace heddle::sim::ptx {

/// Puts each such move after a `wgmma.wait_group` that follows it in straight-line code, unless a
/// statement on the way names one of its registers.
void sinkUnpacking(FunctionSyntax &function);

} // namespace heddle::sim::ptx
