// What every ring needs, whoever fills it: which loads want one, its layout, and its readers.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// A smaller tile is a scale or the like. It waits in registers, unless it must change layout.
constexpr int64_t minRingBytes = 1024;

inline bool hasDots(Operation *root) { return containsOp<DotOp>(root); }
/// Whether a load in a loop feeds a dot, or it or its loop asks for stages.
bool wantsRing(LoadOp load);
int registersToHold(LoadOp load);
/// Whether a thread holds so little of a tile that it can keep the next iteration's too.
bool suitsRegisters(LoadOp load);

/// The store that takes a load's tile straight to a buffer of its own, if there is one.
SharedStoreOp stagingOf(LoadOp load);
/// The layout in which the tile is used, if that is all that it is converted to.
Layout readersLayoutOf(LoadOp load);
/// The op of the load's block before which its tile must have arrived.
Operation *firstNeedOf(LoadOp load);

/// The elements that one thread moves at once.
BitList vectorOf(LoadOp load);
/// Whether the chip loads straight to LDS, and the load has the vectors that make that worth it.
bool movesDirectVectors(LoadOp load);
/// Why threads cannot copy the tile asynchronously, or nothing.
StringRef findCopyObstacle(LoadOp load);
/// The layout of the tile's own buffer if threads' copies can write that, or else a new one.
Layout chooseCopyBuffer(LoadOp load);

/// An asynchronous copy of what the load reads.
void startCopyOf(ImplicitLocOpBuilder &b, LoadOp load, Value buffer, RunAttr run);
/// Has the load's users read a stage instead, from `need` on, and erases it.
void readFromStage(LoadOp load, Value stage, Operation *need);

} // namespace heddle::tile
