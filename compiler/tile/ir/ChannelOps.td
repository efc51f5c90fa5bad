// TMA, and warps with roles. A matmul's loop, once it has both:
//
//     tile.producer {
//       scf.for ... {
//         %i = tile.reserve %channel
//         tile.tma_load stage(%a, %i), window(%mapA, ...), %channel[%i]
//         tile.async_copy stage(%b, %i), %gatheredRows
//         tile.commit %channel[%i]
//       }
//     }
//     scf.for ... {
//       %i = tile.receive %channel
//       ... = tile.dot stage(%a, %i), stage(%b, %i), ...
//       tile.release %channel[%i]
//     }
//
// Each step names its party: the producer's *loader*, all *consumers*, or the *issuer*, the one
// thread that starts MMAs in tensor memory. An issuer's commit or release takes effect once all
// MMAs that it has started are done.
include "compiler/tile/ir/TileTypes.td"

defvar filler = (ins DefaultValuedAttr<Tile_PartyAttr, "Party::Loader">:$party);
defvar reader = (ins DefaultValuedAttr<Tile_PartyAttr, "Party::Consumers">:$party);

def Tile_WindowOp : Tile_Op<"window", [Pure, AttrSizedOperandSegments]> {
  let summary = "A block access as TMA sees it: a tensor map, and coordinates in that";
  let description = [{
    The map's dimension j runs along the tile's `dims[j]`, or along none if that is -1. One copy
    moves `box[j]` elements of it. Whatever lies outside the map is masked.

    Where an index wraps inside the tile, no coordinates describe it. So unless `fits` holds, one
    thread moves the elements of `block`, one by one.
  }];
  let arguments = (ins Tile_Pointer:$map, Variadic<I32>:$coordinates, Optional<I1>:$fits,
                       Optional<Tile_BlockType>:$block, DenseI32ArrayAttr:$dims,
                       DenseI64ArrayAttr:$box);
  let results = (outs Tile_BlockType:$result);
  let assemblyFormat = [{
    $map (`,` $coordinates^)? (`if` $fits^ `else` $block)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Tile_OpenChannelOp : Tile_SyncOp<"open_channel"> {
  let summary = "Prepares the mbarriers by which the stages of some rings change hands";
  let description = [{
    A channel is a ring of mbarriers, with as many stages as those rings. It is opened once, at the
    kernel's top, before a barrier. Each warp releases each stage. If the channel is `paired`, two
    blocks go through their stages in step: both reserve each, and both release each. If it
    `takes_copies`, every thread of the producer commits each stage, and not only the leader.

    A channel with an issuer says how many arrivals of one block fill a stage and free it.
  }];
  let arguments = (ins Tile_BufferType:$channel, UnitAttr:$paired, UnitAttr:$takes_copies,
                       DefaultValuedAttr<I32Attr, "1">:$commits,
                       DefaultValuedAttr<I32Attr, "0">:$releases);
}

def Tile_ReserveOp : Tile_SyncOp<"reserve"> {
  let summary = "Waits until the next stage to fill is free";
  let arguments = !con((ins Tile_BufferType:$channel), filler);
  let results = (outs I32:$index);
}

def Tile_DrainOp : Tile_SyncOp<"drain"> {
  let summary = "Waits until all but the last `pending` committed stages are free";
  let description = "It yields the next stage to fill, and does not reserve it.";
  let arguments = !con((ins Tile_BufferType:$channel, I32Attr:$pending), filler);
  let results = (outs I32:$index);
  let hasVerifier = 1;
}

def Tile_CommitOp : Tile_SyncOp<"commit"> {
  let summary = "Has a reserved stage count as full once the copies into it have landed";
  let description = [{
    `partner` is as for a release. It `fences` if threads have written shared memory for an MMA.
  }];
  let arguments = !con((ins Tile_BufferType:$channel, I32:$index, Optional<I32>:$partner), filler,
                       (ins UnitAttr:$fences));
}

def Tile_TmaLoadOp : Tile_SyncOp<"tma_load"> {
  let summary = "Has TMA fill a buffer, and count its bytes toward a reserved stage";
  let description = [{
    If `shared` is true, the cluster's other block asks for the same window into the same stage,
    and each element is fetched once for both.
  }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemWrite]>:$buffer, Tile_BlockType:$window,
                       Tile_BufferType:$channel, I32:$index, Optional<I1>:$shared,
                       DefaultValuedAttr<Tile_EvictionAttr, "Eviction::Normal">:$eviction);
}

def Tile_CancelOp : Tile_SyncOp<"cancel"> {
  let summary = "Tries to cancel a thread block that has not started. It answers as a TMA load does";
  let arguments = (ins Arg<Tile_BufferType, "", [MemWrite]>:$answer, Tile_BufferType:$channel,
                       I32:$index);
}

def Tile_CancelledOp : Tile_Op<"cancelled"> {
  let summary = "Reads such an answer: whether a block was cancelled, and if so its ids";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$answer);
  let results = (outs I1:$succeeded, I32:$x, I32:$y, I32:$z);
}

def Tile_ReceiveOp : Tile_SyncOp<"receive"> {
  let summary = "Waits until the next stage to read is full";
  let description = "It `fences` if threads' copies write what a warpgroup MMA goes on to read.";
  let arguments = !con((ins Tile_BufferType:$channel, UnitAttr:$fences), reader);
  let results = (outs I32:$index);
}

def Tile_ReleaseOp : Tile_SyncOp<"release"> {
  let summary = "Says that each warp has done with a stage. A negative index stands for none";
  let description = [{
    With `partner`, the cluster's block of that rank is told as well, which may be this one again.
    `after_loads` says that the warp's threads, and not just warpgroup MMAs, have read the stage.
    It `fences` if TMA will overwrite what they have read.
  }];
  let arguments = !con((ins Tile_BufferType:$channel, I32:$index, Optional<I32>:$partner,
                            UnitAttr:$after_loads, UnitAttr:$fences), reader);
}

def Tile_TmaStoreOp : Tile_Op<"tma_store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Has TMA write a buffer to a window. The buffer is in use until a wait";
  let description = "With another `kind`, it updates each element atomically, in the map's type.";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$buffer, Tile_BlockType:$window,
                       DefaultValuedAttr<Tile_EvictionAttr, "Eviction::Normal">:$eviction,
                       DefaultValuedAttr<Tile_AtomicKindAttr, "AtomicKind::Store">:$kind);
}

