#include "compiler/frontend/stablehlo/Stablehlo.h"

namespace heddle::frontend {

/// Passes over a mesh or a sharding, up to its closing angle bracket.
static ParseResult skipLayout(OpAsmParser &p) {
  if (p.parseLess())
    return failure();
  while (failed(p.parseOptionalGreater())) {
    StringRef word;
    std::string text;
    StringAttr symbol;
    int64_t number = 0;
    if (p.parseOptionalLSquare() && p.parseOptionalRSquare() && p.parseOptionalLBrace() &&
        p.parseOptionalRBrace() && p.parseOptionalLParen() && p.parseOptionalRParen() &&
        p.parseOptionalComma() && p.parseOptionalColon() && p.parseOptionalEqual() &&
        p.parseOptionalQuestion() && p.parseOptionalKeyword(&word) &&
        p.parseOptionalString(&text) && p.parseOptionalSymbolName(symbol) && p.parseInteger(number))
      return failure();
  }
  return success();
}

/// `@name = <...>`, or `%operand <...> : type`.
static ParseResult parseShardyOp(OpAsmParser &p, OperationState &state) {
  if (StringAttr name; succeeded(p.parseOptionalSymbolName(name)))
    return failure(p.parseEqual() || skipLayout(p) || p.parseOptionalAttrDict(state.attributes));
  OpAsmParser::UnresolvedOperand operand;
  return failure(p.parseOperand(operand) || skipLayout(p) ||
                 p.parseOptionalAttrDict(state.attributes) ||
                 p.parseColonType(state.types.emplace_back()) ||
                 p.resolveOperand(operand, state.types[0], state.operands));
}

std::optional<Dialect::ParseOpHook> ShardyDialect::getParseOperationHook(StringRef) const {
  return ParseOpHook(parseShardyOp);
}

Attribute ShardyDialect::parseAttribute(DialectAsmParser &, Type) const {
  return UnitAttr::get(getContext());
}

} // namespace heddle::frontend
