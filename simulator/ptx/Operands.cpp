#include "simulator/ptx/Operands.h"

#include "simulator/ptx/Target.h"

namespace heddle::sim::ptx {

/// Bounds the recursion, whatever the input.
constexpr unsigned maxDepth = 64;

static Operand parseNumber(Lexer &lexer) {
  Token token = lexer.expect(Token::Number, "a number");
  Operand number{.kind = Operand::Integer, .position = token.position};
  std::string_view digits = token.text;
  auto hasPrefix = [&](char letter) {
    return digits.size() > 2 && digits[0] == '0' && (digits[1] | 0x20) == letter;
  };
  int base = digits[0] == '0' ? 8 : 10;
  if (hasPrefix('x') || hasPrefix('b') || hasPrefix('f') || hasPrefix('d')) {
    base = hasPrefix('b') ? 2 : 16;
    if (hasPrefix('f') || hasPrefix('d'))
      number.kind = hasPrefix('f') ? Operand::Single : Operand::Double;
    digits.remove_prefix(2);
  } else if (digits.find_first_of(".eE") != std::string_view::npos) {
    base = 0;
  }
  if (digits.ends_with('U'))
    digits.remove_suffix(1);

  std::from_chars_result result{};
  if (base == 0) {
    double real = 0;
    result = std::from_chars(digits.begin(), digits.end(), real);
    number.kind = Operand::Double;
    number.value = std::bit_cast<uint64_t>(real);
  } else {
    result = std::from_chars(digits.begin(), digits.end(), number.value, base);
  }
  if (result.ec != std::errc() || result.ptr != digits.end())
    lexer.refuse(token.position, concat("'", token.text, "' is not a number that PTX allows"));
  return number;
}

static Operand parseExpression(Lexer &lexer, unsigned depth, size_t minPrecedence = 1);

static void checkDepth(const Lexer &lexer, unsigned depth) {
  if (depth > maxDepth)
    lexer.refuse(lexer.peek().position, "this operand is nested too deeply");
}

static Operand parseUnary(Lexer &lexer, unsigned depth) {
  checkDepth(lexer, depth);
  Position position = lexer.peek().position;
  if (lexer.takeIf(Token::Name, "WARP_SZ"))
    return {.kind = Operand::Integer, .value = warpSize, .position = position};
  if (lexer.takeSymbol("(")) {
    Operand inner = parseExpression(lexer, depth + 1);
    lexer.expectSymbol(")");
    return inner;
  }
  if (lexer.takeSymbol("+"))
    return parseUnary(lexer, depth + 1);
  bool negate = lexer.takeSymbol("-");
  if (!negate && !lexer.takeSymbol("~"))
    return parseNumber(lexer);
  Operand operand = parseUnary(lexer, depth + 1);
  if (operand.kind == Operand::Integer)
    operand.value = negate ? -operand.value : ~operand.value;
  else if (negate)
    operand.value ^= (operand.kind == Operand::Single ? float32 : float64).signBit();
  else
    lexer.refuse(position, "'~' needs an integer");
  return operand;
}

struct BinaryOperator {
  size_t precedence;
  uint64_t (*apply)(uint64_t, uint64_t);
};

/// Null if the token is none. A shift is two tokens, of which this is the first.
static const BinaryOperator *findOperator(const Token &token) {
  static const NameMap<BinaryOperator> operators = {
      {"|", {1, [](auto a, auto b) { return a | b; }}},
      {"^", {2, [](auto a, auto b) { return a ^ b; }}},
      {"&", {3, [](auto a, auto b) { return a & b; }}},
      {"<", {4, [](auto a, auto b) { return a << (b % 64); }}},
      {">", {4, [](auto a, auto b) -> uint64_t { return int64_t(a) >> (b % 64); }}},
      {"+", {5, [](auto a, auto b) { return a + b; }}},
      {"-", {5, [](auto a, auto b) { return a - b; }}},
      {"*", {6, [](auto a, auto b) { return a * b; }}},
      {"/", {6, [](auto a, auto b) -> uint64_t { return __int128{int64_t(a)} / int64_t(b); }}},
      {"%", {6, [](auto a, auto b) { return a % b; }}}};
  auto found = operators.find(token.text);
  return token.kind == Token::Symbol && found != operators.end() ? &found->second : nullptr;
}

static Operand parseExpression(Lexer &lexer, unsigned depth, size_t minPrecedence) {
  Operand left = parseUnary(lexer, depth);
  while (const BinaryOperator *op = findOperator(lexer.peek())) {
    if (op->precedence < minPrecedence)
      break;
    Token token = lexer.take();
    if (isAmong(token.text, "< >"))
      lexer.expectSymbol(token.text);
    Operand right = parseExpression(lexer, depth + 1, op->precedence + 1);
    if (left.kind != Operand::Integer || right.kind != Operand::Integer)
      lexer.refuse(token.position, "only integers can be combined in a constant expression");
    if (right.value == 0 && isAmong(token.text, "/ %"))
      lexer.refuse(token.position, "division by zero");
    left.value = op->apply(left.value, right.value);
  }
  return left;
}

static Operand parseName(Lexer &lexer, unsigned depth) {
  Operand operand{.position = lexer.peek().position};
  operand.negated = lexer.takeSymbol("!");
  operand.name = lexer.expect(Token::Name, "a name").text;
  if (operand.name == "generic" && lexer.takeSymbol("(")) {
    operand.generic = true;
    operand.name = lexer.expect(Token::Name, "a name").text;
    lexer.expectSymbol(")");
  }
  if (lexer.peek().kind == Token::Dotted)
    operand.component = lexer.take().text;
  if (lexer.at(Token::Symbol, "+") || lexer.at(Token::Symbol, "-")) {
    Operand offset = parseExpression(lexer, depth);
    if (offset.kind != Operand::Integer)
      lexer.refuse(offset.position, "an offset must be an integer");
    operand.value = offset.value;
  }
  return operand;
}

static Operand parseSingleOperand(Lexer &lexer, unsigned depth) {
  Position position = lexer.peek().position;
  auto enclosed = [&](Operand::Kind kind, std::string_view closer) -> Operand {
    return {.kind = kind, .items = parseOperands(lexer, closer, depth + 1), .position = position};
  };
  if (lexer.takeSymbol("{"))
    return enclosed(Operand::Vector, "}");
  if (lexer.takeSymbol("["))
    return enclosed(Operand::Memory, "]");
  const Token &next = lexer.peek();
  if ((next.kind == Token::Name && next.text != "WARP_SZ") || lexer.at(Token::Symbol, "!"))
    return parseName(lexer, depth);
  bool startsExpression = next.kind == Token::Symbol && next.text.find_first_of("(+-~") == 0;
  if (next.kind != Token::Number && next.kind != Token::Name && !startsExpression)
    lexer.refuseNext("an operand");
  return parseExpression(lexer, depth);
}

Operand parseOperand(Lexer &lexer, unsigned depth) {
  checkDepth(lexer, depth);
  Operand first = parseSingleOperand(lexer, depth);
  if (!lexer.takeSymbol("|"))
    return first;
  return {
      .kind = Operand::Pair, .items = {first, parseName(lexer, depth)}, .position = first.position};
}

std::vector<Operand> parseOperands(Lexer &lexer, std::string_view closer, unsigned depth,
                                   bool isCall) {
  std::vector<Operand> operands;
  if (!isCall && lexer.takeSymbol(closer))
    return operands;
  do
    if (Position position = lexer.peek().position; isCall && lexer.takeSymbol("("))
      operands.push_back(
          {.kind = Operand::List, .items = parseOperands(lexer, ")"), .position = position});
    else
      operands.push_back(parseOperand(lexer, depth));
  while (lexer.takeSymbol(","));
  lexer.expectSymbol(closer);
  return operands;
}

uint64_t parseCount(Lexer &lexer, uint64_t limit) {
  Operand number = parseNumber(lexer);
  if (number.kind != Operand::Integer || number.value > limit)
    lexer.refuse(number.position, concat("expected an integer of at most ", limit));
  return number.value;
}

std::optional<uint64_t> literalBits(const Operand &literal, const Type &type) {
  if (literal.kind == Operand::Integer) {
    if (type.kind == Type::Predicate)
      return literal.value != 0;
    if (type.isFloat() && literal.value != 0)
      return std::nullopt;
    return literal.value;
  }
  const FloatFormat &written = literal.kind == Operand::Single ? float32 : float64;
  if ((type.kind != Type::Bits && !type.isFloat()) || type.bits < 32 || type.count != 1)
    return std::nullopt;
  const FloatFormat &wanted = type.isWide() ? float64 : float32;
  return wanted == written ? literal.value : wanted.encode(written.decode(literal.value));
}

} // namespace heddle::sim::ptx
