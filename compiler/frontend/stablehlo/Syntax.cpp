// Parses StableHLO's custom form. Nearly every op is a list of operands, `key = value` pairs and
// bare words, and then types; a table gives the attribute that each key stands for.
#include "compiler/frontend/Passes.h"
#include "compiler/frontend/arrays/Scalar.h"
#include "compiler/frontend/stablehlo/Stablehlo.h"

#include "llvm/ADT/StringExtras.h"

namespace heddle::frontend {

namespace {

using Delimiter = AsmParser::Delimiter;

/// The generic form's name for a key of the custom form.
StringRef attributeFor(StringRef op, StringRef key) {
  struct Row {
    StringRef op, key, attribute;
  };
  static constexpr Row rows[] = {
      {"iota", "dim", "iota_dimension"},
      {"broadcast_in_dim", "dims", "broadcast_dimensions"},
      {"transpose", "dims", "permutation"},
      {"broadcast", "sizes", "broadcast_sizes"},
      {"fft", "type", "fft_type"},
      {"fft", "length", "fft_length"},
      {"rng_bit_generator", "algorithm", "rng_algorithm"},
      {"rng", "distribution", "rng_distribution"},
      {"", "dim", "dimension"},
      {"", "dims", "dimensions"},
      {"", "sizes", "slice_sizes"},
      {"", "low", "edge_padding_low"},
      {"", "high", "edge_padding_high"},
      {"", "interior", "interior_padding"},
      {"", "stride", "window_strides"},
      {"", "pad", "padding"},
      {"", "lhs_dilate", "lhs_dilation"},
      {"", "rhs_dilate", "rhs_dilation"},
      {"", "reverse", "window_reversal"},
  };
  for (const Row &row : rows)
    if (key == row.key && op.ends_with(row.op))
      return row.attribute;
  return key;
}

ParseResult parseFields(AsmParser &p, NamedAttrList &fields);

/// A word, a list, fields in angle brackets, or any attribute.
ParseResult parseValue(AsmParser &p, Attribute &value) {
  Builder &b = p.getBuilder();
  if (StringRef word; succeeded(p.parseOptionalKeyword(&word))) {
    value = word == "true" || word == "false" ? Attribute(b.getBoolAttr(word == "true"))
                                              : b.getStringAttr(word);
    return success();
  }
  // Left to `parseAttribute`, an integer would take the op's types for its own.
  int64_t number = 0;
  if (OptionalParseResult parsed = p.parseOptionalInteger(number); parsed.has_value()) {
    value = b.getI64IntegerAttr(number);
    return *parsed;
  }
  char next = *p.getCurrentLocation().getPointer();
  if (next == '[') {
    SmallVector<Attribute> list;
    ParseResult parsed = p.parseCommaSeparatedList(
        Delimiter::Square, [&] { return parseValue(p, list.emplace_back(b.getUnitAttr())); });
    value = b.getArrayAttr(list);
    return parsed;
  }
  if (next != '<')
    return p.parseAttribute(value);
  NamedAttrList fields;
  ParseResult parsed = p.parseLess() ? ParseResult(failure()) : parseFields(p, fields);
  value = fields.getDictionary(p.getContext());
  return parsed;
}

/// Up to the closing angle bracket. A lone word is a field without a value.
ParseResult parseFields(AsmParser &p, NamedAttrList &fields) {
  while (failed(p.parseOptionalGreater())) {
    StringRef key;
    Attribute value = p.getBuilder().getUnitAttr();
    if (p.parseKeyword(&key) || (succeeded(p.parseOptionalEqual()) && parseValue(p, value)))
      return failure();
    fields.set(key, value);
    (void)p.parseOptionalComma();
  }
  return success();
}

/// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`
ParseResult parseConvolutionLayout(AsmParser &p, NamedAttrList &fields) {
  Builder &b = p.getBuilder();
  auto part = [&](StringRef prefix, StringRef letters, StringRef first, StringRef second) {
    Attribute value;
    SMLoc start = p.getCurrentLocation();
    if (parseValue(p, value))
      return ParseResult(failure());
    auto list = dyn_cast<ArrayAttr>(value);
    if (!list || list.size() < 2)
      return ParseResult(p.emitError(start, "expected a list of dimensions"));
    auto place = [&](Attribute name) { return llvm::find(list, name) - list.begin(); };
    for (auto [letter, role] : llvm::zip(letters, std::array{first, second}))
      fields.set((prefix + role + "_dimension").str(),
                 b.getI64IntegerAttr(place(b.getStringAttr(Twine(letter)))));
    SmallVector<int64_t> spatial;
    for (size_t dim = 0; dim + 2 < list.size(); ++dim)
      spatial.push_back(place(b.getI64IntegerAttr(dim)));
    fields.set((prefix + "spatial_dimensions").str(), b.getDenseI64ArrayAttr(spatial));
    return ParseResult(success());
  };
  return failure(part("input_", "bf", "batch", "feature") || p.parseKeyword("x") ||
                 part("kernel_", "io", "input_feature", "output_feature") || p.parseArrow() ||
                 part("output_", "bf", "batch", "feature"));
}

class OpParser {
public:
  OpParser(OpAsmParser &p, OperationState &state)
      : p(p), state(state), b(p.getBuilder()), name(state.name.stripDialect()) {}

