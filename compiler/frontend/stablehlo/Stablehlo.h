// The dialects that read StableHLO and CHLO.
//
// They define no op classes. An op is a name, and its attributes are builtin ones: an enumeration
// is a string, and a set of dimension numbers a dictionary. Its rule checks it while converting it.
#pragma once

#include "compiler/Upstream.h"

namespace heddle::frontend {

class HloDialect : public Dialect {
public:
  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override;
  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override;

protected:
  HloDialect(StringRef name, MLIRContext *context, TypeID id) : Dialect(name, context, id) {
    allowUnknownOperations();
  }
};

struct StablehloDialect : HloDialect {
  static constexpr StringLiteral getDialectNamespace() { return "stablehlo"; }
  explicit StablehloDialect(MLIRContext *context)
      : HloDialect(getDialectNamespace(), context, TypeID::get<StablehloDialect>()) {}
  /// A token is an array of no booleans.
  Type parseType(DialectAsmParser &parser) const override;
};

struct ChloDialect : HloDialect {
  static constexpr StringLiteral getDialectNamespace() { return "chlo"; }
  explicit ChloDialect(MLIRContext *context)
      : HloDialect(getDialectNamespace(), context, TypeID::get<ChloDialect>()) {}
};

/// Says how arrays are spread over devices. That changes no value, so it is read and dropped.
struct ShardyDialect : HloDialect {
  static constexpr StringLiteral getDialectNamespace() { return "sdy"; }
  explicit ShardyDialect(MLIRContext *context)
      : HloDialect(getDialectNamespace(), context, TypeID::get<ShardyDialect>()) {}
  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override;
  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override;
};

/// Replaces each value of a tuple type by its leaves, in signatures too.
LogicalResult flattenTuples(ModuleOp module);

} // namespace heddle::frontend
