// PTX text as tokens.
#pragma once

#include "simulator/Error.h"

#include <utility>

namespace heddle::sim::ptx {

struct Token {
  enum Kind : uint8_t {
    End,
    Name,
    /// A directive, modifier or component. The text has no dot: `shared::cta`.
    Dotted,
    Number,
    /// The text has no quotes, and keeps its escapes.
    String,
    Symbol,
  };
  Kind kind = End;
  std::string_view text;
  Position position;
};

/// Looks one token ahead. Every failure is a located refusal.
class Lexer {
public:
  Lexer(std::string_view fileName, std::string_view text);

  const Token &peek() const { return ahead; }
  Token take() { return std::exchange(ahead, scan()); }
  bool at(Token::Kind kind, std::string_view text) const {
    return ahead.kind == kind && ahead.text == text;
  }
  bool takeSymbol(std::string_view symbol) { return takeIf(Token::Symbol, symbol); }
  bool takeDotted(std::string_view word) { return takeIf(Token::Dotted, word); }
  bool takeIf(Token::Kind kind, std::string_view text);
  void expectSymbol(std::string_view symbol);
  /// `what` names the kind for people.
  Token expect(Token::Kind kind, std::string_view what);

  [[noreturn]] void refuse(Position position, std::string_view message) const {
    refuseAt(fileName, position, message);
  }
  /// "expected `what`, found ..."
  [[noreturn]] void refuseNext(std::string_view what) const;

private:
  Token scan();
  void skipBlanks();
  void skipWord();
  void skipNumber();
  void skipString(Position start);
  char charAt(size_t index) const { return index < text.size() ? text[index] : '\0'; }
  Position here() const { return {line, static_cast<uint32_t>(cursor - lineStart + 1)}; }
  void advance();

  std::string_view fileName;
  std::string_view text;
  size_t cursor = 0;
  size_t lineStart = 0;
  uint32_t line = 1;
  Token ahead;
};

} // namespace heddle::sim::ptx