  ParseResult parse() {
    if (name == "constant")
      return constant();
    if (name == "reduce")
      return reduce();
    if (name == "while")
      return loop();
    if (name == "return")
      return failure(p.parseOperandList(operands) || p.parseOptionalAttrDict(state.attributes) ||
                     p.parseOptionalColonTypeList(types) || resolve());
    if (name == "optimization_barrier" && p.parseOptionalAttrDict(state.attributes))
      return failure();
    if (StringAttr symbol; succeeded(p.parseOptionalSymbolName(symbol)))
      state.addAttribute("call_target_name", symbol);
    if (std::string text; succeeded(p.parseOptionalString(&text)))
      state.addAttribute("name", b.getStringAttr(text));
    auto one = [&] { return item(); };
    if (next() == '(' ? failed(p.parseCommaSeparatedList(Delimiter::Paren, one))
                      : next() != ':' && next() != '{' && p.parseCommaSeparatedList(one))
      return failure();
    if (name == "get_tuple_element") {
      int64_t index = 0;
      if (p.parseLSquare() || p.parseInteger(index) || p.parseRSquare())
        return failure();
      state.attributes.set("index", b.getI64IntegerAttr(index));
    }
    if (name == "convolution" && p.parseCommaSeparatedList(one))
      return failure();
    if (name == "slice" && ranges())
      return failure();
    return failure(p.parseOptionalAttrDict(state.attributes) || signature());
  }

private:
  char next() { return *p.getCurrentLocation().getPointer(); }
  ParseResult resolve() {
    return p.resolveOperands(operands, types, p.getNameLoc(), state.operands);
  }

  ParseResult item() {
    if (next() == '%')
      return p.parseOperand(operands.emplace_back());
    StringRef key;
    Attribute value;
    if (p.parseKeyword(&key))
      return failure();
    if (failed(p.parseOptionalEqual())) {
      state.attributes.set(operands.empty() ? "comparison_direction" : "compare_type",
                           b.getStringAttr(key));
      return success();
    }
    if (key == "dim_numbers")
      return parseConvolutionLayout(p, state.attributes);
    if (key == "window")
      return p.parseCommaSeparatedList(Delimiter::Braces, [&] { return item(); });
    if (parseValue(p, value))
      return failure();
    if (name == "dot_general" && key.consume_back("_dims")) {
      state.attributes.set(("lhs_" + key + "_dimensions").str(), value);
      if (p.parseKeyword("x") || parseValue(p, value))
        return failure();
      state.attributes.set(("rhs_" + key + "_dimensions").str(), value);
    } else if (auto format = dyn_cast<StringAttr>(value); format && key == "format") {
      auto [exponent, mantissa] = format.getValue().substr(1).split('m');
      int e, m;
      if (!llvm::to_integer(exponent, e, 10) || !llvm::to_integer(mantissa, m, 10))
        return p.emitError(p.getNameLoc(), "expected a format such as e5m10");
      state.attributes.set("exponent_bits", b.getI32IntegerAttr(e));
      state.attributes.set("mantissa_bits", b.getI32IntegerAttr(m));
    } else {
      state.attributes.set(attributeFor(name, key), value);
    }
    return success();
  }

