// The copy engine, and warps with roles. A matmul's loop, once it has both:
//
//     tile.producer {
//       scf.for ... {
//         %i = tile.reserve %channel {bytes = 32768}
//         tile.bulk_load stage(%a, %i), window(%mapA, %k, %row), %channel[%i]
//         tile.bulk_load stage(%b, %i), window(%mapB, %column, %k), %channel[%i]
//       }
//     }
//     scf.for ... {
//       %i = tile.receive %channel
//       ... = tile.dot stage(%a, %i), stage(%b, %i), ...
//       tile.release %channel[%i]
//     }
include "compiler/tile/ir/TileTypes.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Channel_Op<string mnemonic, list<Trait> traits = [MemoryEffects<[MemRead, MemWrite]>]>
    : Op<Tile_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Tile_WindowOp : Channel_Op<"window", [Pure]> {
  let summary = "A block as the copy engine finds it: a tensor map, and coordinates in that";
  let description = [{
    The map's dimension j runs along the tile's `dims[j]`, or along none if that is -1. One copy
    moves `box[j]` elements of it. Whatever lies outside the map is masked.
  }];
  let arguments = (ins Tile_Pointer:$map, Variadic<I32>:$coordinates, DenseI32ArrayAttr:$dims,
                       DenseI64ArrayAttr:$box);
  let results = (outs Tile_BlockType:$result);
  let hasVerifier = 1;
}

def Tile_OpenChannelOp : Channel_Op<"open_channel"> {
  let summary = "Prepares the signals by which the stages of some rings change hands";
  let description = [{
    A channel is a ring of signals, with as many stages as those rings. It is opened once, at the
    kernel's top, before a barrier. Each warp releases each stage. If the channel is `paired`, two
    blocks go through their stages in step: both reserve each, and both release each.
  }];
  let arguments = (ins Tile_BufferType:$channel, UnitAttr:$paired);
}

def Tile_ReserveOp : Channel_Op<"reserve"> {
  let summary = "Waits until the next stage to fill is free, and announces the bytes that will come";
  let description = "`partner` is as for a release.";
  let arguments = (ins Tile_BufferType:$channel, Optional<I32>:$partner, I32Attr:$bytes);
  let results = (outs I32:$index);
}

def Tile_BulkLoadOp : Channel_Op<"bulk_load"> {
  let summary = "Has the copy engine fill a buffer, and count its bytes toward a reserved stage";
  let description = [{
    If `shared` is true, the cluster's other block asks for the same window into the same stage,
    and each element is fetched once for both.
  }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemWrite]>:$buffer, Tile_BlockType:$window,
                       Tile_BufferType:$channel, I32:$index, Optional<I1>:$shared,
                       DefaultValuedAttr<Tile_EvictionAttr, "Eviction::Normal">:$eviction);
}

def Tile_ReceiveOp : Channel_Op<"receive"> {
  let summary = "Waits until the next stage to read is full";
  let arguments = (ins Tile_BufferType:$channel);
  let results = (outs I32:$index);
}

def Tile_ReleaseOp : Channel_Op<"release"> {
  let summary = "Says that each warp has done with a stage. A negative index stands for none";
  let description = [{
    With `partner`, the cluster's block of that rank is told as well, which may be this one again.
    `after_loads` says that the warp's threads, and not just the matrix unit, have read the stage.
  }];
  let arguments = (ins Tile_BufferType:$channel, I32:$index, Optional<I32>:$partner,
                       UnitAttr:$after_loads);
}

def Tile_BulkStoreOp : Channel_Op<"bulk_store", [MemoryEffects<[MemWrite]>]> {
  let summary = "Has the copy engine write a buffer to a window. The buffer is in use until a wait";
  let description = "With another `kind`, it updates each element atomically, in the map's type.";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$buffer, Tile_BlockType:$window,
                       DefaultValuedAttr<Tile_EvictionAttr, "Eviction::Normal">:$eviction,
                       DefaultValuedAttr<Tile_AtomicKindAttr, "AtomicKind::Store">:$kind);
}

def Tile_BulkWaitOp : Channel_Op<"bulk_wait", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until the engine has read all bulk stores, or with `written`, finished them";
  let description = "The latest `pending` stores are left out.";
  let arguments = (ins Arg<Variadic<Tile_BufferType>, "", [MemRead]>:$buffers, UnitAttr:$written,
                       DefaultValuedAttr<I32Attr, "0">:$pending);
}

def Tile_ProducerOp : Channel_Op<"producer", [NoTerminator, SingleBlock, NoRegionArguments,
                                              MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Scalar code for one thread of an extra group of warps, which runs nothing after it";
  let description = [{
    It stands directly in the kernel, after the channels' barrier. From there on, "all threads" are
    the others: the consumers. `blocks` of this kernel are to share a multiprocessor, which decides
    how the registers are dealt out.
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<2>]>:$blocks);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Tile_ClusterBarrierOp : Channel_Op<"cluster_barrier"> {
  let summary = "The running threads of two blocks meet. It makes the kernel run in such pairs";
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Channel_Op<"take_turn"> {
  let summary = "Each of two groups of consumers waits until the other has passed it the turn";
  let description = "With `ends`, only the first group waits, for the turn that is left over.";
  let arguments = (ins UnitAttr:$ends);
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Channel_Op<"pass_turn"> {
  let summary = "Lets the other group of consumers take its turn";
  let description = "With `begins`, only the second group does, so that the first can start.";
  let arguments = (ins UnitAttr:$begins);
  let assemblyFormat = "attr-dict";
}
