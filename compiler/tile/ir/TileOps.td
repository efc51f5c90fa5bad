include "compiler/tile/ir/TileTypes.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

//===--- Values ---===//

class Tile_GridOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I32);
  let assemblyFormat = "$axis attr-dict";
}
def Tile_ProgramIdOp : Tile_GridOp<"program_id"> {
  let summary = "This program's place in the grid";
}
def Tile_NumProgramsOp : Tile_GridOp<"num_programs"> { let summary = "The grid's extent"; }

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "Each element's row-major index";
  let results = (outs Tile_TileOf<[I32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_SplatOp : Tile_Op<"splat", [Pure, TypesMatchWith<"scalar is an element", "result",
    "scalar", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile with one value throughout";
  let arguments = (ins Tile_Element:$scalar);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$scalar attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_ExtractOp : Tile_Op<"extract", [Pure, TypesMatchWith<"result is an element", "source",
    "result", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The only element of a tile";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Element:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

class Tile_ShapeOp<string mnemonic> : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}
def Tile_ReshapeOp : Tile_ShapeOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let hasFolder = 1;
}
def Tile_BroadcastOp : Tile_ShapeOp<"broadcast"> {
  let summary = "Repeats a tile along its dimensions of extent one";
  let hasFolder = 1;
}
def Tile_TransposeOp : Tile_ShapeOp<"transpose"> {
  let summary = "The result's dimension i is the source's `order[i]`";
  let arguments = (ins Tile_Tile:$source, DenseI32ArrayAttr:$order);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::llvm::ArrayRef<int32_t>":$order)>];
}
def Tile_JoinOp : Tile_ShapeOp<"join"> {
  let summary = "Interleaves two tiles along a new last dimension";
  let arguments = (ins Tile_Tile:$even, Tile_Tile:$odd);
}
def Tile_SplitOp : Tile_ShapeOp<"split"> {
  let summary = "Undoes a join";
  let results = (outs Tile_Tile:$even, Tile_Tile:$odd);
}
def Tile_ConvertLayoutOp : Tile_ShapeOp<"convert_layout"> {
  let summary = "The same tile in another layout";
  let hasFolder = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [AllShapesMatch<["indices", "result"]>]> {
  let summary = "Picks elements along an axis, from a tile or, once staged, from its buffer";
  let arguments = (ins Arg<AnyTypeOf<[Tile_Tile, Tile_BufferType]>, "", [MemRead]>:$source,
                       Tile_TileOf<[AnySignlessInteger]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let hasVerifier = 1;
}

class Tile_ElementwiseOp<string mnemonic> : Tile_Op<mnemonic, [Pure, Elementwise]> {
  let results = (outs Tile_Value:$result);
}
def Tile_AddPtrOp : Tile_ElementwiseOp<"addptr"> {
  let summary = "Adds `scale` bytes for each unit of a signed offset";
  let arguments = (ins Tile_Pointers:$pointer, SignlessIntegerLike:$offset, I32Attr:$scale);
  let builders = [OpBuilder<(ins "::mlir::Value":$pointer, "::mlir::Value":$offset, "int":$scale),
      [{ build($_builder, $_state, pointer.getType(), pointer, offset, scale); }]>];
  let hasFolder = 1;
}
def Tile_PointerCastOp : Tile_ElementwiseOp<"pointer_cast"> {
  let summary = "A pointer as a 64-bit integer, or the reverse";
  let arguments = (ins Tile_Value:$source);
}
def Tile_NarrowOp : Tile_ElementwiseOp<"narrow"> {
  let summary = "Rounds to a narrower float; an 8-bit one saturates at its largest finite value";
  let arguments = (ins FloatLike:$source, UnitAttr:$toward_zero);
}
def Tile_LibraryCallOp : Tile_ElementwiseOp<"library_call"> {
  let summary = "Applies a pure function of the device's math library to each element";
  let arguments = (ins Variadic<Tile_Value>:$arguments, StrAttr:$symbol);
}
def Tile_AssumeOp : Tile_ElementwiseOp<"assume"> {
  let summary = "Its operand, with the user's promises to the alignment analysis per dimension";
  let arguments = (ins Tile_Value:$source, OptionalAttr<DenseI64ArrayAttr>:$contiguity,
                       OptionalAttr<DenseI64ArrayAttr>:$divisibility,
                       OptionalAttr<DenseI64ArrayAttr>:$constancy);
}

def Tile_MapOp : Tile_Op<"map", [RecursiveMemoryEffects, SameOperandsAndResultShape]> {
  let summary = "Each thread runs the body on its own elements, `pack` of them at a time";
  let description = [{
    The body takes `pack` elements of the first source, then of the second, and yields its results
    in the same order. Which elements go together is not defined, and a thread that has too few
    repeats its last. Threads may take different branches, so nothing in the body may need the
    others. An op of the `llvm` dialect is copied as it is.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, ConfinedAttr<I32Attr, [IntPositive]>:$pack);
  let results = (outs Variadic<Tile_Tile>:$mapped);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "$sources attr-dict `:` functional-type(operands, results) $body";
  let hasRegionVerifier = 1;
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the kernel unless every element is true";
  let description = [{
    Without a message it only traps. Printing one takes a call, and a kernel that holds a call
    cannot keep asynchronous dots in flight.
  }];
  let arguments = (ins AnyTypeOf<[I1, Tile_Mask]>:$condition, OptionalAttr<StrAttr>:$message);
  let assemblyFormat = "$condition (`,` $message^)? attr-dict `:` type($condition)";
  let hasCanonicalizeMethod = 1;
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints a line for each element, with the program's id and the element's position";
  let arguments = (ins Optional<Tile_Value>:$value, StrAttr:$label, UnitAttr:$is_signed,
                       UnitAttr:$hex);
}

//===--- Reductions and dots ---===//

def Tile_YieldOp
    : Tile_Op<"yield", [Pure, Terminator, ParentOneOf<["ReduceOp", "ScanOp", "MapOp"]>]> {
  let summary = "The results of a combiner, or of a map's body";
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_ReduceOp : Tile_Op<"reduce", [RecursiveMemoryEffects, SameOperandsShape]> {
  let summary = "Combines the elements along an axis, which keeps an extent of one";
  let description = [{
    The combiner takes an element of every source, then a later one of every source. It may be
    regrouped freely, but its two sides are swapped only if it is marked `commutative`.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis, UnitAttr:$commutative);
  let results = (outs Variadic<Tile_Tile>:$reduced);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources attr-dict `:` functional-type(operands, results) $combiner";
  let hasRegionVerifier = 1;
}

def Tile_ScanOp : Tile_Op<"scan", [RecursiveMemoryEffects, AttrSizedOperandSegments,
                                   DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Combines each element with all before it along an axis";
  let description = [{
    If the axis spans several warps, they pass their totals through one `scratch` buffer per
    source, and the op holds a barrier.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, Variadic<Tile_BufferType>:$scratch,
                       I32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$scanned);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources (`through` $scratch^)? attr-dict `:` functional-type(operands, results) $combiner
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The bits of the axis below its first warp bit: a warp scans them alone.
    Bits getLocalBits();
  }];
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Counts how often each of the result's indices occurs";
  let arguments = (ins Tile_TileOf<[AnySignlessInteger]>:$source, Optional<Tile_Mask>:$mask);
  let results = (outs Tile_TileOf<[I32]>:$result);
  let hasVerifier = 1;
}

def Tile_DotOperand : AnyTypeOf<[Tile_Tile, Tile_BufferType]>;

def Tile_DotOp : Tile_Op<"dot", [AllTypesMatch<["c", "result"]>,
                                 DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A * B + C, over any leading batch dimensions";
  let description = [{
    `tf32` lets f32 operands lose their low 13 bits, and `full_precision` forbids the narrow
    accumulation of 8-bit float MMAs. `engine` is the strategy: `tile-fit-dots` writes it where it
    is absent. Once its operands are staged, a `group` dot is asynchronous: its result and its
    buffers are in use until a `tile.dot_wait` retires it.

    `scales` are none, or those of A and of B, each with a row for every M or N and a column for every
    group along K. An i8 scale is an exponent, and an i8 operand then holds pairs of 4-bit floats.
    The chip must have an instruction for such a dot.
  }];
  let arguments = (ins Tile_DotOperand:$a, Tile_DotOperand:$b, Tile_Tile:$c,
                       Variadic<Tile_DotOperand>:$scales, UnitAttr:$tf32,
                       UnitAttr:$full_precision, OptionalAttr<Tile_EngineAttr>:$engine);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$a, "::mlir::Value":$b,
                                 "::mlir::Value":$c, "bool":$tf32, "bool":$fullPrecision,
                                 "EngineAttr":$engine),
      [{ build($_builder, $_state, type, a, b, c, {}, tf32, fullPrecision, engine); }]>];
  let hasVerifier = 1;
}

def Tile_DotWaitOp : Tile_Op<"dot_wait", [AllTypesMatch<["source", "result"]>,
                                          MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until at most `pending` dots are running. The rest have done with `buffers`";
  let arguments = (ins Tile_Tile:$source, Arg<Variadic<Tile_BufferType>, "", [MemRead]>:$buffers,
                       I32Attr:$pending);
  let results = (outs Tile_Tile:$result);
}

//===--- Global memory ---===//

def Tile_BlockOp : Tile_Op<"block", [Pure, AttrSizedOperandSegments]> {
  let summary = "Describes a tile in global memory by a base, strides, offsets and bounds";
  let description = [{
    Axis j runs along dimension `dims[j]`. At position i it stands at the coordinate
    `offsets[j] + i`, reduced by `moduli[j]` with a signed remainder unless that is the constant
    zero. It adds its coordinate times `strides[j]` to term `terms[j]`, which begins at its entry
    in `starts`. A term wraps in its own integer type, as the pointer arithmetic that it stands for
    did. An element lies at `base` plus the sum of the terms, counted in elements.

    Bound j holds at position i of dimension `bound_dims[j]` if `firsts[j] + i` stands to
    `limits[j]` in the `arith.cmpi` relation `predicates[j]`. An element outside any bound is
    masked.
  }];
  let arguments = (ins Tile_Pointer:$base, Variadic<Tile_Index>:$offsets,
                       Variadic<Tile_Index>:$strides, Variadic<Tile_Index>:$moduli,
                       Variadic<Tile_Index>:$starts, Variadic<Tile_Index>:$firsts,
                       Variadic<Tile_Index>:$limits, DenseI32ArrayAttr:$dims,
                       DenseI32ArrayAttr:$terms, DenseI32ArrayAttr:$bound_dims,
                       DenseI32ArrayAttr:$predicates);
  let results = (outs Tile_BlockType:$result);
  let builders = [OpBuilder<(ins "::mlir::RankedTensorType":$tile,
                                 "const BlockDescription &":$description)>];
  let assemblyFormat = [{
    $base `offsets` `[` $offsets `]` `strides` `[` $strides `]` `moduli` `[` $moduli `]`
    `starts` `[` $starts `]` `bounds` `[` $firsts `]` `[` $limits `]` attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = "BlockDescription describe();";
}

def Tile_AccessInterface : OpInterface<"AccessInterface"> {
  let cppNamespace = "::heddle::tile";
  let description = "An op that touches a tile in global memory, where its mask is true.";
  let methods = [
    InterfaceMethod<"A block, or a tile of pointers", "::mlir::Value", "getAddress">,
    InterfaceMethod<"", "::mlir::Value", "getMask">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getMaskMutable">,
    InterfaceMethod<"The tile, in the layout that shares out the work",
                    "::mlir::RankedTensorType", "getTile">,
  ];
  let extraSharedClassDeclaration = [{
    Run getRunOrDefault() { return runOf($_op, $_op.getTile()); }
  }];
  let verify = "return verifyAccess($_op);";
}

class Tile_AccessOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [Tile_AccessInterface]> {
  dag hints = (ins OptionalAttr<Tile_RunAttr>:$run,
                   DefaultValuedAttr<Tile_CachingAttr, "Caching::Normal">:$caching,
                   DefaultValuedAttr<Tile_EvictionAttr, "Eviction::Normal">:$eviction);
}

def Tile_LoadOp : Tile_AccessOp<"load", [AttrSizedOperandSegments,
                                         DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads a tile. A masked element is `fill`, or else zero";
  let arguments = !con((ins Tile_Address:$address, Optional<Tile_Mask>:$mask,
                            Optional<Tile_Tile>:$fill, UnitAttr:$is_volatile), hints);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $address (`if` $mask^)? (`else` $fill^)? attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = "::mlir::RankedTensorType getTile() { return getType(); }";
}

def Tile_StoreOp : Tile_AccessOp<"store"> {
  let summary = "Writes a tile";
  let arguments = !con((ins Arg<Tile_Address, "", [MemWrite]>:$address, Tile_Tile:$value,
                            Optional<Tile_Mask>:$mask), hints);
  let assemblyFormat = [{
    $address `,` $value (`if` $mask^)? attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = "::mlir::RankedTensorType getTile() { return getValue().getType(); }";
}

def Tile_AtomicOp : Tile_AccessOp<"atomic", [AttrSizedOperandSegments,
                                             AllTypesMatch<["value", "result"]>]> {
  let summary = "Updates each element atomically, and yields what it held";
  let description = [{
    Only `cas` has `expected`. A `load` ignores `value`, and a `store` yields zeros. If the layout
    has copies, only the first does the work and has the result.
  }];
  let arguments = (ins Arg<Tile_Address, "", [MemRead, MemWrite]>:$address, Tile_Tile:$value,
                       Optional<Tile_Tile>:$expected, Optional<Tile_Mask>:$mask,
                       Tile_AtomicKindAttr:$kind, Tile_OrderingAttr:$ordering,
                       Tile_ScopeAttr:$scope, OptionalAttr<Tile_RunAttr>:$run);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $ordering $scope $address `,` $value (`expecting` $expected^)? (`if` $mask^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = "::mlir::RankedTensorType getTile() { return getType(); }";
  let hasVerifier = 1;
}

//===--- Shared memory ---===//

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "A buffer or a ring. `tile-allocate-shared` gives it an offset in bytes";
  let arguments = (ins OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Tile_BufferType, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "BufferType":$type),
                            [{ build($_builder, $_state, type, ::mlir::IntegerAttr()); }]>];
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "The same bytes under another shape and layout";
  let arguments = (ins Tile_BufferType:$source);
  let results = (outs Tile_BufferType:$result);
}

def Tile_SharedStoreOp : Tile_Op<"shared_store", [Tile_SameTile<"value", "buffer">]> {
  let summary = "Writes a tile to a buffer";
  let arguments = (ins Tile_Tile:$value, Arg<Tile_BufferType, "", [MemWrite]>:$buffer);
}

def Tile_SharedLoadOp : Tile_Op<"shared_load", [Tile_SameTile<"buffer", "result">]> {
  let summary = "Reads a buffer, into any layout";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead]>:$buffer);
  let results = (outs Tile_Tile:$result);
}

def Tile_SharedCountOp : Tile_Op<"shared_count"> {
  let summary = "Atomically adds one to the bin of each index that the buffer has";
  let arguments = (ins Arg<Tile_BufferType, "", [MemRead, MemWrite]>:$buffer,
                       Tile_TileOf<[AnySignlessInteger]>:$indices, Optional<Tile_Mask>:$mask);
}

def Tile_BarrierOp : Tile_SyncOp<"barrier"> {
  let summary = "A barrier for the thread block, after which each thread sees what all have written";
  let assemblyFormat = "attr-dict";
}

def Tile_AsyncFenceOp : Tile_Op<"async_fence", [MemoryEffects<[MemWrite]>]> {
  let summary = "A proxy fence: TMA and warpgroup MMAs see this thread's writes to shared memory";
  let description = "With `global`, also those to global memory.";
  let arguments = (ins UnitAttr:$global);
  let assemblyFormat = "attr-dict";
}

//===--- Rings and asynchronous copies ---===//

def Tile_ProduceOp : Tile_AccessOp<"produce"> {
  let summary = "Loads a tile into the next stage of a ring, and yields that stage";
  let description = [{
    It stands directly in a loop, whose iteration consumes the stage and frees it at its end. Its
    operands do not depend on the loop's other work, so a schedule may run it ahead by as many
    iterations as the ring has room for. Masked elements are zero.
  }];
  let arguments = !con((ins Arg<Tile_BufferType, "", [MemWrite]>:$ring,
                            Arg<Tile_Address, "", [MemRead]>:$address, Optional<Tile_Mask>:$mask,
                            TypeAttrOf<Tile_Tile>:$tile), hints);
  let results = (outs Tile_BufferType:$stage);
}

def Tile_StageOp : Tile_Op<"stage", [Pure]> {
  let summary = "One stage of a ring. The schedule that indexes a ring places its barriers";
  let arguments = (ins Tile_BufferType:$ring, I32:$index);
  let results = (outs Tile_BufferType:$result);
}

def Tile_AsyncCopyOp : Tile_AccessOp<"async_copy", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy a tile to a buffer, if `enabled`. Masked elements become zero";
  let arguments = !con((ins Arg<Tile_BufferType, "", [MemWrite]>:$buffer,
                            Arg<Tile_Address, "", [MemRead]>:$address, Optional<Tile_Mask>:$mask,
                            Optional<I1>:$enabled, TypeAttrOf<Tile_Tile>:$tile), hints);
  let assemblyFormat = [{
    $buffer `,` $address (`if` $mask^)? (`when` $enabled^)? attr-dict
    `:` functional-type(operands, results)
  }];
}

def Tile_AsyncCommitOp : Tile_Op<"async_commit", [MemoryEffects<[MemWrite]>]> {
  let summary = "Closes a group of copies";
  let assemblyFormat = "attr-dict";
}

def Tile_AsyncWaitOp : Tile_Op<"async_wait", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits until at most `pending` of this thread's groups have not landed in `buffers`";
  let arguments = (ins Arg<Variadic<Tile_BufferType>, "", [MemWrite]>:$buffers, I32Attr:$pending);
}

//===--- Warps that take turns ---===//

def Tile_StaggerOp : Tile_SyncOp<"stagger"> {
  let summary = "A barrier for half of the warps, which the others match with their next one";
  let description = [{
    With `upper`, the upper half falls one barrier behind. Without, the lower half lets it catch up.
  }];
  let arguments = (ins UnitAttr:$upper);
  let assemblyFormat = "attr-dict";
}

def Tile_PriorityOp : Tile_Op<"priority", [MemoryEffects<[MemWrite]>]> {
  let summary = "No instruction moves across this point. With a `level`, the warp's priority changes";
  let arguments = (ins OptionalAttr<I32Attr>:$level);
  let assemblyFormat = "attr-dict";
}
