// Turns the final LLVM IR of a kernel for an AMD GPU into a program for the machine.
#pragma once

#include "simulator/Program.h"

namespace heddle::sim::amdgpu {

/// The chip is the image's target, or else the one that the text names. These throw an Error if
/// they refuse the image.
Program load(const runtime::CodeImage &image);
void describe(const runtime::CodeImage &image, std::string &target,
              std::vector<EntryPoint> &entries);

} // namespace heddle::sim::amdgpu
