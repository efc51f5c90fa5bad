// The tile dialect, and what its four files of ops share.
#ifndef HEDDLE_TILE_TYPES_TD
#define HEDDLE_TILE_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinTypeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::heddle::tile";
  let summary = "What one thread block does to whole tiles";
  let description = [{
    A tile is a builtin tensor whose extents are powers of two. Its encoding, once assigned, is a
    `#tile.layout`. Arithmetic is upstream's `arith` and `math`, and control flow is `scf`. A
    scalar has the same value in every thread.

    No op belongs to a vendor. There are no calls, no unstructured branches and no hidden scratch
    memory: the front ends remove the first two, and every buffer is a `tile.alloc`, so the
    analyses of memory and barriers need no special cases.
  }];
  let dependentDialects = ["mlir::arith::ArithDialect", "mlir::LLVM::LLVMDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
// An op that synchronises or starts work. Its effects keep every access from moving across it.
class Tile_SyncOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [MemoryEffects<[MemRead, MemWrite]>]>;

class Tile_SameTile<string x, string y>
    : PredOpTrait<x # " and " # y # " have the same shape and elements",
                  CPred<"haveSameElements(tileOf($" # x # "), tileOf($" # y # "))">>;

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "The bases of a layout, as row-major element indices";
  let parameters = (ins AttrParameter<"::heddle::Layout", "", "const ::heddle::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Tile_RunAttr : AttrDef<Tile_Dialect, "Run"> {
  let mnemonic = "run";
  let summary = "Along `dim`, `length` elements are adjacent and `vector` may move at once";
  let description = [{
    If only an upper bound of a block keeps the vector short, `ragged` is what the address allows.
    An asynchronous copy moves that many, and stops each at the bound.
  }];
  let parameters = (ins "unsigned":$dim, "int64_t":$length, "int64_t":$vector,
                        DefaultValuedParameter<"int64_t", "0">:$ragged);
  let assemblyFormat = "`<` struct(params) `>`";
}

class Tile_Enum<string name, string summary, list<string> names>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(names),
                           I32EnumAttrCase<!toupper(!substr(names[i], 0, 1)) # !substr(names[i], 1),
                                           i, names[i]>)> {
  let cppNamespace = "::heddle::tile";
  let genSpecializedAttr = 0;
}
class Tile_EnumAttr<EnumInfo info, string name> : EnumAttr<Tile_Dialect, info, name> {
  let assemblyFormat = "`<` $value `>`";
}

def Tile_Caching : Tile_Enum<"Caching", "which caches keep a line",
                             ["normal", "all", "outer", "streaming", "bypass"]>;
