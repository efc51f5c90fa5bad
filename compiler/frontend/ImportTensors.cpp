#include "compiler/frontend/Passes.h"
#include "compiler/frontend/linalg/Linalg.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"
#include "compiler/tensor/ir/Array.h"

namespace heddle::frontend {
#define GEN_PASS_DEF_IMPORTTENSORS
#include "compiler/frontend/Passes.h.inc"

namespace {

struct AllRules : Rules {
  AllRules() {
    for (auto addRules :
         {addHloElementwiseRules, addHloSpecialFunctionRules, addHloMovementRules,
          addHloReductionRules, addHloIndexingRules, addHloControlRules, addScalarRules,
          addStructuredRules, addTensorRules, addShapeRules, addScfRules})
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

/// Names the first value whose type no kernel can hold.
LogicalResult checkTypes(func::FuncOp function) {
  auto check = [](Value value) {
    Type type = value.getType();
    if (!isa<TensorType>(type) || isStorable(getElementTypeOrSelf(type)))
      return success();
    return LogicalResult(emitError(value.getLoc(), "tensors of ")
                         << getElementTypeOrSelf(type) << " are not supported");
  };
  return failure(function
                     .walk([&](Block *block) -> WalkResult {
                       for (Value value : block->getArguments())
                         if (failed(check(value)))
                           return failure();
                       for (Operation &op : *block)
                         for (Value value : op.getResults())
                           if (failed(check(value)))
                             return failure();
                       return success();
                     })
                     .wasInterrupted());
}

constexpr int highestRank = 8;

/// Arguments of one shape, which is the usual case, are taken flat.
Arrays runUnranked(Importer &importer, func::FuncOp source, const Arrays &arguments,
                   ArrayRef<unsigned> unranked) {
  ProgramBuilder &b = importer.b;
  Scalars shape = arguments[unranked[0]].shape();
  Scalar alike = b.boolean(true);
  for (unsigned number : unranked)
    for (auto [size, other] : llvm::zip(shape, arguments[number].shape()))
      alike = alike & size.eq(other);
  auto flat = [&] {
    Arrays flattened = arguments;
    for (unsigned number : unranked)
      flattened[number] = b.reshape(arguments[number], b.product(shape));
    Arrays results = importer.run(source.getBody(), flattened);
    for (auto [x, type] : llvm::zip(results, source.getResultTypes()))
      if (isa<UnrankedTensorType>(type))
        x = b.reshape(x, shape);
    return State{results};
  };
  return b.branch(alike, flat, [&] { return State{importer.run(source.getBody(), arguments)}; })
      .arrays;
}

class ImportTensors : public impl::ImportTensorsBase<ImportTensors> {
public:
  using ImportTensorsBase::ImportTensorsBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp source = findEntry();
    if (!source || llvm::any_of(module.getOps<func::FuncOp>(),
                                [](func::FuncOp function) { return failed(checkTypes(function)); }))
      return signalPassFailure();
    OwningOpRef<func::FuncOp> function = source.cloneWithoutRegions();
    ProgramBuilder b(source.getLoc(), &function->getBody().emplaceBlock());
    b.subject = source->getName().getStringRef();
    try {
      import(b, source, *function);
    } catch (const Refusal &refusal) {
      emitError(b.getLoc()) << "'" << b.subject << "' " << refusal.reason;
      return signalPassFailure();
    }
    module.getBody()->clear();
    module.push_back(function.release());
  }

private:
  func::FuncOp findEntry() {
    auto functions = llvm::to_vector(getOperation().getOps<func::FuncOp>());
    llvm::erase_if(functions, [](func::FuncOp f) { return f.isExternal(); });
    auto exposed = llvm::filter_to_vector(functions, [](func::FuncOp f) { return f.isPublic(); });
    if (entry.empty() && exposed.size() == 1)
      return exposed[0];
    std::string name = entry.empty() ? std::string("main") : entry;
    for (func::FuncOp function : functions)
      if (function.getName() == name)
        return function;
    emitError(getOperation().getLoc()) << "no function is named '" << name << "'; choose the entry";
    return {};
  }

  void import(ProgramBuilder &b, func::FuncOp source, func::FuncOp function) {
    static const AllRules rules;
    Importer importer(b, rules, getOperation());
    Block &block = function.front();
    Arrays arguments;
    // One unranked tensor is taken flat. Several may be broadcast against each other.
    auto unranked = llvm::filter_to_vector(llvm::seq(source.getNumArguments()), [&](unsigned i) {
      return isa<UnrankedTensorType>(source.getArgumentTypes()[i]);
    });
    Integers anyShape(unranked.size() > 1 ? highestRank : 1, ShapedType::kDynamic);
    for (BlockArgument argument : source.getArguments()) {
      Type type = argument.getType(), element = getElementTypeOrSelf(type);
      auto tensor = dyn_cast<TensorType>(type);
      if (!isStorable(tensor ? element : type))
        refuse("takes {0}, which a tensor program cannot", type);
      if (tensor)
        type = RankedTensorType::get(tensor.hasRank() ? tensor.getShape() : ArrayRef(anyShape),
                                     element.isIndex() ? b.getI64Type() : signless(element));
      Value value = block.addArgument(signless(type), argument.getLoc());
      bool isUnsigned = element.isUnsignedInteger();
      arguments.push_back(tensor ? b.adopt(value, isUnsigned) : b.splat({&b, value, isUnsigned}));
    }
    Arrays results = unranked.size() > 1 ? runUnranked(importer, source, arguments, unranked)
                                         : importer.run(source.getBody(), arguments);
    b.finish(results);
    function.setType(b.getFunctionType(block.getArgumentTypes(), block.back().getOperandTypes()));
    function.setPublic();
    for (unsigned number : unranked)
      function.setArgAttr(number, array::unrankedAttr, b.getUnitAttr());
    for (auto [number, type] : llvm::enumerate(source.getResultTypes()))
      if (isa<UnrankedTensorType>(type) && !unranked.empty())
        function.setResultAttr(number, array::unrankedAttr, b.getUnitAttr());
    for (auto [number, x] : llvm::enumerate(arguments))
      if (x.isUnsigned)
        function.setArgAttr(number, array::unsignedAttr, b.getUnitAttr());
    for (auto [number, x] : llvm::enumerate(results))
      if (x.isUnsigned)
        function.setResultAttr(number, array::unsignedAttr, b.getUnitAttr());
  }
};

} // namespace

bool isTensorProgram(ModuleOp module) {
  return llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
    return function.isPublic() &&
           (function.getNumResults() ||
            llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>));
  });
}

} // namespace heddle::frontend
