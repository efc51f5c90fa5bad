include "mlir/Pass/PassBase.td"

def ImportTriton : Pass<"import-triton", "::mlir::ModuleOp"> {
  let summary = "Converts Triton's IR to the tile level";
  let description = [{
    Branches become `scf`, pointers lose their element types, a descriptor becomes its base, its
    padding, its extents and its strides, and an access through one becomes a `tile.block`. The
    arithmetic that Triton approximates or fuses gets fast-math flags that say so.

    ```mlir
    %p = tt.addptr %a, %i : tensor<64x!tt.ptr<f32>>, tensor<64xi32>
    // becomes
    %p = tile.addptr %a, %i {scale = 4 : i32} : (...) -> tensor<64x!llvm.ptr<1>>
    ```
  }];
  let options = [Option<"fuseMultiplyAdd", "fuse-multiply-add", "bool", "true",
                        "Let a multiply and an add become one operation">,
                 Option<"flushInLibrary", "flush-in-library", "bool", "true",
                        "Let math functions take subnormals for zero">];
  let dependentDialects = ["::heddle::tile::TileDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::ub::UBDialect"];
}

def ImportGluon : Pass<"import-gluon", "::mlir::ModuleOp"> {
  let summary = "Converts what Gluon adds to Triton's IR, and leaves the rest to `import-triton`";
  let description = [{
    Layouts leave the types. A `tile.hold` keeps each one wherever a tile is read, written, reduced,
    multiplied or converted. Shared memory becomes buffers, a descriptor becomes a tensor map, and
    partitions become roles. A module without `ttg.num-warps` is left alone.

    ```mlir
    %x = ttg.local_load %s : !ttg.memdesc<64xf32, #shared, #smem> -> tensor<64xf32, #blocked>
    // becomes
    %0 = tile.shared_load %s : (!tile.buffer<tensor<64xf32, #shared>>) -> tensor<64xf32>
    %x = tile.hold %0 {layout = #layout} : (tensor<64xf32>) -> tensor<64xf32>
    ```
  }];
  let dependentDialects = ["::heddle::tile::TileDialect", "::mlir::scf::SCFDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::ub::UBDialect",
                           "::mlir::math::MathDialect"];
}

defvar entryOption = Option<"entry", "entry", "std::string", "",
                            "The function to compile, if not the only public one or `main`">;

def ImportTensors : Pass<"import-tensors", "::mlir::ModuleOp"> {
  let summary = "Brings StableHLO, or linalg on tensors, to the tensor level's normal form";
  let description = [{
    The entry and all that it calls become one function of generics, as
    `compiler/tensor/ir/Array.h` describes. Broadcasts, transposes and splats vanish into the
    generics that read them. What computes a size moves to the host, and every equality of sizes
    that an op needs is asserted there, ahead of the first launch.

    ```mlir
    %0 = stablehlo.broadcast_in_dim %bias, dims = [1] : (tensor<8xf32>) -> tensor<4x8xf32>
    %1 = stablehlo.add %x, %0 : tensor<4x8xf32>
    // becomes
    %1 = linalg.generic {indexing_maps = [(i, j) -> (i, j), (i, j) -> (j), ...]} ins(%x, %bias)
    ```
  }];
  let options = [entryOption];
  let dependentDialects = ["::heddle::array::ArrayDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::tensor::TensorDialect"];
}

def FuseParallelLoops : Pass<"fuse-parallel-loops"> {
  let summary = "Fuses neighbouring `scf.parallel` loops, at every depth";
  let description = [{
    Two loops fuse if they have the same bounds, and each iteration keeps to its own slice of any
    array that both use and one writes. A function's arrays are taken not to overlap.

    ```mlir
    scf.parallel (%j) = ... { memref.store %x, %t[%i, %j] }
    scf.parallel (%j) = ... { %y = memref.load %t[%i, %j] }
    // becomes
    scf.parallel (%j) = ... { memref.store %x, %t[%i, %j]  %y = memref.load %t[%i, %j] }
    ```
  }];
}

def LaunchLoops : Pass<"launch-loops", "::mlir::ModuleOp"> {
  let summary = "Turns a function on memrefs into kernels, and a plan that launches them";
  let description = [{
    Each outermost `scf.parallel` is mapped to a grid. The host keeps allocations, and the loops
    and branches around nests. Any other stretch of code runs as a kernel of one thread.

    ```mlir
    scf.parallel (%i) = (%c0) to (%n) step (%c1) { ... }
    // becomes
    plan.launch @f_0(%x, %n) grid(%blocks, %one, %one)
    ```
  }];
  let options = [entryOption];
  let dependentDialects = ["::heddle::plan::PlanDialect", "::mlir::gpu::GPUDialect",
                           "::mlir::memref::MemRefDialect"];
}
