// NVIDIA's passes. Each gives shared or upstream code this vendor's ops and intrinsics.
#include "compiler/backend/Passes.h"

#include "compiler/backend/nvidia/PtxEmitter.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace heddle::backend {
#define GEN_PASS_DEF_NVIDIADISTRIBUTECONTRACTIONS
#define GEN_PASS_DEF_NVIDIALOWERMATH
#define GEN_PASS_DEF_NVIDIALOWERTILES
#define GEN_PASS_DEF_NVIDIALOWERTONVVM
#include "compiler/backend/Passes.h.inc"

namespace {

struct NvidiaLowerTiles : impl::NvidiaLowerTilesBase<NvidiaLowerTiles> {
  void runOnOperation() override {
    auto makeEmitter = std::make_unique<nvidia::PtxEmitter, thread::ThreadBuilder &, const Chip &>;
    if (failed(thread::lowerTiles(getOperation(), "sm_", makeEmitter)))
      signalPassFailure();
  }
};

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
                            ArrayRef<Value> left, ArrayRef<Value> right, ArrayRef<Value> c) {
  using enum NVVM::MMATypes;
  NVVM::MMATypes name = std::array{f16, bf16, tf32, s8}[int(mma.input)];
  auto tuple =
      LLVM::LLVMStructType::getLiteral(b.getContext(), SmallVector<Type>(c.size(), c[0].getType()));
  SmallVector<Value> x = toWords(b, left), y = toWords(b, right);
  Value next = NVVM::MmaOp::create(
      b, tuple, x, y, c, {mma.m, mma.n, mma.k}, std::nullopt,
      name == s8 ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt,
      std::array{name, name}, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  return llvm::map_to_vector(llvm::seq(std::ssize(c)), [&](int64_t number) -> Value {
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

struct NvidiaLowerMath : impl::NvidiaLowerMathBase<NvidiaLowerMath> {
  void runOnOperation() override {
    lowerMath(getOperation(), {{"exp", "llvm.nvvm.ex2.approx"},
                               {"exp2", "llvm.nvvm.ex2.approx.ftz"},
                               {"sqrt", "llvm.nvvm.sqrt.approx.ftz.f"},
                               {"rsqrt", "llvm.nvvm.rsqrt.approx.ftz.f"},
                               {"divf", "llvm.nvvm.div.full"}});
  }
};

struct NvidiaLowerToNvvm : impl::NvidiaLowerToNvvmBase<NvidiaLowerToNvvm> {
  void runOnOperation() override {
    LowerToLLVMOptions options(&getContext());
    options.useBarePtrCallConv = true;
    LLVMTypeConverter converter(&getContext(), options);
    configureGpuToNVVMTypeConverter(converter);
    RewritePatternSet patterns(&getContext());
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/10);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    ConversionTarget target(getContext());
    configureGpuToNVVMConversionLegality(target);
    ConversionConfig config;
    config.allowPatternRollback = false;
    if (failed(applyPartialConversion(getOperation(), target, std::move(patterns), config)))
      signalPassFailure();
  }
};

} // namespace
} // namespace heddle::backend
