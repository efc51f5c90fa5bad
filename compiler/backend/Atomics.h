// Atomics as LLVM's own instructions. It makes a compare-and-swap loop of those that a chip lacks.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::backend {

/// Whether it does no arithmetic, and so takes any type.
bool onlyMoves(tile::AtomicOp op);
/// Whether its kind means anything for its type.
bool isAtomicDefined(tile::AtomicOp op);

/// `scopes` are the back end's names for those of `tile::Scope`.
Value atomicInLlvm(thread::ThreadBuilder &b, tile::AtomicOp op, Value pointer, Value predicate,
                   Value value, Value expected, std::array<StringRef, 3> scopes);

} // namespace heddle::backend
