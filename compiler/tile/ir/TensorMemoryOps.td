// Tensor memory, and the MMAs that work in it. None of these waits for another: a channel or an
// author's mbarriers keep their order. Attention's second dot, where one thread issues it:
//
//     the consumers                            the issuer
//     %i = tile.reserve %weights               tile.commit %outputs
//     tile.tensor_store %p, stage(%a, %i)      %i = tile.receive %weights
//     tile.commit %weights[%i]                 tile.drain %outputs
//     tile.receive %outputs                    tile.tensor_dot stage(%a, %i), %v, %o
//     tile.tensor_store %scale * load(%o), %o  tile.release %weights[%i]
//     tile.release %outputs
//
// A load, a store, a copy or an MMA that is `tile.as_written` has no channel. It brings its own
// fences, a load or a store ends before the next op, and the hazard analysis places its barriers.
include "compiler/tile/ir/TileTypes.td"

def Tile_TensorBuffer
    : Type<And<[Tile_BufferType.predicate,
                CPred<"::llvm::cast<::heddle::tile::BufferType>($_self).isInTensorMemory()">]>,
           "buffer in tensor memory", "::heddle::tile::BufferType">;

def Tile_OpenTensorMemoryOp : Tile_SyncOp<"open_tensor_memory"> {
  let summary = "Waits for the block's `columns`, and writes their address to a word";
  let description = [{
    It stands directly in the kernel, and a barrier lies between it and each allocation there.
    `tile-allocate-shared` counts the columns. With `pairs`, two blocks of a cluster take theirs
    together, and each MMA, copy and commit of the first is one for both.
  }];
  let arguments = (ins Tile_BufferType:$word, DefaultValuedAttr<I32Attr, "0">:$columns,
                       UnitAttr:$pairs);
}

def Tile_CloseTensorMemoryOp : Tile_SyncOp<"close_tensor_memory"> {
  let summary = "A barrier, after which other blocks may have the columns";
  let arguments = (ins Tile_BufferType:$word);
}

def Tile_TensorLoadOp : Tile_Op<"tensor_load", [Tile_SameTile<"buffer", "result">]> {
  let summary = "Reads a buffer, or yields zeros unless it `holds` a tile";
  let arguments = (ins Arg<Tile_TensorBuffer, "", [MemRead]>:$buffer, I1:$holds);
  let results = (outs Tile_Tile:$result);
}

def Tile_TensorStoreOp : Tile_Op<"tensor_store", [Tile_SameTile<"value", "buffer">]> {
  let summary = "Starts to write a tile to a buffer";
  let arguments = (ins Tile_Tile:$value, Arg<Tile_TensorBuffer, "", [MemWrite]>:$buffer);
}

def Tile_TensorCopyOp : Tile_Op<"tensor_copy", [Tile_SameTile<"source", "buffer">]> {
  let summary = "Starts to copy a tile from shared memory. The issuer's later MMAs see them";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$source,
                       Arg<Tile_TensorBuffer, "", [MemWrite]>:$buffer);
}

def Tile_TensorDotOp : Tile_Op<"tensor_dot"> {
  let summary = "Starts to put A * B in the accumulator, or to add it if it `accumulates`";
  let description = [{
    The types and `scales` are as for `tile.dot`. In a pair, each block has its own rows of A and of
    the accumulator, and half of B's columns.
  }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$a, Arg<Tile_BufferType, "", [MemRead]>:$b,
                       Arg<Tile_TensorBuffer, "", [MemRead, MemWrite]>:$accumulator, I1:$accumulates,
                       Arg<Variadic<Tile_TensorBuffer>, "", [MemRead]>:$scales);
  let hasVerifier = 1;
}

def Tile_TensorCommitOp : Tile_SyncOp<"tensor_commit"> {
  let summary = "Arrives at an mbarrier once the MMAs and copies that these warps started are done";
  let arguments = (ins Tile_BufferType:$mbarrier);
}
