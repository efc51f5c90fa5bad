// The rules that import upstream's dialects: linalg, tensor, shape, scf, and scalar arithmetic.
#pragma once

#include "compiler/frontend/arrays/Importer.h"

namespace heddle::frontend {

/// An affine expression's value for the dimensions, which the symbols follow.
Scalar evaluateAffine(ScalarBuilder &b, AffineExpr expression, Index dims, Index symbols = {});
/// The array of this shape that holds what a formula lists, in row-major order.
Array fromElements(ProgramBuilder &b, Index shape, function_ref<Scalars()> elements);

void addScalarRules(Rules &rules);
void addStructuredRules(Rules &rules);
void addTensorRules(Rules &rules);
void addShapeRules(Rules &rules);
void addScfRules(Rules &rules);

} // namespace heddle::frontend
