// Directives, declarations and the statements of functions.
#include "simulator/Grid.h"
#include "simulator/ptx/Operands.h"

#include <algorithm>

namespace heddle::sim::ptx {
namespace {

constexpr uint64_t maxElements = uint64_t{1} << 34;
constexpr size_t maxDimensions = 16;
constexpr uint64_t maxClusterBlocks = 16;

bool isOneOf(const Token &token, std::string_view words) {
  return token.kind == Token::Dotted && isAmong(token.text, words);
}

/// The words that start a declaration. A register is in no space.
const NameMap<std::optional<Space>> spaces = {
    {"reg", std::nullopt},   {"global", Space::Global},  {"shared", Space::Shared},
    {"local", Space::Local}, {"const", Space::Constant}, {"param", Space::Parameter}};

bool startsDeclaration(const Token &token) {
  return token.kind == Token::Dotted && spaces.contains(token.text);
}

/// LLVM writes the bytes of a path that are not printable ASCII in octal.
std::string unescape(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned code = static_cast<uint8_t>(text[i]);
    if (text[i] == '\\' && i + 1 < text.size()) {
      std::string_view digits = text.substr(++i, 3);
      code = static_cast<uint8_t>(text[i]);
      if (auto octal = std::from_chars(digits.begin(), digits.end(), code, 8);
          octal.ec == std::errc())
        i += octal.ptr - digits.begin() - 1;
    }
    result += static_cast<char>(code);
  }
  return result;
}

class Parser {
public:
  explicit Parser(const runtime::CodeImage &image) : lexer(image.name, image.text) {}

  ModuleSyntax parseModule() {
    if (!lexer.takeDotted("version"))
      lexer.refuseNext("'.version', with which PTX starts");
    lexer.expect(Token::Number, "a version");
    if (!lexer.takeDotted("target"))
      lexer.refuseNext("'.target'");
    module.targetPosition = lexer.peek().position;
    do {
      std::string_view word = lexer.expect(Token::Name, "a target").text;
      module.headerEnd = word.end();
      if (module.target.empty() || word.starts_with("sm_"))
        module.target = word;
    } while (lexer.takeSymbol(","));
    while (lexer.peek().kind != Token::End)
      parseTopLevel();
    return std::move(module);
  }

private:
  void parseTopLevel() {
    Position position = lexer.peek().position;
    if (lexer.takeDotted("address_size")) {
      module.headerEnd = lexer.peek().text.end();
      if (parseCount(lexer) != 64)
        lexer.refuse(position, "only 64-bit addresses are supported");
    } else if (lexer.takeDotted("section")) {
      skipPast("}");
    } else if (lexer.takeDotted("alias")) {
      parseAlias();
    } else if (!parseAnnotation()) {
      bool isExtern = lexer.at(Token::Dotted, "extern");
      while (isOneOf(lexer.peek(), "extern visible weak common"))
        lexer.take();
      if (isOneOf(lexer.peek(), "entry func"))
        parseFunction();
      else if (isOneOf(lexer.peek(), "global shared const"))
        parseDeclaration(module.globals, isExtern);
      else
        lexer.refuseNext("a function, a variable or a known directive");
    }
  }

  /// The directives that may stand anywhere, and do not change what a program does.
  bool parseAnnotation() {
    uint32_t line = lexer.peek().position.line;
    if (lexer.takeDotted("pragma")) {
      skipPast(";");
    } else if (lexer.takeDotted("file")) {
      auto index = static_cast<uint32_t>(parseCount(lexer));
      std::string path = unescape(lexer.expect(Token::String, "a file name").text);
      if (lexer.peek().kind == Token::String)
        path += "/" + unescape(lexer.take().text);
      module.sourceFiles[index] = path;
      while (lexer.peek().position.line == line && lexer.takeSymbol(","))
        parseCount(lexer, UINT64_MAX);
    } else if (lexer.takeDotted("loc")) {
      source = parsePlace();
      inlinedAt = {};
      while (lexer.takeSymbol(",")) {
        if (lexer.expect(Token::Name, "an attribute").text == "inlined_at") {
          inlinedAt = parsePlace();
          continue;
        }
        // `function_name label + offset`
        lexer.take();
        if (lexer.takeSymbol("+"))
          parseCount(lexer);
      }
    } else {
      return false;
    }
    return true;
  }

  SourcePlace parsePlace() {
    auto next = [&] { return static_cast<uint32_t>(parseCount(lexer)); };
    return {next(), {next(), next()}};
  }

  void skipPast(std::string_view symbol) {
    while (lexer.peek().kind != Token::End && !lexer.at(Token::Symbol, symbol))
      lexer.take();
    lexer.expectSymbol(symbol);
  }

