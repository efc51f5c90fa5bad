// The ops of Triton's GPU dialects that Gluon makes, as 3.9 prints them. The generic form of 3.6
// is read too. An op that is not here parses in that form, and `import-gluon` refuses it by name.
include "compiler/frontend/triton/TritonTypes.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

class Gluon_Dialect<string prefix, string vendor> : Dialect {
  let name = prefix;
  let cppNamespace = "::heddle::tt";
  let summary = "Reads the ops that Triton has for " # vendor;
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &, ::mlir::Type) const override;
  }];
}
def TTNG_Dialect : Gluon_Dialect<"ttng", "NVIDIA">;
def AMDG_Dialect : Gluon_Dialect<"amdg", "AMD">;

def TTG_Encoding : AttrDef<TTG_Dialect, "Encoding"> {
  let attrName = "ttg.encoding";
  let summary = "Any attribute of these dialects, as its name and its fields";
  let parameters = (ins "::mlir::StringAttr":$kind, "::mlir::DictionaryAttr":$fields);
}

def TTG_MemDesc : TypeDef<TTG_Dialect, "MemDesc"> {
  let mnemonic = "memdesc";
  let summary = "shared or tensor memory. A slice has a smaller shape than its allocation";
  let parameters = (ins "::mlir::RankedTensorType":$tile, "::mlir::Attribute":$space,
                        ArrayRefParameter<"int64_t">:$allocation);
  let hasCustomAssemblyFormat = 1;
}

// The import changes types before it converts ops, so accessors must not cast to these.
def Memory : Type<CPred<"::llvm::isa<::heddle::tt::MemDescType>($_self)">, "shared memory">;
def Described : Type<CPred<"::llvm::isa<::heddle::tt::DescriptorType>($_self)">, "tensor descriptor">;
def Token : Type<CPred<"$_self.isInteger(1)">, "token">, BuildableType<"$_builder.getI1Type()">;
def MemoryOrTensor : AnyTypeOf<[Memory, TT_Tensor]>;
def Indices : RankedTensorOf<[AnySignlessInteger]>;
def Mask : RankedTensorOf<[I1]>;

class TTG_Op<string mnemonic, dag inputs, dag outputs, string format, list<Trait> traits = []>
    : Triton_Op<TTG_Dialect, mnemonic, inputs, outputs, format, traits>;
class TTNG_Op<string mnemonic, dag inputs, string format, list<Trait> traits = [],
              dag outputs = (outs)>
    : Triton_Op<TTNG_Dialect, mnemonic, inputs, outputs, format, traits>;
class AMDG_Op<string mnemonic, dag inputs, dag outputs, string format, list<Trait> traits = []>
    : Triton_Op<AMDG_Dialect, mnemonic, inputs, outputs, format, traits>;

class Like<string from, string to, string how> : OptionalTypesMatchWith<"types agree", from, to, how>;

//===--- Registers ---===//

def TTG_RelayoutOp : TTG_Op<"convert_layout", (ins TT_Tensor:$src), (outs TT_Tensor:$result),
    "$src ARROW", [AllShapesMatch<["src", "result"]>, AllElementTypesMatch<["src", "result"]>]>;
def TTG_Fp4Op : TTG_Op<"fp4_to_fp", (ins RankedTensorOf<[I8]>:$src, I32Attr:$axis),
    (outs RankedTensorOf<[AnyFloat]>:$result), "$src ARROW">;
def TTG_ThreadAsmOp : TTG_Op<"inline_asm",
    (ins StrAttr:$asm_string, StrAttr:$constraints, BoolAttr:$pure, Variadic<AnyType>:$args),
    (outs Variadic<TT_Value>), "$asm_string attr-dict $args `:` functional-type(operands, results)">;
def TTNG_PackedOp : TTNG_Op<"packed_arith", (ins TT_Arithmetic:$op_kind, Variadic<TT_Tensor>:$sources),
    "$op_kind $sources SIGNATURE", [], (outs TT_Tensor:$result)>;
def AMDG_SliceOp : AMDG_Op<"extract_slice", (ins TT_Tensor:$src, DenseI64ArrayAttr:$static_offsets),
    (outs TT_Tensor:$result), "$src $static_offsets attr-dict `:` type($src) `to` type($result)",
    [AllRanksMatch<["src", "result"]>, AllElementTypesMatch<["src", "result"]>]>;

