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
                        "Let a multiply and an add become one operation">];
  let dependentDialects = ["::heddle::tile::TileDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
                           "::mlir::cf::ControlFlowDialect", "::mlir::ub::UBDialect"];
}
