// The passes of each level, in order.
#pragma once

#include "compiler/Upstream.h"
#include "compiler/driver/Compiler.h"

namespace heddle {

/// The dialects that the compiler reads or makes, with the interfaces that its passes need.
void registerDialects(DialectRegistry &registry);
/// Every pass of ours, and each pipeline below under its own name, for `heddle-opt`.
void registerPasses();

void addTritonPasses(OpPassManager &passes, const CompileOptions &options);
void addTilePasses(OpPassManager &passes, const CompileOptions &options);
void addTileToThreadPasses(OpPassManager &passes);
/// For a `gpu.func` that a person wrote. Code from tiles needs none of them.
void addThreadPasses(OpPassManager &passes);
void addThreadToLLVMPasses(OpPassManager &passes, bool fromTiles);

} // namespace heddle
