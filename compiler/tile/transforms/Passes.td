include "mlir/Pass/PassBase.td"

class TilePass<string name> : Pass<"tile-" # name, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::heddle::tile::TileDialect"];
}

class LaunchPass<string name> : Pass<"tile-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::heddle::tile::TileDialect", "::mlir::scf::SCFDialect"];
}

def GuardSigns : LaunchPass<"guard-signs"> {
  let summary = "Has each launch test that the dividends in its addresses are not negative";
  let description = [{
    `(pid * 64 + arange(64)) % n` has runs of consecutive elements only while its dividend is not
    negative. Where an access gains by that, the division is marked. A launch that fails the test
    takes a copy of the kernel without the marks.
  }];
  let options = [Option<"defers", "defers", "bool", "false",
                        "Leave that copy out, as `plan-select-kernels` would later">];
}

def GuardDescriptors : LaunchPass<"guard-descriptors"> {
  let summary = "Has each launch test that its descriptors suit vectors, where TMA will not serve them";
  let description = [{
    A descriptor from the host promises nothing of its last extent, and may pad with NaN. The kernel
    takes the extent to be a multiple of 16 bytes and the padding to be zero. A launch that fails the
    test takes a copy of the kernel as it was.
  }];
}

def MeasureAccesses : TilePass<"measure-accesses"> {
  let summary = "Records on each global access how wide a vector may move";
  let description = [{
    Writes `run`, from the alignment of the address and the constancy of the mask, and then drops
    every `tile.assume`.
  }];
}

def CarryScalars : TilePass<"carry-scalars"> {
  let summary = "Makes a loop carry one number in place of a tile that advances evenly";
  let description = [{
    After `p += step`, the tile is its initial value plus a splat. It can then be raised to a
    block, or be recomputed in any layout. A scalar that keeps step with the induction variable is
    replaced by it.
  }];
}

def RaiseBlocks : TilePass<"raise-blocks"> {
  let summary = "Turns tiles of pointers into block accesses";
  let description = [{
    An address that is affine in each position, with or without a remainder, becomes a
    `tile.block`. Each part of the mask that compares a position with a scalar becomes a bound.
    An index `where(m < M, m, 0)` becomes `m` and a bound, if the rows past `M` reach only masked
    stores. Anything else stays as it is.
  }];
}

def SimplifyRanges : TilePass<"simplify-ranges"> {
  let summary = "Folds comparisons and narrows indices, by the ranges of ids, iotas and loops";
}

def PeelLoops : TilePass<"peel-loops"> {
  let summary = "Runs a loop's ragged last iteration apart, so that the others need no bounds";
  let description = [{
    A bound of the form `k + i < K`, in a loop of `k` up to `K` in steps of the tile, holds in every
    iteration but the last. A loop of dots is left whole: its loads run ahead, and a last iteration
    on its own would wait for them.
  }];
}

def UnrollLoops : TilePass<"unroll-loops"> {
  let summary = "Unrolls a loop as its author asks, or whole if it has a few small iterations";
}

def SinkOps : TilePass<"sink-ops"> {
  let summary = "Moves an op that takes more registers than it frees down to its first use";
}

def MarkUnusedWraps : TilePass<"mark-unused-wraps"> {
  let summary = "Finds the loads whose wrapped rows or columns reach only masked stores";
  let description = [{
    A matmul often reads row `m % M` and stores row `m` only if `m < M`. TMA cannot wrap,
    but may then read zeros.
  }];
}

def FitDots : TilePass<"fit-dots"> {
  let summary = "Chooses each dot's engine, and casts and pads its operands to fit";
  let description = [{
    Operands are widened to a type that the chip multiplies, a narrow accumulator that it lacks
    becomes f32, and a short K is padded with zeros. A short M or N needs none: the layout holds copies.
  }];
  let options = [Option<"allowTf32", "allow-tf32", "bool", "false",
                        "Let every f32 dot round its operands to tf32">];
}

def SimplifyLoads : TilePass<"simplify-loads"> {
  let summary = "Loads each element once, and along the dimension in which neighbours are closest";
  let description = [{
    A load of `w + k // 8` becomes one of an eighth of the rows, and a broadcast. Loads of one address
    in both arms of a branch become one load.
  }];
}

def AddWarps : TilePass<"add-warps"> {
  let summary = "Gives a block more warps where its accumulators would not fit their registers";
}

def SwapOperands : TilePass<"swap-operands"> {
  let summary = "Multiplies the transposes where that lets a computed operand stay in registers";
}

def Rematerialize : TilePass<"rematerialize"> {
  let summary = "Loads and computes a small tile again in another layout, in place of converting it";
}

def AssignLayouts : TilePass<"assign-layouts"> {
  let summary = "Gives every tile a layout, with few conversions";
  let description = [{
    Dots choose first and then global accesses, largest first. Each choice spreads through the
    ops that keep a layout, forwards and backwards. An access that it reaches takes it if that
    costs less than a conversion. A tile that is computed from indices and scalars alone is
    recomputed in each layout that needs it.
  }];
}

def SplitReductions : TilePass<"split-reductions"> {
  let summary = "Splits a reduction across warps into two within warps, with a conversion between";
}

def StageDots : TilePass<"stage-dots"> {
  let summary = "Puts each operand of a dot where its engine reads it";
  let description = [{
    An operand stays in registers if it need not leave its warp, as when one dot feeds another.
    Otherwise it goes to a swizzled buffer that keeps its orientation in memory if it can, so a
    transpose costs nothing. If the buffers would not fit, the operands go to registers after all,
    with a warning. A `group` dot gets its `tile.dot_wait`.
  }];
}

def AddScratch : TilePass<"add-scratch"> {
  let summary = "Gives buffers to scans, gathers, histograms and atomics whose threads must talk";
}

