// StableHLO's branches, loops and calls.
#include "compiler/frontend/arrays/Importer.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

namespace {

Operation *definedBy(Value value, StringRef name) {
  Operation *op = value.getDefiningOp();
  return op && op->getName().getStringRef() == name && op->getNumOperands() == 2 ? op : nullptr;
}

/// A loop `for (i = first; i < limit; ++i)` on signed integers. The host runs it without
/// reading the device, and its body takes `i` as an argument.
struct Counter {
  unsigned number;
  Array limit;
};

std::optional<Counter> counterOf(const Source &op, ArrayRef<bool> varies) {
  Block &test = op.region(0).front(), &body = op.region(1).front();
  auto constantOf = [&](Value value) -> Attribute {
    Operation *source = value.getDefiningOp();
    if (!source || source->getName().getStringRef() != "stablehlo.constant")
      return {};
    return Source(source, op.importer).find("value");
  };
  Operation *less = definedBy(test.back().getOperand(0), "stablehlo.compare");
  if (!less || Source(less, op.importer).get<StringAttr>("comparison_direction") != "LT" ||
      !llvm::hasNItemsOrLess(test, constantOf(less->getOperand(1)) ? 3 : 2))
    return {};
  auto i = dyn_cast<BlockArgument>(less->getOperand(0));
  Type type = getElementTypeOrSelf(less->getOperand(0));
  if (!i || i.getOwner() != &test || !(type.isSignlessInteger(32) || type.isSignlessInteger(64)))
    return {};
  Operation *add = definedBy(body.back().getOperand(i.getArgNumber()), "stablehlo.add");
  if (!add || add->getOperand(0) != body.getArgument(i.getArgNumber()) ||
      !constantOf(add->getOperand(1)))
    return {};
  // With a longer step, the counter could wrap past the limit.
  if (!op.importer.scalarConstant(constantOf(add->getOperand(1))).is(1))
    return {};
  Value limit = less->getOperand(1);
  if (Attribute value = constantOf(limit))
    return Counter{i.getArgNumber(), op.importer.constant(value)};
  if (auto carried = dyn_cast<BlockArgument>(limit); carried && carried.getOwner() == &test) {
    if (varies[carried.getArgNumber()])
      return {};
    limit = op.op->getOperand(carried.getArgNumber());
  }
  return Counter{i.getArgNumber(), op.importer.array(limit)};
}

Arrays loop(const Source &op) {
  ProgramBuilder &b = op.b;
  Arrays all = op.operands();
  Block &test = onlyBlock(op.region(0), all.size()), &body = onlyBlock(op.region(1), all.size());
  requireCount(test.back().getNumOperands(), 1, "conditions");
  requireCount(body.back().getNumOperands(), all.size(), "results in its body");
  SmallVector<bool> varies;
  for (auto [before, after] : llvm::zip(body.getArguments(), body.back().getOperands()))
    varies.push_back(before != after);
  std::optional<Counter> counter = counterOf(op, varies);
  if (counter)
    varies[counter->number] = false;

  auto carried = [&](ArrayRef<Array> arrays) {
    State state;
    for (auto [x, changes] : llvm::zip(arrays, varies))
      if (changes)
        state.arrays.push_back(x);
    return state;
  };
  auto complete = [&](const State &state, std::optional<Scalar> count = {}) {
    Arrays arrays = all;
    ArrayRef<Array> rest = state.arrays;
    for (auto [x, changes] : llvm::zip(arrays, varies))
      if (changes)
        x = rest.consume_front();
    if (count) {
      Array &i = arrays[counter->number];
      i = b.map({}, [&](Index) { return count->to(i.element()); });
    }
    return arrays;
  };
  if (counter) {
    if (counter->limit.element() != all[counter->number].element())
      refuse("compares its counter with a limit of another type");
    Scalar low = b.onHost(all[counter->number], {}, true),
           high = b.onHost(counter->limit, {}, true);
    auto step = [&](Scalar i, const State &state) {
      return carried(op.importer.run(op.region(1), complete(state, i)));
    };
    return complete(b.forLoop(low, high, b.index(1), carried(all), step), low.max(high));
  }
  auto goesOn = [&](const State &state) {
    return std::pair(b.onHost(op.importer.run(op.region(0), complete(state))[0], {}, true), state);
  };
  return complete(b.whileLoop(carried(all), goesOn, [&](const State &state) {
    return carried(op.importer.run(op.region(1), complete(state)));
  }));
}

/// The last branch also takes every index that is out of range.
State choose(const Source &op, Scalar index, int64_t from) {
  auto run = [&] { return State{op.importer.run(op.region(from), {})}; };
  if (from + 1 >= op.op->getNumRegions())
    return run();
  return op.b.branch(index.eq(from), run, [&] { return choose(op, index, from + 1); });
}

Arrays assertShapes(const Source &op) {
  Message message;
  message.text = op.get<StringAttr>("error_message").str();
  for (const Array &value : op.operands(1))
    message.values.push_back(op.b.onHost(value));
  Scalar holds = op.b.onHost(op[0]);
  if (!holds.isBool() || llvm::any_of(message.values, std::mem_fn(&Scalar::isBool)))
    refuse("needs a boolean, and then integers");
  op.b.assertThat(holds, message);
  return {};
}

} // namespace

void addHloControlRules(Rules &rules) {
  using Op = const Source &;
  rules.add("stablehlo.while", loop);
  rules.add("stablehlo.case",
            [](Op op) { return choose(op, op.b.onHost(op[0], {}, true), 0).arrays; });
  rules.add("stablehlo.if", [](Op op) {
    auto arm = [&](int number) {
      return [&op, number] { return State{op.importer.run(op.region(number), {})}; };
    };
    return op.b.branch(op.b.onHost(op[0], {}, true), arm(0), arm(1)).arrays;
  });
  rules.add("stablehlo.map", [](Op op) {
    return op.b.generate(op.b.commonShape(op.operands()), [&](Index i) {
      return op.importer.evaluate(op.region(), readAll(op.operands(), i));
    });
  });
  rules.add("stablehlo.composite",
            [](Op op) { return op.importer.call(op.find("decomposition"), op.operands()); });
  // A custom call's rule is filed under its target.
  rules.add("stablehlo.custom_call", [&rules](Op op) {
    StringRef target = op.get<StringAttr>("call_target_name");
    auto rule = rules.onArrays.find(("@" + target).str());
    if (rule == rules.onArrays.end())
      refuse("calls '{0}', which Heddle does not have", target);
    return rule->second(op);
  });
  rules.add("@shape_assertion", assertShapes);
  for (StringRef name :
       {"stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard", "@Sharding"})
    rules.add(name, [](Op op) { return op.operands(); });
}

} // namespace heddle::frontend