  void parseAlias() {
    std::string_view alias = lexer.expect(Token::Name, "a name").text;
    lexer.expectSymbol(",");
    Token original = lexer.expect(Token::Name, "a name");
    lexer.expectSymbol(";");
    auto found = module.functionIndices.find(original.text);
    if (found == module.functionIndices.end())
      lexer.refuse(original.position, concat("there is no function '", original.text, "'"));
    module.functionIndices.insert_or_assign(alias, uint32_t{found->second});
  }

  /// Everything before the name.
  Variable parseQualifiers() {
    Variable variable{.position = lexer.peek().position};
    if (!startsDeclaration(lexer.peek()))
      lexer.refuseNext("a state space");
    variable.space = spaces.at(lexer.take().text);
    bool describesPointee = false;
    while (lexer.peek().kind == Token::Dotted) {
      Token word = lexer.take();
      if (std::optional<Type> type = findType(word.text)) {
        variable.type = *type;
      } else if (word.text == "align") {
        auto alignment = static_cast<uint32_t>(parseCount(lexer, 1 << 16));
        if (!std::has_single_bit(alignment))
          lexer.refuse(word.position, "an alignment must be a power of two");
        variable.alignment = describesPointee ? variable.alignment : alignment;
      } else if (isOneOf(word, "v2 v4") && variable.space) {
        variable.elements = word.text[1] - '0';
      } else if (word.text == "attribute") {
        skipPast(")");
      } else if (word.text == "ptr") {
        describesPointee = true;
      } else if (!describesPointee || !isOneOf(word, "global shared local const param")) {
        lexer.refuse(word.position,
                     concat("'.", word.text, "' is not supported in this declaration"));
      }
    }
    if (variable.type.bits == 0 || (variable.space && variable.type.kind == Type::Predicate))
      lexer.refuseNext("a type");
    variable.alignment = std::max<uint32_t>(variable.alignment, variable.bytes());
    return variable;
  }

  const Variable *parseDeclarator(Variable variable, Scope &scope) {
    Token name = lexer.expect(Token::Name, "a name");
    variable.name = name.text;
    if (!variable.space && lexer.takeSymbol("<")) {
      variable.runLength = parseCount(lexer);
      lexer.expectSymbol(">");
    }
    // 0 for `[]`.
    std::vector<uint64_t> extents;
    while (variable.space && extents.size() < maxDimensions && lexer.takeSymbol("[")) {
      extents.push_back(lexer.at(Token::Symbol, "]") ? 0 : parseCount(lexer, maxElements));
      lexer.expectSymbol("]");
    }
    if (variable.elements != 1)
      extents.push_back(variable.elements);
    // For each depth of braces, the elements in one item.
    std::vector<uint64_t> strides(extents.size());
    variable.elements = 1;
    for (size_t i = extents.size(); i-- > 0; variable.elements *= extents[i]) {
      strides[i] = variable.elements;
      if (extents[i] != 0 && variable.elements > maxElements / extents[i])
        lexer.refuse(name.position, concat("'", name.text, "' is too large"));
    }
    if (lexer.takeSymbol("=")) {
      uint64_t items = parseInitializer(variable, strides, 0);
      if (!extents.empty() && extents[0] == 0)
        variable.elements = items * strides[0];
    }

    const Variable *declared = &module.variables.emplace_back(std::move(variable));
    auto [entry, isNew] =
        (declared->runLength ? scope.runs : scope.variables).emplace(name.text, declared);
    if (!isNew && !entry->second->isExtern && !declared->isExtern)
      lexer.refuse(name.position, concat("'", name.text, "' is declared twice"));
    if (!declared->isExtern)
      entry->second = declared;
    return declared;
  }

  /// Returns the number of items in the outer braces.
  uint64_t parseInitializer(Variable &variable, std::span<const uint64_t> strides, uint64_t index) {
    if (!strides.empty() && lexer.takeSymbol("{")) {
      uint64_t items = 0;
      for (; !lexer.takeSymbol("}"); ++items) {
        if (items != 0)
          lexer.expectSymbol(",");
        parseInitializer(variable, strides.subspan(1), index + items * strides[0]);
      }
      return items;
    }
    InitialValue initial{index, parseOperand(lexer)};
    if (initial.value.kind == Operand::Integer && lexer.takeSymbol("(")) {
      initial.byteMask = initial.value.value;
      initial.value = parseOperand(lexer);
      lexer.expectSymbol(")");
    }
    variable.initializer.push_back(std::move(initial));
    return 1;
  }

  void parseDeclaration(Scope &scope, bool isExtern) {
    Variable qualifiers = parseQualifiers();
    qualifiers.isExtern = isExtern;
    do
      parseDeclarator(qualifiers, scope);
    while (lexer.takeSymbol(","));
    lexer.expectSymbol(";");
  }

  std::vector<const Variable *> parseParameters(Scope &scope) {
    std::vector<const Variable *> parameters;
    if (!lexer.takeSymbol("("))
      return parameters;
    while (!lexer.takeSymbol(")")) {
      if (!parameters.empty())
        lexer.expectSymbol(",");
      if (!isOneOf(lexer.peek(), "param reg"))
        lexer.refuseNext("'.param'");
      parameters.push_back(parseDeclarator(parseQualifiers(), scope));
    }
    return parameters;
  }

