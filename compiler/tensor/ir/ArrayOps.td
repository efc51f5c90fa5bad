include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Array_Dialect : Dialect {
  let name = "array";
  let cppNamespace = "::heddle::array";
  let summary = "What a tensor program needs beyond `linalg.generic`";
}

class Array_Op<string mnemonic, list<Trait> traits = []> : Op<Array_Dialect, mnemonic, traits>;

def Array_ReadOp : Array_Op<"read", [Pure, AttrSizedOperandSegments]> {
  let summary = "One element of a tensor, in the body of a generic";
  let description = [{
    With `fill`, that is the result wherever an index lies outside its dimension, and memory is
    not touched. Without it, every index is in bounds.

    ```mlir
    %x = array.read %image[%row, %column] else %zero : f32 : tensor<8x8xf32> -> f32
    ```
  }];
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$indices, Optional<AnyType>:$fill);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::ValueRange":$indices,
                                 CArg<"::mlir::Value", "{}">:$fill), [{
    build($_builder, $_state, ::mlir::getElementTypeOrSelf(source), source, indices, fill);
  }]>];
  let assemblyFormat = [{
    $source `[` $indices `]` (`else` $fill^ `:` type($fill))? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Array_CombineOp : Array_Op<"combine", [Pure, SameVariadicOperandSize, IsolatedFromAbove]> {
  let summary = "The last step in the body of a reduction";
  let description = [{
    The combiner takes every total so far, then every element, and yields the new totals. It is
    associative, so a reduction may regroup; it may swap the two sides only if `commutative`.
    The first totals need not be neutral.
  }];
  let arguments = (ins Variadic<AnyType>:$totals, Variadic<AnyType>:$elements,
                       UnitAttr:$commutative);
  let results = (outs Variadic<AnyType>:$combined);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $totals `with` $elements attr-dict `:` functional-type(operands, results) $combiner
  }];
  let hasRegionVerifier = 1;
}

def Array_YieldOp : Array_Op<"yield", [Pure, Terminator, ParentOneOf<["CombineOp", "ScanOp", "SortOp"]>]> {
  let summary = "A combiner's results";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Array_UntilOp : Array_Op<"until", [Pure]> {
  let summary = "The index of a generic's only reduction loop, which ends at `count`";
  let description = "The count may vary with the parallel loops, and is at most the loop's extent.";
  let arguments = (ins Index:$step, Index:$count);
  let results = (outs Index:$result);
  let assemblyFormat = "$step `,` $count attr-dict";
}

class Array_RowOp<string mnemonic> : Array_Op<mnemonic, [Pure, IsolatedFromAbove]> {
  let arguments = (ins Variadic<AnyRankedTensor>:$sources, I64Attr:$dim);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let regions = (region MaxSizedRegion<1>:$region);
  let assemblyFormat = "$sources attr-dict `:` functional-type(operands, results) $region";
}

def Array_ScanOp : Array_RowOp<"scan"> {
  let summary = "Each element combined with all before it along a dimension";
  let description = "The region is a combiner, as that of `array.combine`.";
}

def Array_SortOp : Array_RowOp<"sort"> {
  let summary = "The least elements of each row in order, as many as the results have room for";
  let description = [{
    A row is short enough for one block, and its length is a power of two. The region takes an
    element of each source and then another of each, and yields whether the first is less. It must
    tell any two apart. Without a region, there is one source, of signed integers.
  }];
}

def Array_ReshapeOp : Array_Op<"reshape", [Pure]> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = "There is one size for each dynamic dimension of the result.";
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source `[` $sizes `]` attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Array_ScatterOp : Array_Op<"scatter", [Pure, AllTypesMatch<["destination", "result"]>,
                                           AllShapesMatch<["positions", "values"]>,
                                           AllElementTypesMatch<["destination", "values"]>]> {
  let summary = "A tensor with some of its elements replaced";
  let description = [{
    Each value goes to its row-major position in the destination, or nowhere if that is negative.
    No position occurs twice, so the order does not matter.
  }];
  let arguments = (ins AnyRankedTensor:$destination, RankedTensorOf<[I64]>:$positions,
                       AnyRankedTensor:$values);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $values `at` $positions `into` $destination attr-dict
    `:` type($values) `,` type($positions) `,` type($destination)
  }];
}

def Array_CallHostOp : Array_Op<"call_host", [MemoryEffects<[MemWrite]>]> {
  let summary = "Tensors that the program's caller makes of others, by a collective or a callback";
  let description = "The caller knows what the number means. Such calls keep their order.";
  let arguments = (ins I32Attr:$number, Variadic<AnyStaticShapeTensor>:$sources);
  let results = (outs Variadic<AnyStaticShapeTensor>:$tensors);
  let assemblyFormat = "$number ` ` `(` $sources `)` attr-dict `:` functional-type(operands, results)";
}

def Array_LaunchOp : Array_Op<"launch", [Pure, AttrSizedOperandSegments,
    RangedTypesMatchWith<"each result is like its destination", "destinations", "tensors",
                         "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Tensors as a tile kernel leaves them, which starts from the destinations";
  let description = [{
    The kernel takes the inputs, which are tensors and sizes, and then the destinations. It writes
    only those. A destination that need hold nothing is a `tensor.empty`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Index>:$grid, Variadic<AnyType>:$inputs,
                       Variadic<AnyRankedTensor>:$destinations);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let assemblyFormat = [{
    $kernel `[` $grid `]` (`(` $inputs^ `:` type($inputs) `)`)? `into` $destinations attr-dict
    `:` type($destinations)
  }];
}

def Array_AssertOp : Array_Op<"assert", [MemoryEffects<[MemWrite]>]> {
  let summary = "Stops the program on the host, with a shape error, unless the condition holds";
  let description = "In the message, `{0}`, `{1}` and so on stand for the values.";
  let arguments = (ins I1:$condition, StrAttr:$message, Variadic<Index>:$values);
  let assemblyFormat = "$condition `,` $message `[` $values `]` attr-dict";
  let hasCanonicalizeMethod = 1;
}