def Tile_Eviction : Tile_Enum<"Eviction", "how soon a line leaves", ["normal", "first", "last"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind", "an atomic operation",
    ["and", "or", "xor", "add", "max", "min", "umax", "umin", "exchange", "cas", "load", "store"]>;
def Tile_Ordering : Tile_Enum<"Ordering", "a memory order",
                              ["relaxed", "acquire", "release", "both"]>;
def Tile_Scope : Tile_Enum<"Scope", "who takes part", ["block", "device", "system"]>;
def Tile_Engine : Tile_Enum<"Engine", "what runs a dot: FMAs, MMAs or warpgroup MMAs",
                            ["scalar", "warp", "group"]>;
def Tile_Party : Tile_Enum<"Party", "who acts on a channel", ["loader", "consumers", "issuer"]>;

def Tile_CachingAttr : Tile_EnumAttr<Tile_Caching, "caching">;
def Tile_EvictionAttr : Tile_EnumAttr<Tile_Eviction, "eviction">;
def Tile_AtomicKindAttr : Tile_EnumAttr<Tile_AtomicKind, "atomic">;
def Tile_OrderingAttr : Tile_EnumAttr<Tile_Ordering, "ordering">;
def Tile_ScopeAttr : Tile_EnumAttr<Tile_Scope, "scope">;
def Tile_EngineAttr : Tile_EnumAttr<Tile_Engine, "engine">;
def Tile_PartyAttr : Tile_EnumAttr<Tile_Party, "party">;

// Optimisations that never change results, so that `--disable` can time each alone. Each has its
// name in C++ and its name for users.
defvar features = [
  ["Tma", "copy-engine"],
  ["TmaStores", "bulk-stores"],
  ["SpecializedWarps", "specialized-warps"],
  ["PersistentBlocks", "persistent-blocks"],
  ["Clusters", "clusters"],
  ["Overlap", "overlap"],
  ["PingPong", "ping-pong"],
  ["MatrixStores", "matrix-stores"],
  ["PackedMath", "packed-math"],
  ["WarpReductions", "warp-reductions"],
  ["VectorAtomics", "vector-atomics"],
  ["CacheHints", "cache-hints"],
  ["Peeling", "peeling"],
  ["Unrolling", "unrolling"],
  ["Ranges", "ranges"],
  ["Sinking", "sinking"],
  ["BufferAccesses", "near-accesses"],
  ["DirectLoads", "direct-loads"],
  ["RegisterTransposes", "register-transposes"],
  ["GatheringProducers", "gathering-producers"],
  ["ExtraStages", "extra-stages"],
  ["ApartArrays", "apart-arrays"],
  ["Prefetching", "prefetching"],
  ["Rematerialization", "rematerialization"],
  ["RepeatedLoads", "repeated-loads"],
  ["SwappedOperands", "swapped-operands"],
  ["TensorMemory", "tensor-memory"],
  ["ScaledInstructions", "scaled-instructions"],
  ["HeldOperands", "held-operands"],
  ["WorkStealing", "work-stealing"],
  ["ExtraWarps", "extra-warps"],
  ["Forwarding", "forwarding"]];
def Tile_Feature : I32Enum<"Feature", "an optimisation",
    !foreach(i, !range(features), I32EnumCase<features[i][0], i, features[i][1]>)> {
  let cppNamespace = "::heddle::tile";
}

def Tile_BlockType : TypeDef<Tile_Dialect, "Block"> {
  let mnemonic = "block";
  let summary = "the addresses and bounds of a tile in global memory";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Tile_BufferType : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a tile in shared or tensor memory, or a ring of several";
  let description = "It is in tensor memory if its layout has lanes. Its bytes are those of one lane.";
  let parameters = (ins "::mlir::RankedTensorType":$tile,
                        DefaultValuedParameter<"int", "1">:$stages);
  let assemblyFormat = "`<` $tile (`,` `stages` `=` $stages^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static BufferType get(::mlir::RankedTensorType tile, const Layout &layout, int stages = 1);
    BufferType withStages(int stages) const { return get(getContext(), getTile(), stages); }
    int64_t getStageBytes() const;
    int64_t getBytes() const { return getStageBytes() * getStages(); }
    bool isInTensorMemory() const;
  }];
}

def Tile_Pointer : Type<CPred<"::llvm::isa<::mlir::LLVM::LLVMPointerType>($_self)">, "pointer">;
def Tile_Element : AnyTypeOf<[AnySignlessInteger, AnyFloat, Tile_Pointer]>;
class Tile_TileOf<list<Type> types>
    : Type<And<[RankedTensorOf<types>.predicate,
                CPred<"::heddle::tile::isTile($_self)">]>,
           "tile of " # AnyTypeOf<types>.summary # ", with extents that are powers of two",
           "::mlir::RankedTensorType">;
def Tile_Tile : Tile_TileOf<[Tile_Element]>;
def Tile_Mask : Tile_TileOf<[I1]>;
def Tile_Value : AnyTypeOf<[Tile_Element, Tile_Tile]>;
def Tile_Pointers : AnyTypeOf<[Tile_Pointer, Tile_TileOf<[Tile_Pointer]>]>;
def Tile_Address : AnyTypeOf<[Tile_BlockType, Tile_TileOf<[Tile_Pointer]>]>;
def Tile_Index : AnyTypeOf<[I32, I64]>;

#endif
