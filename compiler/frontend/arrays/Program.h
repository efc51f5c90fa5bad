// Builds a tensor program in the normal form of `compiler/tensor/ir/Array.h`.
//
// An array is defined by a formula for its element, which may read other arrays anywhere:
//
//   Array flipped = b.map(x.shape(), [&](Index i) { return x({x.size(0) - 1 - i[0], i[1]}); });
//
// The builder makes a `linalg.generic` of that. A read at the loops' own indices becomes an input,
// and any other an `array.read`. A read of a splat, an iota, a broadcast or a transpose becomes its
// formula, so those leave no op behind.
//
// After a refusal, `map` and `reduce` no longer run their formulas, so those may rely on every
// check that came before them. Other code must test `hasRefused` before it uses such a number as an
// index.
#pragma once

#include "compiler/frontend/arrays/Scalar.h"

namespace heddle::frontend {

class ProgramBuilder;
using Integers = SmallVector<int64_t>;

class Array {
public:
  int64_t rank() const { return cast<ShapedType>(value.getType()).getRank(); }
  Scalars shape() const;
  Scalar size(int64_t dim) const;
  /// Whether it is known to have no elements.
  bool isEmpty() const;
  /// An unsigned integer type where that is meant.
  Type element() const;
  bool isComplex() const { return bool(imaginary); }
  Array real() const { return {builder, value, isUnsigned}; }
  Array imag() const { return {builder, imaginary}; }

  /// In a formula, the element at an index that is in bounds.
  Scalar operator()(Index at = {}) const;
  /// The same, or `fill` if the index is out of bounds.
  Scalar readOr(Index at, const Scalar::Operand &fill = 0) const;

  ProgramBuilder *builder = nullptr;
  Value value;
  bool isUnsigned = false;
  /// A complex array is two tensors, and `value` has the real parts.
  Value imaginary = {};
};
using Arrays = SmallVector<Array, 2>;

Array complex(Array real, Array imag);
/// With each complex array as its two parts, and the reverse.
Arrays partsOf(ArrayRef<Array> arrays);
Arrays fromParts(ArrayRef<Array> parts, TypeRange elements);

SmallVector<Type> elementsOf(ArrayRef<Array> arrays);
Scalars readAll(ArrayRef<Array> arrays, Index at = {});
Scalars readAllOrZero(ArrayRef<Array> arrays, Index at);
/// `at` with other values in some dimensions.
Scalars with(Index at, ArrayRef<int64_t> dims, Index values);
/// `at` with one more dimension, at `dim`.
Scalars inserted(Index at, int64_t dim, Scalar value);
/// The entries of `at` that `dims` name.
Scalars pick(Index at, ArrayRef<int64_t> dims);
/// The dimensions below `rank` that are not among `dims`.
SmallVector<int64_t> otherDims(int64_t rank, ArrayRef<int64_t> dims);

using Less = function_ref<Scalar(ArrayRef<Scalar> left, ArrayRef<Scalar> right)>;

/// How a combiner is best run on elements of some types.
struct Accumulation {
  Combiner combine;
  /// Narrow floats are summed and multiplied as f32.
  SmallVector<Type> types;
  /// Whether each result is one associative and commutative op on its own total and element.
  bool commutative = false;
  /// If so, the neutral element of each op.
  SmallVector<TypedAttr> neutrals = {};

  /// Whether to combine these first totals several times gives what once does.
  bool absorbs(ArrayRef<Scalar> firsts) const {
    return commutative && valuesOf(combine(firsts, firsts)) == valuesOf(firsts);
  }
};

/// What a loop on the host carries.
struct State {
  Arrays arrays;
  Scalars indices = {};
};

class ProgramBuilder : public ScalarBuilder {
public:
  using ScalarBuilder::ScalarBuilder;

  //===--- Arrays ---===//

  /// Takes in a tensor from outside, and measures it.
  Array adopt(Value tensor, bool isUnsigned);
  Array dense(DenseElementsAttr elements);
  Arrays generate(Index shape, function_ref<Scalars(Index)> formula);
  Array map(Index shape, function_ref<Scalar(Index)> formula);
  Array splat(Scalar element, Index shape = {});
  Array zeros(Type element, Index shape) { return splat(constant(element, 0), shape); }
  /// Takes the place of an array that has been refused.
  Array standIn(Index shape = {}) { return empty(shape, getF32Type()); }
  /// Combines into each of `first` the elements over further loops of these `extents`.
  Arrays reduce(ArrayRef<Array> first, Index extents, function_ref<Scalars(Index)> formula,
                const Accumulation &accumulation);
  /// The same for one array and one operator.
  Array reduce(Array first, Index extents, Operator op, function_ref<Scalar(Index)> formula);
  Accumulation accumulation(const Combiner &combine, TypeRange types);
  Array reshape(Array source, Index shape);
  /// `destination` with each value at its row-major position, unless that is negative.
  Array scatter(Array destination, Array positions, Array values);
  /// A destination for a scatter that writes every element.
  Array empty(Index shape, Type element);
  /// The same array, which nothing after this point may compute again or look through.
  Array barrier(Array source);
  /// In a reduction with one loop: its index, and that it ends at `count`.
  Scalar until(Scalar step, Scalar count);
  /// See `array.scan` and `array.sort`. A sort is along the last dimension.
  Arrays scan(ArrayRef<Array> sources, int64_t dim, const Combiner &combine);
  Arrays sort(ArrayRef<Array> sources, int64_t kept, Less less);

