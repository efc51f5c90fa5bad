// The shapes of arrays, and the checks that the host makes of them.
#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

Value ProgramBuilder::leader(Value size) const {
  for (const Scope &scope : scopes)
    while (Value next = scope.leaders.lookup(size))
      size = next;
  return size;
}

Scalars Array::shape() const {
  Scalars sizes = builder->shapes.at(value);
  for (Scalar &size : sizes)
    size.value = builder->leader(size.value);
  return sizes;
}

Scalar Array::size(int64_t dim) const {
  if (dim < 0 || dim >= rank())
    return builder->refuse("names dimension {0} of an operand of rank {1}", dim, rank())
        .giving(builder->index(0));
  return shape()[dim];
}

bool Array::isEmpty() const {
  return llvm::any_of(shape(), [](const Scalar &size) { return size.is(0); });
}

Array ProgramBuilder::define(Value tensor, bool isUnsigned, Index shape) {
  shapes[tensor] = Scalars(shape);
  return {this, tensor, isUnsigned};
}

Array ProgramBuilder::adopt(Value tensor, bool isUnsigned) {
  Scalars shape;
  for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(tensor.getType()).getShape()))
    shape.push_back(ShapedType::isStatic(size) ? index(size)
                                               : make<tensor::DimOp>(tensor, index(dim).value));
  return define(tensor, isUnsigned, shape);
}

/// The first number and the step of a list that counts, as `numpy.arange` does.
static std::optional<std::pair<int64_t, int64_t>> findProgression(DenseElementsAttr elements) {
  if (!elements.getElementType().isSignlessInteger(32) &&
      !elements.getElementType().isSignlessInteger(64))
    return std::nullopt;
  auto numbers = elements.getValues<APInt>();
  APInt next = numbers[0], step = numbers[1] - numbers[0];
  for (const APInt &number : numbers)
    if (number != std::exchange(next, next + step))
      return std::nullopt;
  return std::pair(numbers[0].getSExtValue(), step.getSExtValue());
}

/// The first and the last diagonal of a matrix that is true just between them, as `numpy.tril` is.
static std::optional<std::pair<int64_t, int64_t>> findBand(DenseElementsAttr elements,
                                                           int64_t width) {
  if (!elements.getElementType().isInteger(1))
    return std::nullopt;
  int64_t first = INT64_MAX, last = INT64_MIN;
  auto diagonalOf = [&](size_t place) { return int64_t(place) % width - int64_t(place) / width; };
  for (auto [place, isSet] : llvm::enumerate(elements.getValues<bool>()))
    if (isSet)
      first = std::min(first, diagonalOf(place)), last = std::max(last, diagonalOf(place));
  for (auto [place, isSet] : llvm::enumerate(elements.getValues<bool>()))
    if (!isSet && first <= diagonalOf(place) && diagonalOf(place) <= last)
      return std::nullopt;
  return std::pair(first, last);
}

/// Those whose size may be other than one.
static Integers wideDims(Index sizes) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(sizes.size()),
                                [&](int64_t dim) { return !sizes[dim].is(1); });
}

Array ProgramBuilder::dense(DenseElementsAttr elements) {
  Scalars shape = indices(elements.getType().getShape());
  Type element = elements.getElementType();
  if (elements.empty())
    return zeros(element, shape);
  if (isa<ComplexType>(element)) {
    std::array<SmallVector<APFloat>, 2> parts;
    for (const auto &number : elements.getValues<std::complex<APFloat>>()) {
      parts[0].push_back(number.real());
      parts[1].push_back(number.imag());
      if (elements.isSplat())
        break;
    }
    ShapedType type = elements.getType().clone(realType(element));
    return complex(dense(DenseElementsAttr::get(type, parts[0])),
                   dense(DenseElementsAttr::get(type, parts[1])));
  }
  if (elements.isSplat())
    return splat(constant(cast<TypedAttr>(elements.getSplatValue<Attribute>())), shape);
  // The positions and the masks of attention are formulas, even if NumPy has computed them.
  constexpr int64_t shortestFormula = 32;
  Integers wide = wideDims(shape);
  int64_t width = *shape[wide.back()].constant(), height = elements.size() / width;
  if (auto counts =
          wide.size() == 1 && width >= shortestFormula ? findProgression(elements) : std::nullopt)
    return map(shape,
               [&](Index i) { return i[wide[0]].to(element) * counts->second + counts->first; });
  if (auto band =
          wide.size() == 2 && width >= shortestFormula ? findBand(elements, width) : std::nullopt)
    return map(shape, [&](Index i) {
      Scalar diagonal = i[wide[1]] - i[wide[0]];
      return (band->first > 1 - height ? diagonal >= band->first : boolean(true)) &
             (band->second < width - 1 ? diagonal <= band->second : boolean(true));
    });
  Type stored = element.isIndex() ? getI64Type() : signless(element);
  elements = DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(elements.getType().getShape(), stored), elements.getRawData());
  return define(constant(elements).value, element.isUnsignedInteger(), shape);
}