//===--- Shared memory ---===//

def TTG_AllocOp : TTG_Op<"local_alloc",
    (ins Optional<TT_Tensor>:$src, OptionalAttr<I32Attr>:$alignment), (outs Memory:$result),
    "($src^)? SIGNATURE">;
def TTG_DeallocOp : TTG_Op<"local_dealloc", (ins Memory:$src), (outs),
    "$src attr-dict `:` type($src)">;
class TTG_ViewOp<string mnemonic, dag more = (ins), string words = "">
    : TTG_Op<mnemonic, !con((ins Memory:$src), more), (outs Memory:$result), "$src" # words # " ARROW">;
def TTG_IndexOp : TTG_ViewOp<"memdesc_index", (ins I32:$index), " `[` $index `]`">;
def TTG_SubsliceOp : TTG_ViewOp<"memdesc_subslice", (ins DenseI32ArrayAttr:$offsets), " $offsets">;
def TTG_PermuteOp : TTG_ViewOp<"memdesc_trans", (ins DenseI32ArrayAttr:$order)>;
def TTG_RegroupOp : TTG_ViewOp<"memdesc_reshape">;
def TTG_ReinterpretOp : TTG_ViewOp<"memdesc_reinterpret">;

def TTG_LocalLoadOp : TTG_Op<"local_load", (ins Memory:$src, Optional<Token>:$token),
    (outs TT_Tensor:$result), "$src (`token` $token^)? ARROW">;
def TTG_LocalStoreOp : TTG_Op<"local_store", (ins TT_Tensor:$src, Memory:$dst), (outs),
    "$src `,` $dst attr-dict `:` type($src) `->` type($dst)">;
def TTG_LocalGatherOp : TTG_Op<"local_gather", (ins Memory:$src, Indices:$indices, I32Attr:$axis),
    (outs TT_Tensor:$result),
    "$src `[` $indices `]` attr-dict `:` type($src) `,` type($indices) `->` type($result)">;
def TTG_LocalScatterOp : TTG_Op<"local_scatter",
    (ins Memory:$dst, TT_Tensor:$values, Indices:$indices, I32Attr:$axis), (outs),
    "$dst `[` $indices `]` `,` $values attr-dict `:` type($dst) `,` type($indices) `,` type($values)">;
def TTG_LocalUpdateOp : TTG_Op<"local_atomic_scatter_rmw",
    (ins TT_Update:$atomic_rmw_op, Memory:$dst, TT_Tensor:$values, Indices:$indices,
         Optional<Mask>:$mask, I32Attr:$axis),
    (outs TT_Tensor:$result),
    "$atomic_rmw_op `,` $dst `[` $indices `]` `,` $values (`,` $mask^)? SIGNATURE">;

//===--- Global memory, and copies by threads ---===//

def TTG_CopyOp : TTG_Op<"async_copy_global_to_local",
    !con((ins RankedTensorOf<[TT_Pointer]>:$src, Memory:$dst, Optional<Mask>:$mask,
              Optional<TT_Tensor>:$other, DefaultValuedAttr<BoolAttr, "false">:$isVolatile), hints),
    (outs Token:$token), [{
      $src `,` $dst (`mask` $mask^)? (`other` $other^)? attr-dict
      `:` type($src) `->` custom<Memory>(type($dst))
    }], [AttrSizedOperandSegments, TT_MaskOf<"src">, Like<"src", "other", "pointeesOf($_self)">]>;
def TTG_CommitOp : TTG_Op<"async_commit_group", (ins Variadic<Token>:$tokens), (outs Token:$token),
    "(`tokens` $tokens^)? attr-dict">;
def TTG_WaitOp : TTG_Op<"async_wait", (ins Variadic<Token>:$tokens, I32Attr:$num),
    (outs Token:$token), "($tokens^)? attr-dict">;

// A base and a tile of offsets, in place of a tile of pointers.
defvar buffer = (ins TT_Pointer:$ptr, Indices:$offsets);
class BufferTraits<string tile> : TraitList<[
    AttrSizedOperandSegments, TT_MaskOf<tile>,
    TypesMatchWith<"types agree", tile, "offsets",
                   "withElement($_self, ::mlir::IntegerType::get($_self.getContext(), 32))">]>;
