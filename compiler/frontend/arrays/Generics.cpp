// Formulas become generics.
#include "compiler/frontend/arrays/Algorithms.h"

#include "llvm/Support/SaveAndRestore.h"

namespace heddle::frontend {

Type Array::element() const {
  Type type = getElementTypeOrSelf(value);
  if (isComplex())
    return ComplexType::get(type);
  return isUnsigned ? builder->getIntegerType(type.getIntOrFloatBitWidth(), false) : type;
}

Scalar Array::operator()(Index at) const { return builder->read(*this, at, {}); }

Scalar Array::readOr(Index at, const Scalar::Operand &fill) const {
  return builder->read(*this, at, builder->constant(element(), 0).like(fill));
}

Array complex(Array real, Array imag) {
  real.imaginary = imag.value;
  return real;
}

Arrays partsOf(ArrayRef<Array> arrays) {
  Arrays parts;
  for (const Array &x : arrays) {
    parts.push_back(x.real());
    if (x.isComplex())
      parts.push_back(x.imag());
  }
  return parts;
}

Arrays fromParts(ArrayRef<Array> parts, TypeRange elements) {
  Arrays arrays;
  for (Type element : elements) {
    arrays.push_back(parts.consume_front());
    if (isa<ComplexType>(element))
      arrays.back().imaginary = parts.consume_front().value;
  }
  return arrays;
}

SmallVector<Type> elementsOf(ArrayRef<Array> arrays) {
  return llvm::map_to_vector(arrays, [](const Array &x) { return x.element(); });
}

Scalars readAll(ArrayRef<Array> arrays, Index at) {
  return llvm::map_to_vector<4>(arrays, [&](const Array &x) { return x(at); });
}

Scalars readAllOrZero(ArrayRef<Array> arrays, Index at) {
  return llvm::map_to_vector<4>(arrays, [&](const Array &x) { return x.readOr(at); });
}

Scalars with(Index at, ArrayRef<int64_t> dims, Index values) {
  Scalars changed(at);
  for (auto [dim, value] : llvm::zip_equal(dims, values))
    changed[dim] = value;
  return changed;
}

Scalars inserted(Index at, int64_t dim, Scalar value) {
  return joined(at.take_front(dim), value, at.drop_front(dim));
}

Scalars pick(Index at, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<4>(dims, [&](int64_t dim) { return at[dim]; });
}

SmallVector<int64_t> otherDims(int64_t rank, ArrayRef<int64_t> dims) {
  return llvm::filter_to_vector(llvm::seq(rank),
                                [&](int64_t dim) { return !llvm::is_contained(dims, dim); });
}

constexpr const char *noCaptures = "needs a combiner that uses only its arguments and constants";

/// Whether to repeat a producer's formula in each reader: it only moves an element, or is a short
/// function of the indices.
static bool isFree(linalg::GenericOp producer) {
  Block &body = *producer.getBody();
  if (producer.getNumReductionLoops() || producer.getNumDpsInputs())
    return llvm::hasSingleElement(body);
  return llvm::hasNItemsOrLess(body, 16) && llvm::none_of(body, [](Operation &op) {
           return isa<array::ReadOp, math::SinOp, math::CosOp, math::TanOp, math::PowFOp>(op) ||
                  op.getNumRegions() || op.getNumResults() > 1;
         });
}

Value ProgramBuilder::inlined(linalg::GenericOp producer, Value result, Index at) {
  IRMapping mapping;
  for (OpOperand *input : producer.getDpsInputOperands()) {
    Scalars place;
    for (AffineExpr dim : producer.getMatchingIndexingMap(input).getResults())
      place.push_back(isa<AffineDimExpr>(dim) ? at[cast<AffineDimExpr>(dim).getPosition()]
                                              : index(0));
    mapping.map(producer.getMatchingBlockArgument(input), Array{this, input->get()}(place).value);
  }
  for (Operation &op : producer.getBody()->without_terminator()) {
    auto loop = dyn_cast<linalg::IndexOp>(op);
    Value value = loop ? at[loop.getDim()].value : simplify(clone(op, mapping));
    mapping.map(op.getResult(0), value);
  }
  unsigned number = cast<OpResult>(result).getResultNumber();
  return mapping.lookupOrDefault(producer.getBody()->getTerminator()->getOperand(number));
}

/// The body's argument for this read, or nothing if it is not at the loops' own indices.
Value ProgramBuilder::asInput(Value tensor, Index at) {
  SmallVector<AffineExpr> dims;
  for (auto [i, size] : llvm::zip(at, Array{this, tensor}.shape())) {
    size_t loop = std::ranges::find(nest->loops, i.value, &Scalar::value) - nest->loops.begin();
    if (loop < nest->loops.size() && same(size, nest->extents[loop]) &&
        !llvm::is_contained(dims, getAffineDimExpr(loop)))
      dims.push_back(getAffineDimExpr(loop));
    else if (i.is(0) && size.is(1))
      dims.push_back(getAffineConstantExpr(0));
    else
      return {};
  }
  auto map = AffineMap::get(nest->loops.size(), 0, dims, getContext());
  for (size_t input = 0; input < nest->inputs.size(); ++input)
    if (nest->inputs[input] == tensor && nest->maps[input] == map)
      return nest->body->getArgument(input);
  nest->inputs.push_back(tensor);
  nest->maps.push_back(map);
  return nest->body->insertArgument(nest->inputs.size() - 1, getElementTypeOrSelf(tensor),
                                    getLoc());
}

Scalar ProgramBuilder::read(Array source, Index at, Scalar given) {
  if (source.isComplex())
    return complex(read(source.real(), at, given.real()),
                   read(source.imag(), at, {this, given.imaginary}));
  Value fill = given.value;
  if (std::ssize(at) != source.rank())
    refuse("needs an operand of rank {0}, not {1}", at.size(), source.rank());
  if (hasRefused)
    return constant(source.element(), 0);
  auto result = [&](Value value) { return Scalar(this, value, source.isUnsigned); };
  if (source.isEmpty())
    return fill ? result(fill) : constant(source.element(), 0);
  if (auto producer = source.value.getDefiningOp<linalg::GenericOp>();
      producer && (!fill || at.empty()) && isFree(producer))
    return result(inlined(producer, source.value, at));
  if (DenseElementsAttr elements; matchPattern(source.value, m_Constant(&elements)) &&
                                  llvm::all_of(at, [](const Scalar &i) { return i.constant(); })) {
    auto place = llvm::map_to_vector(at, [](const Scalar &i) { return uint64_t(*i.constant()); });
    if (ElementsAttr::isValidIndex(elements.getType(), place))
      return result(constant(cast<TypedAttr>(elements.getValues<Attribute>()[place])).value);
  }
  if (!nest)
    return refuse(noCaptures).giving(constant(source.element(), 0));
  if (Value argument = asInput(source.value, at))
    return result(argument);
  return result(make<array::ReadOp>(source.value, valuesOf(at), fill).value);
}

/// The region gets its own copy of each constant.
std::unique_ptr<Region> ProgramBuilder::combinerRegion(TypeRange types, const Combiner &combine) {
  std::unique_ptr<Region> combiner = pairRegion(types, combine);
  SmallPtrSet<Block *, 2> inside;
  SmallVector<Operation *> users;
  combiner->walk([&](Operation *op) {
    inside.insert(op->getBlock());
    users.push_back(op);
  });
  while (!users.empty())
    for (OpOperand &use : users.pop_back_val()->getOpOperands()) {
      if (inside.contains(use.get().getParentBlock()))
        continue;
      Operation *outer = use.get().getDefiningOp();
      if (!outer || outer->getNumResults() != 1 ||
          !isa<arith::ArithDialect, math::MathDialect>(outer->getDialect()))
        return refuse(noCaptures).giving(std::move(combiner));
      users.push_back(outer->clone());
      combiner->front().push_front(users.back());
      use.set(users.back()->getResult(0));
    }
  return combiner;
}

template <typename Op>
Arrays ProgramBuilder::alongRows(ArrayRef<Array> sources, int64_t dim, Index shape,
                                 std::unique_ptr<Region> body) {
  SmallVector<Value> sizes;
  Arrays parts = partsOf(sources);
  auto typeOf = [&](const Array &x) -> Type { return typeFor(shape, x.element(), sizes); };
  auto op = Op::create(*this, llvm::map_to_vector(parts, typeOf), flatten({parts}), dim);
  if (body)
    op.getRegion().takeBody(*body);
  for (auto [result, x] : llvm::zip(op.getResults(), parts))
    x = define(result, x.isUnsigned, shape);
  return fromParts(parts, elementsOf(sources));
}

Arrays ProgramBuilder::scan(ArrayRef<Array> sources, int64_t dim, const Combiner &combine) {
  SmallVector<Type> types = elementsOf(sources);
  auto body =
      combinerRegion(types, [&](Index x, Index y) { return convert(combine(x, y), types); });
  return alongRows<array::ScanOp>(sources, dim, commonShape(sources), std::move(body));
}

Arrays ProgramBuilder::sort(ArrayRef<Array> sources, int64_t kept, Less less) {
  int64_t dim = sources[0].rank() - 1;
  Combiner compare = [&](Index x, Index y) { return Scalars{less(x, y)}; };
  return alongRows<array::SortOp>(sources, dim, with(commonShape(sources), dim, index(kept)),
                                  less ? combinerRegion(elementsOf(sources), compare) : nullptr);
}

Scalar ProgramBuilder::until(Scalar step, Scalar count) {
  return make<array::UntilOp>(getIndexType(), step.value, count.value);
}

Arrays ProgramBuilder::generic(Index shape, Index reduced, ArrayRef<Array> first,
                               function_ref<Scalars(Index)> formula,
                               const Accumulation *accumulation) {
  Nest built{nullptr, joined(shape, reduced)};
  size_t rank = built.extents.size();
  SmallVector<Type> elements = elementsOf(first);
  SmallVector<Value> outputs = flatten({Arrays(first)});
  auto body = region(elements, [&](Block &block) {
    llvm::SaveAndRestore inNest(nest, &built);
    built.body = &block;
    for (size_t loop = 0; loop < rank; ++loop)
      built.loops.emplace_back(this, linalg::IndexOp::create(*this, loop));
    Scalars results = formula(built.loops);
    if (accumulation) {
      results = convert(results, elements);
      auto combiner = combinerRegion(elements, [&](Index x, Index y) {
        return convert(accumulation->combine(x, y), elements);
      });
      ValueRange totals = block.getArguments().take_back(outputs.size());
      auto op = array::CombineOp::create(*this, totals.getTypes(), totals, valuesOf(results),
                                         accumulation->commutative);
      op.getCombiner().takeBody(*combiner);
      results = wrap(op.getResults(), elements);
    }
    for (Scalar &result : results)
      if (result.type().isIndex())
        result = result.to(getI64Type());
    elements = typesOf(results);
    linalg::YieldOp::create(*this, valuesOf(results));
  });

  Block &block = body->front();
  for (size_t input = built.inputs.size(); input-- > 0;)
    if (block.getArgument(input).use_empty()) {
      block.eraseArgument(input);
      built.inputs.erase(built.inputs.begin() + input);
      built.maps.erase(built.maps.begin() + input);
    }
  // Only an operand can give a loop its extent.
  AffineMap identity = getMultiDimIdentityMap(rank);
  if (!llvm::all_of(llvm::seq(shape.size(), rank), [&](size_t loop) {
        return llvm::any_of(built.maps, [&](AffineMap map) { return map.isFunctionOfDim(loop); });
      })) {
    block.insertArgument(built.inputs.size(), getI1Type(), getLoc());
    built.inputs.push_back(splat(boolean(false), reduced).value);
    built.maps.push_back(identity.getMinorSubMap(reduced.size()));
  }

  SmallVector<Type> parts = partTypes(elements);
  for (Type element : ArrayRef(parts).drop_front(outputs.size())) {
    SmallVector<Value> sizes;
    RankedTensorType type = typeFor(shape, element, sizes);
    outputs.push_back(make<tensor::EmptyOp>(type, sizes).value);
    block.addArgument(type.getElementType(), getLoc());
  }
  built.maps.append(
      outputs.size(),
      AffineMap::get(rank, 0, identity.getResults().take_front(shape.size()), getContext()));
  SmallVector<utils::IteratorType> kinds(shape.size(), utils::IteratorType::parallel);
  kinds.resize(rank, utils::IteratorType::reduction);
  auto op = linalg::GenericOp::create(*this, ValueRange(outputs).getTypes(), built.inputs, outputs,
                                      built.maps, kinds);
  op.getRegion().takeBody(*body);
  Arrays results;
  for (auto [result, element] : llvm::zip(op.getResults(), parts))
    results.push_back(define(result, element.isUnsignedInteger(), shape));
  return fromParts(results, elements);
}

Arrays ProgramBuilder::generate(Index shape, function_ref<Scalars(Index)> formula) {
  return generic(shape, {}, {}, formula, nullptr);
}

Array ProgramBuilder::map(Index shape, function_ref<Scalar(Index)> formula) {
  if (hasRefused)
    return standIn(shape);
  return generate(shape, [&](Index i) { return Scalars{formula(i)}; })[0];
}

Array ProgramBuilder::splat(Scalar element, Index shape) {
  return map(shape, [&](Index) { return element; });
}

Arrays ProgramBuilder::reduce(ArrayRef<Array> first, Index extents,
                              function_ref<Scalars(Index)> formula,
                              const Accumulation &accumulation) {
  Scalars shape = commonShape(first);
  if (hasRefused)
    return Arrays(first);
  auto converted = [&](Arrays arrays, TypeRange types) {
    for (auto [x, type] : llvm::zip(arrays, types))
      x = frontend::convert(x, type);
    return arrays;
  };
  Arrays totals = converted(Arrays(first), accumulation.types);
  if (extents.empty())
    totals = generate(shape, [&](Index i) {
      return accumulation.combine(readAll(totals, i), convert(formula(i), accumulation.types));
    });
  else if (llvm::none_of(extents, [](const Scalar &extent) { return extent.is(0); }))
    totals = generic(shape, extents, totals, formula, &accumulation);
  return converted(totals, elementsOf(first));
}

Array ProgramBuilder::reduce(Array first, Index extents, Operator op,
                             function_ref<Scalar(Index)> formula) {
  auto elements = [&](Index i) { return Scalars{formula(i)}; };
  return reduce(first, extents, elements, accumulation(pairwise(op), first.element()))[0];
}

Accumulation ProgramBuilder::accumulation(const Combiner &combine, TypeRange types) {
  Accumulation plain{{}, llvm::to_vector(types), true};
  SmallVector<StringRef> ops;
  // The combiner is built once, only to see what it does.
  pairRegion(types, [&](Index totals, Index elements) {
    for (auto [i, result] : llvm::enumerate(convert(combine(totals, elements), types))) {
      Scalar x = totals[i], y = elements[i];
      Operation *op = result.value.getDefiningOp();
      if (result.isComplex() && valuesOf(result) != valuesOf(x + y))
        break;
      // An 8-bit float's arithmetic stands between conversions.
      if (auto select = dyn_cast_or_null<arith::SelectOp>(op); select && result.type().isFloat(8))
        if (auto narrow = select.getFalseValue().getDefiningOp<arith::TruncFOp>()) {
          op = narrow.getIn().getDefiningOp();
          x = x.widened(), y = y.widened();
        }
      if (!isa_and_nonnull<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp,
                           arith::MaxNumFOp, arith::MinNumFOp, arith::AddIOp, arith::MulIOp,
                           arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp,
                           arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) ||
          !llvm::is_contained(op->getOperands(), x.value) ||
          !llvm::is_contained(op->getOperands(), y.value))
        break;
      ops.push_back(op->getName().getStringRef());
      plain.neutrals.push_back(*arith::getNeutralElement(op));
      if (types[i].isFloat(8) || (isNarrowFloat(types[i]) && isa<arith::AddFOp, arith::MulFOp>(op)))
        plain.types[i] = getF32Type();
    }
    return Scalars();
  });
  if (ops.size() != types.size())
    return {combine, llvm::to_vector(types)};
  plain.combine = [ops](Index totals, Index elements) {
    return zipWith([](StringRef op, Scalar x, Scalar y) { return x.apply(op, y); }, ops, totals,
                   elements);
  };
  return plain;
}

} // namespace heddle::frontend
