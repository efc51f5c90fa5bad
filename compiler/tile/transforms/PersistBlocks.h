// Whether a kernel's blocks can each run many programs.
#pragma once

#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

/// Why they cannot, with the buffers that the kernel has now. Empty if they can.
StringRef obstacleToPersisting(func::FuncOp kernel, ProducerOp producer);

} // namespace heddle::tile
