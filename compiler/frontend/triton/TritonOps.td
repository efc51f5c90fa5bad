include "compiler/frontend/triton/TritonTypes.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class TT_Op<string mnemonic, dag inputs, dag outputs, string format, list<Trait> traits = []>
    : Triton_Op<TT_Dialect, mnemonic, inputs, outputs, format, traits>;

//===--- Functions ---===//

def TT_FuncOp : TT_Op<"func",
    (ins SymbolNameAttr:$sym_name, TypeAttrOf<FunctionType>:$function_type,
         OptionalAttr<StrAttr>:$sym_visibility, OptionalAttr<DictArrayAttr>:$arg_attrs,
         OptionalAttr<DictArrayAttr>:$res_attrs),
    (outs), "", [FunctionOpInterface, IsolatedFromAbove]> {
  let regions = (region AnyRegion:$body);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<::mlir::Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ::llvm::ArrayRef<::mlir::Type> getResultTypes() { return getFunctionType().getResults(); }
    ::mlir::Region *getCallableRegion() { return &getBody(); }
  }];
}
def TT_CallOp : TT_Op<"call",
    (ins FlatSymbolRefAttr:$callee, Variadic<AnyType>:$args,
         OptionalAttr<DictArrayAttr>:$arg_attrs, OptionalAttr<DictArrayAttr>:$res_attrs),
    (outs Variadic<AnyType>), "$callee `(` $args `)` SIGNATURE">;

class TT_Terminator<string mnemonic> : TT_Op<mnemonic, (ins Variadic<AnyType>:$srcs), (outs),
    "($srcs^)? attr-dict (`:` type($srcs)^)?", [Terminator, ReturnLike]>;
def TT_ReturnOp : TT_Terminator<"return">;
def TT_ReduceReturnOp : TT_Terminator<"reduce.return">;
def TT_ScanReturnOp : TT_Terminator<"scan.return">;
def TT_MapReturnOp : TT_Terminator<"map_elementwise.return">;

//===--- Values ---===//

class TT_GridOp<string mnemonic> : TT_Op<mnemonic, (ins TT_GridAxis:$axis), (outs I32:$result),
    "$axis attr-dict `:` type($result)">;
def TT_GetProgramIdOp : TT_GridOp<"get_program_id">;
def TT_GetNumProgramsOp : TT_GridOp<"get_num_programs">;

def TT_MakeRangeOp : TT_Op<"make_range", (ins I32Attr:$start, I32Attr:$end),
    (outs 1DTensorOf<[I32]>:$result), "attr-dict `:` type($result)">;

class TT_UnaryOp<string mnemonic, Type from, Type to, dag more = (ins), string words = "">
    : TT_Op<mnemonic, !con((ins from:$src), more), (outs to:$result), "$src" # words # " ARROW">;
def TT_IntToPtrOp : TT_UnaryOp<"int_to_ptr", TT_Value, TT_Pointers>;
def TT_PtrToIntOp : TT_UnaryOp<"ptr_to_int", TT_Pointers, TT_Value>;
def TT_BitcastOp : TT_UnaryOp<"bitcast", TT_Value, TT_Value>;
def TT_FpToFpOp : TT_Op<"fp_to_fp", (ins FloatLike:$src, OptionalAttr<TT_Rounding>:$rounding),
    (outs FloatLike:$result),
    "$src attr-dict (`,` `rounding` `=` $rounding^)? `:` type($src) `->` type($result)">;
def TT_SplatOp : TT_UnaryOp<"splat", TT_Scalar, TT_Tensor>;
def TT_BroadcastOp : TT_UnaryOp<"broadcast", TT_Tensor, TT_Tensor>;
def TT_ExpandDimsOp : TT_UnaryOp<"expand_dims", TT_Tensor, TT_Tensor, (ins I32Attr:$axis)>;
def TT_TransOp : TT_UnaryOp<"trans", TT_Tensor, TT_Tensor, (ins DenseI32ArrayAttr:$order)>;
def TT_ReshapeOp : TT_UnaryOp<"reshape", TT_Tensor, TT_Tensor,
    (ins UnitAttr:$allow_reorder, UnitAttr:$efficient_layout),
    " (`allow_reorder` $allow_reorder^)? (`efficient_layout` $efficient_layout^)?">;
