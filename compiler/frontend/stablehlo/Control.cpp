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

Arrays loop(const Rules &rules, const Source &op) {
  constexpr int64_t maxUnrolledSteps = 32, maxUnrolledOps = 1024;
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
  rules.add("stablehlo.while", [&rules](Op op) { return loop(rules, op); });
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
  // An export spells `top_k` out as a whole sort, and `ragged_dot` as a dense product.
  rules.add("stablehlo.composite", [&rules](Op op) {
    if (auto name = dyn_cast_or_null<StringAttr>(op.find("name"));
        name && (name == "chlo.top_k" || (name == "chlo.ragged_dot" && op[2].rank() == 1)))
      return rules.onArrays.at(name)(op);
    return op.importer.call(op.find("decomposition"), op.operands());
  });
  // A custom call's rule is filed under its target.
  rules.add("stablehlo.custom_call", [&rules](Op op) {
    StringRef target = op.get<StringAttr>("call_target_name");
    auto rule = rules.onArrays.find(("@" + target).str());
    if (rule == rules.onArrays.end())
      refuse("calls '{0}', which Heddle does not have", target);
    return rule->second(op);
  });
  rules.add("@shape_assertion", assertShapes);
  rules.add("stablehlo.optimization_barrier", [](Op op) {
    return llvm::map_to_vector<2>(op.operands(), [&](const Array &x) { return op.b.barrier(x); });
  });
  // Whatever has an effect runs in the program's order, so a token need not stand for anything.
  for (StringRef name : {"stablehlo.create_token", "stablehlo.after_all"})
    rules.add(name, [](Op op) { return op.b.splat(op.b.boolean(false), op.b.index(0)); });
  rules.add("@AllocateBuffer", [](Op op) {
    return op.b.splat(op.b.constant(op.resultElement(), 0), op.staticResultShape());
  });
  for (StringRef name : {"sdy.sharding_constraint", "sdy.reshard", "@Sharding", "@LayoutConstraint",
                         "@annotate_device_placement"})
    rules.add(name, [](Op op) { return op.operands(); });
}

} // namespace heddle::frontend
