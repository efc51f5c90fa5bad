// The rules that import StableHLO and CHLO. docs/adding-an-op.md shows how to add one.
#pragma once

#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

/// The element types on which an op is defined.
enum Domain {
  Booleans = 1,
  Ints = 2,
  Floats = 4,
  Complexes = 8,
  Bitwise = Booleans | Ints,
  Inexact = Floats | Complexes,
  Numbers = Ints | Inexact,
  Anything = Booleans | Numbers
};

/// The rule checks the number of operands, and that the last one's elements are in the domain.
void addElementwise(Rules &rules, const Twine &name, size_t operands, Domain domain,
                    std::function<Scalar(Op, ArrayRef<Scalar>)> formula);

void addHloElementwiseRules(Rules &rules);
void addHloSpecialFunctionRules(Rules &rules);
/// Extends the rules that the two above have added.
void addHloComplexRules(Rules &rules);
void addHloMovementRules(Rules &rules);
void addHloReductionRules(Rules &rules);
void addHloDotRules(Rules &rules);
void addHloIndexingRules(Rules &rules);
void addHloControlRules(Rules &rules);
void addHloTransformRules(Rules &rules);
void addHloRandomRules(Rules &rules);
void addHloLinearAlgebraRules(Rules &rules);
void addHloPallasRule(Rules &rules);

} // namespace heddle::frontend
