#include "simulator/ptx/Lexer.h"

namespace heddle::sim::ptx {

static bool isDigit(char c) { return c >= '0' && c <= '9'; }
static bool isOneOf(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
static bool isWordChar(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

Lexer::Lexer(std::string_view fileName, std::string_view source)
    : fileName(fileName), text(withoutByteOrderMark(source)) {
  // PTX that comes from a C string may still have its terminator.
  while (text.ends_with('\0'))
    text.remove_suffix(1);
  ahead = scan();
}

bool Lexer::takeIf(Token::Kind kind, std::string_view wanted) {
  if (!at(kind, wanted))
    return false;
  take();
  return true;
}

void Lexer::expectSymbol(std::string_view symbol) {
  if (!takeSymbol(symbol))
    refuseNext(concat("'", symbol, "'"));
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (ahead.kind != kind)
    refuseNext(what);
  return take();
}

void Lexer::refuseNext(std::string_view what) const {
  std::string found = ahead.kind == Token::End
                          ? "the end of the file"
                          : concat("'", ahead.kind == Token::Dotted ? "." : "", ahead.text, "'");
  refuse(ahead.position, concat("expected ", what, ", found ", found));
}

void Lexer::advance() {
  if (text[cursor++] == '\n') {
    ++line;
    lineStart = cursor;
  }
}

void Lexer::skipBlanks() {
  while (cursor < text.size()) {
    if (isOneOf(text[cursor], " \t\r\n\f\v")) {
      advance();
    } else if (text.substr(cursor).starts_with("//")) {
      cursor = std::min(text.find('\n', cursor), text.size());
    } else if (text.substr(cursor).starts_with("/*")) {
      size_t end = text.find("*/", cursor + 2);
      if (end == std::string_view::npos)
        refuse(here(), "this comment never ends");
      while (cursor < end + 2)
        advance();
    } else {
      return;
    }
  }
}

void Lexer::skipWord() {
  while (isWordChar(charAt(cursor)))
    ++cursor;
}

void Lexer::skipNumber() {
  bool hexadecimal = text[cursor] == '0' && isOneOf(charAt(cursor + 1), "xXfFdD");
  skipWord();
  if (hexadecimal)
    return;
  if (charAt(cursor) == '.') {
    ++cursor;
    skipWord();
  }
  if (isOneOf(text[cursor - 1], "eE") && isOneOf(charAt(cursor), "+-")) {
    ++cursor;
    skipWord();
  }
}

void Lexer::skipString(Position start) {
  for (++cursor; charAt(cursor) != '"'; cursor += text[cursor] == '\\' ? 2 : 1)
    if (cursor >= text.size() || text[cursor] == '\n')
      refuse(start, "this string never ends");
  ++cursor;
}

Token Lexer::scan() {
  skipBlanks();
  Position position = here();
  size_t start = cursor;
  auto token = [&](Token::Kind kind, size_t front = 0, size_t back = 0) {
    return Token{kind, text.substr(start + front, cursor - start - front - back), position};
  };
  if (cursor == text.size())
    return token(Token::End);

  char first = text[cursor];
  if (isDigit(first)) {
    skipNumber();
    return token(Token::Number);
  }
  if (first == '"') {
    skipString(position);
    return token(Token::String, 1, 1);
  }
  ++cursor;
  if (isWordChar(first) || (first == '%' && isWordChar(charAt(cursor)))) {
    skipWord();
    return token(Token::Name);
  }
  if (first == '.' && isWordChar(charAt(cursor))) {
    for (skipWord(); text.substr(cursor).starts_with("::"); skipWord())
      cursor += 2;
    return token(Token::Dotted, 1);
  }
  if (!isOneOf(first, "{}[]()<>,;:@!|&^~+-*/%="))
    refuse(position, concat("unexpected character ", hex(static_cast<uint8_t>(first))));
  return token(Token::Symbol);
}

} // namespace heddle::sim::ptx