def TT_UnsplatOp : TT_Op<"unsplat", (ins TT_Tensor:$src), (outs TT_Scalar:$result),
    "$src attr-dict `:` type($src)",
    [TypesMatchWith<"result is an element", "src", "result", "getElementTypeOrSelf($_self)">]>;

class TT_PairOp<string mnemonic> : TT_Op<mnemonic, (ins TT_Tensor:$src, TT_Tensor:$rhs),
    (outs TT_Tensor:$result), "$src `,` $rhs ARROW", [SameTypeOperands]>;
def TT_CatOp : TT_PairOp<"cat">;
def TT_JoinOp : TT_PairOp<"join">;
def TT_SplitOp : TT_Op<"split", (ins TT_Tensor:$src), (outs TT_Tensor:$result, TT_Tensor:$odd),
    "$src ARROW", [AllTypesMatch<["result", "odd"]>]>;
def TT_GatherOp : TT_Op<"gather",
    (ins TT_Tensor:$src, TT_Tensor:$indices, I32Attr:$axis, UnitAttr:$efficient_layout),
    (outs TT_Tensor:$result), "$src `[` $indices `]` SIGNATURE">;

class TT_MathOp<string mnemonic, dag inputs, string words>
    : TT_Op<mnemonic, inputs, (outs TT_Value:$result), words # " attr-dict `:` type($result)",
            [SameOperandsAndResultType]>;
class TT_BinaryOp<string mnemonic>
    : TT_MathOp<mnemonic, (ins TT_Value:$x, TT_Value:$y), "$x `,` $y">;
def TT_PreciseSqrtOp : TT_MathOp<"precise_sqrt", (ins FloatLike:$x), "$x">;
def TT_PreciseDivOp : TT_BinaryOp<"precise_divf">;
def TT_ApproxDivOp : TT_BinaryOp<"approx_divf">;
def TT_MulHiOp : TT_BinaryOp<"mulhiui">;
def TT_ClampOp : TT_MathOp<"clampf",
    (ins FloatLike:$x, FloatLike:$min, FloatLike:$max, TT_Propagate:$propagateNan),
    "$x `,` $min `,` $max `,` `propagateNan` `=` $propagateNan">;
def TT_ExternOp : TT_Op<"extern_elementwise",
    (ins Variadic<TT_Value>:$srcs, StrAttr:$libname, StrAttr:$libpath, StrAttr:$symbol,
         BoolAttr:$pure),
    (outs TT_Value:$result), "operands SIGNATURE">;
def TT_InlineAsmOp : TT_Op<"elementwise_inline_asm",
    (ins StrAttr:$asm_string, StrAttr:$constraints, BoolAttr:$pure, I32Attr:$packed_element,
         Variadic<TT_Value>:$args),
    (outs Variadic<TT_Value>:$result),
    "$asm_string attr-dict ($args^ `:` type($args))? `->` type($result)">;

class TT_RegionOp<string mnemonic, dag more>
    : TT_Op<mnemonic, !con((ins Variadic<TT_Tensor>:$srcs), more),
            (outs Variadic<TT_Value>:$result), ""> {
  let regions = (region MinSizedRegion<1>:$combiner);
}
def TT_ReduceOp : TT_RegionOp<"reduce", (ins I32Attr:$axis)>;
def TT_ScanOp : TT_RegionOp<"scan", (ins I32Attr:$axis, BoolAttr:$reverse)>;
def TT_MapOp : TT_RegionOp<"map_elementwise", (ins I32Attr:$pack)>;

class TT_PointeeOf<string value>
    : OptionalTypesMatchWith<"elements are pointed to", "ptr", value, "pointeesOf($_self)">;

