include "mlir/Pass/PassBase.td"

class ThreadPass<string name> : Pass<"thread-" # name, "::mlir::gpu::GPUModuleOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
                           "::mlir::vector::VectorDialect"];
}

def ExpandDynamicShapes : ThreadPass<"expand-dynamic-shapes"> {
  let summary = "Passes each dynamic extent of a kernel's memref as a parameter after it";
  let description = [{
    Every array is then a bare pointer. A memref parameter must be row-major with no offset.
  }];
}

def CastAddressSpaces : ThreadPass<"cast-address-spaces"> {
  let summary = "Makes device functions take generic memrefs, and casts at each call";
  let description = [{
    A function that is only declared comes from a library, whose pointers are generic. One that is
    defined casts back on entry, so its accesses keep their address space.
  }];
}

def ExtractAddresses : ThreadPass<"extract-addresses"> {
  let summary = "Hoists the invariant part of each access's address out of its loop";
  let description = [{
    It covers `memref` and `vector` loads and stores, and `nvgpu.ldmatrix`. The parts of the indices
    that the loop does not change become a view, made before the loop.

    ```mlir
    scf.for %k = ... { nvgpu.ldmatrix %m[%row, %lane + %k] }
    // becomes
    %base = memref.subview %m[%row, %lane] ...
    scf.for %k = ... { nvgpu.ldmatrix %base[%c0, %k] }
    ```
  }];
}

def ScalarizeMath : ThreadPass<"scalarize-math"> {
  let summary = "Splits math on vectors, for which chips have only scalar instructions";
}

def ExpandSubgroupOps : ThreadPass<"expand-subgroup-ops"> {
  let summary = "Rewrites `gpu.subgroup_reduce` as shuffles, and `gpu.subgroup_id` as arithmetic";
  let description = [{
    The patterns are upstream's, which has no pass for them. The warp size is the chip's.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::index::IndexDialect",
                           "::mlir::vector::VectorDialect"];
}
