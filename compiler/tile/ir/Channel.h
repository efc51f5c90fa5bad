// The tile dialect's ops for TMA and for warps with roles. See ChannelOps.td.
#pragma once

#include "compiler/tile/ir/Kernel.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/ChannelOps.h.inc"

namespace heddle::tile {

/// A new channel, whose stages so many arrivals fill and free. See `tile.open_channel`.
OpenChannelOp openChannel(ImplicitLocOpBuilder b, int stages, int commits = 1, int releases = 0);

Value stageOf(ImplicitLocOpBuilder &b, Value ring, Value index);
inline int stagesOf(Value ring) { return cast<BufferType>(ring.getType()).getStages(); }
void setStages(Value ring, int stages);

/// The kernel's producer, or null.
ProducerOp producerOf(func::FuncOp kernel);

/// On a kernel at the thread level: the numbers of its tensor maps among its parameters.
constexpr StringLiteral mapsAttr = "tile.maps";

/// On a kernel with roles: the warps that it is launched with beyond its own.
constexpr StringLiteral extraWarpsAttr = "tile.extra_warps";
/// On a module, an allocation or a dot: its author has made the choices that passes would.
constexpr StringLiteral asWrittenAttr = "tile.as_written";

/// A warpgroup: it runs a `wgmma` together, and `setmaxnreg` gives all its warps the same
/// registers.
constexpr int groupWarps = 4;

/// What each thread holds when it is launched, and once it has its role.
struct RegisterShares {
  int launched, producer, consumer;
};
constexpr int issuerRegisters = 24;
RegisterShares shareRegisters(func::FuncOp kernel, int blocks, int producerRegisters,
                              bool hasIssuerGroup);
RegisterShares shareRegisters(ProducerOp producer);
/// What every thread gets beside a producer of one warp.
int registersBesideWarp(func::FuncOp kernel, int blocks);
inline int warpsOf(ProducerOp producer) { return producer.getSingleWarp() ? 1 : groupWarps; }

/// Whether its threads copy tiles. If not, one of them runs it alone.
bool copiesTiles(ProducerOp producer);
/// Whether it prints anything. That is a call, across which `setmaxnreg` cannot move registers.
bool hasCall(func::FuncOp kernel);
/// Whether it is a dot on warpgroup MMAs, which are asynchronous.
bool isGroupDot(Operation *op);
/// Whether a dot is to run in tensor memory.
bool usesTensorMemory(DotOp op);
bool hasTensorDots(Operation *root);
/// Whether the kernel's issuers, present or to come, need a warpgroup beside the producer's.
bool hasIssuerGroup(ProducerOp producer);

/// The ops that fill one stage, in order: from its reservation to its commit.
SmallVector<Operation *> fillOf(ReserveOp reserve);

Value addParameter(func::FuncOp kernel, Type type, ArrayRef<NamedAttribute> attributes = {});
Value addMapParameter(func::FuncOp kernel);

} // namespace heddle::tile
