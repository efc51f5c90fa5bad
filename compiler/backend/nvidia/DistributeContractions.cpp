#include "compiler/backend/Contractions.h"
#include "compiler/backend/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {
#define GEN_PASS_DEF_NVIDIADISTRIBUTECONTRACTIONS
#include "compiler/backend/Passes.h.inc"

namespace {

SmallVector<Value> toWords(ImplicitLocOpBuilder &b, ArrayRef<Value> elements) {
  Type element = elements[0].getType();
  int64_t count = 32 / element.getIntOrFloatBitWidth();
  Type packed = VectorType::get(count, element);
  SmallVector<Value> words;
  for (; !elements.empty(); elements = elements.drop_front(count))
    words.push_back(b.createOrFold<LLVM::BitcastOp>(
        element.isF16() ? packed : b.getI32Type(),
        vector::FromElementsOp::create(b, packed, elements.take_front(count))));
  return words;
}

SmallVector<Value> multiply(ImplicitLocOpBuilder &b, const MatrixInstruction &mma,
                            ArrayRef<Value> left, ArrayRef<Value> right, ArrayRef<Value> sums) {
  using enum NVVM::MMATypes;
  NVVM::MMATypes name = std::array{f16, bf16, tf32, s8}[int(mma.input)];
  auto tuple = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                                SmallVector<Type>(sums.size(), sums[0].getType()));
  SmallVector<Value> x = toWords(b, left), y = toWords(b, right);
  Value next = NVVM::MmaOp::create(
      b, tuple, x, y, sums, {mma.m, mma.n, mma.k}, std::nullopt,
      name == s8 ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt,
      std::array{name, name}, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return llvm::map_to_vector(llvm::seq(std::ssize(sums)), [&](int64_t number) -> Value {
    return LLVM::ExtractValueOp::create(b, next, number);
  });
}

void synchronize(ImplicitLocOpBuilder &b) {
  NVVM::SyncWarpOp::create(b, arith::ConstantIntOp::create(b, -1, 32));
}

struct NvidiaDistributeContractions
    : impl::NvidiaDistributeContractionsBase<NvidiaDistributeContractions> {
  using Base::Base;
  void runOnOperation() override {
    distributeContractions(getOperation(), allowTf32, {multiply, synchronize});
  }
};

} // namespace
} // namespace heddle::backend
