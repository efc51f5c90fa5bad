// StableHLO's branches, loops and calls, and calls to the host.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

Operation *definedBy(Value value, StringRef name, unsigned operands) {
  Operation *op = value.getDefiningOp();
  bool matches = op && op->getName().getStringRef() == name && op->getNumOperands() == operands;
  return matches ? op : nullptr;
}

/// A counted loop, `for (i = first; i < limit; ++i)` on signed integers. The host runs it without
/// reading the device, and its body takes `i` as an argument.
struct Counter {
  unsigned number;
  Array limit;
};

std::optional<Counter> counterOf(Op op, ArrayRef<bool> varies) {
  Block &test = op.region(0).front(), &body = op.region(1).front();
  auto constantOf = [&](Value value) -> Attribute {
    Operation *source = definedBy(value, "stablehlo.constant", 0);
    return source ? findAttribute(source, "value") : Attribute();
  };
  Operation *less = definedBy(test.back().getOperand(0), "stablehlo.compare", 2);
  if (!less || Source{less, op.importer, op.b}.text("comparison_direction") != "LT" ||
      !llvm::hasNItemsOrLess(test, constantOf(less->getOperand(1)) ? 3 : 2))
    return {};
  auto i = dyn_cast<BlockArgument>(less->getOperand(0));
  Type type = getElementTypeOrSelf(less->getOperand(0));
  if (!i || i.getOwner() != &test || !(type.isSignlessInteger(32) || type.isSignlessInteger(64)))
    return {};
  Operation *add = definedBy(body.back().getOperand(i.getArgNumber()), "stablehlo.add", 2);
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

/// The number of ops in a region and in what it calls, if each makes an element from one or a few.
std::optional<int64_t> countLightOps(const Rules &rules, Region &region, int depth = 8) {
  constexpr std::array<StringRef, 5> moves = {"constant", "broadcast_in_dim", "reshape", "slice",
                                              "return"};
  int64_t count = 0;
  for (Operation &op : region.getOps()) {
    std::optional<int64_t> own = 1;
    if (auto call = dyn_cast<func::CallOp>(op)) {
      auto callee = SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
      own = callee && depth > 0 ? countLightOps(rules, callee.getBody(), depth - 1) : std::nullopt;
    } else if (!rules.onScalars.contains(op.getName().getStringRef()) &&
               !llvm::is_contained(moves, op.getName().stripDialect())) {
      own.reset();
    }
    if (!own)
      return std::nullopt;
    count += *own;
  }
  return count;
}

Arrays loop(const Rules &rules, Op op) {
  constexpr int64_t maxUnrolledSteps = 32, maxUnrolledOps = 1024;
  ProgramBuilder &b = op.b;
  Arrays all = op.operands();
  Block *test = op.importer.onlyBlock(op.region(0), all.size());
  Block *body = op.importer.onlyBlock(op.region(1), all.size());
  if (!body || !b.requireCount(test->back().getNumOperands(), 1, "conditions") ||
      !b.requireCount(body->back().getNumOperands(), all.size(), "results in its body"))
    return {};
  SmallVector<bool> varies;
  for (auto [before, after] : llvm::zip(body->getArguments(), body->back().getOperands()))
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
      if (changes && !b.hasRefused)
        x = rest.consume_front();
    if (count) {
      Array &i = arrays[counter->number];
      i = b.map({}, [&](Index) { return count->to(i.element()); });
    }
    return arrays;
  };
  if (counter) {
    if (counter->limit.element() != all[counter->number].element())
      return op.b.refuse("compares its counter with a limit of another type");
    Scalar low = b.controlOnHost(all[counter->number]), high = b.controlOnHost(counter->limit);
    auto step = [&](Scalar i, const State &state) {
      return carried(op.importer.run(op.region(1), complete(state, i)));
    };
    // A few light steps are one kernel once they are written out, as the rounds of a hash are.
    if (low.constant() && high.constant() && (high <= low + maxUnrolledSteps).is(1) &&
        countLightOps(rules, op.region(1)).value_or(INT32_MAX) *
                *(high.max(low) - low).constant() <=
            maxUnrolledOps) {
      State state = carried(all);
      for (int64_t i = *low.constant(); i < *high.constant(); ++i)
        state = step(b.index(i), state);
      return complete(state, low.max(high));
    }
    return complete(b.forLoop(low, high, b.index(1), carried(all), step), low.max(high));
  }
  auto goesOn = [&](const State &state) {
    Arrays results = op.importer.run(op.region(0), complete(state));
    return std::pair(b.hasRefused ? b.boolean(false) : b.controlOnHost(results[0]), state);
  };
  return complete(b.whileLoop(carried(all), goesOn, [&](const State &state) {
    return carried(op.importer.run(op.region(1), complete(state)));
  }));
}

