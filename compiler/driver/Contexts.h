// Making a context, loading its dialects and destroying it take a quarter of the time of a small
// program, and op-by-op JAX compiles nothing else. So such programs reuse a context.
#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// A context that knows every dialect, and that nothing else uses meanwhile.
class BorrowedContext {
public:
  BorrowedContext(StringRef source, StringRef target);
  MLIRContext &operator*() const { return *context; }
  /// After a compilation that has succeeded, and left nothing in the context.
  void giveBack();

private:
  std::string target;
  std::unique_ptr<MLIRContext> context;
  /// A context never frees an attribute, so its use is limited.
  int usesLeft = 0;
};

} // namespace heddle
