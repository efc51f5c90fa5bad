include "mlir/Pass/PassBase.td"

class TilePass<string name> : Pass<"tile-" # name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::heddle::tile::TileDialect"];
}

def MeasureAccesses : TilePass<"measure-accesses"> {
  let summary = "Records on each global access how wide a vector may move";
  let description = [{
    Writes `run`, from the alignment of the address and the constancy of the mask, and then drops
    every `tile.assume`. If a vector is only right while a signed dividend is not negative, as in
    `(pid * 64 + arange(64)) % n`, the pass adds an assertion of that.
  }];
}

def CarryScalars : TilePass<"carry-scalars"> {
  let summary = "Makes a loop carry one number in place of a tile that advances evenly";
  let description = [{
    After `p += step`, the tile is its initial value plus a splat. It can then be raised to a
    block, or be recomputed in any layout.
  }];
}

def RaiseBlocks : TilePass<"raise-blocks"> {
  let summary = "Turns tiles of pointers into block accesses";
  let description = [{
    An address that is affine in each position, with or without a remainder, becomes a
    `tile.block`. Each part of the mask that compares a position with a scalar becomes a bound.
    Anything else stays as it is.
  }];
}

def FitDots : TilePass<"fit-dots"> {
  let summary = "Chooses each product's engine, and casts and pads its operands to fit";
  let description = [{
    Operands are widened to a type that the chip multiplies, a narrow accumulator that it lacks
    becomes f32, and
    a short K is padded with zeros. A short M or N needs no padding: the layout holds copies.
  }];
  let options = [Option<"allowTf32", "allow-tf32", "bool", "false",
                        "Let every f32 product round its operands to tf32">];
}

def AssignLayouts : TilePass<"assign-layouts"> {
  let summary = "Gives every tile a layout, with few conversions";
  let description = [{
    Products choose first and then global accesses, largest first. Each choice spreads through the
    ops that keep a layout, forwards and backwards. An access that it reaches takes it if that
    costs less than a conversion. A tile that is computed from indices and scalars alone is
    recomputed in each layout that needs it.
  }];
}

def SplitReductions : TilePass<"split-reductions"> {
  let summary = "Splits a reduction across warps into two within warps, with a conversion between";
}

def StageDots : TilePass<"stage-dots"> {
  let summary = "Puts each operand of a product where its engine reads it";
  let description = [{
    An operand stays in registers if it need not leave its warp, as when one product feeds another.
    Otherwise it goes to a swizzled buffer that keeps its orientation in memory if it can, so a
    transpose costs nothing. A `group` product gets its `tile.dot_wait`.
  }];
}

def AddScratch : TilePass<"add-scratch"> {
  let summary = "Gives buffers to scans, gathers, histograms and atomics whose threads must talk";
}

def PlanConversions : TilePass<"plan-conversions"> {
  let summary = "Sends a conversion through shared memory where that is cheapest";
  let description = [{
    Those that stay are done by selects or shuffles. A large tile goes in several rounds.
  }];
  let options = [Option<"roundBytes", "round-bytes", "int64_t", "32768",
                        "The largest buffer for one round">];
}

def FormRings : TilePass<"form-rings"> {
  let summary = "Turns the loads that feed a loop's products into rings";
  let description = [{
    In a loop with a stage count of its own, every load is a candidate. A load qualifies if its
    address can be computed early and its fill is zero, and if the loop writes no global memory,
    which the load might alias.
  }];
}

def FitRings : TilePass<"fit-rings"> {
  let summary = "Takes stages from rings until the kernel fits in shared memory, with a warning";
}

def RotateRings : TilePass<"rotate-rings"> {
  let summary = "Schedules rings as a rotated loop with asynchronous copies";
  let description = [{
    With S stages, iteration i starts the copies for iteration i + S - 1, into the stage that
    iteration i - 1 used. A `group` product that only accumulates stays in flight until the next
    one has started.
  }];
}

def AllocateShared : TilePass<"allocate-shared"> {
  let summary = "Packs buffers by live range, and refuses a kernel that does not fit";
}

def InsertBarriers : TilePass<"insert-barriers"> {
  let summary = "Adds a barrier at each hazard, and a fence after writes that a group product reads";
}

def PrintAnalysis : TilePass<"print-analysis"> {
  let summary = "Reports an analysis as remarks, for tests";
  let options = [Option<"analysis", "analysis", "std::string", "\"alignment\"",
                        "alignment, aliasing, allocation or barriers">];
}
