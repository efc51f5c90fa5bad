// What a tile kernel is compiled for. It is kept in attributes, so that each pass can run alone.
// They are not ODS's `discardableAttrs`, which verify nothing and need the dialect at each use.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// On the module. A loop may have a stage count of its own.
constexpr StringLiteral targetAttr = "tile.target";
constexpr StringLiteral numWarpsAttr = "tile.num_warps";
constexpr StringLiteral numStagesAttr = "tile.num_stages";
/// On a function: it is launched; it has passed the tile level and needs this much memory.
constexpr StringLiteral kernelAttr = "tile.kernel";
constexpr StringLiteral sharedBytesAttr = "tile.shared_bytes";
/// On a function: the tensor level wrote it, so no author chose its tiles and stages.
constexpr StringLiteral generatedAttr = "tile.generated";
/// On the module: the names of the `Feature`s that are switched off.
constexpr StringLiteral disabledAttr = "tile.disabled";
/// On a loop: its author asks for this many copies of the body, or for specialised warps.
constexpr StringLiteral unrollAttr = "tile.unroll";
constexpr StringLiteral specializeAttr = "tile.specialize";
/// On a function that has passed the tile level: the blocks of a cluster, and a thread's registers.
constexpr StringLiteral clusterAttr = "tile.cluster_blocks";
constexpr StringLiteral registersAttr = "tile.registers";
/// On the module: the side that a matrix instruction should have, where there is a choice.
constexpr StringLiteral matrixSideAttr = "tile.matrix_side";
/// On a dot: its place among the chip's matrix instructions, where there is a choice.
constexpr StringLiteral instructionAttr = "tile.instruction";
/// On a `tile.block`: each element lies less than 2^31 bytes after the part of its address that all
/// share.
constexpr StringLiteral bufferAccessAttr = "tile.buffer_access";
/// On a load: no store or atomic that may run before it in its program writes what it reads.
/// On a barrier: such loads may pass it.
constexpr StringLiteral apartAttr = "tile.apart";
/// On a load in a loop: it is to start an iteration early, into registers.
constexpr StringLiteral prefetchAttr = "tile.prefetch";
/// On a load: its author asks for an asynchronous copy. On a load or a store: for TMA.
constexpr StringLiteral asyncAttr = "tile.async", byTmaAttr = "tile.by_tma";
/// On allocations: the one in an issuer is the kernel's own of the same number.
constexpr StringLiteral twinAttr = "tile.twin";
/// On a parameter.
constexpr StringLiteral divisibilityAttr = "tile.divisibility";
constexpr StringLiteral pointeeAttr = "tile.pointee";

/// The nearest setting at or around `op`, or else sm_90a, four warps and three stages.
const Chip &chipOf(Operation *op);
int numWarpsOf(Operation *op);
int numStagesOf(Operation *op);
ThreadBits threadBitsOf(Operation *op);
/// Zero leaves the choice to the compiler.
int matrixSideOf(Operation *op);

/// Whether `tile.disabled` leaves it on. The features are listed in TileTypes.td.
bool isEnabled(Operation *op, Feature feature);

/// For a choice that does not suit the chip: a warning, or a remark if the compiler made it.
InFlightDiagnostic warnAuthor(Operation *op);

/// The line to blame: the innermost frame of the location outside the language's own library.
FileLineColLoc sourceLine(Location location);

} // namespace heddle::tile