def TT_HistogramOp : TT_Op<"histogram", (ins TT_Tensor:$src, Optional<BoolLike>:$mask),
    (outs TT_Tensor:$result), "$src (`,` $mask^)? ARROW", [TT_MaskOf<"src">]>;

def TT_DotOp : TT_Op<"dot",
    (ins TT_Tensor:$a, TT_Tensor:$b, TT_Tensor:$c,
         DefaultValuedAttr<TT_Precision, "Precision::IEEE">:$inputPrecision,
         DefaultValuedAttr<I32Attr, "0">:$maxNumImpreciseAcc),
    (outs TT_Tensor:$d), [{
      $a `,` $b `,` $c (`,` `inputPrecision` `=` $inputPrecision^)? attr-dict
      `:` type($a) `*` type($b) `->` type($d)
    }], [AllTypesMatch<["c", "d"]>]>;
def TT_DotScaledOp : TT_Op<"dot_scaled",
    (ins TT_Tensor:$a, TT_Tensor:$b, TT_Tensor:$c, Optional<TT_Tensor>:$a_scale,
         Optional<TT_Tensor>:$b_scale, TT_ScaledType:$a_elem_type, TT_ScaledType:$b_elem_type,
         BoolAttr:$fastMath, OptionalAttr<BoolAttr>:$lhs_k_pack,
         OptionalAttr<BoolAttr>:$rhs_k_pack),
    (outs TT_Tensor:$d), [{
      $a (`scale` $a_scale^)? `,` $b (`scale` $b_scale^)? `,` $c `lhs` `=` $a_elem_type
      `rhs` `=` $b_elem_type attr-dict
      `:` type($a) (`,` type($a_scale)^)? `*` type($b) (`,` type($b_scale)^)? `->` type($d)
    }], [AllTypesMatch<["c", "d"]>, AttrSizedOperandSegments]>;

def TT_AssertOp : TT_Op<"assert", (ins BoolLike:$condition, StrAttr:$message), (outs),
    "$condition `,` $message attr-dict `:` type($condition)">;
def TT_PrintOp : TT_Op<"print",
    (ins StrAttr:$prefix, BoolAttr:$hex, Variadic<TT_Value>:$args, DenseI32ArrayAttr:$isSigned),
    (outs), "$prefix attr-dict (`:` $args^ `:` type($args))?">;

// Enters or leaves a named scope.
def Proton_RecordOp : Triton_Op<Proton_Dialect, "record", (ins TT_Edge:$edge, StrAttr:$name), (outs),
    "$edge $name attr-dict", []>;

//===--- Memory ---===//

def TTG_BarrierOp : Op<TTG_Dialect, "barrier"> {
  let arguments = (ins OptionalAttr<I32Attr>:$addrSpace);
  let hasCustomAssemblyFormat = 1;
}

def TT_AddPtrOp : TT_Op<"addptr", (ins TT_Pointers:$ptr, SignlessIntegerLike:$offset),
    (outs TT_Pointers:$result), "$ptr `,` $offset attr-dict `:` type($result) `,` type($offset)",
    [AllTypesMatch<["ptr", "result"]>]>;

def TT_LoadOp : TT_Op<"load",
    !con((ins TT_Pointers:$ptr, Optional<BoolLike>:$mask, Optional<TT_Value>:$other,
              DefaultValuedAttr<BoolAttr, "false">:$isVolatile), hints),
    (outs TT_Value:$result), "$ptr (`,` $mask^)? (`,` $other^)? HINTS `:` type($ptr)",
    [AttrSizedOperandSegments, TT_MaskOf<"ptr">, TT_PointeeOf<"other">,
     TypesMatchWith<"elements are pointed to", "ptr", "result", "pointeesOf($_self)">]>;
def TT_StoreOp : TT_Op<"store",
    !con((ins TT_Pointers:$ptr, TT_Value:$value, Optional<BoolLike>:$mask), hints), (outs),
    "$ptr `,` $value (`,` $mask^)? HINTS `:` type($ptr)",
    [TT_MaskOf<"ptr">, TT_PointeeOf<"value">]>;

