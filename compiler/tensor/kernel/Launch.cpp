#include "compiler/tensor/kernel/Launch.h"

#include "compiler/plan/ir/Plan.h"
#include "compiler/tensor/kernel/KernelWriter.h"

namespace heddle::fused {

namespace {

class Library {
public:
  explicit Library(func::FuncOp function) : b(function) {}

  func::FuncOp add(OwningOpRef<func::FuncOp> kernel, bool isFallback) {
    std::string text;
    llvm::raw_string_ostream os(text);
    kernel->print(os,
                  OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo(false));
    func::FuncOp &known = kernels[text];
    if (!known) {
      known = kernel.release();
      known.setName(llvm::formatv("{0}_{1}", known.getName(), kernels.size() - 1).str());
      known->setAttr(plan::fallbackAttr, b.getUnitAttr());
      b.insert(known);
    }
    if (!isFallback)
      known->removeAttr(plan::fallbackAttr);
    return known;
  }

private:
  OpBuilder b;
  llvm::StringMap<func::FuncOp> kernels;
};

} // namespace

FailureOr<Launches> writeKernels(func::FuncOp function) {
  Library library(function);
  Launches launches;
  for (MapOp map : opsIn<MapOp>(function)) {
    Launch &launch = launches[map];
    if (llvm::any_of(map.getExtents(), [](Value extent) { return isZeroInteger(extent); }))
      continue;
    ImplicitLocOpBuilder host(map.getLoc(), map);
    for (Assumptions assumptions : {Assumptions{true, true}, {true, false}, {false, false}}) {
      KernelWriter writer(map, assumptions);
      if (assumptions.isAligned && !writer.assumesAlignment())
        continue;
      OwningOpRef<func::FuncOp> kernel = writer.write();
      if (!kernel)
        return failure();
      Value condition = writer.emitCondition(host);
      if (matchPattern(condition, m_Zero()))
        continue;
      launch.blocks = writer.emitBlocks(host);
      launch.variants.push_back(
          {library.add(std::move(kernel), !launch.variants.empty()), writer.arguments, condition});
      if (matchPattern(condition, m_One()))
        break;
    }
  }
  return launches;
}

} // namespace heddle::fused