auto arm(Op op, int64_t number) {
  return [&op, number] { return State{op.importer.run(op.region(number), {})}; };
}

/// The last branch also takes every index that is out of range.
State choose(Op op, Scalar index, int64_t from) {
  if (from + 1 >= op.op->getNumRegions())
    return arm(op, from)();
  return op.b.branch(index.eq(from), arm(op, from), [&] { return choose(op, index, from + 1); });
}

Arrays assertShapes(Op op) {
  Scalars values = llvm::map_to_vector<4>(op.operands(1), [&](Array x) { return op.b.onHost(x); });
  Scalar holds = op.b.onHost(op[0]);
  if (!holds.isBool() || llvm::any_of(values, std::mem_fn(&Scalar::isBool)))
    return op.b.refuse("needs a boolean, and then integers");
  op.b.assertThat(holds, op.text("error_message"), values);
  return {};
}

/// What the JAX plug-in leaves of a collective or a callback: a numbered call to the host.
Arrays callHost(Op op) {
  auto stored = [&](Type type) -> Type {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape() || isNarrow(tensor.getElementType()))
      return op.b.refuse("needs static shapes and elements of whole bytes, but has {0}", type)
          .giving(type);
    return tensor.clone(signless(tensor.getElementType()));
  };
  SmallVector<Value> sources;
  for (auto [x, type] : llvm::zip(op.operands(), op.op->getOperandTypes()))
    if (sources.emplace_back(x.value).getType() != stored(type))
      op.b.refuse("needs static shapes, but has {0}", x.value.getType());
  auto call = array::CallHostOp::create(op.b, llvm::map_to_vector(op.op->getResultTypes(), stored),
                                        op.integer("number"), sources);
  if (op.b.hasRefused)
    return {};
  Arrays results;
  for (auto [value, type] : llvm::zip(call.getTensors(), op.op->getResultTypes()))
    results.push_back(op.b.adopt(value, getElementTypeOrSelf(type).isUnsignedInteger()));
  return results;
}

} // namespace

void addHloControlRules(Rules &rules) {
  rules.add("stablehlo.while", [&rules](Op op) { return loop(rules, op); });
  rules.add("stablehlo.case",
            [](Op op) { return choose(op, op.b.controlOnHost(op[0]), 0).arrays; });
  rules.add("stablehlo.if", [](Op op) {
    return op.b.branch(op.b.controlOnHost(op[0]), arm(op, 0), arm(op, 1)).arrays;
  });
  rules.add("stablehlo.map", [](Op op) {
    return op.b.generate(op.b.commonShape(op.operands()), [&](Index i) {
      return op.importer.evaluate(op.region(), readAll(op.operands(), i));
    });
  });
  // An export spells `top_k` out as a whole sort, and `ragged_dot` as a dense dot.
  rules.add("stablehlo.composite", [&rules](Op op) {
    if (auto name = dyn_cast_or_null<StringAttr>(op.find("name"));
        name && (name == "chlo.top_k" || (name == "chlo.ragged_dot" && op[2].rank() == 1)))
      return rules.onArrays.at(name)(op);
    return op.importer.call(op.find("decomposition"), op.operands());
  });
  // A custom call's rule is filed under its target.
  rules.add("stablehlo.custom_call", [&rules](Op op) -> Arrays {
    StringRef target = op.text("call_target_name");
    auto rule = rules.onArrays.find(("@" + target).str());
    if (rule == rules.onArrays.end())
      return op.b.refuse("calls '{0}', which Heddle does not have", target);
    return rule->second(op);
  });
  rules.add("@shape_assertion", assertShapes);
  rules.add("@heddle.call_host", callHost);
  rules.add("stablehlo.optimization_barrier", [](Op op) {
    return llvm::map_to_vector<2>(op.operands(), [&](const Array &x) { return op.b.barrier(x); });
  });
  // Whatever has an effect runs in the program's order, so a token need not stand for anything.
  for (StringRef name : {"stablehlo.create_token", "stablehlo.after_all"})
    rules.add(name, [](Op op) { return op.b.zeros(op.b.getI1Type(), op.b.index(0)); });
  rules.add("@AllocateBuffer",
            [](Op op) { return op.b.zeros(op.resultElement(), op.staticResultShape()); });
  for (StringRef name : {"sdy.sharding_constraint", "sdy.reshard", "@Sharding", "@LayoutConstraint",
                         "@annotate_device_placement"})
    rules.add(name, [](Op op) { return op.operands(); });
}

} // namespace heddle::frontend
