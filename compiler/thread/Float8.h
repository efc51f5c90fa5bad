// Conversions of 8-bit floats, and roundings, for chips that have no instruction for them.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::thread {

/// E4M3FN and E5M2, and the FNUZ kind of each.
bool isSupportedFloat8(Type type);
/// An FNUZ type has no infinity, and its only NaN has the bits of a negative zero.
bool hasNegativeZero(Type float8);
/// From the i8 that holds it to f16, which is exact.
Value widenFloat8(ThreadBuilder &b, Value bits, Type from);
/// From f32, rounding once, and saturating at the largest finite value.
Value narrowToFloat8(ThreadBuilder &b, Value value, Type to, bool towardZero);
/// Rounds toward zero, to 16 or 32 bits. `toOdd` then sets the last bit of an inexact result, so
/// that a second rounding gives what a single one would have.
Value truncateFloat(ThreadBuilder &b, Value value, Type to, bool toOdd = false);

} // namespace heddle::thread
