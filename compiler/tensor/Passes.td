include "mlir/Pass/PassBase.td"

class TensorPass<string name> : Pass<"tensor-" # name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::heddle::fused::FusedDialect"];
}

def FormMaps : TensorPass<"form-maps"> {
  let summary = "Writes each generic and scatter as a `fused.map`";
  let description = [{
    A generic's reduction loops become the one index of a `fused.reduce`. So the window and the
    channels of a convolution are the depth of a matmul, with no further step.
  }];
}

def UpdateInPlace : TensorPass<"update-in-place"> {
  let summary = "Makes the outputs of a scan over the inputs that they come from";
  let description = [{
    An output whose every slice is written needs no first value. If an iteration only scatters into
    its slice of an input, as with a layer's cache, it scatters into the whole of that instead.
  }];
}

def RecomputeScores : TensorPass<"recompute-scores"> {
  let summary = "Lets each reduction over the scores of a softmax compute them for itself";
  let description = [{
    So the gradient of attention stores no scores. The maxima and the sums of the rows come from the
    attention's own kernel, and the gradients of the keys and of the values share one.
  }];
}

def Fuse : TensorPass<"fuse"> {
  let summary = "Inlines maps into the maps that load them";
  let description = [{
    It goes from the results back to the arguments, so each map is judged by the kernels and the
    indices at which it is really needed. A sum of values weighted by `exp(s - m) / sum(exp(s - m))`
    becomes a `fused.attend`, and the comparisons in a mask on `s` become its bounds.
  }];
}

def MergeSiblings : TensorPass<"merge-siblings"> {
  let summary = "Makes one kernel of maps of one shape that read the same elements";
  let description = [{
    An optimiser's step returns three tensors, and training keeps a matmul beside its activation.
    Inlining cannot join these, since each is stored. At most one of the maps may reduce.
  }];
}

def OrderLaunches : TensorPass<"order-launches"> {
  let summary = "Orders the maps for a low peak of memory";
  let description = [{
    A map that frees more than it makes runs early, and one that frees nothing runs late. A scatter
    follows the other readers of its destination, and a small map leaves a loop that it does not need.
  }];
}

def ShareLaunches : TensorPass<"share-launches"> {
  let summary = "Marks the maps that can be different blocks of one launch";
  let description = [{
    They are small maps, or thin matmuls of one input, and none of them needs another.
  }];
}

def ChooseStrategies : TensorPass<"choose-strategies"> {
  let summary = "Gives each map its tile, warps, stages and splits";
  let description = [{
    It keeps what the user has fixed, as in `strategy = {rows = 64}`, chooses the rest by a cost
    model of the chip, and refuses a strategy that does not fit.
  }];
  let options = [
    Option<"allowTf32", "allow-tf32", "bool", "false", "An f32 matmul may use matrix instructions">,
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

def PadOperands : TensorPass<"pad-operands"> {
  let summary = "Copies a large matmul's operand whose rows are not aligned, with zeros after each";
  let description = [{
    Masks already pad every tile with its op's neutral value. But the rows of a `999x1003xf16`
    start at odd elements, so they can be read neither in vectors nor ahead of their use. Those of
    its `999x1008` copy can. An operand of bytes that matrix instructions cannot read as it lies is
    transposed instead.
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
