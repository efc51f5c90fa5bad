// How a kernel shares out its work, and the cost model that chooses.
#pragma once

#include "compiler/tensor/Tuning.h"
#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

/// Each side of a matmul's tile is at least this long.
constexpr int64_t minDotTile = 16;

struct Strategy {
  /// The tile, along the nest's rows, its columns and its reductions.
  int64_t rows = 1, columns = 1, depth = 1;
  int64_t warps = 4, stages = 1;
  /// The blocks that share each reduction.
  int64_t splits = 1;

  /// With the given fields in place of its own.
  Strategy with(const StrategyFields &given) const;
  StrategyFields toFields() const;
  DictionaryAttr toAttribute(MLIRContext *context) const;
  /// As `rows=128,columns=64,...`.
  std::string toString() const;
  bool operator==(const Strategy &) const = default;
};

Strategy strategyOf(MapOp map);

/// Best first. All of them fit, unless what the user has fixed leaves none that does.
SmallVector<Strategy> rankStrategies(Nest &nest, const StrategyFields &fixed);
/// What speaks for a strategy, among those that were ranked.
std::string explain(Nest &nest, const Strategy &strategy, ArrayRef<Strategy> ranked);
/// Why the kernel cannot run in this way on its chip, or nothing.
std::string findMisfit(Nest &nest, const Strategy &strategy);

/// Whether to reduce whole rows in each block would leave most of the chip idle for long.
bool areFewAndLong(const Nest &nest, const Index &rows, const Index &length);
/// The tile along the depth of the matmul of a query and a key.
int64_t headTileOf(const Index &extent);

} // namespace heddle::fused
