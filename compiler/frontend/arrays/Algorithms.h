// What several ops of the source need, built from formulas and loops on the host. Each takes
// dimensions that its caller has checked.
#pragma once

#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

/// Whether an array of this shape has an element at the index.
Scalar isInside(ProgramBuilder &b, Index at, Index shape);
/// The index in a tensor with `dilation - 1` holes between its elements, or -1 at a hole.
Scalar undilate(Scalar position, Scalar dilation);

/// The array itself, if it has such elements.
Array convert(Array source, Type element);

Array transpose(Array source, ArrayRef<int64_t> order);
/// Requires that a slice lies within `whole`.
void requireWithin(Array whole, Index starts, Index sizes, Index strides);
Array slice(Array source, Index starts, Index sizes, Index strides);
Array concatenate(ProgramBuilder &b, ArrayRef<Array> parts, int64_t dim);
/// `destination` with `update` written at `starts`, which a formula gives.
Array insertSlice(Array destination, Array update, function_ref<Scalars()> starts, Index strides);

/// The shape that NumPy would broadcast these to.
Scalars broadcastShape(ProgramBuilder &b, ArrayRef<Scalars> shapes);
/// Dimension i of the source becomes `dims[i]`, and is repeated if its extent is one.
Array broadcast(Array source, Index shape, ArrayRef<int64_t> dims);

/// The two elements that one step of a matmul multiplies.
using Operands = function_ref<std::pair<Scalar, Scalar>(Index)>;
struct SumOptions {
  /// Of a complex sum: that the first operand is real, which halves the work.
  bool isFirstReal = false;
  /// Multiplies two real numbers. Without it, the product is exact whatever the options.
  function_ref<Scalar(Scalar, Scalar)> multiply = nullptr;
};
/// A matmul, or any other contraction: it sums over further loops of these `extents`.
Array sumOfProducts(ProgramBuilder &b, Type type, Index shape, Index extents, Operands operands,
                    SumOptions options = {});

/// The discrete Fourier transform along a dimension of static size.
Array fourier(Array source, int64_t dim, bool isInverse);
/// Between real rows of this length and the first halves of their spectra.
Array realFourier(Array source, int64_t length, bool isInverse);

/// Each element combined with all before it along `dim`, or all after it, and with `firsts`.
Arrays scan(ArrayRef<Array> sources, ArrayRef<Array> firsts, int64_t dim, bool reverse,
            const Accumulation &accumulation);

/// A float as a signed integer of the same order, in which -0 is below 0 and NaNs lie at the ends.
Scalar totalOrder(Scalar x);
struct SortOptions {
  /// The results may be shorter than the sources, but have at least this many of each row.
  int64_t wanted = INT64_MAX;
  /// The order reads arrays, and not only its arguments.
  bool captures = false;
};
/// Sorts several arrays together along `dim`. The sort is stable.
Arrays sort(ArrayRef<Array> sources, int64_t dim, Less less, SortOptions options = {});

/// Where each element of the updates of a scatter goes.
struct ScatterMap {
  /// The element's index in the destination, which may be out of bounds.
  std::function<Scalars(Index)> target;
  /// The dimensions of the updates that the indices do not affect, each with the dimension of the
  /// destination that it equals.
  SmallVector<int64_t> freeDims, freeTargets;
  /// The updates' other dimensions. They are applied in the row-major order of these.
  SmallVector<int64_t> slotDims;
  bool unique;
  /// Those among them that a dimension of the destination equals, each with that dimension.
  SmallVector<int64_t> batchDims = {}, batchTargets = {};
};
/// Combines the updates into the destinations, in order and without atomics.
Arrays scatter(ArrayRef<Array> destinations, ArrayRef<Array> updates, const ScatterMap &map,
               const Combiner &combine);

} // namespace heddle::frontend
