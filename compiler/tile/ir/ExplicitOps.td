// What a kernel's author says in place of the passes: layouts, parts of buffers, mbarriers, roles and
// per-thread code. A hand-scheduled matmul, beside the one in ChannelOps.td:
//
//     tile.fork {
//       tile.role (%map, %ring, %full, %free) {tile.num_warps = 1} {
//         scf.for ... {
//           tile.await part(%free, %i), %parity
//           tile.arrive part(%full, %i) {bytes = 32768}
//           tile.tma_load part(%ring, %i), window(%map, %k, %row), part(%full, %i)[0]
//         }
//       }
//     }
//     scf.for ... {
//       tile.await part(%full, %i), %parity
//       ... = tile.dot part(%ring, %i), ... {tile.as_written}
//       tile.await_dots ...
//       tile.arrive part(%free, %i)
//     }
//     tile.rejoin
//
// Each op is a step of all the warps that run it, so the passes still add the barriers and fences
// that make it one. They add no wait.
include "compiler/tile/ir/TileTypes.td"

//===--- Registers ---===//

def Tile_HoldOp : Tile_Op<"hold", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Its operand, which `tile-assign-layouts` must put in this layout";
  let arguments = (ins AnyRankedTensor:$source, Tile_LayoutAttr:$layout);
  let results = (outs AnyRankedTensor:$result);
  let hasVerifier = 1;
}

def Tile_ThreadCallOp : Tile_Op<"thread_call", [
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Each thread calls a function, which `source` defines in MLIR or LLVM IR";
  let description = [{
    `signature` is in LLVM's types. A scalar and a buffer's address are passed as they are. A tile is
    passed as so many of the thread's registers as its parameter holds, and the function is called
    until it has had them all.
  }];
  let arguments = (ins Variadic<AnyType>:$arguments, StrAttr:$symbol, StrAttr:$source,
                       StrAttr:$file, TypeAttrOf<FunctionType>:$signature);
  let results = (outs Variadic<AnyType>);
  let hasVerifier = 1;
  let extraClassDeclaration = "size_t countCalls();";
}

def Tile_AwaitDotsOp : Tile_Op<"await_dots", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until at most `pending` dots are running, and then yields its operands";
  let arguments = (ins Variadic<Tile_Tile>:$tiles, I32Attr:$pending);
  let results = (outs Variadic<Tile_Tile>);
  let hasVerifier = 1;
}

//===--- Buffers ---===//

def Tile_PartOp : Tile_Op<"part", [Pure]> {
  let summary = "What begins at element `first` of stage `index`. No schedule places its barriers";
  let arguments = (ins Tile_BufferType:$source, I32:$index, I32Attr:$first);
  let results = (outs Tile_BufferType:$result);
}

def Tile_KeepOp : Tile_Op<"keep", [MemoryEffects<[MemWrite]>]> {
  let summary = "Nothing else gets the buffer's memory before this point";
  let arguments = (ins Tile_BufferType:$buffer);
}

def Tile_StartStoreOp : Tile_Op<"start_store"> {
  let summary = "Writes a loaded tile to a buffer by the next `tile.async_wait` that covers it";
  let arguments = (ins Tile_Tile:$value, Arg<Tile_BufferType, "", [MemWrite]>:$buffer);
}

def Tile_SharedIndexOp : Tile_Op<"shared_index", [
    AllTypesMatch<["value", "result"]>, AllShapesMatch<["indices", "value"]>,
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads, writes or atomically updates the elements that `indices` pick";
  let description = [{
    They count along `axis`. Without one they count bytes from the buffer's start, whatever its type.
    `kind`, `value`, `expected`, `run` and the result are as for `tile.atomic`.
  }];
  let arguments = (ins Tile_BufferType:$buffer, Tile_TileOf<[AnySignlessInteger]>:$indices,
                       Tile_Tile:$value, Optional<Tile_Tile>:$expected, Optional<Tile_Mask>:$mask,
                       OptionalAttr<I32Attr>:$axis, Tile_AtomicKindAttr:$kind,
                       OptionalAttr<Tile_RunAttr>:$run);
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}

def Tile_LocalAllocOp : Tile_Op<"local_alloc"> {
  let summary = "A pointer to a new buffer, until `tile-resolve-pointers` has found its accesses";
  let arguments = (ins ConfinedAttr<I32Attr, [IntPositive]>:$bytes);
  let results = (outs Res<Tile_Pointer, "", [MemAlloc]>:$result);
}

//===--- Mbarriers. Each is the first eight bytes of a buffer. ---===//

def Tile_InitMbarrierOp : Tile_Op<"init_mbarrier"> {
  let summary = "Prepares an mbarrier whose every phase ends after so many arrivals";
  let arguments = (ins Arg<Tile_BufferType, "", [MemWrite]>:$mbarrier,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1048575>]>:$arrivals);
}

def Tile_InvalidateMbarrierOp : Tile_Op<"invalidate_mbarrier"> {
  let summary = "Lets an mbarrier's memory hold something else";
  let arguments = (ins Arg<Tile_BufferType, "", [MemWrite]>:$mbarrier);
}

def Tile_ArriveOp : Tile_SyncOp<"arrive"> {
  let summary = "One thread arrives for all: `count` times, or once and announcing `bytes`";
  let description = "With `in_cluster`, other blocks that wait in that way see what this one wrote.";
  let arguments = (ins Tile_BufferType:$mbarrier,
                       ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<1048575>]>:$count,
                       ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<1048575>]>:$bytes,
                       UnitAttr:$in_cluster);
}

