// Input that is known to crash upstream's parser or verifier, and is refused before they see it.
#pragma once

#include "compiler/Upstream.h"

namespace heddle {

/// What a text shows before it is parsed.
struct Survey {
  explicit Survey(StringRef text);

  /// Why the parser must not see it, if that is so, and where.
  std::string flaw;
  size_t offset = 0;
  /// The brackets that never close. MLIR blames the last token for a file that was cut short.
  SmallVector<size_t> open;
};

/// The parsers of a few linalg ops build a body without checking its types. This gives a copy of
/// the text in which a like op that does check stands for each, or nothing if there are none.
std::string withCarefulOps(StringRef text);

/// Refuses the element types whose width a verifier would take on trust.
LogicalResult checkElements(ModuleOp module);

} // namespace heddle