  Extent parseExtent() {
    Extent extent = {1, 1, 1};
    size_t axis = 0;
    do
      extent[axis++] = parseCount(lexer, UINT16_MAX);
    while (axis < extent.size() && lexer.takeSymbol(","));
    return extent;
  }

  void parseAttributes(FunctionSyntax &function) {
    while (lexer.peek().kind == Token::Dotted) {
      if (parseAnnotation())
        continue;
      Token word = lexer.take();
      if (word.text == "reqntid") {
        function.requiredBlock = parseExtent();
      } else if (word.text == "maxntid") {
        function.maxBlock = parseExtent();
      } else if (word.text == "maxnreg") {
        function.maxRegisters = parseCount(lexer);
      } else if (word.text == "minnctapersm") {
        function.minResidentBlocks = std::max<uint32_t>(parseCount(lexer, UINT16_MAX), 1);
      } else if (isOneOf(word, "maxnctapersm maxclusterrank")) {
        parseCount(lexer);
      } else if (word.text == "reqnctapercluster") {
        function.cluster = parseExtent();
        if (uint64_t blocks = volume(function.cluster); blocks == 0 || blocks > maxClusterBlocks)
          lexer.refuse(word.position, concat("a cluster has 1 to ", maxClusterBlocks, " blocks"));
      } else if (!isOneOf(word, "noreturn explicitcluster")) {
        lexer.refuse(word.position, concat("unknown directive '.", word.text, "'"));
      }
    }
  }

  void parseFunction() {
    FunctionSyntax function{.position = lexer.peek().position};
    function.isKernel = lexer.take().text == "entry";
    function.scopes.emplace_back();
    if (!function.isKernel)
      function.results = parseParameters(function.scopes[0]);
    function.name = lexer.expect(Token::Name, "the function's name").text;
    function.parameters = parseParameters(function.scopes[0]);
    parseAttributes(function);
    function.hasBody = !lexer.takeSymbol(";");
    if (function.hasBody)
      parseBody(function);

    auto [entry, isNew] = module.functionIndices.emplace(function.name, module.functions.size());
    if (isNew)
      module.functions.emplace_back();
    FunctionSyntax &known = module.functions[entry->second];
    if (known.hasBody && function.hasBody)
      lexer.refuse(function.position, concat("'", function.name, "' is defined twice"));
    if (!known.hasBody)
      known = std::move(function);
  }

  void parseBody(FunctionSyntax &function) {
    source = inlinedAt = {};
    if (!lexer.at(Token::Symbol, "{"))
      lexer.refuseNext("'{'");
    uint32_t scope = 0;
    const char *start = lexer.peek().text.data();
    do {
      function.body = {start, lexer.peek().text.end()};
      if (lexer.takeSymbol("{")) {
        function.scopes.push_back({scope});
        scope = function.scopes.size() - 1;
      } else if (lexer.takeSymbol("}")) {
        scope = function.scopes[scope].parent.value_or(0);
      } else if (startsDeclaration(lexer.peek())) {
        parseDeclaration(function.scopes[scope], /*isExtern=*/false);
      } else if (!lexer.takeSymbol(";") && !parseAnnotation()) {
        parseStatement(function, scope);
      }
    } while (scope != 0);
  }

  void parseLabel(FunctionSyntax &function, Scope &scope, const Token &name) {
    if (lexer.takeDotted("branchtargets"))
      scope.branchTargets[name.text] = parseOperands(lexer, ";");
    else if (lexer.takeDotted("callprototype") || lexer.takeDotted("calltargets"))
      skipPast(";");
    else if (!scope.labels.emplace(name.text, function.statements.size()).second)
      lexer.refuse(name.position, concat("the label '", name.text, "' is defined twice"));
  }

  void parseStatement(FunctionSyntax &function, uint32_t scope) {
    Statement statement{.scope = scope};
    if (lexer.takeSymbol("@"))
      statement.guard = parseOperand(lexer);
    Token name = lexer.expect(Token::Name, "an instruction");
    if (!statement.guard && lexer.takeSymbol(":"))
      return parseLabel(function, function.scopes[scope], name);
    statement.opcode = name.text;
    statement.origin = {name.position, source, inlinedAt};
    while (lexer.peek().kind == Token::Dotted)
      statement.modifiers.push_back(lexer.take().text);
    statement.operands = parseOperands(lexer, ";", 0, /*isCall=*/name.text == "call");
    function.statements.push_back(std::move(statement));
  }

  Lexer lexer;
  ModuleSyntax module;
  SourcePlace source;
  SourcePlace inlinedAt;
};

} // namespace

ModuleSyntax parse(const runtime::CodeImage &image) { return Parser(image).parseModule(); }

} // namespace heddle::sim::ptx
