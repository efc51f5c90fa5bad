#include "compiler/frontend/Passes.h"
#include "compiler/frontend/linalg/Linalg.h"
#include "compiler/frontend/stablehlo/Rules.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_IMPORTTENSORS
#include "compiler/frontend/Passes.h.inc"

namespace {

struct AllRules : Rules {
  AllRules() {
    for (auto addRules :
         {addHloElementwiseRules, addHloSpecialFunctionRules, addHloComplexRules,
          addHloMovementRules, addHloReductionRules, addHloDotRules, addHloIndexingRules,
          addHloControlRules, addHloTransformRules, addHloRandomRules, addHloLinearAlgebraRules,
          addHloPallasRule, addScalarRules, addStructuredRules, addTensorRules, addShapeRules,
          addScfRules})
      addRules(*this);
  }
};

bool isStorable(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return !integer.isSigned() && llvm::is_contained({1U, 8U, 16U, 32U, 64U}, integer.getWidth()) &&
           !integer.isUnsignedInteger(1);
  return isa<IndexType, Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type, Float32Type,
             Float64Type>(type);
}

/// Only StableHLO's rules know of narrow and complex elements.
bool isSupported(Value value) {
  auto isHlo = [](Operation *op) {
    return !op || llvm::is_contained({"func", "stablehlo", "chlo", "sdy"},
                                     op->getName().getDialectNamespace());
  };
  Type element = getElementTypeOrSelf(value);
  if (!isa<TensorType>(value.getType()) || isStorable(element))
    return true;
  return (isNarrow(element) || isa<Float32Type, Float64Type>(realType(element))) &&
         isHlo(value.getDefiningOp()) && llvm::all_of(value.getUsers(), isHlo);
}

/// Names the first value whose type no kernel can hold.
LogicalResult checkTypes(func::FuncOp function) {
  SmallVector<Value> values;
  function.walk([&](Block *block) {
    llvm::append_range(values, block->getArguments());
    for (Operation &op : *block)
      llvm::append_range(values, op.getResults());
  });
  Value *culprit = llvm::find_if_not(values, isSupported);
  if (culprit == values.end())
    return success();
  return emitError(culprit->getLoc(), "tensors of ")
         << getElementTypeOrSelf(*culprit) << " are not supported";
}

/// An export for several platforms takes the number of one of them as its first argument.
void fixPlatform(func::FuncOp entry) {
  auto role = entry.getNumArguments() ? entry.getArgAttrOfType<StringAttr>(0, "jax.global_constant")
                                      : nullptr;
  auto type = role ? dyn_cast<RankedTensorType>(entry.getArgumentTypes()[0]) : nullptr;
  if (!type || role != "_platform_index" || type.getRank() || !type.getElementType().isInteger() ||
      entry.isExternal())
    return;
  auto chosen = entry.getArgAttrOfType<IntegerAttr>(0, "fused.platform");
  auto b = ImplicitLocOpBuilder::atBlockBegin(entry.getLoc(), &entry.front());
  Attribute index = b.getIntegerAttr(type.getElementType(), chosen ? chosen.getInt() : 0);
  entry.getArgument(0).replaceAllUsesWith(
      arith::ConstantOp::create(b, DenseElementsAttr::get(type, index)));
  (void)entry.eraseArgument(0);
}

class ImportTensors : public impl::ImportTensorsBase<ImportTensors> {
public:
  using ImportTensorsBase::ImportTensorsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp source = findEntry(module, entry);
    if (!source || failed(flattenTuples(module)) ||
        llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return !function->hasAttr(tile::kernelAttr) && failed(checkTypes(function));
        }))
      return signalPassFailure();
    fixPlatform(source);
    OwningOpRef<func::FuncOp> function = source.cloneWithoutRegions();
    ProgramBuilder b(source.getLoc(), &function->getBody().emplaceBlock(),
                     source.getOperationName());
    if (failed(import(b, source, *function)))
      return signalPassFailure();
    module.getBody()->clear();
    for (OwningOpRef<func::FuncOp> &kernel : b.kernels)
      module.push_back(kernel.release());
    module.push_back(function.release());
  }

private:
  LogicalResult import(ProgramBuilder &b, func::FuncOp source, func::FuncOp function) {
    static const AllRules rules;
    Importer importer(b, rules, getOperation());
    Block &block = function.front();
    Arrays arguments;
    auto unranked = llvm::filter_to_vector(llvm::seq(source.getNumArguments()), [&](unsigned i) {
      return isa<UnrankedTensorType>(source.getArgumentTypes()[i]);
    });
    if (!unranked.empty())
      requireRankBlind(b, rules, getOperation());
    Integers anyShape(unranked.size() > 1 ? highestRank : 1, ShapedType::kDynamic);
    for (BlockArgument argument : source.getArguments()) {
      Type declared = argument.getType();
      Type type = isa<ComplexType>(declared) ? declared : storedType(b, declared);
      Type element = getElementTypeOrSelf(type);
      auto tensor = dyn_cast<TensorType>(type);
      if (!isStorable(tensor ? element : type))
        b.refuse("takes {0}, which a tensor program cannot", type);
      if (b.hasRefused)
        return failure();
      if (tensor)
        type = RankedTensorType::get(tensor.hasRank() ? tensor.getShape() : ArrayRef(anyShape),
                                     element.isIndex() ? b.getI64Type() : signless(element));
      Value value = block.addArgument(signless(type), argument.getLoc());
      bool isUnsigned = element.isUnsignedInteger();
      Array stored = tensor ? b.adopt(value, isUnsigned) : b.splat({&b, value, isUnsigned});
      if (isUnsigned)
        function.setArgAttr(argument.getArgNumber(), array::unsignedAttr, b.getUnitAttr());
      if (arguments.emplace_back(fromMemory(stored, declared)).isComplex())
        function.setArgAttr(argument.getArgNumber(), array::complexAttr, b.getUnitAttr());
    }
    Arrays results = unranked.size() > 1 ? runUnranked(importer, source, arguments, unranked)
                                         : importer.run(source.getBody(), arguments);
    if (!b.requireCount(results.size(), source.getNumResults(), "results"))
      return failure();
    for (auto [number, result, type] : llvm::enumerate(results, source.getResultTypes())) {
      if (result.isComplex())
        function.setResultAttr(number, array::complexAttr, b.getUnitAttr());
      result = toMemory(result, type);
      if (result.isUnsigned)
        function.setResultAttr(number, array::unsignedAttr, b.getUnitAttr());
    }
    b.finish(results);
    function.setType(b.getFunctionType(block.getArgumentTypes(), block.back().getOperandTypes()));
    function.setPublic();
    for (unsigned number : unranked)
      function.setArgAttr(number, array::unrankedAttr, b.getUnitAttr());
    for (auto [number, result] : llvm::enumerate(source.front().back().getOperands()))
      if (SmallVector<int32_t> sources = unrankedSources(result); !sources.empty())
        function.setResultAttr(number, array::unrankedAttr, b.getDenseI32ArrayAttr(sources));
    return failure(b.hasRefused);
  }
};

} // namespace
} // namespace heddle::frontend
