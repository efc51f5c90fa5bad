// A kernel's scalars as polynomials, with ranges that the host computes at each launch.
//
// Sums and products are seen through, and so is what a loop adds to a value in each iteration. All
// else is an atom. After `p += 64 * n` in `for k in range(0, K, 64)`, whose iterations are t, `p`
// is `p0 + 64 n t` and `K - k` is `K - 64 t`.
//
// A polynomial agrees with its value modulo that value's width. It is *exact* if nothing wrapped,
// which depends on the arguments. So each answer holds only under the conditions gathered so far.
#pragma once

#include "compiler/tile/analysis/HostCode.h"
#include "compiler/tile/analysis/Polynomial.h"

namespace heddle::tile {

class Scalars {
public:
  /// Values of the host code. Both ends belong to the range.
  struct Range {
    Value low, high;
  };

  /// With `lowBitsOnly`, it takes no heed of wraps, and so needs no conditions for them.
  explicit Scalars(HostCode &host, bool lowBitsOnly = false)
      : host(host), lowBitsOnly(lowBitsOnly) {}

  /// A pointer counts bytes.
  Polynomial modular(Value value);
  /// The value as a signed number.
  Polynomial exact(Value value);
  /// Nothing if it depends on memory, or on arithmetic that this analysis does not follow.
  std::optional<Range> rangeOf(const Polynomial &polynomial);
  /// Also requires the range to lie within an i32, and with `natural` at or above zero.
  std::optional<Range> requireInt32(const Polynomial &polynomial, bool natural = false);

  /// An induction variable, as an atom, stands for the number of its loop's earlier iterations.
  Value atom(unsigned number) const { return atoms[number]; }
  Polynomial uniformPart(const Polynomial &polynomial);
  bool isUniform(const Polynomial &polynomial) { return uniformPart(polynomial) == polynomial; }
  /// As an i64 of the host code, which wraps.
  Value onHost(const Polynomial &uniform);

  void require(Value condition);
  void requireOrder(Value low, Value high);
  void requireMultiple(Value value, int64_t powerOfTwo);
  ArrayRef<Value> conditions() const { return required; }
  /// What it means to a user if each condition fails: `failure`, as it was at the time.
  ArrayRef<StringRef> failures() const { return meanings; }
  /// Whether some condition is false whatever the arguments.
  bool isImpossible() const;

  HostCode &host;
  StringRef failure;

private:
  Polynomial atomFor(Value value);
  Polynomial expand(Value value);
  Polynomial expandCarried(scf::ForOp loop, BlockArgument carried);
  std::optional<Range> rangeOfAtom(Value atom);
  std::optional<Range> measure(Value atom);
  std::optional<Range> measureIterations(scf::ForOp loop);
  std::optional<Range> measureBinary(Operation *op);
  void requireInt32(Range range, bool natural);

  bool lowBitsOnly;
  SmallVector<StringRef> meanings;
  SmallVector<Value> atoms, required;
  DenseMap<Value, Polynomial> polynomials;
  DenseMap<Value, std::optional<Range>> ranges;
};

} // namespace heddle::tile
