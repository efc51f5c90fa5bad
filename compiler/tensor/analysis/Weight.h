// A term of a sum over keys, as a product around one exponential.
//
// With dropout, `select(keep, trunc(exp(s - m) / l) / 0.9, 0)` is the power `exp(s - m)` over `l`,
// over 0.9, if `keep`. The casts on the way from the power are dropped, and their types noted.
#pragma once

#include "compiler/tensor/ir/Fused.h"

namespace heddle::fused {

Value withoutCasts(Value value);
/// Only without those that are exact.
Value withoutExtensions(Value value);

struct Weight {
  struct Term {
    /// Under a condition, the weight is otherwise zero.
    enum Role : uint8_t { Times, Over, If, Unless } role;
    Value value;
    /// How many conditions can set it aside, even if it is NaN.
    int selects = 0;

    bool isCondition() const { return role == If || role == Unless; }
  };

  /// Nothing unless just one exponential in the loop is a factor.
  static std::optional<Weight> of(Operation *loop, Value value);

  /// Removes and returns the terms of a kind.
  SmallVector<Term> take(function_ref<bool(const Term &)> isWanted);
  bool roundsOnlyTo(Type first, Type second) const;

  math::ExpOp power;
  /// The exponent is the score less each shift in turn. No shift varies with the key.
  Value score;
  SmallVector<Value> shifts;
  SmallVector<Term> terms;
  bool isNegated = false;
  SmallVector<Type> types;
};

/// `start` with each term applied, in its own type.
Value applyTerms(ImplicitLocOpBuilder &b, Value start, ArrayRef<Weight::Term> terms);
Value convertFloat(ImplicitLocOpBuilder &b, Value value, Type type);

} // namespace heddle::fused