RankedTensorType ProgramBuilder::typeFor(Index shape, Type element,
                                         SmallVectorImpl<Value> &dynamicSizes) {
  Integers extents;
  int64_t count = 1;
  for (Scalar size : shape) {
    size.value = leader(size.value);
    std::optional<int64_t> extent = size.constant();
    if (extent && (*extent < 0 || llvm::MulOverflow(count, *extent, count) || count >> 56))
      extent = refuse("makes an array with a negative size, or too many elements").giving(0);
    if (!extent)
      dynamicSizes.push_back(size.value);
    extents.push_back(extent.value_or(ShapedType::kDynamic));
  }
  return RankedTensorType::get(extents, signless(element));
}

Array ProgramBuilder::reshape(Array source, Index shape) {
  if (source.isComplex())
    return complex(reshape(source.real(), shape), reshape(source.imag(), shape));
  Scalars from = source.shape();
  require(product(from).eq(product(shape)), "cannot reshape ({}) to ({})", {from, shape});
  SmallVector<Value> sizes;
  RankedTensorType type = typeFor(shape, source.element(), sizes);
  if (type == source.value.getType() &&
      llvm::equal(from, shape, [&](Scalar a, Scalar b) { return same(a, b); }))
    return source;
  if (auto earlier = source.value.getDefiningOp<array::ReshapeOp>();
      earlier && !earlier->hasAttr(array::barrierAttr))
    return reshape({this, earlier.getSource(), source.isUnsigned}, shape);

  // To add or drop dimensions of extent one is only a broadcast, which a reader sees through.
  SmallVector<int64_t> before = wideDims(from), after = wideDims(shape);
  auto producer = source.value.getDefiningOp<linalg::GenericOp>();
  if (from.size() != shape.size() &&
      llvm::equal(before, after, [&](int64_t a, int64_t b) { return same(from[a], shape[b]); }))
    return map(shape, [&](Index i) {
      return source(with(Scalars(from.size(), index(0)), before, pick(i, after)));
    });
  if (producer && !producer.getNumDpsInputs() && llvm::hasSingleElement(*producer.getBody()))
    return map(shape, [&](Index) { return source(Scalars(from.size(), index(0))); });
  return define(array::ReshapeOp::create(*this, type, source.value, sizes), source.isUnsigned,
                shape);
}

Array ProgramBuilder::scatter(Array destination, Array positions, Array values) {
  if (hasRefused)
    return destination;
  if (destination.isComplex())
    return complex(scatter(destination.real(), positions, values.real()),
                   scatter(destination.imag(), positions, values.imag()));
  Value placed = retype(positions, cast<ShapedType>(values.value.getType()).clone(getI64Type()));
  return define(array::ScatterOp::create(*this, destination.value.getType(), destination.value,
                                         placed, values.value),
                destination.isUnsigned, destination.shape());
}

Array ProgramBuilder::empty(Index shape, Type element) {
  if (isa<ComplexType>(element)) {
    Array part = empty(shape, realType(element));
    return complex(part, part);
  }
  SmallVector<Value> sizes;
  RankedTensorType type = typeFor(shape, element, sizes);
  return define(make<tensor::EmptyOp>(type, sizes).value, element.isUnsignedInteger(), shape);
}

Arrays ProgramBuilder::launch(OwningOpRef<func::FuncOp> kernel, Index grid, ValueRange inputs,
                              const Arrays &destinations) {
  std::string name = (kernel->getName() + "_").str();
  auto *known = llvm::find_if(kernels, [&](OwningOpRef<func::FuncOp> &other) {
    kernel->setName(other->getName());
    return OperationEquivalence::isEquivalentTo(*kernel, *other,
                                                OperationEquivalence::IgnoreLocations);
  });
  if (known == kernels.end()) {
    kernel->setName(name + std::to_string(kernels.size()));
    known = &kernels.emplace_back(std::move(kernel));
  }
  SmallVector<Value> values = flatten({destinations});
  auto op = array::LaunchOp::create(*this, ValueRange(values).getTypes(), (*known)->getName(),
                                    valuesOf(grid), inputs, values);
  return unflatten(op.getResults(), {destinations}).arrays;
}

