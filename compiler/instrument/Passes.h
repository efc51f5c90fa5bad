// What the compiler leaves in a kernel's assembly for the profiler: comments, and nothing else.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::instrument {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/instrument/Passes.h.inc"

/// In the metadata of a fused location: the scopes around an op, outermost first.
constexpr StringLiteral scopesKey = "scopes";

/// A line `// heddle.tile JSON` for each distinct layout of each line of source. `symbolOf` gives a
/// kernel's name in the assembly.
std::string describeTiles(ModuleOp module, function_ref<std::string(StringRef)> symbolOf);

} // namespace heddle::instrument
