include "mlir/Pass/PassBase.td"

def NvidiaLowerTiles : Pass<"nvidia-lower-tiles", "::mlir::ModuleOp"> {
  let summary = "Turns tile kernels into a `gpu.module` of per-thread code";
  let description = [{
    Each tile becomes the scalars that one thread holds. The lowering is shared among vendors; this
    pass gives it the emitter for PTX.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::NVVM::NVVMDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def NvidiaLowerMath : Pass<"nvidia-lower-math", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Picks instructions for the scalar math that needs no library";
  let description = [{
    An f32 op with the `afn` flag gets the approximation that Triton uses for it. What is left
    becomes a call to libdevice in `convert-gpu-to-nvvm`.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect"];
}
