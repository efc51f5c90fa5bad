// What the factorisations share. A routine takes a small matrix whole. A large one goes by panels:
// a routine factors a few columns, and the whole chip then updates the rest.
#pragma once

#include "compiler/frontend/arrays/Algorithms.h"
#include "compiler/frontend/matrices/Matrices.h"
#include "compiler/frontend/matrices/Routine.h"

namespace heddle::frontend {

/// One thread block takes a matrix of this many columns faster than several launches do.
constexpr int64_t smallSide = 128;

inline Scalar heightOf(Array a) { return a.size(a.rank() - 2); }
inline Scalar widthOf(Array a) { return a.size(a.rank() - 1); }
/// The batch of a matrix, and then other sizes.
Scalars shapeLike(Array a, Index sizes);

/// The array of the same batch as `a` whose elements a formula gives.
using Entry = function_ref<Scalar(Index batch, Scalar i, Scalar j)>;
Array matrixLike(Array a, Scalar height, Scalar width, Entry entry);
Array identityLike(Array a, Scalar height, Scalar width);
Scalar entryOf(Array a, Index batch, Scalar i, Scalar j);
inline auto entriesOf(Array a) {
  return [a](Index batch, Scalar i, Scalar j) { return entryOf(a, batch, i, j); };
}
/// The sum over k below `depth` of `left(i, k) * right(k, j)`.
Array matmulLike(Array a, Scalar height, Scalar width, Scalar depth, Entry left, Entry right);
/// Of the larger part of a number. It is within a factor of two of the magnitude, and cheaper.
Scalar roughSize(Scalar x);
Scalar squaredSize(Scalar x);
/// The greatest that is not above a positive number, and at least the least normal one.
Scalar powerOfTwoBelow(Scalar x);
/// The greatest relative error of one rounding.
inline double roundingOf(Type element) { return realType(element).isF32() ? 0x1p-24 : 0x1p-53; }

/// The adjoint of I - scale v v* takes a vector to (length, 0, ...). The first element of v is one,
/// and the others are the vector's, divided by `gap`.
struct Reflector {
  Reflector(Scalar head, Scalar squaresOfRest);
  Scalar length, gap, scale;
};
/// The greatest `roughSize` in each matrix.
Array largestOf(Array a, bool isOffDiagonal = false);
/// The power of two at or below that. Divided by it, a matrix has no squares that overflow.
Array unitOf(Array a);

/// Goes through `count` steps, all at once if `isSmall`.
Arrays byPanels(Scalar count, bool isSmall, int64_t width, ArrayRef<Array> first,
                function_ref<Arrays(Span panel, ArrayRef<Array>)> body);

} // namespace heddle::frontend
