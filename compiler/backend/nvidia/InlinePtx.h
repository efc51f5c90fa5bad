// PTX that LLVM cannot express: predicated accesses, and instructions with tied registers.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::nvidia {

/// Each method adds operands and returns their text. Results must be asked for before any input.
class InlinePtx {
public:
  explicit InlinePtx(thread::ThreadBuilder &builder) : b(builder) {}

  /// Registers that the code writes. With `keep`, they first hold `like`; else only its types
  /// count.
  SmallVector<std::string> results(ArrayRef<Value> like, bool keep);
  std::string input(Value value);
  std::string inputs(ArrayRef<Value> values);
  std::string address(thread::Address address);
  /// `@p ` for a predicate that is not null.
  std::string guard(Value predicate);

  /// Keeps its place among all other code that has effects.
  thread::Registers emit(const std::string &text) { return finish(text, /*hasEffects=*/true); }
  thread::Registers emitPure(const std::string &text) { return finish(text, /*hasEffects=*/false); }

private:
  thread::Registers finish(const std::string &text, bool hasEffects);

  thread::ThreadBuilder &b;
  SmallVector<Type> resultTypes;
  SmallVector<Value> operands;
  SmallVector<std::string> resultConstraints, inputConstraints;
};

/// `{a, b}`.
std::string braced(ArrayRef<std::string> registers);

} // namespace heddle::nvidia
