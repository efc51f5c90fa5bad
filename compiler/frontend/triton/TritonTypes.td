#ifndef HEDDLE_TRITON_TYPES_TD
#define HEDDLE_TRITON_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def TT_Dialect : Dialect {
  let name = "tt";
  let cppNamespace = "::heddle::tt";
  let summary = "Reads the text that Triton prints, from 3.6 to 3.9";
  let description = [{
    The ops have no behaviour: `import-triton` converts them at once. Where releases differ, an op
    takes either spelling. Names and numbers are Triton's, since the generic form shows them.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def TTG_Dialect : Dialect {
  let name = "ttg";
  let cppNamespace = "::heddle::tt";
  let summary = "Triton's GPU dialect. All of it but the barrier is in frontend/gluon";
  let extraClassDeclaration = [{
    void addGluon();
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser &, ::mlir::Type) const override;
    void printAttribute(::mlir::Attribute, ::mlir::DialectAsmPrinter &) const override;
    ::mlir::Type parseType(::mlir::DialectAsmParser &) const override;
    void printType(::mlir::Type, ::mlir::DialectAsmPrinter &) const override;
  }];
}

// The cases are numbered from `first`.
class TT_Enum<string name, int first, list<string> names>
    : I32EnumAttr<name, name,
                  !foreach(i, !range(names),
                           I32EnumAttrCase<!toupper(names[i]), !add(first, i), names[i]>)> {
  let cppNamespace = "::heddle::tt";
}

def TT_Cache : TT_Enum<"Cache", 1, ["none", "ca", "cg", "wb", "cs", "wt", "cv"]>;
def TT_Evict : TT_Enum<"Evict", 1, ["evict_normal", "evict_first", "evict_last"]>;
def TT_Semantics : TT_Enum<"Semantics", 1, ["relaxed", "acquire", "release", "acq_rel"]>;
def TT_Scope : TT_Enum<"Scope", 1, ["gpu", "cta", "sys"]>;
def TT_Padding : TT_Enum<"Padding", 1, ["zero", "not_a_number"]>;
def TT_Update : TT_Enum<"Update", 1,
    ["and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch"]>;
def TT_Reduction : TT_Enum<"Reduction", 1, ["add", "min", "max", "inc", "dec", "and", "or", "xor"]>;
def TT_GridAxis : TT_Enum<"GridAxis", 0, ["x", "y", "z"]>;
def TT_Rounding : TT_Enum<"Rounding", 0, ["rtz", "rtne"]>;
def TT_Precision : TT_Enum<"Precision", 0, ["tf32", "tf32x3", "ieee", "bf16x3", "bf16x6"]>;
def TT_ScaledType : TT_Enum<"ScaledType", 0,
    ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1", "bf16", "fp16"]>;
def TT_Propagate : I32EnumAttr<"Propagate", "Propagate",
    [I32EnumAttrCase<"NONE", 0, "none">, I32EnumAttrCase<"ALL", 0xFFFF, "all">]> {
  let cppNamespace = "::heddle::tt";
}

def TT_CachePolicy : AttrDef<TT_Dialect, "CachePolicy"> {
  let mnemonic = "cache_policy";
  let parameters = (ins EnumParameter<TT_Cache>:$cache_modifier,
                        EnumParameter<TT_Evict>:$eviction_policy);
  let assemblyFormat = "`<` struct(params) `>`";
}

def TT_Pointer : TypeDef<TT_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let parameters = (ins "::mlir::Type":$pointee, DefaultValuedParameter<"int", "1">:$space);
  let assemblyFormat = "`<` $pointee (`,` $space^)? `>`";
  let genVerifyDecl = 1;
}

def TT_Descriptor : TypeDef<TT_Dialect, "Descriptor"> {
  let mnemonic = "tensordesc";
  let parameters = (ins "::mlir::RankedTensorType":$block);
  let hasCustomAssemblyFormat = 1;
}

def TT_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat, TT_Pointer]>;
def TT_Tensor : RankedTensorOf<[TT_Scalar]>;
def TT_Value : AnyTypeOf<[TT_Scalar, TT_Tensor]>;
def TT_Pointers : AnyTypeOf<[TT_Pointer, RankedTensorOf<[TT_Pointer]>]>;

#endif
