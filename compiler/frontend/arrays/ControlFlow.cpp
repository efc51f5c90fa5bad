// Branches and loops on the host, and the function's end.
#include "compiler/frontend/arrays/Program.h"

namespace heddle::frontend {

SmallVector<Value> ProgramBuilder::flatten(const State &state) {
  auto values = llvm::map_to_vector(partsOf(state.arrays), [](const Array &x) { return x.value; });
  values.append(valuesOf(state.indices));
  return values;
}

bool ProgramBuilder::requireSameKinds(const State &a, const State &b) {
  auto same = [](const Array &x, const Array &y) {
    return x.element() == y.element() && x.rank() == y.rank();
  };
  if (!llvm::equal(a.arrays, b.arrays, same) || a.indices.size() != b.indices.size())
    refuse("yields values of other types than it should");
  return !hasRefused;
}

SmallVector<Value> ProgramBuilder::flattenLike(const State &state, const State &model) {
  if (!requireSameKinds(state, model))
    return flatten(model);
  State same{partsOf(state.arrays), state.indices};
  for (auto [x, like] : llvm::zip(same.arrays, partsOf(model.arrays))) {
    requireShape(x.shape(), like.shape());
    x.value = retype(x, like.value.getType());
  }
  return flatten(same);
}

State ProgramBuilder::unflatten(ValueRange values, const State &model) {
  State state;
  for (auto [value, like] : llvm::zip(values, partsOf(model.arrays)))
    state.arrays.push_back(define(value, like.isUnsigned, like.shape()));
  for (Value value : values.drop_front(state.arrays.size()))
    state.indices.emplace_back(this, value);
  state.arrays = fromParts(state.arrays, elementsOf(model.arrays));
  return state;
}

State ProgramBuilder::branch(Scalar condition, function_ref<State()> yes,
                             function_ref<State()> no) {
  if (!condition.isBool())
    return refuse("needs a boolean condition");
  if (condition.constant())
    return condition.is(1) ? yes() : no();
  struct Arm {
    /// As it was built, and with each complex array as its parts.
    State whole, state;
    SmallVector<Scalars> shapes;
    std::unique_ptr<Region> body;
  } arms[2];
  for (auto [arm, build] : llvm::zip(arms, std::array{yes, no}))
    arm.body = region({}, [&](Block &) {
      arm.whole = build();
      arm.state = {partsOf(arm.whole.arrays), arm.whole.indices};
      // The yield keeps the sizes alive, for the types that both arms settle on.
      SmallVector<Value> kept = flatten(arm.state);
      for (const Array &x : arm.state.arrays)
        for (const Scalars &shape : {shapes[x.value], arm.shapes.emplace_back(x.shape())})
          kept.append(valuesOf(shape));
      scf::YieldOp::create(*this, kept);
    });
  if (!requireSameKinds(arms[0].whole, arms[1].whole))
    return {};

  SmallVector<Type> types;
  for (auto [x, left, right] : llvm::zip(arms[0].state.arrays, arms[0].shapes, arms[1].shapes)) {
    Integers extents;
    for (auto [a, b] : llvm::zip(left, right))
      extents.push_back(a.constant() && same(a, b) ? *a.constant() : ShapedType::kDynamic);
    types.push_back(RankedTensorType::get(extents, signless(x.element())));
  }
  types.append(typesOf(arms[0].state.indices));
  auto op = scf::IfOp::create(*this, types, condition.value, false, false);
  for (auto [arm, target] : llvm::zip(arms, op->getRegions())) {
    InsertionGuard guard(*this);
    Operation *yield = arm.body->front().getTerminator();
    setInsertionPoint(yield);
    for (auto [x, type] : llvm::zip(arm.state.arrays, types))
      x.value = retype(x, type);
    yield->setOperands(flatten(arm.state));
    target.takeBody(*arm.body);
  }

  State results = unflatten(op.getResults().drop_front(arms[0].shapes.size()), {});
  for (auto [value, x, left, right] :
       llvm::zip(op.getResults(), arms[0].state.arrays, arms[0].shapes, arms[1].shapes)) {
    results.arrays.push_back(adopt(value, x.isUnsigned));
    for (auto [size, a, b] : llvm::zip(shapes[value], left, right))
      if (same(a, b))
        size = a;
  }
  results.arrays = fromParts(results.arrays, elementsOf(arms[0].whole.arrays));
  return results;
}

State ProgramBuilder::forLoop(Scalar low, Scalar high, Scalar step, const State &first,
                              function_ref<State(Scalar, const State &)> body) {
  require(step > 0, "needs a positive step, not {}", {step});
  SmallVector<Value> values = flatten(first);
  SmallVector<Type> types{getIndexType()};
  llvm::append_range(types, ValueRange(values).getTypes());
  auto built = region(types, [&](Block &block) {
    State carried = unflatten(block.getArguments().drop_front(), first);
    scf::YieldOp::create(*this, flattenLike(body({this, block.getArgument(0)}, carried), first));
  });
  auto op = scf::ForOp::create(*this, low.value, high.value, step.value, values);
  op.getRegion().takeBody(*built);
  return unflatten(op.getResults(), first);
}

State ProgramBuilder::whileLoop(const State &first,
                                function_ref<std::pair<Scalar, State>(const State &)> test,
                                function_ref<State(const State &)> body) {
  SmallVector<Value> values = flatten(first), passed;
  State model;
  auto before = region(ValueRange(values).getTypes(), [&](Block &block) {
    Scalar condition;
    std::tie(condition, model) = test(unflatten(block.getArguments(), first));
    if (!condition.isBool())
      refuse("needs a boolean condition");
    for (const Array &x : model.arrays)
      for (Scalar size : shapes[x.value])
        if (size.value.getParentBlock() == &block)
          refuse("must keep the shapes of what it carries");
    scf::ConditionOp::create(*this, condition.value, passed = flatten(model));
  });
  TypeRange types = ValueRange(passed);
  auto after = region(types, [&](Block &block) {
    scf::YieldOp::create(*this, flattenLike(body(unflatten(block.getArguments(), model)), first));
  });
  auto op = scf::WhileOp::create(*this, types, values);
  op.getBefore().takeBody(*before);
  op.getAfter().takeBody(*after);
  return unflatten(op.getResults(), model);
}

void ProgramBuilder::finish(ArrayRef<Array> results) {
  func::ReturnOp::create(*this, flatten({Arrays(results)}));
  DenseSet<Operation *> early;
  auto isEarly = [&](Value value) {
    return isa<BlockArgument>(value) || early.contains(value.getDefiningOp());
  };
  Operation *firstLate = nullptr;
  for (Operation &op : llvm::make_early_inc_range(*entry)) {
    if ((isa<arith::ArithDialect>(op.getDialect()) || isa<tensor::DimOp, array::AssertOp>(op)) &&
        llvm::all_of(op.getOperands(), isEarly)) {
      early.insert(&op);
      if (firstLate)
        op.moveBefore(firstLate);
    } else if (!firstLate) {
      firstLate = &op;
    }
  }
  // Now an equality holds even for the ops that were built before it was asserted.
  for (auto [size, equal] : scopes[0].leaders)
    if (Value kept = leader(size); isEarly(size) && isEarly(equal) && isEarly(kept))
      size.replaceUsesWithIf(kept, [&](OpOperand &use) { return !early.contains(use.getOwner()); });
  sweep(*entry);
}

} // namespace heddle::frontend