def AMDG_BufferLoadOp : AMDG_Op<"buffer_load",
    !con(buffer, (ins Optional<I32>:$stride, Optional<Mask>:$mask, Optional<TT_Tensor>:$other), hints),
    (outs TT_Tensor:$result),
    "$ptr `[` $offsets `]` (`,` $mask^)? (`,` $other^)? STRIDED type($result)",
    [BufferTraits<"result">, Like<"result", "other", "$_self">]>;
def AMDG_BufferStoreOp : AMDG_Op<"buffer_store",
    !con((ins TT_Tensor:$value), buffer, (ins Optional<I32>:$stride, Optional<Mask>:$mask), hints),
    (outs), "$value `,` $ptr `[` $offsets `]` (`,` $mask^)? STRIDED type($value)",
    [BufferTraits<"value">]>;
def AMDG_BufferAtomicOp : AMDG_Op<"buffer_atomic_rmw",
    !con(buffer, (ins TT_Tensor:$value, Optional<I32>:$stride, Optional<Mask>:$mask,
                    TT_Update:$atomic_rmw_op, TT_Semantics:$sem, TT_Scope:$scope)),
    (outs TT_Tensor:$result),
    "$atomic_rmw_op `,` $sem `,` $scope `,` $value `,` $ptr `[` $offsets `]` (`,` $mask^)?"
    " STRIDED type($result)",
    [BufferTraits<"result">, TypesMatchWith<"types agree", "result", "value", "$_self">]>;
def AMDG_BufferCopyOp : AMDG_Op<"buffer_load_to_local",
    !con((ins Memory:$dst), buffer,
         (ins Optional<Mask>:$mask, Optional<TT_Tensor>:$other, Optional<I32>:$stride), hints),
    (outs Token:$token), [{
      $ptr `[` $offsets `]` (`mask` `=` $mask^)? (`other` `=` $other^)? (`stride` `=` $stride^)?
      `into` $dst attr-dict `:` qualified(type($ptr)) `[` type($offsets) `]` type($other)
      `->` custom<Memory>(type($dst))
    }], [AttrSizedOperandSegments, TT_MaskOf<"offsets">]>;

//===--- Mbarriers ---===//

def TTNG_InitOp : TTNG_Op<"init_barrier", (ins Memory:$mbarrier, I32Attr:$count),
    "$mbarrier `,` $count MBARRIER">;
def TTNG_InvalidateOp : TTNG_Op<"inval_barrier", (ins Memory:$mbarrier), "$mbarrier MBARRIER">;
def TTNG_ExpectOp : TTNG_Op<"barrier_expect",
    (ins Memory:$mbarrier, I1:$pred, I32Attr:$size, OptionalAttr<I32Attr>:$fromCTA),
    "$mbarrier `,` $size attr-dict `,` $pred `:` type($mbarrier)">;
def TTNG_ArriveOp : TTNG_Op<"arrive_barrier",
    (ins Memory:$mbarrier, Optional<I1>:$pred, I32Attr:$count, OptionalAttr<I32Attr>:$fromCTA,
         DefaultValuedAttr<I32Attr, "0">:$multicastCTA),
    "$mbarrier `,` $count (`,` $pred^)? MBARRIER">;
def TTNG_CopyArriveOp : TTNG_Op<"async_copy_mbarrier_arrive",
    (ins Memory:$mbarrier, UnitAttr:$noIncrement), "$mbarrier MBARRIER">;
def TTNG_AwaitOp : TTNG_Op<"wait_barrier",
    (ins Memory:$mbarrier, I32:$phase, Optional<I1>:$pred, Variadic<Memory>:$deps),
    "$mbarrier `,` $phase (`,` $pred^)? (`deps` $deps^)? MBARRIER (`,` type($deps)^)?",
    [AttrSizedOperandSegments]>;
def TTNG_FenceOp : TTNG_Op<"fence_async_shared", (ins OptionalAttr<BoolAttr>:$bCluster), "attr-dict">;
def TTNG_ClusterBarrierOp : TTNG_Op<"cluster_barrier", (ins OptionalAttr<BoolAttr>:$relaxed), "attr-dict">;

