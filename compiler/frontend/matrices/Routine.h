// An algorithm of many dependent steps on one matrix, as one launch. A thread block takes each
// matrix of a batch, and works on it in place. This subtracts from each row the one above it:
//
//   Routine r("differences", x);
//   View a = r.update(x);
//   r.steps(a.rows().from(1), [&](Scalar i) {
//     r.each(a.columns(), [&](Scalar j) { a.set({i, j}, a({i, j}) - a({i - 1, j})); });
//   });
//   x = r.launch()[0];
//
// Statements take effect in their order: the tile level puts barriers between them.
#pragma once

#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

class Routine;

/// The indices from `first` to below `end`, of which there are at most `most`.
struct Span {
  Scalar first, end;
  int64_t most;

  Span from(const Scalar::Operand &start) const { return {first.max(start), end, most}; }
  Span below(const Scalar::Operand &limit) const { return {first, end.min(limit), most}; }
};

/// A thread block's own matrix, vector or number.
class View {
public:
  Scalar operator()(Index at = {}) const;
  void set(Index at, const Scalar::Operand &element) const;
  Span rows() const { return spans.front(); }
  Span columns() const { return spans.back(); }
  View column(Scalar j) const;
  View transposed() const;

private:
  friend class Routine;
  Value positionOf(Index at) const;

  SmallVector<Value, 2> parts;
  Type element;
  Scalar start;
  SmallVector<Span, 2> spans;
  Scalars strides;
};

/// Holds the function of a routine, which must be there before its builder is.
struct RoutineCode {
  RoutineCode(Location location, StringRef name);
  OwningOpRef<func::FuncOp> code;
};

class Routine : RoutineCode, public ScalarBuilder {
public:
  /// The last two dimensions of `model` size the thread block, and the others are the batch.
  Routine(StringRef name, Array model);

  /// A size of the host's.
  Scalar take(Scalar size);
  Span take(const Span &span) { return {take(span.first), take(span.end), span.most}; }
  View read(Array source) { return view(source, false); }
  View update(Array destination) { return view(destination, true); }
  /// Shares the columns of a matrix among several thread blocks, and gives this one's.
  Span strip(Array matrix, int64_t width);
  /// Gives what `update` took, in that order. A thread takes so many real elements at a time.
  Arrays launch(int64_t elementsPerThread = 16);

  void steps(Span span, function_ref<void(Scalar)> body);
  /// Goes on while `test` of what is carried holds, and gives what it then carries.
  Scalars repeat(ArrayRef<Scalar> first, function_ref<Scalar(Index)> test,
                 function_ref<Scalars(Index)> body);
  void when(Scalar condition, function_ref<void()> body);

  // These take all indices at once. They nest two deep, and may hold a `when`.
  using Formula = function_ref<Scalar(Scalar)>;
  void each(Span span, function_ref<void(Scalar)> body);
  void each(Span rows, Span columns, function_ref<void(Scalar, Scalar)> body);
  Scalar sum(Span span, Type type, Formula term);
  /// Of numbers that are not negative. A NaN wins.
  Scalar greatest(Span span, Type type, Formula size);
  /// The first index with the greatest size, or the span's first if there is a NaN.
  Scalar placeOfGreatest(Span span, Type type, Formula size);
  /// Swaps two columns.
  void exchange(View matrix, Scalar one, Scalar other);

private:
  View view(Array array, bool isUpdated);
  Scalars sweep(Span span, ArrayRef<Scalar> first, StringRef combiner, Step step);
  Scalar total(Span span, Scalar neutral, StringRef combiner, Formula term);

  ProgramBuilder &host;
  Scalars batch, grid;
  int64_t height, width;
  bool isComplex, hasSmallArrays = true;
  SmallVector<Value> inputs;
  Arrays destinations;
};

/// The size if it is static, and otherwise a large one.
int64_t mostOf(Scalar size);

} // namespace heddle::frontend
