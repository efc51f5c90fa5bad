// The tile dialect's ops for what a kernel's author has decided. See ExplicitOps.td.
#pragma once

#include "compiler/tile/ir/Channel.h"

#define GET_OP_CLASSES
#include "compiler/tile/ir/ExplicitOps.h.inc"

namespace heddle::tile {

/// The fewest registers that a thread can have.
constexpr int idleRegisters = 24;

/// On a declaration at the thread level: the text that defines it, and the name of its file.
constexpr StringLiteral sourceAttr = "tile.source", sourceFileAttr = "tile.source_file";
/// What every symbol of that text gets, so that two texts may use one name.
std::string symbolSuffixFor(StringRef source);
/// The elements that a parameter or a result of a thread's function holds.
int64_t lengthOf(Type parameter);

Value hold(ImplicitLocOpBuilder &b, Value tile, const Layout &layout);

/// The op that ends a fork's roles, or null if the fork is malformed.
RejoinOp rejoinOf(ForkOp fork);
/// The fork in one of whose roles an op stands, or beside whose roles. Else null.
ForkOp forkAround(Operation *op);

/// The rows of one box of a TMA gather or scatter.
constexpr int gatheredRows = 4;
/// What picks the rows of a TMA copy. Null for a copy of neighbouring rows, or any other op.
RowsOp rowsOf(Operation *copy);

/// The operands that describe an array to `tile.describe` and `tile.write_map`.
struct MapArray {
  explicit MapArray(ValueRange values)
      : base(values[0]), fillsWithNan(values[1]), extents(values.slice(2, values.size() / 2 - 1)),
        strides(values.take_back(extents.size())) {}
  Value base, fillsWithNan;
  ValueRange extents, strides;
};

} // namespace heddle::tile
