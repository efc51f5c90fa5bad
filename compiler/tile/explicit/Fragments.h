// Whether a matrix instruction can work on tiles where their author has put them.
#pragma once

#include "compiler/tile/analysis/DotSpace.h"
#include "compiler/tile/ir/Explicit.h"

namespace heddle::tile {

/// Whether the product's engine can leave its result in this layout.
bool suitsSums(DotOp op, const Layout &sums);

/// Whether a group product can read its operand from that buffer.
bool readsInPlace(DotOp op, DotSpace::Operand operand);

} // namespace heddle::tile
