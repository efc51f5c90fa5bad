// Conversions of 8-bit floats, for chips and roundings that have no instruction.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::thread {

/// E4M3FN and E5M2.
bool isSupportedFloat8(Type type);
/// From the i8 that holds it to f16, which is exact.
Value widenFloat8(ThreadBuilder &b, Value bits, Type from);
/// From f32, rounding once, and saturating at the largest finite value.
Value narrowToFloat8(ThreadBuilder &b, Value value, Type to, bool towardZero);

} // namespace heddle::thread