//===--- TMA ---===//

// The mode that has `offsets` as well has another type of descriptor.
def TTNG_TmaLoadOp : TTNG_Op<"async_tma_copy_global_to_local",
    !con((ins Described:$desc, Variadic<I32>:$coordinates, Memory:$mbarrier, Memory:$dst, I1:$pred,
              UnitAttr:$multicast), hints), [{
      $desc `[` $coordinates `]` $dst `,` $mbarrier `,` $pred attr-dict
      `:` type($desc) `,` type($mbarrier) `->` type($dst)
    }]>;
defvar stored = (ins Described:$desc, Variadic<I32>:$coordinates, Memory:$src);
def TTNG_TmaStoreOp : TTNG_Op<"async_tma_copy_local_to_global", !con(stored, hints), "STORED">;
def TTNG_TmaReduceOp : TTNG_Op<"async_tma_reduce", !con(stored, (ins TT_Reduction:$kind)),
    "$kind `,` STORED">;
defvar picked = (ins Described:$desc, 1DTensorOf<[I32]>:$rows, I32:$column);
def TTNG_TmaGatherOp : TTNG_Op<"async_tma_gather",
    !con(picked, (ins Memory:$mbarrier, Memory:$dst, I1:$pred, UnitAttr:$multicast), hints),
    "$desc `[` $rows `,` $column `]` $dst `,` $mbarrier `,` $pred attr-dict `:` type(operands)">;
def TTNG_TmaScatterOp : TTNG_Op<"async_tma_scatter", !con(picked, (ins Memory:$src), hints),
    "$desc `[` $rows `,` $column `]` $src attr-dict `:` type(operands)">;
def TTNG_TmaWaitOp : TTNG_Op<"async_tma_store_wait", (ins I32Attr:$pendings, UnitAttr:$read_only),
    "attr-dict">;

//===--- Warpgroup MMA ---===//

def TTNG_WarpgroupDotOp : TTNG_Op<"warp_group_dot",
    (ins MemoryOrTensor:$a, Memory:$b, TT_Tensor:$c, Optional<I1>:$useC,
         DefaultValuedAttr<TT_Precision, "Precision::IEEE">:$inputPrecision,
         DefaultValuedAttr<I32Attr, "0">:$maxNumImpreciseAcc,
         DefaultValuedAttr<BoolAttr, "false">:$isAsync),
    "$a `,` $b `,` $c (`,` $useC^)? attr-dict `:` type($a) `*` type($b) `->` type($d)",
    [AllTypesMatch<["c", "d"]>], (outs TT_Tensor:$d)>;
def TTNG_WarpgroupWaitOp : TTNG_Op<"warp_group_dot_wait",
    (ins Variadic<MemoryOrTensor>:$inputs, I32Attr:$pendings), "$inputs attr-dict `:` type($inputs)",
    [RangedTypesMatchWith<"types agree", "inputs", "outputs", "$_self">],
    (outs Variadic<MemoryOrTensor>:$outputs)>;

//===--- Tensor memory ---===//

def TTNG_TensorAllocOp : TTNG_Op<"tmem_alloc", (ins Optional<TT_Tensor>:$src), "($src^)? SIGNATURE",
    [], (outs Memory:$result)>;
// 3.6 calls the offset `N`.
def TTNG_TensorSliceOp : TTNG_Op<"tmem_subslice",
    (ins Memory:$src, OptionalAttr<I32Attr>:$offset, OptionalAttr<I32Attr>:$N,
         DefaultValuedAttr<I32Attr, "1">:$dim), "$src ARROW", [], (outs Memory:$result)>;
def TTNG_TensorLoadOp : TTNG_Op<"tmem_load",
    (ins Memory:$src, OptionalAttr<TTG_Encoding>:$redOp, DefaultValuedAttr<BoolAttr, "false">:$abs,
         DefaultValuedAttr<BoolAttr, "false">:$NaN),
    "$src ARROW (`,` type($reduced)^)?", [], (outs TT_Tensor:$result, Optional<TT_Tensor>:$reduced)>;
def TTNG_TensorStoreOp : TTNG_Op<"tmem_store", (ins Memory:$dst, TT_Tensor:$src, I1:$pred),
    "$src `,` $dst `,` $pred attr-dict `:` type($src) `->` type($dst)">;