  /// A function type; `inputs -> results`; or a list whose last type is also that of the result and
  /// of any further operands.
  ParseResult signature() {
    if (p.parseColon())
      return failure();
    if (next() == '(') {
      FunctionType function;
      if (p.parseType(function))
        return failure();
      llvm::append_range(types, function.getInputs());
      state.addTypes(function.getResults());
      return resolve();
    }
    if (p.parseTypeList(types) || p.parseOptionalArrowTypeList(state.types))
      return failure();
    if (state.types.empty()) {
      state.addTypes(name == "optimization_barrier" ? ArrayRef(types) : types.back());
      auto shaped = dyn_cast<ShapedType>(types.back());
      if (auto tuple = dyn_cast<TupleType>(types.back()); tuple && name == "tuple")
        types.assign(tuple.begin(), tuple.end());
      else if (shaped && name == "complex")
        types.assign(2, shaped.clone(realType(shaped.getElementType())));
      else
        types.resize(operands.size(), Type(types.back()));
    }
    return resolve();
  }

  ParseResult ranges() {
    SmallVector<int64_t> starts, limits, strides;
    if (p.parseCommaSeparatedList(Delimiter::Square, [&] {
          strides.push_back(1);
          return failure(p.parseInteger(starts.emplace_back()) || p.parseColon() ||
                         p.parseInteger(limits.emplace_back()) ||
                         (succeeded(p.parseOptionalColon()) && p.parseInteger(strides.back())));
        }))
      return failure();
    state.attributes.set("start_indices", b.getDenseI64ArrayAttr(starts));
    state.attributes.set("limit_indices", b.getDenseI64ArrayAttr(limits));
    state.attributes.set("strides", b.getDenseI64ArrayAttr(strides));
    return success();
  }

  ParseResult constant() {
    // Where the result's type is not the value's, a constant is printed as in the generic form.
    if (succeeded(p.parseOptionalLParen())) {
      if (p.parseRParen() || (succeeded(p.parseOptionalLess()) &&
                              (p.parseOptionalAttrDict(state.attributes) || p.parseGreater())))
        return failure();
      return failure(p.parseOptionalAttrDict(state.attributes) || signature());
    }
    ElementsAttr value;
    if (p.parseOptionalAttrDict(state.attributes) || p.parseAttribute(value))
      return failure();
    state.attributes.set("value", value);
    state.addTypes(value.getType());
    return success();
  }

