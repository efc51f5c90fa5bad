// A Pallas kernel is a custom call that holds Triton's IR. It takes a pointer for each operand and
// then one for each result.
#include "compiler/frontend/Passes.h"
#include "compiler/frontend/stablehlo/Rules.h"
#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/ir/Kernel.h"

namespace heddle::frontend {

namespace {

constexpr StringLiteral target = "__gpu$xla.gpu.triton", kernelAttr = "pallas.kernel";

bool isWritten(BlockArgument parameter) {
  return tile::anyOp(parameter.getOwner()->getParentOp(), [&](Operation *op) {
    return isa<tile::StoreOp, tile::AtomicOp>(op) &&
           tile::originsOf(op->getOperand(0)).parameters.contains(parameter);
  });
}

/// For each result, the operand whose memory it starts from, or else -1.
Integers aliasesOf(Op op) {
  Integers operands(op.op->getNumResults(), -1);
  if (auto aliases = dyn_cast_or_null<ArrayAttr>(op.find("output_operand_aliases")))
    for (auto alias : llvm::map_range(aliases, llvm::DynCastTo<DictionaryAttr>)) {
      if (!alias)
        return op.b.refuse("needs a list of aliases");
      auto path = alias.getAs<ArrayAttr>("output_tuple_indices");
      auto result =
          path && !path.empty() ? dyn_cast<IntegerAttr>(path[0]) : op.b.getI64IntegerAttr(0);
      auto operand = alias.getAs<IntegerAttr>("operand_index");
      if (!result || !operand || result.getValue().uge(operands.size()) ||
          operand.getValue().uge(op.op->getNumOperands()))
        return op.b.refuse("has an alias that names no operand or no result");
      operands[result.getInt()] = operand.getInt();
    }
  return operands;
}

Arrays launchPallas(Op op) {
  ProgramBuilder &b = op.b;
  auto name = op.get<FlatSymbolRefAttr>(kernelAttr);
  auto original = name ? SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op.op, name) : nullptr;
  if (!original)
    return op.b.refuse("names no kernel");
  OwningOpRef<func::FuncOp> kernel = original.clone();
  kernel->setName(("pallas_" + op.text("name")).str());
  kernel->setPublic();
  (*kernel)->setLoc(b.getLoc());
  tile::setFlag(*kernel, tile::kernelAttr);
  (*kernel)->setAttr(tile::numWarpsAttr, b.getI32IntegerAttr(int(op.integer("num_warps"))));
  (*kernel)->setAttr(tile::numStagesAttr, b.getI32IntegerAttr(int(op.integer("num_stages"))));
  size_t count = op.op->getNumOperands();
  if (!b.requireCount(kernel->getNumArguments(), count + op.op->getNumResults(),
                      "parameters in its kernel"))
    return {};

  Integers aliases = aliasesOf(op);
  Arrays destinations;
  for (auto [result, alias] : llvm::enumerate(aliases)) {
    Type type = op.op->getResult(result).getType();
    Array first = alias >= 0 ? op.importer.conform(op[alias], type)
                             : b.empty(op.staticResultShape(result), op.resultElement(result));
    destinations.push_back(toMemory(first, type));
    if (alias >= 0)
      kernel->getArgument(alias).replaceAllUsesWith(kernel->getArgument(count + result));
  }
  SmallVector<Value> inputs;
  BitVector moved(kernel->getNumArguments());
  for (size_t number = 0; number < count; ++number) {
    BlockArgument parameter = kernel->getArgument(number);
    Array x = toMemory(op[number], op.op->getOperand(number).getType());
    // The kernel may use an operand as scratch, and then gets a copy.
    if (isWritten(parameter)) {
      (void)kernel->insertArgument(moved.size(), parameter.getType(),
                                   kernel->getArgAttrDict(number), parameter.getLoc());
      parameter.replaceAllUsesWith(kernel->getArguments().back());
      moved.push_back(false);
      destinations.push_back(x);
    }
    if (parameter.use_empty())
      moved.set(number);
    else
      inputs.push_back(x.value);
  }
  (void)kernel->eraseArguments(moved);

  Scalars grid = b.indices({op.integer("grid_x"), op.integer("grid_y"), op.integer("grid_z")});
  if (b.hasRefused)
    return {};
  Arrays results = b.launch(std::move(kernel), grid, inputs, destinations);
  results.truncate(aliases.size());
  for (auto [x, type] : llvm::zip(results, op.op->getResultTypes()))
    x = fromMemory(x, type);
  return results;
}

} // namespace

LogicalResult readPallasKernels(ModuleOp module,
                                function_ref<OwningOpRef<ModuleOp>(StringRef)> toTiles) {
  SmallVector<Operation *> calls;
  module.walk([&](Operation *op) {
    if (op->getName().getStringRef() == "stablehlo.custom_call" &&
        findAttribute(op, "call_target_name") == StringAttr::get(op->getContext(), target))
      calls.push_back(op);
  });
  DenseMap<Attribute, FlatSymbolRefAttr> known;
  for (Operation *call : calls) {
    auto text = dyn_cast_or_null<StringAttr>(findAttribute(call, "ir"));
    if (!text || text.getValue().starts_with("ML\xEFR"))
      return emitError(call->getLoc(),
                       "this Pallas kernel is in a form that only jaxlib reads; give the program "
                       "to heddle.compile or heddle.export, in Python");
    FlatSymbolRefAttr &name = known[text];
    if (!name) {
      OwningOpRef<ModuleOp> tiles = toTiles(text);
      if (!tiles)
        return failure();
      if (!llvm::hasSingleElement(tiles->getOps<func::FuncOp>()))
        return emitError(call->getLoc(), "a Pallas kernel must be one function");
      func::FuncOp kernel = *tiles->getOps<func::FuncOp>().begin();
      kernel->remove();
      kernel.setName("pallas.kernel");
      kernel.setPrivate();
      name = FlatSymbolRefAttr::get(SymbolTable(module).insert(kernel));
    }
    call->setDiscardableAttr(kernelAttr, name);
  }
  return success();
}

void addHloPallasRule(Rules &rules) { rules.add(("@" + target).str(), launchPallas); }

} // namespace heddle::frontend
