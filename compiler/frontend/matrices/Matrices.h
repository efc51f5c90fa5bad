// Dense linear algebra on the last two dimensions of arrays of f32, f64 or complex numbers. The
// conventions are LAPACK's, but indices start at zero.
#pragma once

#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

Array adjoint(Array a, bool conjugates = true);
/// The whole of a Hermitian matrix, from one of its triangles.
Array fromTriangle(Array a, bool isLower);
/// One more than the first place on the diagonal where `fails`, or else zero, as an i32.
Array findOnDiagonal(Array a, function_ref<Scalar(Scalar)> fails);

/// With the lower factor in the place of the lower triangle. A pivot that is not positive leaves
/// zero or NaN.
Array cholesky(Array a);

struct Triangle {
  bool isOnLeft = true, isLower = true, isTransposed = false, isConjugated = false;
  bool hasUnitDiagonal = false;
};
Array solveTriangular(Array a, Array rights, Triangle triangle);
/// The first of `lower` and the last of `upper` are not read. With `perturbs`, a pivot that would
/// make the result overflow is moved by a rounding of the matrix's largest element.
Array solveTridiagonal(Array lower, Array diagonal, Array upper, Array rights, bool perturbs);

/// Both factors in one matrix, and the row that each step exchanged with its own.
Arrays factorLu(Array a);
Array permutationOf(Array pivots, Scalar size);

/// R, with the reflectors of Q below it, and their scales. With `marks`, the columns are pivoted,
/// those with a mark first, and a third result says where each came from.
Arrays factorQr(Array a, std::optional<Array> marks = {});
/// Q, or its adjoint, times `c`.
Array multiplyByQ(Array reflectors, Array scales, Array c, bool isAdjoint);
/// The first columns of Q.
Array formQ(Array reflectors, Array scales, Scalar columns);
/// The Hessenberg form, with the reflectors below it, and their scales.
Arrays reduceToHessenberg(Array a);

/// The eigenvectors of a Hermitian matrix, its rising eigenvalues, and an i32 that is zero if the
/// iteration converged. This and the next take only matrices of static size.
Arrays decomposeHermitian(Array a);
enum class Vectors : uint8_t { None, Thin, Full };
/// The falling singular values and the same i32, and then U and V unless there are to be none.
Arrays decomposeSingular(Array a, Vectors vectors);

/// The Schur form, its basis, and the same i32. A real form has a block for each complex pair.
Arrays decomposeSchur(Array a);
Array eigenvaluesOfSchurForm(Array t);
/// The complex eigenvalues, the left and the right eigenvectors, and the same i32.
Arrays decomposeGeneral(Array a);

} // namespace heddle::frontend
