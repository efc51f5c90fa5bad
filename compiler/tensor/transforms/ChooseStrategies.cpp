#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Form.h"
#include "compiler/tensor/analysis/Strategy.h"
#include "compiler/tensor/analysis/Uses.h"
#include "compiler/tensor/transforms/Inline.h"

#include "mlir/IR/AsmState.h"
#include "llvm/Support/xxhash.h"

namespace heddle::fused {
#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "compiler/tensor/Passes.h.inc"

namespace {

FailureOr<StrategyFields> readFields(Operation *op, Attribute attribute) {
  StrategyFields fields;
  auto dictionary = dyn_cast_or_null<DictionaryAttr>(attribute);
  bool isValid = !attribute || dictionary;
  for (NamedAttribute entry : dictionary ? dictionary.getValue() : ArrayRef<NamedAttribute>()) {
    auto number = dyn_cast<IntegerAttr>(entry.getValue());
    isValid &= number && Strategy().toFields().contains(entry.getName().str());
    fields[entry.getName().str()] = number ? number.getValue().trySExtValue().value_or(0) : 0;
  }
  if (isValid)
    return fields;
  return op->emitError("a strategy holds integers named rows, columns, depth, warps, stages and "
                       "splits, but this is ")
         << attribute;
}

/// The same for equal kernels in any program, wherever they stand in it.
std::string keyOf(MapOp map) {
  std::string text;
  llvm::raw_string_ostream os(text);
  // Without one, each type and attribute would make its own.
  AsmState state(map.getContext());
  os << tile::chipOf(map).name << map->getParentOfType<func::FuncOp>()->hasAttr(allowTf32Attr);
  DenseMap<Value, size_t> numbers;
  auto name = [&](Value value) {
    if (Attribute constant;
        matchPattern(value, m_Constant(&constant)) && !isa<ElementsAttr>(constant))
      constant.print(os, state);
    else
      value.getType().print(os << '%' << numbers.try_emplace(value, numbers.size()).first->second,
                            state);
  };
  map.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<arith::ConstantOp>(op))
      return;
    os << op->getName();
    // What the keys past an attention's limit score has no bearing on its strategy.
    if (op != map)
      (isa<AttendOp>(op) ? op->getDiscardableAttrDictionary() : op->getAttrDictionary())
          .print(os, state);
    llvm::for_each(llvm::concat<Value>(op->getOperands(), op->getResults()), name);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), name);
  });
  return llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true, 16);
}

struct ChooseStrategies : impl::ChooseStrategiesBase<ChooseStrategies> {
  using Base::Base;

  /// A vector times a matrix runs as a reduction if its strategy has no columns, else as a matmul.
  void chooseKind(MapOp map, const std::string &key, const StrategyFields &fixed) {
    map.removeStrategyAttr();
    Nest nest(map);
    Strategy own{.columns = fixed.empty() && tile::chipOf(map).asyncCopies == AsyncCopies::Anywhere
                                ? minDotTile
                                : 1};
    own = own.with(tuned.contains(key) ? tuned.at(key) : StrategyFields()).with(fixed);
    if (own.columns < minDotTile || !nest.isLargeMatrixVector())
      return;
    if (nest.reductions.size() > 1)
      fuseReductions(map);
    map.setStrategyAttr(own.toAttribute(map.getContext()));
  }

  struct Choice {
    std::string key, remark;
    Strategy strategy;
  };

  LogicalResult choose(MapOp map, const StrategyFields &fixed, Choice &choice) {
    const std::string &key = choice.key;
    std::string origin = fixed.empty() || onlyNew ? "" : "as given, as far as that goes; ";
    Nest nest(map);
    SmallVector<Strategy> ranked = rankStrategies(nest, fixed);
    Strategy best = ranked[0];
    if (std::string misfit = findMisfit(nest, best); !misfit.empty())
      return map.emitError("the strategy ")
             << best.toString() << " does not fit this " << nameOf(nest.kind) << ": " << misfit;

    if (auto found = tuned.find(key); found != tuned.end()) {
      Strategy saved = best.with(found->second).with(fixed);
      if (std::string misfit = findMisfit(nest, saved); misfit.empty())
        std::tie(best, origin) = std::pair(saved, "from the tuning file; ");
      else
        map.emitWarning("the tuned strategy ") << saved.toString() << " is ignored: " << misfit;
    }
    if (choices && llvm::none_of(*choices, [&](const KernelChoice &c) { return c.key == key; })) {
      FileLineColLoc line = tile::sourceLine(map.getLoc());
      choices->push_back({key, nameOf(nest.kind).str(),
                          line ? llvm::formatv("{0}:{1}:{2}", line.getFilename().getValue(),
                                               line.getLine(), line.getColumn())
                               : std::string()});
      for (const Strategy &strategy : ranked)
        choices->back().candidates.push_back(strategy.toFields());
    }
    choice.strategy = best;
    choice.remark = llvm::formatv("{0} kernel with {1}: {2}{3}", nameOf(nest.kind), best.toString(),
                                  origin, explain(nest, best, ranked));
    return success();
  }

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (allowTf32)
      function->setAttr(allowTf32Attr, UnitAttr::get(&getContext()));
    Attribute forAll = function->removeAttr(strategyAttr);
    ByForm<Choice> made;
    for (MapOp map : opsIn<MapOp>(function)) {
      if (onlyNew && map.getStrategy())
        continue;
      FailureOr<StrategyFields> fixed =
          readFields(map, map.getStrategy() ? *map.getStrategy() : forAll);
      if (failed(fixed))
        return signalPassFailure();
      if (onlyNew)
        *fixed = {{"splits", 1}};
      // The maps that share its launch have a bearing on its strategy.
      SmallVector<MapOp> members = launchOf(map);
      std::swap(members[0], *llvm::find(members, map));
      auto [entry, isNew] = made.try_emplace(Form(members).code);
      Choice &choice = entry->second;
      if (isNew)
        choice.key = keyOf(map);
      chooseKind(map, choice.key, *fixed);
      if (isNew && failed(choose(map, *fixed, choice)))
        return signalPassFailure();
      map.setStrategyAttr(choice.strategy.toAttribute(map.getContext()));
      map.emitRemark(choice.remark);
    }
  }

  TunedStrategies tuned;
  std::vector<KernelChoice> *choices = nullptr;
};

} // namespace

std::unique_ptr<Pass> createChooseStrategies(ChooseStrategiesOptions options, TunedStrategies tuned,
                                             std::vector<KernelChoice> *choices) {
  auto pass = std::make_unique<ChooseStrategies>(options);
  pass->tuned = std::move(tuned);
  pass->choices = choices;
  return pass;
}

} // namespace heddle::fused
