#include "compiler/backend/Contractions.h"
#include "compiler/backend/Passes.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {
#define GEN_PASS_DEF_AMDDISTRIBUTECONTRACTIONS
#include "compiler/backend/Passes.h.inc"

namespace {

Value join(ImplicitLocOpBuilder &b, ArrayRef<Value> elements) {
  if (elements.size() == 1)
    return elements[0];
  return vector::FromElementsOp::create(
      b, VectorType::get(std::ssize(elements), elements[0].getType()), elements);
}

// The hardware's first factor is B: see the chip's description.
SmallVector<Value> multiply(ImplicitLocOpBuilder &b, const MatrixInstruction &instruction,
                            ArrayRef<Value> left, ArrayRef<Value> right, ArrayRef<Value> sums) {
  bool isMfma = instruction.c.lanes.size() == 6;
  SmallVector<Value> operands = {join(b, right), join(b, left), join(b, sums)};
  SmallVector<NamedAttribute> shape = {{"m", b.getI32IntegerAttr(instruction.m)},
                                       {"n", b.getI32IntegerAttr(instruction.n)},
                                       {"k", b.getI32IntegerAttr(instruction.k)}};
  if (instruction.input == MatrixInput::TF32)
    shape.emplace_back("reducePrecision", b.getUnitAttr());
  Type type = operands[2].getType();
  Value next = isMfma ? amdgpu::MFMAOp::create(b, type, operands, shape).getDestD()
                      : amdgpu::WMMAOp::create(b, type, operands, shape).getDestD();
  return vector::ToElementsOp::create(b, next).getResults();
}

void synchronize(ImplicitLocOpBuilder &b) {
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "wavefront");
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.amdgcn.wave.barrier"), ValueRange());
}

struct AmdDistributeContractions : impl::AmdDistributeContractionsBase<AmdDistributeContractions> {
  using Base::Base;
  void runOnOperation() override {
    distributeContractions(getOperation(), allowTf32, {multiply, synchronize});
  }
};

} // namespace
} // namespace heddle::backend
