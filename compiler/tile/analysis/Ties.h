// How values pass through structured control flow.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::tile {

/// Any of `sources` may become any of `values`: a loop's initial and yielded operand, say, and
/// its argument and result.
struct Tie {
  SmallVector<OpOperand *, 2> sources;
  SmallVector<Value, 2> values;
};

/// Empty for any op but those of `scf`.
SmallVector<Tie> tiesOf(Operation *op);
/// The tie that gives a value, if there is one.
std::optional<Tie> tieOf(Value value);

} // namespace heddle::tile
