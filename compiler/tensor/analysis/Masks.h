// Which comparisons hide a range of a loop's steps, and what the loop's values are there.
#pragma once

#include "compiler/tensor/analysis/Nest.h"

namespace heddle::fused {

/// A comparison has `outcome` only where the loop's step, modulo `period`, is below the bound, or
/// for one that is not `upper`, at least the bound.
struct Bound {
  arith::CmpIOp compare;
  bool outcome, upper;
  Index bound, period;
  /// The bound says nothing unless each of these is small, since the program's sums could wrap.
  /// With none, it is the comparison exactly.
  SmallVector<Value> mustBeSmall;
};

/// Of the comparisons directly in a sweep, for both outcomes. It adds casts in front of the sweep.
SmallVector<Bound> findBounds(Nest &nest, Operation *sweep);
Value emitBound(ImplicitLocOpBuilder &b, Algebra &algebra, const Bound &bound);

/// The constants that a loop's values are where a comparison has some outcome. Whatever it hides
/// is taken to be finite.
class Assumption {
public:
  /// `exp(rest - shift)`, which is zero unless the shift is about as low.
  struct Doubt {
    FloatAttr rest;
    Value shift;
  };

  Assumption(Operation *loop, Value condition, bool outcome);
  /// Null if the value is not constant there.
  Attribute of(Value value);

  /// The exponentials that were taken for zero.
  SmallVector<Doubt> doubts;

private:
  Attribute find(Operation *op);

  Operation *loop;
  DenseMap<Value, Attribute> known;
};

} // namespace heddle::fused