Array ProgramBuilder::barrier(Array source) {
  if (source.isComplex())
    return complex(barrier(source.real()), barrier(source.imag()));
  SmallVector<Value> sizes;
  RankedTensorType type = typeFor(source.shape(), source.element(), sizes);
  auto op = array::ReshapeOp::create(*this, type, source.value, sizes);
  op->setAttr(array::barrierAttr, getI64IntegerAttr(barriers++));
  return define(op, source.isUnsigned, source.shape());
}

/// The same array under a type that has other dimensions static.
Value ProgramBuilder::retype(Array source, Type type) {
  if (source.value.getType() == type)
    return source.value;
  SmallVector<Value> sizes;
  for (auto [size, extent] : llvm::zip(source.shape(), cast<ShapedType>(type).getShape()))
    if (ShapedType::isDynamic(extent))
      sizes.push_back(size.value);
  return array::ReshapeOp::create(*this, type, source.value, sizes);
}

void ProgramBuilder::assertThat(Scalar condition, StringRef message, Index values) {
  if (condition.is(1) || !scopes.back().asserted.insert(condition.value).second)
    return;
  array::AssertOp::create(*this, condition.value, message, valuesOf(values));
  auto equal = condition.value.getDefiningOp<arith::CmpIOp>();
  if (!equal || equal.getPredicate() != arith::CmpIPredicate::eq)
    return;
  Scalar kept(this, leader(equal.getLhs())), dropped(this, leader(equal.getRhs()));
  Operation *first = kept.value.getDefiningOp(), *second = dropped.value.getDefiningOp();
  bool droppedIsOlder =
      first && second && first->getBlock() == second->getBlock() && second->isBeforeInBlock(first);
  if (!kept.constant() && (dropped.constant() || droppedIsOlder))
    std::swap(kept, dropped);
  if (kept.value != dropped.value && !dropped.constant())
    scopes.back().leaders[dropped.value] = kept.value;
}

void ProgramBuilder::require(Scalar condition, StringRef message, ArrayRef<Index> shapes) {
  if (condition.is(1))
    return;
  Scalars values;
  auto spell = [&](Scalar size) -> std::string {
    if (std::optional<int64_t> number = size.constant())
      return std::to_string(*number);
    values.push_back(size);
    return condition.is(0) ? "?" : "{" + std::to_string(values.size() - 1) + "}";
  };
  std::string text = message.str();
  for (Index shape : shapes)
    text.replace(text.find("{}"), 2, llvm::join(llvm::map_to_vector(shape, spell), ", "));
  if (condition.is(0))
    refuse("{0}", text);
  else
    assertThat(condition, ("'" + subject + "' " + text).str(), values);
}

Scalars ProgramBuilder::requireSizes(Scalars shape) {
  for (Scalar size : shape)
    if (!size.value.getDefiningOp<tensor::DimOp>())
      require(size >= 0, "has the negative shape ({})", {shape});
  return shape;
}

bool ProgramBuilder::requireShape(Index actual, Index expected) {
  StringRef message = "has mismatched shapes ({}) and ({})";
  require(boolean(actual.size() == expected.size()), message, {actual, expected});
  for (auto [a, b] : llvm::zip(actual, expected))
    if (!same(a, b))
      require(Scalar(this, leader(a.value)).eq(Scalar(this, leader(b.value))), message,
              {actual, expected});
  return !hasRefused;
}

bool ProgramBuilder::requireCount(size_t actual, size_t expected, StringRef what) {
  if (actual != expected)
    refuse("has {0} {1}, but needs {2}", actual, what, expected);
  return !hasRefused;
}

bool ProgramBuilder::requireDims(ArrayRef<int64_t> dims, int64_t rank, StringRef what) {
  for (int64_t dim : dims)
    if (dim < 0 || dim >= rank || llvm::count(dims, dim) > 1)
      refuse("needs distinct {0} below {1}, not [{2}]", what, rank, llvm::iterator_range(dims));
  return !hasRefused;
}

Scalars ProgramBuilder::commonShape(ArrayRef<Array> arrays) {
  if (arrays.empty())
    return refuse("needs an operand");
  for (const Array &other : arrays.drop_front())
    requireShape(arrays[0].shape(), other.shape());
  return arrays[0].shape();
}

} // namespace heddle::frontend
