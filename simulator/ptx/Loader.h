// From PTX text to a program. Both functions throw a located Error if they refuse the text.
#pragma once

#include "simulator/Program.h"
#include "simulator/Simulator.h"

namespace heddle::sim::ptx {

Program load(const runtime::CodeImage &image);

void describe(const runtime::CodeImage &image, std::string &target,
              std::vector<EntryPoint> &entries);

} // namespace heddle::sim::ptx
