#include "compiler/tensor/Passes.h"
#include "compiler/tensor/analysis/Strategy.h"

namespace heddle::fused {
#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "compiler/tensor/Passes.h.inc"

namespace {

LogicalResult checkFields(Operation *op, DictionaryAttr fixed) {
  for (NamedAttribute entry : fixed ? fixed.getValue() : ArrayRef<NamedAttribute>()) {
    auto number = dyn_cast<IntegerAttr>(entry.getValue());
    if (!number || number.getValue().getBitWidth() > 64 ||
        !llvm::is_contained(llvm::make_first_range(Strategy::fields), entry.getName()))
      return op->emitError("a strategy holds integers named rows, columns, depth, warps, stages "
                           "and splits, and not ")
             << entry.getName() << " = " << entry.getValue();
  }
  return success();
}

LogicalResult choose(MapOp map, DictionaryAttr fixed) {
  if (failed(checkFields(map, fixed)))
    return failure();
  Nest nest(map);
  Choices choices = rankStrategies(nest, fixed);
  const Strategy &best = choices.strategies[0];
  if (std::string misfit = findMisfit(nest, best); !misfit.empty())
    return map.emitError("the strategy ")
           << best.toString() << " does not fit this " << nameOf(nest.kind) << ": " << misfit;
  map.setStrategyAttr(best.toAttribute(map.getContext()));
  map.emitRemark() << nameOf(nest.kind) << " kernel with " << best.toString() << ": "
                   << (fixed ? "as given, as far as that goes; " : "") << choices.reason;
  return success();
}

struct ChooseStrategies : impl::ChooseStrategiesBase<ChooseStrategies> {
  using Base::Base;
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (allowTf32)
      function->setAttr(allowTf32Attr, UnitAttr::get(&getContext()));
    auto forAll = dyn_cast_or_null<DictionaryAttr>(function->removeAttr(strategyAttr));
    for (MapOp map : opsIn<MapOp>(function))
      if (!(onlyNew && map.getStrategy()) &&
          failed(choose(map, map.getStrategy().value_or(forAll))))
        return signalPassFailure();
  }
};

} // namespace
} // namespace heddle::fused
