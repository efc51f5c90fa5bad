// Index arithmetic as polynomials, so that what a reshape does another can undo.
//
// To read `x: [?, 64]` through a reshape to `[?, 4, 16]` at (r, h, d) is to read it at
// (p / 64, p % 64), where p = 64 r + 16 h + d. The ranges of h and d reduce that to (r, 16 h + d).
// The other way round, when a kernel runs (h, d) as one index f, they are (f / 16, f % 16), and
// the address 16 h + d becomes f again. Sizes may be values of the host.
#pragma once

#include "compiler/tensor/ir/Fused.h"
#include "compiler/tile/analysis/Polynomial.h"

#include <deque>

namespace heddle::fused {

/// Its atoms are those of an `Algebra`.
using Index = tile::Polynomial;

inline Index productOf(ArrayRef<Index> factors) { return llvm::product_of(factors, Index(1)); }

/// Remembers values, so it must not outlive a change to the ops that it has read.
class Algebra {
public:
  struct Atom {
    enum Kind : uint8_t { Variable, Host, Opaque, Quotient, Remainder } kind;
    Value value;
    /// A variable is below its divisor. A dividend is not negative wherever it matters.
    Index dividend, divisor;
    bool isSize = false;
    /// The most divisions that lie one inside another in it, and the most regions around a value.
    unsigned divisions = 0, depth = 0;
  };
  /// Both are reached, and hold only values of the host.
  struct Bounds {
    Index least, most;
  };

  Index of(Value value);
  /// Also notes that the values are not negative.
  SmallVector<Index> ofSizes(ValueRange sizes);
  SmallVector<Index> sizesOf(LoadOp load);
  /// The row-major position that a load reads, and that a map's body computes.
  Index positionOf(LoadOp load);
  Index positionOf(MapOp map, unsigned result = 0);

  Index variable(Value value, const Index &extent);
  /// Must come before any use of the value.
  void substitute(Value value, const Index &index) { known[value] = index; }

  Index flatten(ArrayRef<Index> indices, ArrayRef<Index> sizes);
  SmallVector<Index> unflatten(Index position, ArrayRef<Index> sizes);
  /// What is added for each step of a variable, or nothing if that is not always the same.
  std::optional<Index> strideOf(const Index &index, Value variable);
  /// Whether neighbouring values of the variable mostly give neighbouring positions.
  bool runsAlong(const Index &position, Value variable);

  bool mentions(const Index &index, Value variable) const;
  std::pair<Index, Index> divide(const Index &dividend, const Index &divisor);

  std::optional<Bounds> boundsOf(const Index &index);
  bool isAtMost(const Index &x, const Index &y);
  bool isWithin(const Index &x, const Index &size) {
    return isAtMost(0, x) && isAtMost(x + 1, size);
  }

  /// Every atom that an index is made of, through its divisions.
  SetVector<unsigned> atomsIn(const Index &index) const;
  /// Whether the index is below the size even where one of its dividends could be negative.
  bool isAlwaysWithin(const Index &x, const Index &size);
  /// The most divisions that lie one inside another.
  unsigned divisionsIn(const Index &index) const { return mostOf(index, &Atom::divisions); }

  const Atom &atom(unsigned id) const { return atoms[id]; }
  /// Equal indices become equal ops, with the terms of outer loops first.
  Value emit(ImplicitLocOpBuilder &b, const Index &index);

private:
  Index read(Value value);
  Index intern(Atom atom);
  std::optional<Bounds> findBounds(const Atom &atom);
  std::optional<Bounds> boundsOfAtom(unsigned id);
  unsigned mostOf(const Index &index, unsigned Atom::*measure) const;

  /// An atom comes after those that it is made of. Several may share one, so nothing walks them as
  /// a tree.
  std::deque<Atom> atoms;
  DenseMap<unsigned, std::optional<Bounds>> atomBounds;
  DenseMap<Value, Index> known;
};

/// If a variable is in a position only as its quotient by a power of two, takes that term out of
/// the position, and returns the quotient's atom.
std::optional<unsigned> takeSharedIndex(Algebra &algebra, Index &position, Value variable);

} // namespace heddle::fused
