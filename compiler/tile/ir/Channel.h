// The tile dialect's ops for the copy engine and for warps with roles. See ChannelOps.td.
#pragma once

#include "compiler/tile/ir/Kernel.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/ChannelOps.h.inc"

namespace heddle::tile {

/// A stage has two signals of eight bytes: one says that it is full, and one that it is free.
BufferType channelType(MLIRContext *context, int stages);

/// The kernel's producer, or null.
ProducerOp producerOf(func::FuncOp kernel);

/// The warps that run a matrix instruction together. Registers change hands in such groups.
constexpr int groupWarps = 4;

/// What each thread holds when it is launched, and once it has its role.
struct RegisterShares {
  int launched, producer, consumer;
};
RegisterShares shareRegisters(ProducerOp producer);

} // namespace heddle::tile
