#include "compiler/frontend/matrices/Routine.h"

#include "compiler/tensor/kernel/Lockstep.h"
#include "compiler/tile/ir/Tile.h"

namespace heddle::frontend {

/// No tile is as long, so a span of this size is always a loop.
constexpr int64_t unknownSize = 1 << 14;

int64_t mostOf(Scalar size) { return size.constant().value_or(unknownSize); }

Value View::positionOf(Index at) const {
  assert(at.size() == strides.size() && "an index for each dimension");
  Scalar position = start;
  for (auto [i, stride] : llvm::zip(at, strides))
    position = position + i * stride;
  return position.value;
}

Scalar View::operator()(Index at) const {
  ScalarBuilder &b = *start.builder;
  Value position = positionOf(at);
  auto load = [&](Value part) -> Value { return memref::LoadOp::create(b, part, position); };
  return b.wrap(llvm::map_to_vector(parts, load), element)[0];
}

void View::set(Index at, const Scalar::Operand &given) const {
  ScalarBuilder &b = *start.builder;
  const auto *scalar = std::get_if<Scalar>(&given);
  Scalar number = scalar ? scalar->to(element) : b.constant(element, 0).like(given);
  for (auto [value, part] : llvm::zip(valuesOf(number), parts))
    memref::StoreOp::create(b, value, part, positionOf(at));
}

View View::column(Scalar j) const {
  View vector = *this;
  vector.start = start + j * vector.strides.pop_back_val();
  vector.spans.pop_back();
  return vector;
}

View View::transposed() const {
  View other = *this;
  std::ranges::reverse(other.spans);
  std::ranges::reverse(other.strides);
  return other;
}

RoutineCode::RoutineCode(Location location, StringRef name)
    : code(func::FuncOp::create(location, name, FunctionType::get(location.getContext(), {}, {}))) {
  code->addEntryBlock();
}

Routine::Routine(StringRef name, Array model)
    : RoutineCode(model.builder->getLoc(), name),
      ScalarBuilder(code->getLoc(), &code->front(), model.builder->subject), host(*model.builder),
      batch(model.shape()), isComplex(model.isComplex()) {
  getContext()->loadDialect<memref::MemRefDialect, tile::TileDialect>();
  hasRefused = host.hasRefused;
  width = mostOf(batch.pop_back_val());
  height = mostOf(batch.pop_back_val());
  grid = {host.product(batch)};
}

Scalar Routine::take(Scalar size) {
  if (std::optional<int64_t> number = size.constant())
    return index(*number);
  size_t place = llvm::find(inputs, size.value) - inputs.begin();
  if (place == inputs.size()) {
    inputs.push_back(size.value);
    entry->insertArgument(place, getIndexType(), getLoc());
  }
  return {this, entry->getArgument(place)};
}

View Routine::view(Array array, bool isUpdated) {
  View view;
  view.element = array.element();
  for (const Array &part : partsOf(array)) {
    auto type = MemRefType::get({ShapedType::kDynamic}, part.element());
    view.parts.push_back(entry->insertArgument(isUpdated ? entry->getNumArguments() : inputs.size(),
                                               type, getLoc()));
    if (!isUpdated)
      inputs.push_back(part.value);
  }
  if (isUpdated)
    destinations.push_back(array);
  Scalars shape = array.shape();
  hasSmallArrays &= (host.product(shape) < (1 << 30)).is(1);
  Scalar count = index(1);
  for (Scalar size : llvm::reverse(Index(shape).drop_front(batch.size()))) {
    view.spans.insert(view.spans.begin(), {index(0), take(size), mostOf(size)});
    view.strides.insert(view.strides.begin(), count);
    count = count * take(size);
  }
  view.start = grid[0].is(1) ? index(0) : make<tile::ProgramIdOp>(0).to(getIndexType()) * count;
  return view;
}

Span Routine::strip(Array matrix, int64_t most) {
  // A grid is short in its second dimension.
  constexpr int64_t mostStrips = 65535;
  Scalar all = matrix.shape().back();
  if ((all <= most).is(1))
    return {index(0), take(all), mostOf(all)};
  Scalar own = all.ceilDiv(most * mostStrips).max(1) * most;
  grid.push_back(all.ceilDiv(own));
  width = most;
  Scalar first = make<tile::ProgramIdOp>(1).to(getIndexType()) * take(own);
  return {first, (first + take(own)).min(take(all)), mostOf(own)};
}

Arrays Routine::launch(int64_t elementsPerThread) {
  func::ReturnOp::create(*this);
  ScalarBuilder::sweep(*entry);
  host.hasRefused |= hasRefused;
  if (host.hasRefused || llvm::all_of(destinations, std::mem_fn(&Array::isEmpty)))
    return destinations;
  constexpr int64_t threadsInWarp = 32;
  int64_t area = std::min(height, unknownSize) * std::min(width, unknownSize);
  int warps = area <= 256 ? 1 : area <= 4096 ? 4 : 8;
  int64_t tileSize =
      warps * threadsInWarp * (isComplex ? elementsPerThread / 2 : elementsPerThread);
  return host.launch(
      fused::writeInLockstep(*code, getIntegerType(hasSmallArrays ? 32 : 64), warps, tileSize),
      grid, inputs, destinations);
}

void Routine::steps(Span span, function_ref<void(Scalar)> body) {
  loop(span.first, span.end, {}, [&](Scalar i, Index) { return body(i), Scalars(); });
}

Scalars Routine::repeat(ArrayRef<Scalar> first, function_ref<Scalar(Index)> test,
                        function_ref<Scalars(Index)> body) {
  SmallVector<Type> types = typesOf(first);
  auto before = region(types, [&](Block &block) {
    scf::ConditionOp::create(*this, test(wrap(block.getArguments(), types)).value,
                             block.getArguments());
  });
  auto after = region(types, [&](Block &block) {
    scf::YieldOp::create(*this, valuesOf(body(wrap(block.getArguments(), types))));
  });
  auto op = scf::WhileOp::create(*this, partTypes(types), valuesOf(first));
  op.getBefore().takeBody(*before);
  op.getAfter().takeBody(*after);
  return wrap(op.getResults(), types);
}

void Routine::when(Scalar condition, function_ref<void()> body) {
  auto built = region({}, [&](Block &) {
    body();
    scf::YieldOp::create(*this);
  });
  scf::IfOp::create(*this, TypeRange(), condition.value, false, false)
      .getThenRegion()
      .takeBody(*built);
}

Scalars Routine::sweep(Span span, ArrayRef<Scalar> first, StringRef combiner, Step step) {
  Scalars results = loop(span.first, span.end, first, step);
  Operation &made = getBlock()->back();
  made.setAttr(fused::sweepAttr, getI64IntegerAttr(span.most));
  if (!first.empty())
    made.setAttr(fused::combinerAttr, getStringAttr(combiner));
  return results;
}

void Routine::each(Span span, function_ref<void(Scalar)> body) {
  sweep(span, {}, "", [&](Scalar i, Index) { return body(i), Scalars(); });
}

void Routine::each(Span rows, Span columns, function_ref<void(Scalar, Scalar)> body) {
  each(rows, [&](Scalar i) { each(columns, [&](Scalar j) { body(i, j); }); });
}

void Routine::exchange(View matrix, Scalar one, Scalar other) {
  when(one.ne(other), [&] {
    each(matrix.rows(), [&](Scalar i) {
      Scalar x = matrix({i, one}), y = matrix({i, other});
      matrix.set({i, one}, y);
      matrix.set({i, other}, x);
    });
  });
}

Scalar Routine::total(Span span, Scalar neutral, StringRef combiner, Formula term) {
  return sweep(span, neutral, combiner, [&](Scalar i, Index sofar) {
    return Scalars{sofar[0].apply(combiner, term(i))};
  })[0];
}

Scalar Routine::sum(Span span, Type type, Formula term) {
  return total(span, constant(type, 0), "arith.addf", term);
}

Scalar Routine::greatest(Span span, Type type, Formula size) {
  return total(span, constant(type, 0), isa<FloatType>(type) ? "arith.maximumf" : "arith.maxsi",
               size);
}

Scalar Routine::placeOfGreatest(Span span, Type type, Formula size) {
  Scalar most = greatest(span, type, size);
  Scalar place = total(span, span.end, "arith.minsi",
                       [&](Scalar i) { return size(i).eq(most).select(i, span.end); });
  return (place < span.end).select(place, span.first);
}

} // namespace heddle::frontend