def Tile_TmaWaitOp : Tile_Op<"tma_wait", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until TMA stores have read their buffers, or with `written`, have finished";
  let description = "The latest `pending` stores are left out.";
  let arguments = (ins Arg<Variadic<Tile_BufferType>, "", [MemRead]>:$buffers, UnitAttr:$written,
                       DefaultValuedAttr<I32Attr, "0">:$pending);
}

class Tile_WarpsOp<string mnemonic>
    : Tile_SyncOp<mnemonic, [NoTerminator, SingleBlock, NoRegionArguments]> {
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Tile_ProducerOp : Tile_WarpsOp<"producer"> {
  let summary = "The code of extra warps, which run nothing after it";
  let description = [{
    It stands directly in the kernel, after the channels' barrier. From there on, "all threads" are
    the others: the consumers. If it holds no `tile.async_copy`, one thread runs it alone. `blocks`
    of this kernel are to share a multiprocessor. A warpgroup keeps `registers` and hands the rest
    to the consumers. A `single_warp` cannot, but leaves room for more blocks.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$blocks,
                       DefaultValuedAttr<ConfinedAttr<I32Attr, [IntMinValue<24>, IntMaxValue<128>]>, "40">:$registers,
                       UnitAttr:$single_warp);
}

def Tile_IssuerOp : Tile_WarpsOp<"issuer"> {
  let summary = "The code of one thread that starts MMAs in tensor memory";
  let description = [{
    Up to three stand just before the producer. Each takes a spare warp of the producer's warpgroup,
    or of one more if all of that one copies.
  }];
}

def Tile_ClusterBarrierOp : Tile_SyncOp<"cluster_barrier"> {
  let summary = "A barrier for two thread blocks. It makes the kernel run in clusters of two";
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Tile_SyncOp<"take_turn"> {
  let summary = "Each of two groups of consumers waits until the other has passed it the turn";
  let description = "With `ends`, only the first group waits, for the turn that is left over.";
  let arguments = (ins UnitAttr:$ends);
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_SyncOp<"pass_turn"> {
  let summary = "Lets the other group of consumers take its turn";
  let description = "With `begins`, only the second group does, so that the first can start.";
  let arguments = (ins UnitAttr:$begins);
  let assemblyFormat = "attr-dict";
}
