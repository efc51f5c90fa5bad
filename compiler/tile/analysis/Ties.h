// How values pass through structured control flow.
#pragma once

#include "compiler/tile/ir/Queries.h"

namespace heddle::tile {

/// Any of `sources` may become any of `values`: a loop's initial and yielded operand, say, and
/// its argument and result.
struct Tie {
  SmallVector<OpOperand *, 2> sources;
  SmallVector<Value, 2> values;

  auto sourceValues() const { return llvm::map_to_vector(sources, std::mem_fn(&OpOperand::get)); }
  SmallVector<Value> allValues() const {
    return to_vector(llvm::concat<const Value>(values, sourceValues()));
  }
};

/// Empty for any op but those of `scf`.
SmallVector<Tie> tiesOf(Operation *op);
/// The tie that gives a value, if there is one.
std::optional<Tie> tieOf(Value value);
/// The tie that has an operand among its sources, if there is one.
std::optional<Tie> tieFedBy(OpOperand &use);

} // namespace heddle::tile
