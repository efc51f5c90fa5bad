include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fused_Dialect : Dialect {
  let name = "fused";
  let cppNamespace = "::heddle::fused";
  let summary = "Tensors as scalar functions of their indices";
  let description = [{
    A `fused.map` says how to compute one element of a tensor, and a reduction is an ordinary scalar
    expression inside it. So to fuse is to inline: a load of another map's result becomes that
    map's body. Each map that is left becomes one kernel. This is a softmax without its maximum:

    ```mlir
    %y = fused.map [%c8, %c100] : tensor<8x100xf32> {
    ^bb0(%i: index, %j: index):
      %sum = fused.reduce %c100 from [%zero] {commutative} : (f32) -> f32 {
      ^bb0(%k: index):
        %0 = fused.load %x[%i, %k] : tensor<8x100xf32>
        %1 = math.exp %0 : f32
        fused.yield %1 : f32
      } combine { ... }
      %2 = fused.load %x[%i, %j] : tensor<8x100xf32>
      %3 = math.exp %2 : f32
      %4 = arith.divf %3, %sum : f32
      fused.yield %4 : f32
    }
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

class Fused_Op<string mnemonic, list<Trait> traits = []>
    : Op<Fused_Dialect, mnemonic, traits # [Pure]>;

def Fused_Scalar : AnyTypeOf<[AnySignlessIntegerOrIndex, AnyFloat]>;

def Fused_MapOp : Fused_Op<"map", [AttrSizedOperandSegments, SingleBlock]> {
  let summary = "Tensors whose elements the body computes from their indices";
  let description = [{
    With `into`, the result is that tensor with some elements replaced. The body then yields a
    value and its row-major position, which is negative for none.

    `layouts` lists, for each result, the map's dimensions that it has, in its own order. It must
    not vary with the others. With `joins`, the map shares the launch of the map before it.
  }];
  let arguments = (ins Variadic<Index>:$extents, Optional<AnyRankedTensor>:$into,
                       OptionalAttr<DictionaryAttr>:$strategy, OptionalAttr<ArrayAttr>:$layouts,
                       UnitAttr:$joins);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `[` $extents `]` (`into` $into^ `:` type($into))? attr-dict `:` type($tensors) $region
  }];
  let extraClassDeclaration = "::llvm::SmallVector<int64_t> dimsOf(unsigned result);";
  let hasRegionVerifier = 1;
}

def Fused_LoadOp : Fused_Op<"load", [AttrSizedOperandSegments,
    TypesMatchWith<"result is an element", "source", "result",
                   "::mlir::getElementTypeOrSelf($_self)">,
    OptionalTypesMatchWith<"fill is an element", "source", "fill",
                           "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "One element of a tensor";
  let description = [{
    `sizes` are the source's dynamic ones. Where the guard is false, memory is not touched and the
    result is `fill`, or else zero. With `padded`, each row of the source ends in zeros, which no
    index reaches and which a wide access may read.
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$indices, Variadic<Index>:$sizes,
                       Optional<I1>:$guard, Optional<Fused_Scalar>:$fill, UnitAttr:$padded);
  let results = (outs Fused_Scalar:$result);
  let assemblyFormat = [{
    $source `[` $indices `]` (`of` `[` $sizes^ `]`)? (`if` $guard^)? (`else` $fill^)? attr-dict
    `:` type($source)
  }];
  let hasVerifier = 1;
}

def Fused_ReduceOp : Fused_Op<"reduce"> {
  let summary = "Combines what the body yields for each index below `extent`";
  let description = [{
    The combiner is that of `tile.reduce`. The first totals need not be neutral. They may be absent
    if the extent is at least one.
  }];
  let arguments = (ins Index:$extent, Variadic<Fused_Scalar>:$firsts, UnitAttr:$commutative);
  let results = (outs Variadic<Fused_Scalar>:$totals);
  let regions = (region SizedRegion<1>:$elements, SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $extent `from` `[` $firsts `]` attr-dict `:` functional-type($firsts, $totals) $elements
    `combine` $combiner
  }];
  let hasRegionVerifier = 1;
}

class Fused_RowOp<string mnemonic> : Fused_Op<mnemonic> {
  let arguments = (ins Index:$extent, Index:$place);
  let results = (outs Variadic<Fused_Scalar>:$values);
  let regions = (region SizedRegion<1>:$elements, MaxSizedRegion<1>:$combiner);
  let assemblyFormat = "$place `of` $extent attr-dict `:` type($values) $elements `by` $combiner";
}

def Fused_ScanOp : Fused_RowOp<"scan"> {
  let summary = "Combines what the body yields for each index up to `place`";
  let description = "The place is one of the map's indices, forwards or backwards.";
}

def Fused_SortOp : Fused_RowOp<"sort"> {
  let summary = "What stands at `place`, once all that the body yields is in order";
  let description = "The place is one of the map's indices. The order is that of `array.sort`.";
}

def Fused_AttendOp : Fused_Op<"attend", [AttrSizedOperandSegments]> {
  let summary = "The mean of values, weighted by the softmax of their scores";
  let description = [{
    For each key below `extent`, the body yields a score, a value, and perhaps a factor for the
    weight, such as dropout has. A key that is below one of `firsts`, or not below one of `limits`,
    has the score `rest` instead, or else minus infinity. The weights are rounded to the value's
    type. The `statistics` are none, or the greatest score and the sum of `exp(score - greatest)`.

    With a `part`, the op takes only some of the keys. The `parts` together take each once.
  }];
  let arguments = (ins Index:$extent, Variadic<Index>:$firsts, Variadic<Index>:$limits,
                       Optional<Index>:$part, OptionalAttr<F64Attr>:$rest,
                       DefaultValuedAttr<I64Attr, "1">:$parts);
  let results = (outs AnyFloat:$mean, Variadic<AnyFloat>:$statistics);
  let regions = (region SizedRegion<1>:$elements);
  let assemblyFormat = [{
    $extent (`from` `[` $firsts^ `]`)? (`below` `[` $limits^ `]`)? (`part` $part^)? attr-dict
    `:` type($mean) (`,` type($statistics)^)? $elements
  }];
  let hasRegionVerifier = 1;
}

def Fused_BoundOp : Fused_Op<"bound"> {
  let summary = "Whether the index of the reduction around it, modulo `period`, is within a bound";
  let description = [{
    That is at least `bound`, or with `upper` below it. Where it is not, the reduction's elements
    are neutral and may be skipped, `unless` that is true for any element of the tile.
  }];
  let arguments = (ins Index:$step, Index:$period, Index:$bound, Optional<I1>:$unless,
                       UnitAttr:$upper);
  let results = (outs I1:$holds);
  let assemblyFormat = "$step `mod` $period `,` $bound (`unless` $unless^)? attr-dict";
}

def Fused_YieldOp : Fused_Op<"yield", [Terminator,
    ParentOneOf<["MapOp", "ReduceOp", "ScanOp", "SortOp", "AttendOp"]>]> {
  let summary = "A body's or a combiner's results";
  let arguments = (ins Variadic<Fused_Scalar>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}
