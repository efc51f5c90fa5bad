// LLVM's description of a chip, which takes as long to build as a small kernel takes to compile.
#pragma once

#include "compiler/backend/Llvm.h"

namespace heddle::amd {

/// One thread's, until it is destroyed. The next compilation for that chip then gets it.
using Machine = std::unique_ptr<llvm::TargetMachine, void (*)(llvm::TargetMachine *)>;

Machine borrowMachine(StringRef chip);

} // namespace heddle::amd