  /// See `array.launch`. The builder keeps the kernel, unless it has an equal one.
  Arrays launch(OwningOpRef<func::FuncOp> kernel, Index grid, ValueRange inputs,
                const Arrays &destinations);

  //===--- Sizes ---===//

  /// An integer element as an `index` on the host, or a boolean as `i1`. If it follows from sizes
  /// and constants alone, the host computes it; otherwise it reads the device. Arithmetic on sizes
  /// is taken not to overflow.
  Scalar onHost(Array source, ArrayRef<int64_t> at = {}) { return evaluate(source, at, false); }
  /// The same for a condition or a loop's bound, whose arithmetic wraps as the device's does.
  Scalar controlOnHost(Array source) { return evaluate(source, {}, /*wraps=*/true); }
  /// Every element of an integer array of static shape.
  Scalars allOnHost(Array source);
  bool same(Scalar a, Scalar b) const { return leader(a.value) == leader(b.value); }
  /// Has the host check a condition. In the message, `{0}` stands for the first of `values`.
  void assertThat(Scalar condition, StringRef message, Index values = {});
  /// The same, but what is false already refuses the op. Each `{}` stands for the next of `shapes`.
  void require(Scalar condition, StringRef message, ArrayRef<Index> shapes = {});
  /// Gives the shape back.
  Scalars requireSizes(Scalars shape);
  // These three say whether the import may go on: that neither they nor any earlier check refused.
  bool requireShape(Index actual, Index expected);
  bool requireCount(size_t actual, size_t expected, StringRef what);
  bool requireDims(ArrayRef<int64_t> dims, int64_t rank, StringRef what);
  /// The shape that all of `arrays` are required to have.
  Scalars commonShape(ArrayRef<Array> arrays);

  //===--- Control flow on the host. A loop keeps the shapes of what it carries. ---===//

  State branch(Scalar condition, function_ref<State()> yes, function_ref<State()> no);
  State forLoop(Scalar low, Scalar high, Scalar step, const State &first,
                function_ref<State(Scalar, const State &)> body);
  /// `test` gives the condition, and what the body or the loop's results take.
  State whileLoop(const State &first, function_ref<std::pair<Scalar, State>(const State &)> test,
                  function_ref<State(const State &)> body);

  /// Ends the function. The host's checks move ahead of all launches.
  void finish(ArrayRef<Array> results);

  SmallVector<OwningOpRef<func::FuncOp>> kernels;

private:
  friend class Array;
  /// A generic under construction.
  struct Nest {
    Block *body;
    Scalars extents, loops = {};
    SmallVector<Value> inputs = {};
    SmallVector<AffineMap> maps = {};
  };

  Scalar read(Array source, Index at, Scalar fill);
  Value asInput(Value tensor, Index at);
  Value inlined(linalg::GenericOp producer, Value result, Index at);
  Arrays generic(Index shape, Index extents, ArrayRef<Array> first,
                 function_ref<Scalars(Index)> formula, const Accumulation *accumulation);
  std::unique_ptr<Region> combinerRegion(TypeRange types, const Combiner &combine);
  template <typename Op>
  Arrays alongRows(ArrayRef<Array> sources, int64_t dim, Index shape, std::unique_ptr<Region> body);
  Scalar evaluate(Array source, ArrayRef<int64_t> at, bool wraps);
  Value leader(Value size) const;
  Array define(Value tensor, bool isUnsigned, Index shape);
  RankedTensorType typeFor(Index shape, Type element, SmallVectorImpl<Value> &dynamicSizes);
  Value retype(Array source, Type type);
  SmallVector<Value> flatten(const State &state);
  SmallVector<Value> flattenLike(const State &state, const State &model);
  State unflatten(ValueRange values, const State &model);
  bool requireSameKinds(const State &a, const State &b);

  Nest *nest = nullptr;
  int64_t barriers = 0;
  DenseMap<Value, Scalars> shapes;
};

} // namespace heddle::frontend
