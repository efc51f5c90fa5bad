include "mlir/Pass/PassBase.td"

class TensorPass<string name> : Pass<"tensor-" # name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::heddle::fused::FusedDialect"];
}

def FormMaps : TensorPass<"form-maps"> {
  let summary = "Writes each generic and scatter as a `fused.map`";
  let description = [{
    A generic's reduction loops become the one index of a `fused.reduce`. So the window and the
    channels of a convolution are the depth of a product, with no further step.
  }];
}

def Fuse : TensorPass<"fuse"> {
  let summary = "Inlines maps into the maps that load them";
  let description = [{
    It goes from the results back to the arguments, so each map is judged by the kernels and the
    indices at which it is really needed. A sum of values weighted by `exp(s - m) / sum(exp(s - m))`
    becomes a `fused.attend`, and a triangular mask on `s` becomes its limit.
  }];
}

def MergeSiblings : TensorPass<"merge-siblings"> {
  let summary = "Makes one kernel of maps of one shape that read the same elements";
  let description = [{
    An optimiser's step returns three tensors, and training keeps a product beside its activation.
    Inlining cannot join these, since each is stored. At most one of the maps may reduce.
  }];
}

def ChooseStrategies : TensorPass<"choose-strategies"> {
  let summary = "Gives each map its tile, warps, stages and splits";
  let description = [{
    It keeps what the user has fixed, as in `strategy = {rows = 64}`, chooses the rest by a cost
    model of the chip, and refuses a strategy that does not fit.
  }];
  let options = [
    Option<"allowTf32", "allow-tf32", "bool", "false", "An f32 product may use matrix instructions">,
    Option<"onlyNew", "only-new", "bool", "false", "Leave the maps that have a strategy alone">,
  ];
}

def SplitReductions : TensorPass<"split-reductions"> {
  let summary = "Shares a long reduction among blocks, where the strategy says so";
  let description = [{
    A new map reduces each part, and the old one then combines the parts in order. No atomic
    operation is involved, so the result has the same bits on every run.
  }];
}

def PadFactors : TensorPass<"pad-factors"> {
  let summary = "Copies a large product's factor whose rows are not aligned, with zeros after each";
  let description = [{
    Masks already pad every tile with its op's neutral value. But the rows of a `999x1003xf16`
    start at odd elements, so they can be read neither in vectors nor ahead of their use. Those of
    its `999x1008` copy can.
  }];
  let options = [
    Option<"parallel", "parallel", "bool", "true", "Pad a dimension that the result has">,
    Option<"reduction", "reduction", "bool", "true", "Pad the dimension that is summed over">,
  ];
}

def PlanLaunches : Pass<"tensor-plan-launches", "::mlir::ModuleOp"> {
  let summary = "Turns each map into tile kernels, and the function into a `plan.func`";
  let description = [{
    Equal kernels are kept once. A map with dynamic sizes has up to three: 32-bit indices with
    aligned rows, 32-bit indices, and 64-bit indices. A buffer is released after its last use,
    unless a later tensor fits in it.
  }];
  let dependentDialects = ["::heddle::plan::PlanDialect", "::heddle::tile::TileDialect",
                           "::mlir::math::MathDialect", "::mlir::memref::MemRefDialect"];
}
