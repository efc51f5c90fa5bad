include "mlir/Pass/PassBase.td"

def FoldScopes : Pass<"instrument-fold-scopes", "::mlir::ModuleOp"> {
  let summary = "Turns Proton's scope calls into the locations of the ops between them";
  let description = [{
    A call that stayed would pin the ops around it, and the schedule that is timed would not be the
    one that ships. A location costs nothing, and follows its op into a prologue or another warp.

    ```mlir
    proton.record start "fetch"
    %x = tt.load %p loc("k.py":7:4)
    proton.record end "fetch"
    // becomes
    %x = tt.load %p loc(fused<{scopes = ["fetch"]}>["k.py":7:4])
    ```
  }];
}

def PlaceMarks : Pass<"instrument-place-marks", "::mlir::func::FuncOp"> {
  let summary = "Marks where each scope begins and ends, once the schedule is fixed";
  let description = [{
    A mark is a comment in the assembly, which no effect may be moved across. A traced launch puts
    a read of the clock there. A scope that the schedule has split is marked piece by piece.
  }];
  let options = [Option<"loops", "loops", "bool", "false",
                        "Also marks loops, their iterations, and each step of a ring">];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
}
