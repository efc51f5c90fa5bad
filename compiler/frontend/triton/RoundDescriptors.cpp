// Triton's `round_f32_to_tf32`, which is a property of a descriptor that comes from the host.
#include "compiler/frontend/triton/Patterns.h"
#include "compiler/tile/analysis/Ties.h"

namespace heddle::tt {

constexpr StringLiteral roundsAttr = "tt.round_f32_to_tf32";

/// The kernel's parameters, and the ops, from which a descriptor may come.
static SmallVector<Value> originsOf(Value descriptor, ModuleOp module) {
  tile::Worklist seen(descriptor);
  SmallVector<Value> origins;
  while (Value value = seen.next()) {
    auto argument = dyn_cast<BlockArgument>(value);
    auto function = argument ? dyn_cast<FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
    if (std::optional<tile::Tie> tie = tile::tieOf(value)) {
      for (OpOperand *source : tie->sources)
        seen.insert(source->get());
    } else if (auto select = value.getDefiningOp<arith::SelectOp>()) {
      seen.insert_range(select->getOperands().drop_front());
    } else if (auto call = value.getDefiningOp<CallOp>()) {
      Operation *end = module.lookupSymbol<FuncOp>(call.getCallee()).back().getTerminator();
      seen.insert(end->getOperand(cast<OpResult>(value).getResultNumber()));
    } else if (function && !function.isPublic()) {
      module.walk([&](CallOp caller) {
        if (caller.getCallee() == function.getName())
          seen.insert(caller->getOperand(argument.getArgNumber()));
      });
    } else if (!value.getDefiningOp() || value.getDefiningOp<MakeDescriptorOp>()) {
      origins.push_back(value);
    }
  }
  return origins;
}

/// To nearest even, as TMA does it. Infinities and NaNs stay as they are.
static void roundToTf32(Value loaded) {
  ImplicitLocOpBuilder b = tile::builderAfter(loaded);
  using namespace arith;
  auto bits = BitcastOp::create(b, withElement(loaded.getType(), b.getI32Type()), loaded);
  auto word = [&](int32_t number) { return integersLike(b, bits, number); };
  Value isOdd = AndIOp::create(b, ShRUIOp::create(b, bits, word(13)), word(1));
  Value raised = AddIOp::create(b, bits, AddIOp::create(b, isOdd, word(0xFFF)));
  Value rounded = AndIOp::create(b, raised, word(~0x1FFF)), exponent = word(0x7F800000);
  Value stays = CmpIOp::create(b, CmpIPredicate::eq, AndIOp::create(b, bits, exponent), exponent);
  Value result = BitcastOp::create(b, loaded.getType(), SelectOp::create(b, stays, bits, rounded));
  loaded.replaceAllUsesExcept(result, bits);
}

LogicalResult roundDescriptorLoads(ModuleOp module) {
  DenseSet<Value> rounding;
  for (FuncOp function : module.getOps<FuncOp>())
    for (BlockArgument parameter : function.getArguments())
      if (function.getArgAttr(parameter.getArgNumber(), roundsAttr))
        rounding.insert(parameter);
  if (rounding.empty())
    return success();
  for (Operation *op : tile::collectOps<Operation *>(module)) {
    if (!isa<DescriptorLoadOp, DescriptorGatherOp>(op) ||
        !getElementTypeOrSelf(op->getResult(0)).isF32())
      continue;
    SmallVector<Value> origins = originsOf(op->getOperand(0), module);
    size_t count = llvm::count_if(origins, [&](Value each) { return rounding.contains(each); });
    if (count != 0 && count != origins.size())
      return op->emitError("only some of the descriptors that this may load through have "
                           "round_f32_to_tf32; load through each in a branch of its own");
    if (count != 0)
      roundToTf32(op->getResult(0));
  }
  return success();
}

} // namespace heddle::tt
