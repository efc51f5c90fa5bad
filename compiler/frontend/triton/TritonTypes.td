// The types and the attributes of Triton's dialects.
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

def Proton_Dialect : Dialect {
  let name = "proton";
  let cppNamespace = "::heddle::tt";
  let summary = "Triton's profiler";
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
def TT_Edge : TT_Enum<"Edge", 0, ["start", "end"]>;
def TT_Arithmetic : TT_Enum<"Arithmetic", 0, ["add", "sub", "mul", "fma", "min", "max"]>;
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

//===--- What the ops of Triton and of Gluon share ---===//

// These capitalised words in a format stand for phrases that many ops have.
defvar phrases = [
  ["SIGNATURE", "attr-dict `:` functional-type(operands, results)"],
  ["ARROW", "attr-dict `:` type($src) `->` type($result)"],
  ["HINTS", "oilist(`cacheModifier` `=` $cache | `evictionPolicy` `=` $evict) attr-dict"],
  ["WRITTEN",
   "$desc `[` $indices `]` `,` $src attr-dict `:` qualified(type($desc)) `,` type($src)"],
  ["MBARRIER", "attr-dict `:` type($mbarrier)"],
  ["STRIDED", "(`stride` `=` $stride^)? attr-dict `:` qualified(type($ptr)) `->`"],
  ["STORED", "$desc `[` $coordinates `]` $src attr-dict `:` type($desc) `,` type($src)"],
];

class Triton_Op<Dialect dialect, string mnemonic, dag inputs, dag outputs, string format,
                list<Trait> traits> : Op<dialect, mnemonic, traits> {
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat =
      !if(!empty(format), ?, !foldl(format, phrases, text, p, !subst(p[0], p[1], text)));
}

// `cachePolicy` has replaced the other two.
defvar hints = (ins OptionalAttr<TT_Cache>:$cache, OptionalAttr<TT_Evict>:$evict,
                    OptionalAttr<TT_CachePolicy>:$cachePolicy);
class TT_MaskOf<string source, string mask = "mask">
    : OptionalTypesMatchWith<"mask has the shape", source, mask, "maskTypeFor($_self)">;