def TTNG_TensorCopyOp : TTNG_Op<"tmem_copy", (ins Memory:$src, Memory:$dst),
    "$src `,` $dst attr-dict `:` type(operands)">;

class TTNG_MmaOp<string mnemonic, dag scales, string operandWords, string typeWords, string formats>
    : TTNG_Op<mnemonic,
        !con((ins Memory:$a, Memory:$b, Memory:$d, Optional<Token>:$after), scales,
             (ins I1:$useD, I1:$pred, Variadic<Memory>:$mbarriers, Variadic<I1>:$mbarrierPreds,
                  UnitAttr:$two_ctas, UnitAttr:$multicast, UnitAttr:$is_unsigned)),
        "$a `,` $b `,` $d `[` ($after^)? `]` `,` " # operandWords # " $useD `,` $pred " # formats #
        " custom<Mbarriers>($mbarriers, $mbarrierPreds) attr-dict `:` type($a) `,` type($b) `,` type($d) " #
        typeWords # " (`,` type($mbarriers)^)?",
        [AttrSizedOperandSegments], (outs Token:$token)>;
def TTNG_TensorDotOp : TTNG_MmaOp<"tc_gen5_mma", (ins), "", "", "">;
def TTNG_ScaledTensorDotOp : TTNG_MmaOp<"tc_gen5_mma_scaled",
    (ins Memory:$a_scale, Memory:$b_scale, TT_ScaledType:$a_type, TT_ScaledType:$b_type),
    "$a_scale `,` $b_scale `,`", "`,` type($a_scale) `,` type($b_scale)",
    "`lhs` `=` $a_type `rhs` `=` $b_type">;
// A predicate, and the operands whose sharers are told. 3.6 does not say which are which.
def TTNG_TensorCommitOp : TTNG_Op<"tc_gen5_commit",
    (ins Memory:$mbarrier, Variadic<AnyTypeOf<[I1, Memory]>>:$rest,
         OptionalAttr<DenseI32ArrayAttr>:$operandSegmentSizes), ""> {
  let hasCustomAssemblyFormat = 1;
}

//===--- Cluster launch control ---===//

def Answer : Type<CPred<"$_self.isInteger(128)">, "answer">;
def TTNG_CancelOp : TTNG_Op<"clc_try_cancel", (ins Memory:$answer, Memory:$mbarrier),
    "$answer `,` $mbarrier attr-dict `:` type(operands)">;
def TTNG_AnswerOp : TTNG_Op<"clc_load_result", (ins Memory:$src), "$src ARROW", [], (outs Answer:$result)>;
def TTNG_SucceededOp : TTNG_Op<"clc_is_canceled", (ins Answer:$src), "$src ARROW", [], (outs I1:$result)>;
def TTNG_CancelledIdOp : TTNG_Op<"clc_get_program_id", (ins Answer:$src, TT_GridAxis:$dim),
    "$src `,` $dim ARROW", [], (outs I32:$result)>;

//===--- Partitions ---===//

// 3.6 has the captures on the outer op, and 3.9 on the inner.
def TTG_SpecializeOp : TTG_Op<"warp_specialize",
    (ins Variadic<AnyType>:$captures, DenseI32ArrayAttr:$partitionNumWarps,
         OptionalAttr<DenseI32ArrayAttr>:$requestedRegisters),
    (outs Variadic<AnyType>), ""> {
  let regions = (region MinSizedRegion<1>:$defaultPartition, SizedRegion<1>:$others);
  let hasCustomAssemblyFormat = 1;
}
def TTG_PartitionsOp : TTG_Op<"warp_specialize.partitions", (ins Variadic<AnyType>:$captures),
    (outs), "", [IsolatedFromAbove, Terminator, HasParent<"SpecializeOp">]> {
  let regions = (region VariadicRegion<MinSizedRegion<1>>:$partitions);
}
def TTG_WarpYieldOp : TTG_Op<"warp_yield", (ins Variadic<AnyType>:$values), (outs),
    "($values^)? attr-dict (`:` type($values)^)?", [Terminator, ReturnLike]>;
def TTG_WarpReturnOp : TTG_Op<"warp_return", (ins), (outs), "attr-dict", [Terminator, ReturnLike]>;
