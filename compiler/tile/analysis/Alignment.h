// Which neighbouring elements of a tile are consecutive or equal, and what divides them.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

/// On a signed division or remainder: no element of its dividend is negative. Without this it keeps
/// no runs, since [-8, -7, -6, -5] % 8 is [0, -7, -6, -5].
constexpr StringLiteral naturalDividendAttr = "tile.natural_dividend";

/// All figures are powers of two, and a run of n elements starts at a multiple of n. The tile
/// [8, 9, 10, 11, 24, 25, 26, 27] has contiguity 4, constancy 1 and divisibility 8.
///
/// A run is consecutive but for integer wrap. That is harmless, since no run that is aligned to
/// its own length can wrap, and only such runs become vectors.
struct Alignment {
  struct Dim {
    int64_t contiguity = 1, constancy = 1;
    /// Of the first element of each contiguous run; for addresses, in bytes.
    int64_t divisibility = 1;
    bool operator==(const Dim &) const = default;
  };
  /// A scalar has one. For a block, the constancy is that of its bounds.
  SmallVector<Dim, 2> dims;
  /// The difference between consecutive elements.
  int64_t step = 1;

  /// What divides the first element of each run of `length` along `dim`.
  int64_t divisibilityOfRuns(unsigned dim, int64_t length) const;
  /// What divides every element.
  int64_t divisibility() const;
  bool operator==(const Alignment &) const = default;
};

class AlignmentAnalysis {
public:
  explicit AlignmentAnalysis(FunctionOpInterface function);

  Alignment of(Value value) const;
  int64_t divisibilityOf(Value value) const { return of(value).divisibility(); }
  /// Along which dimension an access's elements are adjacent, and how many may move at once.
  /// If a load's tile reaches its users under another name, that is `tile`.
  RunAttr runOf(AccessInterface access, Value tile = {}) const;
  /// Takes in the ops without regions that a value needs, and that are newer than the analysis.
  void catchUp(Value value);

  /// Whether `first + i` stays within its type for all 0 <= i < count.
  bool neverWraps(Value first, int64_t count) const;

private:
  void visit(Block &block);
  void visitControlFlow(Operation *op);
  Alignment transfer(Operation *op);
  Alignment divide(Operation *op) const;
  Alignment describe(BlockOp op) const;
  /// Whether no element that a mask shows follows one that it hides, within a run of this length.
  bool hidesOnlyEnds(Value mask, unsigned dim, int64_t length, int depth = 8) const;

  DenseMap<Value, Alignment> known;
};

} // namespace heddle::tile
