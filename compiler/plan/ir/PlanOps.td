include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::heddle::plan";
  let summary = "What the host does for one call: shapes, buffers, launches and errors";
  let description = [{
    Every kernel is reached through a `plan.func`, which becomes the steps of a bundle. Beside the
    ops of this dialect it may hold integer `arith` of up to 64 bits, float constants, `scf.if`,
    `scf.for` and `scf.while`, and on addresses `llvm.mlir.zero`, `llvm.ptrtoint`, `llvm.inttoptr`
    and `llvm.getelementptr` with one index.

    ```mlir
    plan.func "double"(%x: memref<?xf32>) -> (memref<?xf32>) {
      %n = plan.extent %x[%c0] : memref<?xf32>
      %from = plan.address %x : memref<?xf32>
      %to = plan.result 0 (%n)
      %blocks = arith.ceildivsi %n, %c1024 : i64
      plan.launch @double(%from, %to, %n) grid(%blocks, %c1, %c1) : !llvm.ptr<1>, !llvm.ptr<1>, i64
    }
    ```
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
                           "::mlir::scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_TensorMapType : TypeDef<Plan_Dialect, "TensorMap"> {
  let mnemonic = "tensor_map";
  let summary = "TMA's description of an array";
}

def Plan_Address : LLVM_PointerInAddressSpace<1>;

def Plan_Status : I32EnumAttr<"Failure", "who is at fault", [
    I32EnumAttrCase<"Refused", 1, "refused">, I32EnumAttrCase<"Fault", 3, "fault">]> {
  let cppNamespace = "::heddle::plan";
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_FuncOp : Plan_Op<"func", [HasParent<"::mlir::ModuleOp">, IsolatedFromAbove, NoTerminator,
                                   SingleBlock]> {
  let summary = "A function that users call";
  let description = [{
    A parameter is a scalar, an address, or a `memref`: a dense row-major array whose extents come
    with it. An address may name its elements' type in `plan.pointee`. The runtime checks ranks,
    and the function must check extents. The name is no symbol, so a kernel may share it.

    With `takes_grid` the function stands for one kernel, and its caller chooses a grid. Without,
    it is a tensor program, whose arrays are aligned to 16 bytes.
  }];
  let arguments = (ins StrAttr:$name, TypeArrayAttr:$outputs, UnitAttr:$takes_grid,
                       OptionalAttr<DictArrayAttr>:$arg_attrs);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::TypeRange":$inputs,
                                 "::mlir::TypeRange":$outputs)>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

//===--- What the caller and the device say ---===//

def Plan_GridOp : Plan_Op<"grid", [Pure]> {
  let summary = "An extent of the caller's grid";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I64);
  let assemblyFormat = "$axis attr-dict";
}

def Plan_MultiprocessorsOp : Plan_Op<"multiprocessors", [Pure]> {
  let summary = "How many the device has";
  let results = (outs I64);
  let assemblyFormat = "attr-dict";
}

def Plan_AddressOp : Plan_Op<"address", [Pure]> {
  let summary = "Where a parameter's first element is";
  let arguments = (ins AnyRankedOrUnrankedMemRef:$array);
  let results = (outs Plan_Address);
  let assemblyFormat = "$array attr-dict `:` type($array)";
}

def Plan_ApartOp : Plan_Op<"apart", [Pure]> {
  let summary = "Whether two addresses are known to lie in allocations that share no byte";
  let description = "Only the caller knows that, and only of the function's parameters.";
  let arguments = (ins Plan_Address:$first, Plan_Address:$second);
  let results = (outs I1);
  let assemblyFormat = "$first `,` $second attr-dict";
}

def Plan_RankOp : Plan_Op<"rank", [Pure]> {
  let summary = "A parameter's number of dimensions";
  let arguments = (ins AnyRankedOrUnrankedMemRef:$array);
  let results = (outs I64);
  let assemblyFormat = "$array attr-dict `:` type($array)";
}

def Plan_ExtentOp : Plan_Op<"extent", [Pure]> {
  let summary = "A parameter's extent as the caller gave it, or 1 for a dimension that it lacks";
  let arguments = (ins AnyRankedOrUnrankedMemRef:$array, I64:$dimension);
  let results = (outs I64);
  let assemblyFormat = "$array `[` $dimension `]` attr-dict `:` type($array)";
}

def Plan_RequireOp : Plan_Op<"require"> {
  let summary = "Ends the call with an error at this op's location, unless the condition holds";
  let description = [{
    `{0}` in the message stands for the first value: an integer, or a parameter's shape as `3x4`.

    ```mlir
    plan.require %same, fault "cannot add {0} and {1}" (%x, %y : memref<?xf32>, memref<?xf32>)
    ```
  }];
  let arguments = (ins I1:$condition, Plan_Status:$status, StrAttr:$message,
      Variadic<AnyTypeOf<[AnySignlessIntegerOrIndex, AnyRankedOrUnrankedMemRef]>>:$values);
  let assemblyFormat = [{
    $condition `,` $status $message (` ` `(` $values^ `:` type($values) `)`)? attr-dict
  }];
}

def Plan_NoteOp : Plan_Op<"note"> {
  let summary = "Tells the caller why the call takes a slower way, unless the condition holds";
  let arguments = (ins I1:$condition, StrAttr:$message);
  let assemblyFormat = "$condition `,` $message attr-dict";
}

//===--- Memory. Everything is in the order of the call's stream. ---===//

def Plan_AllocateOp : Plan_Op<"allocate"> {
  let summary = "Uninitialised bytes, aligned to 16, that last until their release or the return";
  let arguments = (ins I64:$bytes);
  let results = (outs Res<Plan_Address, "", [MemAlloc]>:$address);
  let assemblyFormat = "$bytes attr-dict";
}

def Plan_ReleaseOp : Plan_Op<"release"> {
  let summary = "Frees what `plan.allocate` gave";
  let arguments = (ins Plan_Address:$address);
  let assemblyFormat = "$address attr-dict";
}

def Plan_ConstantOp : Plan_Op<"constant", [Pure]> {
  let summary = "Read-only data, which is copied to the device once. An i1 takes a byte";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Plan_Address);
  let assemblyFormat = "$value attr-dict";
}

