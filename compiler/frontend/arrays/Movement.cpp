// Arrays whose elements are those of others, in other places.
#include "compiler/frontend/arrays/Algorithms.h"

namespace heddle::frontend {

Scalar isInside(ProgramBuilder &b, Index at, Index shape) {
  Scalar inside = b.boolean(true);
  for (auto [i, size] : llvm::zip(at, shape))
    inside = inside & (i >= 0) & (i < size);
  return inside;
}

Scalar undilate(Scalar position, Scalar dilation) {
  return (position % dilation).eq(0).select(position / dilation, -1);
}

Array convert(Array source, Type element) {
  if (source.element() == element)
    return source;
  return source.builder->map(source.shape(), [&](Index i) { return source(i).to(element); });
}

Array transpose(Array source, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order))
    return source;
  return source.builder->map(pick(source.shape(), order),
                             [&](Index i) { return source(with(i, order, i)); });
}

void requireWithin(Array whole, Index starts, Index sizes, Index strides) {
  ProgramBuilder &b = *whole.builder;
  for (auto [start, size, stride, extent] : llvm::zip(starts, sizes, strides, whole.shape())) {
    if (start.is(0) && stride.is(1) && b.same(size, extent))
      continue;
    Scalar last = start + (size - 1) * stride;
    b.require(size.eq(0) | ((size > 0) & (start.min(last) >= 0) & (start.max(last) < extent)),
              "has a slice of shape ({}) at ({}) that leaves shape ({})",
              {sizes, starts, whole.shape()});
  }
}

static Scalars strided(Index i, Index starts, Index strides) {
  auto moved = [](Scalar place, Scalar start, Scalar stride) { return place * stride + start; };
  return zipWith(moved, i, starts, strides);
}

Array slice(Array source, Index starts, Index sizes, Index strides) {
  requireWithin(source, starts, sizes, strides);
  ProgramBuilder &b = *source.builder;
  // One element of a constant is then a constant.
  bool isOne = b.product(sizes).is(1);
  return b.map(sizes, [&](Index i) {
    return source(isOne ? Scalars(starts) : strided(i, starts, strides));
  });
}

Array concatenate(ProgramBuilder &b, ArrayRef<Array> parts, int64_t dim) {
  Scalars starts{b.index(0)};
  for (const Array &part : parts) {
    auto require = [&](Scalar condition) {
      b.require(condition, "cannot join shapes ({}) and ({})", {parts[0].shape(), part.shape()});
    };
    require(b.boolean(part.rank() == parts[0].rank()));
    for (int64_t other : otherDims(part.rank(), dim))
      require(parts[0].size(other).eq(part.size(other)));
    starts.push_back(starts.back() + part.size(dim));
  }
  if (b.hasRefused)
    return {};
  return b.map(with(parts[0].shape(), dim, starts.back()), [&](Index i) {
    Scalar element = b.constant(parts[0].element(), 0);
    for (auto [part, start] : llvm::zip(parts, starts))
      element = part.readOr(with(i, dim, i[dim] - start), element);
    return element;
  });
}

Array insertSlice(Array destination, Array update, function_ref<Scalars()> starts, Index strides) {
  ProgramBuilder &b = *destination.builder;
  Scalars shape = destination.shape();
  if (update.element() != destination.element())
    return b.refuse("mixes elements of {0} and {1}", destination.element(), update.element());
  // A small array is rewritten whole, which fuses. A large one is updated in place.
  auto inUpdate = [](Scalar i, Scalar start, Scalar stride) { return undilate(i - start, stride); };
  if (b.product(shape).constant().value_or(INT64_MAX) <= 1 << 16)
    return b.map(shape, [&](Index i) {
      return update.readOr(zipWith(inUpdate, i, starts(), strides), destination(i));
    });
  Array positions = b.map(
      update.shape(), [&](Index i) { return b.linearize(strided(i, starts(), strides), shape); });
  return b.scatter(destination, positions, update);
}

Scalars broadcastShape(ProgramBuilder &b, ArrayRef<Scalars> shapes) {
  Scalars result;
  for (const Scalars &shape : shapes) {
    Scalars before = result;
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), b.index(1));
    for (auto [size, other] : llvm::zip(llvm::reverse(result), llvm::reverse(shape))) {
      b.require(size.eq(1) | other.eq(1) | size.eq(other), "cannot broadcast shapes ({}) and ({})",
                {before, shape});
      if (!other.is(1))
        size = other.constant() ? other : size.eq(1).select(other, size);
    }
  }
  return result;
}

Array broadcast(Array source, Index shape, ArrayRef<int64_t> dims) {
  ProgramBuilder &b = *source.builder;
  Scalars from = source.shape(), steps;
  for (auto [size, dim] : llvm::zip(from, dims)) {
    Scalar full = b.same(size, shape[dim]) ? b.boolean(true) : size.eq(shape[dim]);
    b.require(full | size.eq(1), "cannot broadcast shape ({}) to ({})", {from, shape});
    steps.push_back(size.is(1) ? b.index(0) : full.select(b.index(1), 0));
  }
  return b.map(shape,
               [&](Index i) { return source(zipWith(std::multiplies(), pick(i, dims), steps)); });
}

} // namespace heddle::frontend
