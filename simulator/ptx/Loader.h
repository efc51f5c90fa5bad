// From PTX text to a program. Throws a located Error if it refuses the text.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::ptx {

struct Statement;
struct Decoded;

/// Called after each statement, whose instructions are those from `first` to the function's end.
using StatementListener = std::function<void(uint32_t functionIndex, const Function &,
                                             uint32_t first, const Statement &, Decoded)>;

Program load(const runtime::CodeImage &image, const StatementListener &listener = {});

} // namespace heddle::sim::ptx
