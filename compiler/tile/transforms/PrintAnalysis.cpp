#include "compiler/tile/analysis/Aliasing.h"
#include "compiler/tile/analysis/Alignment.h"
#include "compiler/tile/analysis/Allocation.h"
#include "compiler/tile/analysis/Hazards.h"
#include "compiler/tile/analysis/Ranges.h"
#include "compiler/tile/transforms/Passes.h"

#include "mlir/IR/AsmState.h"

namespace heddle::tile {
#define GEN_PASS_DEF_PRINTANALYSIS
#include "compiler/tile/transforms/Passes.h.inc"

namespace {

void printAlignment(func::FuncOp function) {
  AlignmentAnalysis analysis(function);
  function.walk([&](Operation *op) {
    for (Value result : op->getResults()) {
      auto list = [&](int64_t Alignment::Dim::*field) {
        return llvm::map_to_vector(analysis.of(result).dims, [&](auto dim) { return dim.*field; });
      };
      op->emitRemark() << "contiguity [" << list(&Alignment::Dim::contiguity) << "], constancy ["
                       << list(&Alignment::Dim::constancy) << "], divisibility ["
                       << list(&Alignment::Dim::divisibility) << "]";
    }
  });
}

void printRanges(func::FuncOp function) {
  RangeAnalysis analysis;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!analysis.visit(op))
      return;
    ConstantIntRanges range = analysis.of(op->getResult(0));
    op->emitRemark() << "signed [" << range.smin().getSExtValue() << ", "
                     << range.smax().getSExtValue() << "], unsigned ["
                     << range.umin().getZExtValue() << ", " << range.umax().getZExtValue() << "]";
  });
}

void printAliasing(func::FuncOp function) {
  AsmState names(function);
  auto report = [&](Operation *op, ArrayRef<Value> roots, bool unknown) {
    std::string text;
    llvm::raw_string_ostream os(text);
    for (Value root : roots)
      root.printAsOperand(os << " ", names);
    op->emitRemark("touches") << text << (unknown ? " anything" : "");
  };
  function.walk([&](Operation *op) {
    if (auto access = dyn_cast<AccessInterface>(op)) {
      Origins origins = originsOf(access.getAddress());
      report(op, origins.parameters.getArrayRef(), origins.unknown);
    }
    for (Value operand : op->getOperands())
      if (isa<BufferType>(operand.getType()))
        report(op, allocationOf(operand).getResult(), false);
  });
}

void printAllocation(func::FuncOp function) {
  Allocation allocation = allocateShared(function);
  function.emitRemark() << allocation.totalBytes << " bytes in all";
  for (Allocation::Buffer &buffer : allocation.buffers)
    buffer.op.emitRemark() << buffer.bytes << " bytes at " << buffer.offset;
}

void printBarriers(func::FuncOp function) {
  for (const Hazard &hazard : findHazards(function))
    hazard.barrierBefore->emitRemark("needs a barrier: ")
        << hazard.later->getName() << " after " << hazard.earlier->getName();
}

struct PrintAnalysis : impl::PrintAnalysisBase<PrintAnalysis> {
  using Base::Base;
  void runOnOperation() override {
    auto *print = llvm::StringSwitch<void (*)(func::FuncOp)>(analysis)
                      .Case("alignment", printAlignment)
                      .Case("ranges", printRanges)
                      .Case("aliasing", printAliasing)
                      .Case("allocation", printAllocation)
                      .Case("barriers", printBarriers)
                      .Default(nullptr);
    if (print)
      return print(getOperation());
    getOperation().emitError("there is no analysis named ") << analysis;
    signalPassFailure();
  }
};

} // namespace
} // namespace heddle::tile
