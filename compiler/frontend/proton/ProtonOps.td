include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Proton_Dialect : Dialect {
  let name = "proton";
  let cppNamespace = "::heddle::proton";
  let summary = "The scope calls of Triton's profiler, as Triton prints them";
}

def Proton_Edge : I32EnumAttr<"Edge", "an edge of a scope", [I32EnumAttrCase<"Start", 0, "start">,
                                                             I32EnumAttrCase<"End", 1, "end">]> {
  let cppNamespace = "::heddle::proton";
}

def Proton_RecordOp : Op<Proton_Dialect, "record"> {
  let summary = "Enters or leaves a named scope";
  let arguments = (ins Proton_Edge:$edge, StrAttr:$name);
  let assemblyFormat = "$edge $name attr-dict";
}
