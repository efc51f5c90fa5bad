include "mlir/Pass/PassBase.td"

class ExplicitPass<string name, string op = "::mlir::func::FuncOp"> : Pass<"tile-" # name, op> {
  let dependentDialects = ["::heddle::tile::TileDialect", "::mlir::scf::SCFDialect"];
}

def ResolvePointers : ExplicitPass<"resolve-pointers"> {
  let summary = "Turns accesses through pointers into local buffers into ops on shared memory";
  let description = [{
    Each pointer from a `tile.local_alloc` becomes an offset in bytes, and buffers that one pointer may
    reach share an allocation. If every access covers a fixed range, and no two ranges overlap in
    part, each range becomes a swizzled buffer that is read and written whole. Otherwise the accesses
    become `tile.shared_index`, in vectors where they are aligned.
  }];
}

def ForwardBuffers : ExplicitPass<"forward-buffers"> {
  let summary = "Removes a local buffer if each read of it has one write that it must see";
  let description = [{
    The tile then goes straight to its users, so a copy that feeds a dot is scheduled like any
    other load. A buffer stays if a tile waits in it through a loop, unless only dots read it.
  }];
}

def LaunchClusters : ExplicitPass<"launch-clusters", "::mlir::ModuleOp"> {
  let summary = "Launches a cluster of blocks for each program that the caller asks for";
  let description = [{
    The module's `tile.cluster_blocks` moves to its kernels, whose code is that of one block
    already. A cluster's blocks are neighbours along the grid's first axis.
  }];
}

def MakeMaps : ExplicitPass<"make-maps", "::mlir::ModuleOp"> {
  let summary = "Has the host make the tensor maps that it can, and the kernel write the others";
  let description = [{
    The host's maps fill with zeros and know only the size of an element. So the kernel writes one
    that fills with NaN, one that it adds to, one that pads 4-bit floats, and one that depends on the program. If a parameter
    chooses the fill, each launch picks a variant.
  }];
}

def NarrowClusterBarriers : ExplicitPass<"narrow-cluster-barriers"> {
  let summary = "Builds a cluster's barrier in a role, or beside one, from mbarriers";
  let description = [{
    The hardware's takes every warp of the cluster, and this one only the same warps of each block.
    Two mbarriers take turns, so that a fast block's next arrival cannot stand in for a slow one's.
  }];
}

def PassCaptures : ExplicitPass<"pass-captures"> {
  let summary = "Leaves each role no captures but the kernel's parameters and allocations";
  let description = [{
    A role's warps do not run the code before their fork. They compute a scalar again if they can,
    and else get it through a buffer.
  }];
}

def StartCopies : ExplicitPass<"start-copies"> {
  let summary = "Joins a load and its `tile.start_store` into an asynchronous copy";
  let description = [{
    If the chip cannot copy that way, as when the vectors are too narrow, the tile goes through
    registers at once, with a warning.
  }];
}

def StartLoads : ExplicitPass<"start-loads"> {
  let summary = "Starts each `tile.async` load that no schedule took as a copy, and waits at its use";
}

def PlaceOperands : ExplicitPass<"place-operands"> {
  let summary = "Keeps the operands of a dot `as_written` where its author has put them";
  let description = [{
    A sum does not depend on its order. So if A and B in registers have K spread over the lanes
    alike, but not as the instruction has, both are only renamed. A dot whose operands would
    have to move is left to `tile-stage-dots`.
  }];
}

def PlanRoles : ExplicitPass<"plan-roles"> {
  let summary = "Adds the warps that roles need, and deals out the registers";
  let description = [{
    Roles are sorted largest first, and filled up to whole groups with empty ones. A group gets the
    most registers that any of its roles asks for, and the kernel's own warps get the rest.
  }];
  let options = [Option<"maxRegisters", "max-registers", "int", "0",
                        "The registers that each thread is launched with, if the user says">];
}
