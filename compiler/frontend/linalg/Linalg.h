// The rules that import upstream's dialects: linalg, tensor, shape, scf, and scalar arithmetic.
#pragma once

#include "compiler/frontend/arrays/Importer.h"

namespace heddle::frontend {

/// An affine expression's value for the dimensions, which the symbols follow.
Scalar evaluateAffine(ScalarBuilder &b, AffineExpr expression, Index dims, Index symbols = {});
/// The array of this shape that holds what a formula lists, in row-major order.
Array fromElements(ProgramBuilder &b, Index shape, function_ref<Scalars()> elements);

// An elementwise function may take unranked tensors. It is imported at a rank of our choice, which
// it cannot tell: one such argument is taken flat, and several at `highestRank`, so that they can
// be broadcast against each other.
constexpr int highestRank = 8;
/// Refuses the first op that could tell an unranked tensor's rank.
void requireRankBlind(ProgramBuilder &b, const Rules &rules, ModuleOp module);
/// The arguments from which an unranked value takes its shape.
SmallVector<int32_t> unrankedSources(Value value);
/// Imports a function twice: flat for arguments of one shape, which is usual, and else in full.
Arrays runUnranked(Importer &importer, func::FuncOp source, const Arrays &arguments,
                   ArrayRef<unsigned> unranked);

void addScalarRules(Rules &rules);
void addStructuredRules(Rules &rules);
void addTensorRules(Rules &rules);
void addShapeRules(Rules &rules);
void addScfRules(Rules &rules);

} // namespace heddle::frontend