def Tile_ArriveAfterCopiesOp : Tile_SyncOp<"arrive_after_copies"> {
  let summary = "Keeps the phase open until each thread's asynchronous copies have landed";
  let description = "With `counts`, each thread's is one of the arrivals that the mbarrier expects.";
  let arguments = (ins Tile_BufferType:$mbarrier, UnitAttr:$counts);
}

def Tile_AwaitOp : Tile_SyncOp<"await"> {
  let summary = "Waits for the end of the mbarrier's phase with that parity";
  let arguments = (ins Tile_BufferType:$mbarrier, I32:$parity, UnitAttr:$in_cluster);
}

//===--- Clusters. All blocks run the same code, and so have their buffers at the same places. ---===//

class Tile_RemoteOp<string mnemonic, dag which>
    : Tile_Op<mnemonic, [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let arguments = !con((ins Tile_BufferType:$buffer), which);
  let results = (outs Tile_BufferType:$result);
}

def Tile_InBlockOp : Tile_RemoteOp<"in_block", (ins I32:$rank)> {
  let summary = "An mbarrier as the block of that rank has it, for an arrival or a TMA load";
}

def Tile_MulticastOp : Tile_RemoteOp<"multicast", (ins I32:$ranks)> {
  let summary = "A buffer in each block that has a bit in `ranks`";
  let description = "It serves a TMA load, a `tile.cancel` for all blocks, or a `tile.tensor_commit`.";
}

def Tile_ClusterLoadOp : Tile_Op<"cluster_load"> {
  let summary = "Reads a tile whose elements lie in any blocks' copies of a buffer";
  let description = [{
    A place is a block's rank times `maxTileElements`, plus an element of the buffer. The result's
    element i is at the XOR of `first` and of the `steps` that the bits of i select.
  }];
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$buffer, I32:$first,
                       DenseI32ArrayAttr:$steps);
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}

//===--- Tensor maps ---===//

def Tile_RowsOp : Tile_Op<"rows", [Pure, AllTypesMatch<["window", "result"]>]> {
  let summary = "A window whose rows are those of the map that `indices` name, four to a box";
  let description = "Every lane has all its warp's indices, and each warp copies those rows.";
  let arguments = (ins Tile_BlockType:$window, Tile_TileOf<[I32]>:$indices);
  let results = (outs Tile_BlockType:$result);
}

defvar mapFields = (ins DenseI64ArrayAttr:$box, TypeAttr:$element, I32Attr:$swizzle_bytes);

def Tile_DescribeOp : Tile_Op<"describe", [NoMemoryEffect]> {
  let summary = "A tensor map, until `tile-make-maps` has decided who writes it";
  let description = [{
    The operands are a base, whether what lies outside reads as NaN, the extents, and the strides in
    elements. They and `box` have the contiguous dimension last. An integer `element` has a sign.
    One of four bits takes a byte of the buffer: eight bytes of pairs, and then eight of padding.
  }];
  let arguments = !con((ins Variadic<AnyType>:$array), mapFields);
  let results = (outs Tile_Pointer:$map);
}

def Tile_WriteMapOp : Tile_Op<"write_map", [MemoryEffects<[MemWrite]>]> {
  let summary = "One warp drafts a tensor map in a buffer, and publishes it at `slot`";
  let arguments = !con((ins Tile_Pointer:$slot, Arg<Tile_BufferType, "", [MemWrite]>:$draft,
                            Variadic<AnyType>:$array), mapFields);
}

//===--- Roles ---===//

def Tile_RoleOp : Tile_SyncOp<"role", [IsolatedFromAbove, NoTerminator, SingleBlock,
                                       HasParent<"ForkOp">]> {
  let summary = "What `tile.num_warps` extra warps do, with `registers` for each thread";
  let arguments = (ins Variadic<AnyType>:$captures, OptionalAttr<I32Attr>:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $captures `)` attr-dict `:` functional-type(operands, results) $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The body's name for a value from outside.
    ::mlir::Value capture(::mlir::Value outer);
  }];
}

def Tile_ForkOp : Tile_SyncOp<"fork", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Starts roles, which run beside the ops up to the block's next `tile.rejoin`";
  let description = [{
    Its region holds only roles. Both ops are barriers for all warps. `registers` are those that the
    kernel's own warps keep meanwhile.
  }];
  let arguments = (ins OptionalAttr<I32Attr>:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Tile_RejoinOp : Tile_SyncOp<"rejoin"> {
  let summary = "Waits until the roles have ended";
  let assemblyFormat = "attr-dict";
}

def Tile_WorkersOp : Tile_SyncOp<"workers"> {
  let summary = "From here, the extra warps wait for forks, which they tell apart by `order`";
  let description = [{
    It stands directly in the kernel, and a `tile.dismiss` ends it. Between forks, the kernel's own
    warps have `registers`, and the others the fewest.
  }];
  let arguments = (ins Tile_BufferType:$order, OptionalAttr<I32Attr>:$registers);
}

def Tile_DismissOp : Tile_SyncOp<"dismiss"> {
  let summary = "Lets the extra warps exit";
  let arguments = (ins Tile_BufferType:$order);
}
