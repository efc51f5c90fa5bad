// How an op relates the layout of its operands to that of its results.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// Whether all the op's tiles have one layout.
bool keepsLayout(Operation *op);

/// The result's layout, if the operands' determines one with no data moving.
std::optional<Layout> resultLayout(Operation *op, const Layout &operand);

/// The operands' layout, if the result's determines one.
std::optional<Layout> operandLayout(Operation *op, const Layout &result);

/// The nearest layout that a join can yield: one that keeps each pair in a thread.
Layout pairedLayout(const Layout &layout);

} // namespace heddle::tile
