// An elementwise function may take unranked tensors. It is imported at a rank of our choice, which
// it cannot tell: one such argument is taken flat, and several at `highestRank`, so that they can
// be broadcast against each other.
#pragma once

#include "compiler/frontend/arrays/Importer.h"

namespace heddle::frontend {

constexpr int highestRank = 8;

/// Refuses the first op that could tell an unranked tensor's rank.
void requireRankBlind(ProgramBuilder &b, const Rules &rules, ModuleOp module);

/// The arguments from which an unranked value takes its shape.
SmallVector<int32_t> unrankedSources(Value value);

/// Imports a function twice: flat for arguments of one shape, which is usual, and else in full.
Arrays runUnranked(Importer &importer, func::FuncOp source, const Arrays &arguments,
                   ArrayRef<unsigned> unranked);

} // namespace heddle::frontend
