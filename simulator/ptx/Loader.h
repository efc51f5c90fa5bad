// From PTX text to a program. Both functions throw a located Error if they refuse the text.
#pragma once

#include "simulator/Program.h"
#include "simulator/Simulator.h"

namespace heddle::sim::ptx {

struct Statement;
struct Decoded;

/// Is shown each statement, whose instructions are those from `first` to the function's end so far.
using StatementListener = std::function<void(uint32_t functionIndex, const Function &,
                                             uint32_t first, const Statement &, Decoded)>;

Program load(const runtime::CodeImage &image, const StatementListener &listener = {});

void describe(const runtime::CodeImage &image, std::string &target,
              std::vector<EntryPoint> &entries);

} // namespace heddle::sim::ptx