  ParseResult reduce() {
    SmallVector<OpAsmParser::UnresolvedOperand> firsts;
    Attribute dimensions;
    if (p.parseCommaSeparatedList([&] {
          return failure(p.parseLParen() || p.parseOperand(operands.emplace_back()) ||
                         p.parseKeyword("init") || p.parseColon() ||
                         p.parseOperand(firsts.emplace_back()) || p.parseRParen());
        }))
      return failure();
    operands.append(firsts);
    StringRef applied;
    if (succeeded(p.parseOptionalKeyword("applies")) && p.parseKeyword(&applied))
      return failure();
    if (p.parseKeyword("across") || p.parseKeyword("dimensions") || p.parseEqual() ||
        parseValue(p, dimensions) || p.parseOptionalAttrDict(state.attributes) || signature())
      return failure();
    state.attributes.set("dimensions", dimensions);
    Region &body = *state.addRegion();
    if (!applied.empty()) {
      if (!applied.starts_with("stablehlo."))
        return p.emitError(p.getNameLoc(), "expected an op of StableHLO to apply");
      Type type = types.back();
      Block &block = body.emplaceBlock();
      block.addArguments({type, type}, {state.location, state.location});
      OpBuilder inner(p.getContext());
      inner.setInsertionPointToEnd(&block);
      Operation *op =
          inner.create(state.location, b.getStringAttr(applied), block.getArguments(), type);
      inner.create(state.location, b.getStringAttr("stablehlo.return"), op->getResults());
      return success();
    }
    // The arguments are printed in pairs of a total and an element.
    SmallVector<OpAsmParser::Argument> totals, elements;
    if (p.parseKeyword("reducer"))
      return failure();
    while (succeeded(p.parseOptionalLParen()))
      if (p.parseArgument(totals.emplace_back(), true) || p.parseComma() ||
          p.parseArgument(elements.emplace_back(), true) || p.parseRParen())
        return failure();
    totals.append(elements);
    return p.parseRegion(body, totals);
  }

  ParseResult loop() {
    SmallVector<OpAsmParser::Argument> carried;
    if (p.parseAssignmentList(carried, operands) || p.parseOptionalColonTypeList(types) ||
        resolve())
      return failure();
    state.addTypes(types);
    for (auto [argument, type] : llvm::zip(carried, types))
      argument.type = type;
    return failure(p.parseOptionalAttrDictWithKeyword(state.attributes) || p.parseKeyword("cond") ||
                   p.parseRegion(*state.addRegion(), carried) || p.parseKeyword("do") ||
                   p.parseRegion(*state.addRegion(), carried));
  }

  OpAsmParser &p;
  OperationState &state;
  Builder &b;
  StringRef name;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
};

ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  return OpParser(parser, state).parse();
}

} // namespace

std::optional<Dialect::ParseOpHook> HloDialect::getParseOperationHook(StringRef) const {
  return ParseOpHook(parseOp);
}

Attribute HloDialect::parseAttribute(DialectAsmParser &p, Type) const {
  StringRef kind;
  Attribute value;
  if (p.parseKeyword(&kind))
    return {};
  if (kind != "conv")
    return parseValue(p, value) ? Attribute() : value;
  NamedAttrList fields;
  if (p.parseLess() ||
      (succeeded(p.parseOptionalKeyword("raw"))
           ? parseFields(p, fields)
           : ParseResult(failure(parseConvolutionLayout(p, fields) || p.parseGreater()))))
    return {};
  return fields.getDictionary(getContext());
}

Type StablehloDialect::parseType(DialectAsmParser &p) const {
  return p.parseKeyword("token") ? Type() : RankedTensorType::get({0}, p.getBuilder().getI1Type());
}

void packBooleanConstants(std::string &text) {
  constexpr StringLiteral opening = "dense<\"0x";
  for (size_t start = 0; (start = text.find(opening, start)) != std::string::npos;) {
    start += opening.size();
    size_t end = text.find('"', start);
    StringRef digits = StringRef(text).slice(start, end), type = StringRef(text).substr(end);
    type = type.substr(2).ltrim(" \t\r\n:");
    size_t count = type.consume_front("tensor<");
    for (size_t extent; !type.consumeInteger(10, extent) && type.consume_front("x");)
      count *= extent;
    if (!type.starts_with("i1>") || count < 2 || digits.size() != 2 * count)
      continue;
    std::vector<uint8_t> bits((count + 7) / 8);
    for (size_t i = 0; i < count; ++i)
      bits[i / 8] |= (digits.substr(2 * i, 2) != "00") << i % 8;
    // Spaces keep the columns of the rest of the line.
    std::string packed = llvm::toHex(bits) + '"';
    packed.resize(digits.size() + 1, ' ');
    text.replace(start, packed.size(), packed);
  }
}

} // namespace heddle::frontend
