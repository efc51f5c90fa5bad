#include "compiler/frontend/arrays/Scalar.h"

namespace heddle::frontend {

Scalar ScalarBuilder::constant(TypedAttr value) {
  Type type = value.getType();
  if (auto integer = dyn_cast<IntegerAttr>(value))
    value = getIntegerAttr(signless(type), integer.getValue());
  Value &made = constants[value];
  if (!made) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    made = arith::ConstantOp::create(*this, value);
  }
  return {this, made, type.isUnsignedInteger()};
}

Scalar ScalarBuilder::constant(Type type, int64_t number) {
  if (isa<ComplexType>(type))
    return constant(realType(type), number).to(type);
  if (isa<FloatType>(type))
    return constant(getFloatAttr(type, double(number)));
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return constant(getIntegerAttr(type, APInt(64, number).trunc(width)));
}

Scalars ScalarBuilder::indices(ArrayRef<int64_t> numbers) {
  return llvm::map_to_vector<4>(numbers, [&](int64_t number) { return index(number); });
}

Scalars ScalarBuilder::convert(ArrayRef<Scalar> scalars, TypeRange types) {
  if (scalars.size() == types.size())
    return zipWith(std::mem_fn(&Scalar::to), scalars, types);
  refuse("has {0} values where {1} are needed", scalars.size(), types.size());
  return llvm::map_to_vector<4>(types, [&](Type type) { return constant(type, 0); });
}

unsigned ScalarBuilder::SameOp::getHashValue(const Operation *op) {
  return OperationEquivalence::computeHash(
      const_cast<Operation *>(op), OperationEquivalence::directHashValue,
      OperationEquivalence::ignoreHashValue, OperationEquivalence::IgnoreLocations);
}

bool ScalarBuilder::SameOp::isEqual(const Operation *a, const Operation *b) {
  auto isKey = [](const Operation *op) { return op == getEmptyKey() || op == getTombstoneKey(); };
  return a == b || (!isKey(a) && !isKey(b) &&
                    OperationEquivalence::isEquivalentTo(const_cast<Operation *>(a),
                                                         const_cast<Operation *>(b),
                                                         OperationEquivalence::IgnoreLocations));
}

Value ScalarBuilder::simplify(Operation *op) {
  auto replaceBy = [&](Value value) { return op->erase(), value; };
  SmallVector<OpFoldResult, 1> folded;
  // A fold in place, which moves a constant to the right, makes way for the others.
  if (succeeded(op->fold(folded)) && folded.empty())
    (void)op->fold(folded);
  if (!folded.empty()) {
    if (auto value = dyn_cast<Value>(folded[0]))
      return replaceBy(value);
    if (auto number = cast<Attribute>(folded[0]); isa<IntegerAttr, FloatAttr>(number))
      return replaceBy(constant(cast<TypedAttr>(number)).value);
  }
  for (Scope &scope : scopes)
    if (auto found = scope.ops.find(op); found != scope.ops.end())
      return replaceBy((*found)->getResult(0));
  scopes.back().ops.insert(op);
  return op->getResult(0);
}

std::unique_ptr<Region> ScalarBuilder::region(TypeRange arguments,
                                              function_ref<void(Block &)> fill) {
  auto result = std::make_unique<Region>();
  Block &block = result->emplaceBlock();
  for (Type type : partTypes(arguments))
    block.addArgument(signless(type), getLoc());
  InsertionGuard guard(*this);
  setInsertionPointToEnd(&block);
  scopes.emplace_back();
  fill(block);
  scopes.pop_back();
  sweep(block);
  return result;
}

std::unique_ptr<Region> ScalarBuilder::pairRegion(TypeRange types, const Combiner &combine) {
  SmallVector<Type> arguments(types);
  llvm::append_range(arguments, types);
  return region(arguments, [&](Block &block) {
    Scalars both = wrap(block.getArguments(), arguments);
    array::YieldOp::create(*this, valuesOf(combine(Index(both).take_front(types.size()),
                                                   Index(both).take_back(types.size()))));
  });
}

void ScalarBuilder::sweep(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

Scalars ScalarBuilder::wrap(ValueRange values, TypeRange types) {
  Scalars scalars;
  auto next = values.begin();
  for (Type type : types) {
    scalars.emplace_back(this, *next++, type.isUnsignedInteger());
    if (isa<ComplexType>(type))
      scalars.back().imaginary = *next++;
  }
  return scalars;
}

Scalars ScalarBuilder::loop(Scalar count, ArrayRef<Scalar> first, Step step) {
  SmallVector<Type> types = typesOf(first);
  // The reads of a few unrolled steps are in flight together.
  if (std::optional<int64_t> steps = count.constant(); steps && *steps <= 3) {
    Scalars carried(first);
    for (int64_t i = 0; i < *steps; ++i)
      carried = convert(step(index(i), carried), types);
    return carried;
  }
  return loop(index(0), count, first, step);
}

Scalars ScalarBuilder::loop(Scalar from, Scalar to, ArrayRef<Scalar> first, Step step) {
  SmallVector<Type> types = typesOf(first), arguments{getIndexType()};
  arguments.append(types);
  auto body = region(arguments, [&](Block &block) {
    Scalars next =
        step({this, block.getArgument(0)}, wrap(block.getArguments().drop_front(), types));
    scf::YieldOp::create(*this, valuesOf(convert(next, types)));
  });
  auto op = scf::ForOp::create(*this, from.value, to.value, index(1).value, valuesOf(first));
  op.getRegion().takeBody(*body);
  return wrap(op.getResults(), types);
}

Scalars ScalarBuilder::loops(ArrayRef<Scalar> counts, ArrayRef<Scalar> first, NestStep step) {
  if (counts.empty())
    return step({}, first);
  return loops(counts.drop_back(), first, [&](ArrayRef<Scalar> outer, ArrayRef<Scalar> carried) {
    return loop(counts.back(), carried,
                [&](Scalar i, Index inner) { return step(joined(outer, i), inner); });
  });
}

Scalar ScalarBuilder::product(ArrayRef<Scalar> sizes) {
  // With the constants last, more products of the same sizes are the same value.
  Scalar variable = index(1), fixed = index(1);
  for (const Scalar &size : sizes) {
    Scalar &part = size.constant() ? fixed : variable;
    part = part * size;
  }
  return variable * fixed;
}

Scalar ScalarBuilder::linearize(ArrayRef<Scalar> at, ArrayRef<Scalar> sizes) {
  assert(at.size() <= sizes.size() && "a size for each index");
  Scalar position = at.empty() ? index(0) : at[0];
  for (size_t dim = 1; dim < at.size(); ++dim)
    position = position * sizes[dim].to(position.type()) + at[dim];
  return position;
}

Scalars ScalarBuilder::delinearize(Scalar position, ArrayRef<Scalar> sizes) {
  Scalars at(sizes.size(), position);
  for (size_t dim = sizes.size(); dim-- > 1;) {
    Scalar size = sizes[dim].max(1);
    at[dim] = position % size;
    at[0] = position = position / size;
  }
  return at;
}

} // namespace heddle::frontend
