include "mlir/Pass/PassBase.td"

def SelectKernels : Pass<"plan-select-kernels", "::mlir::ModuleOp"> {
  let summary = "Leaves out the kernels that the JIT does not need yet";
  let description = [{
    Erases each kernel that is marked `plan.fallback`, and marks its launches `plan.deferred`. When
    a call first reaches such a launch, the same source is compiled again with `only` set to that
    kernel's name. So no later pass may change a fallback's parameters or its launches.
  }];
  let options = [Option<"only", "only", "std::string", "", "Keep this kernel, and no other">];
}
