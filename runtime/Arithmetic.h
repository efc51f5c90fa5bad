// The meaning of `step::Arithmetic`. No operands make it trap.
#pragma once

#include "runtime/Bundle.h"

#include <optional>

namespace heddle::runtime {

/// Nothing, for a division by zero.
[[gnu::always_inline]] inline std::optional<int64_t> evaluate(step::Arithmetic::Operator op,
                                                              int64_t lhs, int64_t rhs) {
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

/// A step in a tenth of its size. A launch with tensor maps has hundreds of arithmetic steps, and
/// reading them in full would take most of its time.
struct PackedStep {
  enum Kind : uint8_t { Other, Constant, Arithmetic };
  Kind kind = Other;
  step::Arithmetic::Operator op = {};
  uint8_t bits = 0;
  /// A constant's low and high halves.
  uint32_t lhs = 0, rhs = 0;
};

/// One more than there are steps, so that a run of arithmetic always ends.
inline std::vector<PackedStep> pack(std::span<const Step> plan) {
  std::vector<PackedStep> packed(plan.size() + 1);
  for (size_t i = 0; i < plan.size(); ++i) {
    if (const auto *each = std::get_if<step::Arithmetic>(&plan[i]))
      packed[i] = {PackedStep::Arithmetic, each->op, each->bits, each->lhs, each->rhs};
    else if (const auto *constant = std::get_if<step::Constant>(&plan[i]))
      packed[i] = {.kind = PackedStep::Constant,
                   .lhs = static_cast<uint32_t>(constant->value),
                   .rhs = static_cast<uint32_t>(constant->value >> 32)};
  }
  return packed;
}

/// Takes the steps from `next` up to one of another kind, and gives that one's position. A division
/// by zero stops it too.
inline size_t computeFrom(size_t next, const PackedStep *steps, int64_t *values) {
  for (; steps[next].kind != PackedStep::Other; ++next) {
    PackedStep each = steps[next];
    if (each.kind == PackedStep::Constant)
      values[next] = int64_t{each.rhs} << 32 | each.lhs;
    else if (auto value = evaluate(each.op, values[each.lhs], values[each.rhs]))
      values[next] = each.bits == 64 ? *value : wrap(*value, each.bits);
    else
      break;
  }
  return next;
}

} // namespace heddle::runtime
