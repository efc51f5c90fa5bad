// Persistence for programs whose work is not known in advance, by cluster launch control.
//
// The grid stays the user's. Once the producer has loaded all of a program, it cancels a block that
// has not started, and a channel brings that block's ids to every role.
#pragma once

#include "compiler/tile/ir/Channel.h"

namespace heddle::tile {

/// The shared memory that it takes.
constexpr int64_t stealingBytes = 128;

/// Repeats each role's ops for one program. The producer's come first.
void stealPrograms(ProducerOp producer, ArrayRef<llvm::iterator_range<Block::iterator>> roles);

} // namespace heddle::tile
