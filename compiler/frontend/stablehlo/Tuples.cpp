// No rule sees a tuple: each becomes its leaves before the import.
#include "compiler/frontend/stablehlo/Rules.h"

namespace heddle::frontend {

namespace {

SmallVector<Type> leafTypes(TypeRange types) {
  SmallVector<Type> leaves;
  for (Type type : types)
    if (auto tuple = dyn_cast<TupleType>(type))
      tuple.getFlattenedTypes(leaves);
    else
      leaves.push_back(type);
  return leaves;
}

bool hasTuple(TypeRange types) { return llvm::any_of(types, llvm::IsaPred<TupleType>); }

class Flattener {
public:
  LogicalResult run(ModuleOp module) {
    if (failed(flatten(*module.getBody())))
      return failure();
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
    for (Block *block : blocks)
      block->eraseArguments([](BlockArgument x) { return isa<TupleType>(x.getType()); });
    return success();
  }

private:
  SmallVector<Value> leavesOf(ValueRange values) {
    SmallVector<Value> all;
    for (Value value : values)
      if (isa<TupleType>(value.getType()))
        all.append(leaves[value]);
      else
        all.push_back(value);
    return all;
  }

  LogicalResult replace(Operation *op, ValueRange values) {
    if (!llvm::equal(values.getTypes(), leafTypes(op->getResultTypes())))
      return op->emitOpError("has a result of another type than its operands make");
    for (Value result : op->getResults()) {
      size_t count = leafTypes(result.getType()).size();
      if (isa<TupleType>(result.getType()))
        leaves[result] = values.take_front(count);
      else
        result.replaceAllUsesWith(values[0]);
      values = values.drop_front(count);
    }
    replaced.push_back(op);
    return success();
  }

  LogicalResult takeElement(Operation *op) {
    auto tuple =
        op->getNumOperands() == 1 ? dyn_cast<TupleType>(op->getOperand(0).getType()) : nullptr;
    auto index = dyn_cast_or_null<IntegerAttr>(findAttribute(op, "index"));
    if (!tuple || !index || index.getValue().uge(tuple.size()))
      return op->emitOpError("needs a tuple, and an index within it");
    size_t number = index.getValue().getZExtValue();
    SmallVector<Value> all = leavesOf(op->getOperands());
    return replace(op, ValueRange(all)
                           .drop_front(leafTypes(tuple.getTypes().take_front(number)).size())
                           .take_front(leafTypes(tuple.getType(number)).size()));
  }

  LogicalResult flatten(Operation *op) {
    StringRef name = op->getName().getStringRef();
    if (name == "stablehlo.tuple")
      return replace(op, leavesOf(op->getOperands()));
    if (name == "stablehlo.get_tuple_element")
      return takeElement(op);
    if (auto function = dyn_cast<func::FuncOp>(op);
        function &&
        (hasTuple(function.getArgumentTypes()) || hasTuple(function.getResultTypes()))) {
      function.removeArgAttrsAttr();
      function.removeResAttrsAttr();
      function.setFunctionType(FunctionType::get(op->getContext(),
                                                 leafTypes(function.getArgumentTypes()),
                                                 leafTypes(function.getResultTypes())));
    }
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(flatten(block)))
          return failure();
    if (hasTuple(op->getOperandTypes()))
      op->setOperands(leavesOf(op->getOperands()));
    if (!hasTuple(op->getResultTypes()))
      return success();
    Operation *flat = OpBuilder(op).insert(Operation::create(
        op->getLoc(), op->getName(), leafTypes(op->getResultTypes()), op->getOperands(),
        op->getRawDictionaryAttrs(), op->getPropertiesStorage(), {}, op->getNumRegions()));
    for (auto [to, from] : llvm::zip(flat->getRegions(), op->getRegions()))
      to.takeBody(from);
    return replace(op, flat->getResults());
  }

  LogicalResult flatten(Block &block) {
    if (hasTuple(block.getArgumentTypes()))
      blocks.push_back(&block);
    for (BlockArgument argument : llvm::to_vector(block.getArguments()))
      if (isa<TupleType>(argument.getType()))
        for (Type type : leafTypes(argument.getType()))
          leaves[argument].push_back(
              block.insertArgument(argument.getArgNumber(), type, argument.getLoc()));
    return success(llvm::all_of(block, [&](Operation &op) { return succeeded(flatten(&op)); }));
  }

  DenseMap<Value, SmallVector<Value>> leaves;
  SmallVector<Operation *> replaced;
  SmallVector<Block *> blocks;
};

} // namespace

LogicalResult flattenTuples(ModuleOp module) { return Flattener().run(module); }

} // namespace heddle::frontend
