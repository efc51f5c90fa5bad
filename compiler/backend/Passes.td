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

def NvidiaLowerToNvvm : Pass<"nvidia-lower-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Converts code from tiles with the patterns of `convert-gpu-to-nvvm`";
  let description = [{
    It leaves out that pass's round of folding and its patterns for other dialects, which take half
    of its time and which such code does not need.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect"];
}

def NvidiaDistributeContractions
    : Pass<"nvidia-distribute-contractions", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Turns a warp's `vector.contract` into matrix instructions";
  let description = [{
    It applies where every lane of a warp would compute the same matmul. Operands are taken before
    they were extended, narrow accumulators are kept in 32 bits, and every extent is padded to the
    instruction's. If some matmul of a kernel cannot be shared out, a warning says why, and each
    thread computes them all.

    ```mlir
    %c = vector.contract {...} %a, %b, %zero : vector<16x16xf16>, vector<16x8xf16> into vector<16x8xf32>
    // becomes a lane's loads, and
    %c = nvvm.mma.sync A[%a0, %a1, %a2, %a3] B[%b0, %b1] C[...]
    ```
  }];
  let options = [Option<"allowTf32", "allow-tf32", "bool", "false",
                        "Let f32 operands lose their low 13 bits">];
  let dependentDialects = ["::mlir::NVVM::NVVMDialect", "::mlir::arith::ArithDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect"];
}

def AmdLowerTiles : Pass<"amd-lower-tiles", "::mlir::ModuleOp"> {
  let summary = "As `nvidia-lower-tiles`, with the emitter for AMDGPU's intrinsics";
  let dependentDialects = ["::mlir::gpu::GPUDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def AmdLowerMath : Pass<"amd-lower-math", "::mlir::gpu::GPUModuleOp"> {
  let summary = "As `nvidia-lower-math`. What is left becomes a call to OCML";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect"];
}

def AmdLowerAsserts : Pass<"amd-lower-asserts", "::mlir::gpu::GPUModuleOp"> {
  let summary = "Has a failed `cf.assert` print its message and its place, and trap";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def AmdDistributeContractions : Pass<"amd-distribute-contractions", "::mlir::gpu::GPUModuleOp"> {
  let summary = "As `nvidia-distribute-contractions`, with `amdgpu.mfma` or `amdgpu.wmma`";
  let options = [Option<"allowTf32", "allow-tf32", "bool", "false",
                        "Let f32 operands lose their low 13 bits">];
  let dependentDialects = ["::mlir::amdgpu::AMDGPUDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect",
                           "::mlir::memref::MemRefDialect", "::mlir::scf::SCFDialect"];
}

def AscendForwardBuffers : Pass<"ascend-forward-buffers", "::mlir::ModuleOp"> {
  let summary = "Removes a kernel's local buffers, if `tile-forward-buffers` can remove them all";
  let description = [{
    Otherwise they stay pointers, so that their accesses become block accesses and then copies.
  }];
}

def AscendLowerTiles : Pass<"ascend-lower-tiles", "::mlir::ModuleOp"> {
  let summary = "Turns tile kernels that have no layouts into HIVM on tensors";
  let description = [{
    Accesses become copies between global memory and buffers, dots go to the cube, and the rest to
    the vector unit where it can. An elementwise epilogue that is too large for the unified buffer
    is computed and stored in strips of rows.
  }];
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::scf::SCFDialect", "::mlir::tensor::TensorDialect"];
}
