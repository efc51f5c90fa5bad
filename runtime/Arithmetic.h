// The meaning of `step::Arithmetic`. No operands make it trap.
#pragma once

#include "runtime/Bundle.h"

#include <optional>

namespace heddle::runtime {

/// Nothing, for a division by zero.
inline std::optional<int64_t> evaluate(step::Arithmetic::Operator op, int64_t lhs, int64_t rhs) {
  using step::Arithmetic;
  uint64_t left = lhs, right = rhs;
  switch (op) {
  case Arithmetic::Add:
    return left + right;
  case Arithmetic::Subtract:
    return left - right;
  case Arithmetic::Multiply:
    return left * right;
  case Arithmetic::Equal:
    return lhs == rhs;
  case Arithmetic::Less:
    return lhs < rhs;
  case Arithmetic::LessUnsigned:
    return left < right;
  case Arithmetic::And:
    return lhs & rhs;
  case Arithmetic::Or:
    return lhs | rhs;
  case Arithmetic::Xor:
    return lhs ^ rhs;
  case Arithmetic::ShiftLeft:
    return left << (right % 64);
  case Arithmetic::ShiftRight:
    return lhs >> (right % 64);
  case Arithmetic::ShiftRightUnsigned:
    return left >> (right % 64);
  default:
    break;
  }

  if (rhs == 0)
    return std::nullopt;
  if (op == Arithmetic::DivideUnsigned || op == Arithmetic::RemainderUnsigned)
    return op == Arithmetic::DivideUnsigned ? left / right : left % right;
  // The processor traps on the least integer divided by -1.
  if (rhs == -1)
    return op == Arithmetic::Remainder ? 0 : -left;
  // Nearly every remainder is a test of alignment.
  if (op == Arithmetic::Remainder && lhs >= 0 && rhs > 0 && (rhs & (rhs - 1)) == 0)
    return lhs & (rhs - 1);
  int64_t quotient = lhs / rhs, rest = lhs % rhs;
  if (op == Arithmetic::Remainder)
    return rest;
  bool positive = (lhs < 0) == (rhs < 0);
  return quotient + (rest && positive && op == Arithmetic::DivideUp) -
         (rest && !positive && op == Arithmetic::DivideDown);
}

inline int64_t wrap(int64_t value, unsigned bits) {
  return bits == 1 ? value & 1 : value << (64 - bits) >> (64 - bits);
}

} // namespace heddle::runtime
