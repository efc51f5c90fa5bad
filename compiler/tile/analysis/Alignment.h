// Which neighbouring elements of a tile are consecutive or equal, and what divides them.
#pragma once

#include "compiler/tile/ir/Tile.h"

namespace heddle::tile {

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
  /// Made from program ids and ranges in ways that stay at or above zero, unless they overflow or
  /// divide by a negative number.
  bool looksNonNegative = false;

  /// What divides the first element of each run of `length` along `dim`.
  int64_t divisibilityOfRuns(unsigned dim, int64_t length) const;
  /// What divides every element.
  int64_t divisibility() const;
  bool operator==(const Alignment &) const = default;
};

class AlignmentAnalysis {
public:
  /// A signed remainder or quotient keeps runs only if its dividend is not negative. With
  /// `trustSigns`, one that looks so is taken to be, and its op is listed for the caller to check.
  explicit AlignmentAnalysis(FunctionOpInterface function, bool trustSigns = false);

  Alignment of(Value value) const;
  int64_t divisibilityOf(Value value) const { return of(value).divisibility(); }
  ArrayRef<Operation *> trustedDivisions() const { return trusted.getArrayRef(); }

  /// Whether `first + i` stays within its type for all 0 <= i < count.
  bool neverWraps(Value first, int64_t count) const;

private:
  void visit(Block &block);
  void visitControlFlow(Operation *op);
  Alignment transfer(Operation *op);
  Alignment divide(Operation *op, bool isRemainder, bool isSigned);
  Alignment describe(BlockOp op) const;

  bool trustSigns;
  DenseMap<Value, Alignment> known;
  SetVector<Operation *> trusted;
};

} // namespace heddle::tile