def AssumeApart : LaunchPass<"assume-apart"> {
  let summary = "Makes a variant of a kernel in which loads may pass stores";
  let description = [{
    It marks each load that a schedule may want to move, if the stores before it go through other
    parameters. Each launch tests that those arrays are apart, and otherwise takes the original
    kernel.
  }];
}

def UseTma : LaunchPass<"use-tma"> {
  let summary = "Makes a variant of a kernel whose loads go through channels, by TMA or a producer";
  let description = [{
    A load that feeds a dot, and a store that would change layout, take TMA if the host knows
    their strides. The kernel gets a producer if a loop asks, or else if dots are asynchronous
    and the consumers keep the registers that they need. It is a warpgroup, whose threads copy the
    other tiles, or one warp where a crowd of blocks shares the multiprocessor. Each launch tests the
    strides and makes the tensor maps, or takes the original kernel.
  }];
  let options = [Option<"capsRegisters", "caps-registers", "bool", "false",
                        "The user has limited each thread's registers">];
}

def PlanConversions : TilePass<"plan-conversions"> {
  let summary = "Sends a conversion through shared memory where that is cheapest";
  let description = [{
    Those that stay are done by selects or shuffles. A large tile goes in several rounds.
  }];
  let options = [Option<"roundBytes", "round-bytes", "int64_t", "32768",
                        "The largest buffer for one round">];
}

def MarkBufferAccesses : LaunchPass<"mark-buffer-accesses"> {
  let summary = "Marks the blocks that a scalar base and 32-bit offsets can reach";
  let description = [{
    The chip then drops masked elements by its own bounds check. Where that depends on a launch's
    strides or grid, the marked kernel is a variant behind a guard.
  }];
}

def ScheduleLoops : TilePass<"schedule-loops"> {
  let summary = "Chooses where each load of a loop waits for its iteration: in a ring, or in registers";
  let description = [{
    A load can run ahead if its address needs nothing of the loop's other work, and if it may pass
    the loop's writes. A large one becomes a `tile.produce` if threads can copy it. A small one, or
    any that the chip cannot copy, is marked `tile.prefetch`.
  }];
}

def FitRings : TilePass<"fit-rings"> {
  let summary = "Sets each ring's stages against the chip's shared memory";
  let description = [{
    A ring gives up the stage that would cost a resident block, and one of a single stage gets a
    second if that costs none. Then rings shrink until the kernel fits, with a warning.
  }];
}

def RestageOperands : TilePass<"restage-operands"> {
  let summary = "Stores operands just before their dots, until the kernel fits in shared memory";
  let description = [{
    An operand is otherwise stored as soon as it exists, and once for all its dots, which frees
    its registers. In a long chain of dots that keeps every buffer alive at once.
  }];
}

def SpecializeWarps : TilePass<"specialize-warps"> {
  let summary = "Moves the filling of channels, and the loops around it, to the kernel's producer";
}

def PersistBlocks : LaunchPass<"persist-blocks"> {
  let summary = "Has each block of a specialised kernel run many programs, and pairs the blocks";
  let description = [{
    The producer then loads for the next program while the consumers finish this one. Programs keep
    their ids and their count. If all take the same number of stages, two blocks form a cluster, and
    fetch a window once whenever both have the same coordinates. Where their work is not known in
    advance, a chip with cluster launch control has each block take over programs that have yet to start.
  }];
}

def OverlapDots : TilePass<"overlap-dots"> {
  let summary = "Keeps the tensor cores busy across the iterations of a loop that reads channels";
  let description = [{
    A dot that only accumulates runs until the next has started. In a loop with two chained
    dots, such as attention, the second is put off by an iteration and runs beside the softmax, and
    two groups of consumers take turns to start theirs.
  }];
}

def ExpandSchedules : TilePass<"expand-schedules"> {
  let summary = "Starts each scheduled load some iterations early";
  let description = [{
    With S stages, iteration i fills the stage for iteration i + S - 1, which iteration i - 1 used.
    A ring of one stage is refilled as soon as its last reader is done.
    A load into registers starts one iteration early, and the load of its indices one before that.
    A `group` dot that only accumulates stays in flight until the next one has started.
  }];
}

def HoldOperands : TilePass<"hold-operands"> {
  let summary = "Keeps an A that a loop does not change in registers, if its `wgmma` is narrow";
  let description = [{
    Attention's queries are otherwise read from shared memory again for each tile of keys.
  }];
}

def UseTensorMemory : TilePass<"use-tensor-memory"> {
  let summary = "Moves accumulators to tensor memory, and the MMAs on them to issuers";
  let description = [{
    An accumulator stays there through loops and branches, and threads fetch it only where they use
    it. It and each operand that threads write change hands through a channel. Beside a producer, one
    warp starts the MMAs that need nothing from the consumers, and so runs ahead of them. Another
    starts the rest. Without a producer, the consumers' leader starts them all.
  }];
}

def AllocateShared : TilePass<"allocate-shared"> {
  let summary = "Packs the buffers of each memory by live range, and refuses a kernel that does not fit";
}

def InsertBarriers : TilePass<"insert-barriers"> {
  let summary = "Adds a barrier at each hazard, and a fence after writes that are read asynchronously";
}

def StaggerWarps : TilePass<"stagger-warps"> {
  let summary = "Has the two warps of each matrix unit take turns at a loop's dot";
  let description = [{
    Half of the block runs one barrier behind. While one warp multiplies, at a higher priority, the
    other moves memory.
  }];
}

def PrintAnalysis : TilePass<"print-analysis"> {
  let summary = "Reports an analysis as remarks, for tests";
  let options = [Option<"analysis", "analysis", "std::string", "\"alignment\"",
                        "alignment, ranges, aliasing, allocation or barriers">];
}
