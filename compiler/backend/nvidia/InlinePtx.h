// PTX that LLVM cannot express: predicated accesses, and instructions with tied registers.
#pragma once

#include "compiler/thread/ThreadBuilder.h"

namespace heddle::nvidia {

/// In inline assembly, this and a number move what follows to that line of the current file.
constexpr StringLiteral lineMark = "// heddle.line ";

/// Collects the operands of one piece of text. Results must be declared before any input.
class InlinePtx {
public:
  explicit InlinePtx(thread::ThreadBuilder &builder) : b(builder) {}

  /// Declares a register that the code writes, and returns its text.
  std::string result(Type type);
  /// The same for several. With `keep`, they first hold `like`; else only its types count.
  SmallVector<std::string> results(ArrayRef<Value> like, bool keep);
  /// Each adds an input and returns its text: `$1`, `{$1, $2}`, `[$1+8]`. A null value has none.
  std::string input(Value value);
  std::string input(ArrayRef<Value> values);
  std::string input(thread::Address address);
  std::string input(int64_t number) { return std::to_string(number); }
  std::string input(std::string text) { return text; }
  /// `@p ` for a predicate that is not null.
  std::string guard(Value predicate) { return predicate ? "@" + input(predicate) + " " : ""; }

  /// `name a, b;`, with those of the operands that have a text.
  template <typename... Operands>
  std::string spell(const Twine &name, const Operands &...each) {
    SmallVector<std::string> texts{input(each)...};
    llvm::erase(texts, "");
    return (name + (texts.empty() ? "" : " ") + llvm::join(texts, ", ") + ";").str();
  }

  /// With effects, the text keeps its place among all other code that has some.
  thread::Registers emit(const std::string &text, bool hasEffects = true);
  /// One instruction with effects.
  template <typename... Operands>
  thread::Registers run(const Twine &name, const Operands &...each) {
    return emit(spell(name, each...));
  }
  /// One instruction without effects, whose first operand is a result of this type.
  template <typename... Operands>
  Value compute(const Twine &name, Type type, const Operands &...each) {
    return emit(spell(name, result(type), each...), /*hasEffects=*/false)[0];
  }

private:
  thread::ThreadBuilder &b;
  SmallVector<Type> resultTypes;
  SmallVector<Value> operands;
  SmallVector<std::string> resultConstraints, inputConstraints;
};

/// `{a, b}`.
std::string braced(ArrayRef<std::string> registers);

} // namespace heddle::nvidia
