#include "compiler/tile/transforms/Variants.h"

namespace heddle::tile {

SmallVector<Value> valuesAt(ImplicitLocOpBuilder &b, plan::LaunchOp launch, HostCode &host,
                            ValueRange values) {
  SmallVector<Value> inputs = launch.getArguments();
  llvm::append_range(inputs, launch.getGrid());
  return host.copyTo(b, inputs, values);
}

Value holdAt(plan::LaunchOp launch, HostCode &host, ValueRange conditions) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  Value all = arith::ConstantIntOp::create(b, 1, 1);
  for (Value condition : SetVector<Value>(llvm::from_range, valuesAt(b, launch, host, conditions)))
    all = b.createOrFold<arith::AndIOp>(condition, all);
  return all;
}

plan::LaunchOp launchInstead(plan::LaunchOp launch, Value test, func::FuncOp fast) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  auto branch = scf::IfOp::create(b, test, /*withElseRegion=*/true);
  launch->moveBefore(branch.elseYield());
  b.setInsertionPoint(branch.thenYield());
  auto copy = cast<plan::LaunchOp>(b.clone(*launch));
  copy.setKernel(fast.getName());
  return copy;
}

func::FuncOp makeVariant(func::FuncOp kernel, SymbolTable &symbols, StringRef suffix) {
  func::FuncOp copy = kernel.clone();
  copy.setName((kernel.getName() + suffix).str());
  symbols.insert(copy, kernel->getIterator());
  return copy;
}

func::FuncOp makeFallback(func::FuncOp kernel, SymbolTable &symbols, StringRef suffix) {
  func::FuncOp general = makeVariant(kernel, symbols, suffix);
  general->moveAfter(kernel);
  setFlag(general, plan::fallbackAttr);
  return general;
}

plan::LaunchOp launchUnderGuards(plan::LaunchOp launch, HostCode &host, ArrayRef<Guard> guards,
                                 func::FuncOp fast) {
  auto conditions = llvm::map_to_vector(guards, [](const Guard &guard) { return guard.condition; });
  plan::LaunchOp copy = launchInstead(launch, holdAt(launch, host, conditions), fast);
  llvm::MapVector<std::pair<Location, StringRef>, SmallVector<Value>> byFailure;
  for (const Guard &guard : guards)
    byFailure[{guard.place, guard.failure}].push_back(guard.condition);
  for (auto &[failure, own] : byFailure) {
    Value holds = holdAt(launch, host, own);
    ImplicitLocOpBuilder b(failure.first, launch);
    if (!matchPattern(holds, m_One()))
      plan::NoteOp::create(b, holds,
                           ("this launch takes a slower variant: " + failure.second).str());
  }
  return copy;
}

} // namespace heddle::tile
