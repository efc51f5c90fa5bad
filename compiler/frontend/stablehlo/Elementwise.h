#pragma once

#include "compiler/frontend/arrays/Importer.h"

namespace heddle::frontend {

/// The element types on which an op is defined.
enum Domain {
  Booleans = 1,
  Wholes = 2,
  Floats = 4,
  Complexes = 8,
  Bitwise = Booleans | Wholes,
  Inexact = Floats | Complexes,
  Numbers = Wholes | Inexact,
  Anything = Booleans | Numbers
};

void addElementwise(Rules &rules, StringRef name, size_t operands, Domain domain,
                    std::function<Scalar(const Source &, ArrayRef<Scalar>)> formula);

} // namespace heddle::frontend