defvar ordering = (ins TT_Semantics:$sem, TT_Scope:$scope, TT_Pointers:$ptr);
def TT_AtomicRmwOp : TT_Op<"atomic_rmw",
    !con(ordering, (ins TT_Value:$val, Optional<BoolLike>:$mask, TT_Update:$atomic_rmw_op)),
    (outs TT_Value:$result),
    "$atomic_rmw_op `,` $sem `,` $scope `,` $ptr `,` $val (`,` $mask^)? SIGNATURE">;
def TT_AtomicCasOp : TT_Op<"atomic_cas", !con(ordering, (ins TT_Value:$cmp, TT_Value:$val)),
    (outs TT_Value:$result), "$sem `,` $scope `,` $ptr `,` $cmp `,` $val SIGNATURE">;
def TT_AtomicLoadOp : TT_Op<"atomic_load", !con(ordering, (ins Optional<BoolLike>:$mask)),
    (outs TT_Value:$result), "$sem `,` $scope `,` $ptr (`,` $mask^)? SIGNATURE">;
def TT_AtomicStoreOp : TT_Op<"atomic_store",
    !con(ordering, (ins TT_Value:$val, Optional<BoolLike>:$mask)), (outs),
    "$sem `,` $scope `,` $ptr `,` $val (`,` $mask^)? attr-dict `:` type($ptr)",
    [TT_MaskOf<"ptr">, TT_PointeeOf<"val">]>;

def TT_AtomicPollOp : TT_Op<"atomic_poll",
    !con(ordering, (ins SignlessIntegerLike:$expected, Optional<I64>:$timeout)),
    (outs BoolLike:$result), [{
      $sem `,` $scope `,` $ptr `,` $expected (`timeout` $timeout^)? attr-dict
      `:` type($ptr) `,` type($expected) `->` type($result)
    }], [TT_PointeeOf<"expected">, TT_MaskOf<"ptr", "result">]>;

def TT_AwaitGridOp : TT_Op<"grid_dependency_wait", (ins), (outs), "attr-dict">;
def TT_ReleaseGridOp : TT_Op<"grid_dependency_launch_dependents", (ins), (outs), "attr-dict">;

def TT_MakeDescriptorOp : TT_Op<"make_tensor_descriptor",
    (ins TT_Pointer:$base, Variadic<I32>:$shape, Variadic<I64>:$strides,
         DefaultValuedAttr<TT_Padding, "Padding::ZERO">:$padding),
    (outs TT_Descriptor:$result),
    "$base `,` `[` $shape `]` `,` `[` $strides `]` attr-dict `:` type($base) `,` type($result)",
    [SameVariadicOperandSize]>;
def TT_DescriptorLoadOp : TT_Op<"descriptor_load",
    !con((ins TT_Descriptor:$desc, Variadic<I32>:$indices), hints), (outs TT_Tensor:$result),
    "$desc `[` $indices `]` HINTS `:` qualified(type($desc)) `->` type($result)">;

defvar written = (ins TT_Descriptor:$desc, TT_Tensor:$src, Variadic<I32>:$indices);
def TT_DescriptorStoreOp : TT_Op<"descriptor_store", written, (outs), "WRITTEN">;
def TT_DescriptorReduceOp : TT_Op<"descriptor_reduce", !con(written, (ins TT_Reduction:$kind)),
    (outs), "$kind `,` WRITTEN">;

defvar rows = (ins TT_Descriptor:$desc, 1DTensorOf<[I16, I32]>:$x_offsets, I32:$y_offset);
def TT_DescriptorGatherOp : TT_Op<"descriptor_gather", rows, (outs TT_Tensor:$result),
    "$desc `[` $x_offsets `,` $y_offset `]` SIGNATURE">;
def TT_DescriptorScatterOp : TT_Op<"descriptor_scatter", !con(rows, (ins TT_Tensor:$src)), (outs),
    "$desc `[` $x_offsets `,` $y_offset `]` `,` $src attr-dict `:` type(operands)">;