def Plan_ResultOp : Plan_Op<"result"> {
  let summary = "Gives one of the function's results its extents, and yields its memory";
  let description = [{
    It runs once for each result. With `over`, the memory is that parameter's, which the caller has
    donated. Otherwise it is uninitialised, and overlaps nothing.
  }];
  let arguments = (ins I32Attr:$index, Variadic<I64>:$extents, OptionalAttr<I32Attr>:$over);
  let results = (outs Plan_Address);
  let assemblyFormat = "$index ` ` `(` $extents `)` (`over` $over^)? attr-dict";
}

def Plan_AddExtentOp : Plan_Op<"add_extent"> {
  let summary = "Gives an unranked result its next dimension, ahead of its `plan.result`";
  let arguments = (ins I32Attr:$index, I64:$extent);
  let assemblyFormat = "$index `,` $extent attr-dict";
}

def Plan_CopyOp : Plan_Op<"copy"> {
  let summary = "Copies bytes within the device";
  let arguments = (ins Plan_Address:$to, Plan_Address:$from, I64:$bytes);
  let assemblyFormat = "$to `,` $from `,` $bytes attr-dict";
}

def Plan_ClearOp : Plan_Op<"clear"> {
  let summary = "Sets bytes to zero";
  let arguments = (ins Plan_Address:$address, I64:$bytes);
  let assemblyFormat = "$address `,` $bytes attr-dict";
}

def Plan_ReadOp : Plan_Op<"read"> {
  let summary = "Waits for the device, and fetches one scalar";
  let description = [{
    A caller can ask for the results' shapes and the workspace's size only if no `plan.result` or
    `plan.allocate` can run after a read. A call that reads cannot be captured in a graph.
  }];
  let arguments = (ins Plan_Address:$address);
  let results = (outs AnyTypeOf<[AnySignlessIntegerOrIndex, AnyFloat]>:$value);
  let assemblyFormat = "$address attr-dict `:` type($value)";
}

def Plan_CallHostOp : Plan_Op<"call_host"> {
  let summary = "Has the caller read and write these arrays, in the way that it knows by the number";
  let arguments = (ins I32Attr:$number, Variadic<Plan_Address>:$addresses);
  let assemblyFormat = "$number ` ` `(` $addresses `)` attr-dict";
}

//===--- Launches ---===//

def Plan_TensorMapOp : Plan_Op<"tensor_map", [NoMemoryEffect, AttrSizedOperandSegments]> {
  let summary = "Describes an array to TMA";
  let description = [{
    Dimension 0 is the contiguous one. Strides are in bytes, and start with dimension 1. A view that
    the device cannot encode fails the call, so a guard comes first. A kernel takes the map as 128
    bytes by value.

    ```mlir
    %map = plan.tensor_map %a extents(%k, %m) strides(%rowBytes) box [64, 128] element 2 swizzle 128
    ```
  }];
  let arguments = (ins Plan_Address:$address, Variadic<I64>:$extents, Variadic<I64>:$strides,
                       DenseI64ArrayAttr:$box, I32Attr:$element_bytes, I32Attr:$swizzle_bytes);
  let results = (outs Plan_TensorMapType);
  let assemblyFormat = [{
    $address `extents` `(` $extents `)` `strides` `(` $strides `)` `box` $box
    `element` $element_bytes `swizzle` $swizzle_bytes attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_LaunchOp : Plan_Op<"launch"> {
  let summary = "Queues a kernel, unless the grid is empty";
  let description = [{
    The block size and the shared memory are the compiled kernel's. Each argument has the size of
    the kernel's parameter.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, I64:$grid_x, I64:$grid_y, I64:$grid_z,
                       Variadic<AnyType>:$arguments);
  let assemblyFormat = [{
    $kernel `(` $arguments `)` `grid` `(` $grid_x `,` $grid_y `,` $grid_z `)` attr-dict
    (`:` type($arguments)^)?
  }];
  let extraClassDeclaration = [{
    std::array<::mlir::Value, 3> getGrid() { return {getGridX(), getGridY(), getGridZ()}; }
  }];
}
