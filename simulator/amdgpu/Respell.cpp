// Triton is built on a later LLVM than the simulator is. Two things in its text are new:
//
//   float f0x3FB8AA3B, half -inf, bfloat +nan(0x3F), float 0.1     floats that are no exact double
//   @llvm.amdgcn.raw.ptr.buffer.load.async.lds                     a direct load, grouped by marks
#include "simulator/amdgpu/Source.h"

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/Error.h>

namespace heddle::sim::amdgpu {

using llvm::APFloat;

static std::optional<APFloat> readFloat(llvm::StringRef word, const llvm::fltSemantics &format) {
  if (uint64_t bits = 0; word.consume_front("f0x"))
    return llvm::to_integer(word, bits, 16)
               ? std::optional(
                     APFloat(format, llvm::APInt(64, bits).trunc(APFloat::getSizeInBits(format))))
               : std::nullopt;
  bool negative = word.consume_front("-");
  bool isSigned = negative || word.consume_front("+");
  bool isSpecial = word == "inf" || word.starts_with("nan(") || word.starts_with("snan(");
  if (isSigned && word == "qnan")
    return APFloat::getQNaN(format, negative);
  if (!(isSigned && isSpecial) && (word.empty() || !llvm::isDigit(word[0]) || !word.contains('.')))
    return std::nullopt;
  APFloat value(format);
  if (llvm::errorToBool(value.convertFromString(word, APFloat::rmNearestTiesToEven).takeError()))
    return std::nullopt;
  return negative ? -value : value;
}

static std::string inHexadecimal(APFloat value) {
  const char *prefix = &value.getSemantics() == &APFloat::BFloat() ? "0xR" : "0xH";
  if (APFloat::getSizeInBits(value.getSemantics()) != 16) {
    bool isInexact = false;
    value.convert(APFloat::IEEEdouble(), APFloat::rmNearestTiesToEven, &isInexact);
    prefix = "0x";
  }
  return prefix + llvm::utohexstr(value.bitcastToAPInt().getZExtValue());
}

/// A string, a comment, a name or number, or else one character.
static llvm::StringRef firstToken(llvm::StringRef text) {
  auto through = [&](char last) {
    return text.take_front(std::min(text.find(last, 1), text.size()) + 1);
  };
  if (text[0] == '"' || text[0] == ';')
    return through(text[0] == '"' ? '"' : '\n');
  llvm::StringRef word = text.take_while(
      [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_.+-%@!$#").contains(c); });
  if (word.ends_with("nan") && (word[0] == '+' || word[0] == '-') &&
      text.substr(word.size()).starts_with("("))
    return through(')');
  return word.empty() ? text.take_front() : word;
}

std::string respell(std::string_view text) {
  std::string result;
  // A constant has the type that was named last.
  const llvm::fltSemantics *format = &APFloat::IEEEdouble();
  for (llvm::StringRef rest = text; !rest.empty();) {
    llvm::StringRef token = firstToken(rest);
    rest = rest.drop_front(token.size());
    format = llvm::StringSwitch<const llvm::fltSemantics *>(token)
                 .Case("half", &APFloat::IEEEhalf())
                 .Case("bfloat", &APFloat::BFloat())
                 .Case("float", &APFloat::IEEEsingle())
                 .Case("double", &APFloat::IEEEdouble())
                 .Default(format);
    if (auto [before, after] = token.split(".load.async.");
        token.starts_with("@llvm.amdgcn.") && !after.empty())
      result += (before + ".load." + after).str();
    else if (std::optional<APFloat> value = readFloat(token, *format);
             value && !rest.starts_with(":"))
      result += inHexadecimal(*value);
    else
      result += token;
  }
  return result;
}

} // namespace heddle::sim::amdgpu
