// Reads one statement. An instruction takes the modifiers and operands that it understands, in any
// order, and whatever is left over is refused, so nothing can be ignored by accident.
#pragma once

#include "simulator/Lanewise.h"
#include "simulator/checks/Event.h"
#include "simulator/ptx/FunctionBuilder.h"

namespace heddle::sim::ptx {

/// A list of choices is a string of words, such as "lo hi wide".
bool isAmong(std::string_view word, std::string_view choices);

/// For `Decoder::requireChip`.
constexpr std::string_view blackwellChips = "100 103 110 120 121";
constexpr std::string_view tcgen05Chips = "100 103 110";

/// A statement's operands as its instructions see them, in order.
struct Decoded {
  Operands named;
  /// Each with the bits of its type.
  std::vector<std::pair<Register, unsigned>> sources;
  std::vector<std::pair<Address, Space>> addresses;
};

class Decoder {
public:
  /// Whether a register may be wider than the type, as it may in `ld`, `st` and `cvt`.
  enum Width : uint8_t { Exact, AtLeast };

  Decoder(FunctionBuilder &builder, const Statement &statement);

  // Modifiers.

  bool has(std::string_view choices) const;
  bool take(std::string_view choices) { return !takeAny(choices).empty(); }
  /// The first of the statement's modifiers that is among the choices; empty if there is none.
  std::string_view takeAny(std::string_view choices);
  std::string_view expect(std::string_view choices);
  /// Takes every one of the choices, which make no difference here.
  void ignore(std::string_view choices);
  /// The first modifier that starts with the letter `prefix` and a digit, without the letter.
  std::string_view takeNumbered(char prefix);
  /// The first type left among the modifiers, which must be one of the choices.
  Type takeType(std::string_view choices);
  std::optional<Type> peekType() const;
  /// Generic if none is given.
  Space takeSpace();
  std::optional<Rounding> takeRounding();
  /// The memory order and the scope. `absent` stands for whichever is not given.
  checks::Semantics takeSemantics(checks::Semantics absent);
  /// 1 without `.v2`, `.v4` or `.v8`.
  unsigned takeVectorLength();
  void requireCapability(unsigned capability) const;
  /// `chips` lists capabilities, and the target must have one of them with one of the `suffixes`.
  void requireChip(std::string_view chips, std::string_view suffixes = "af") const;

  // Operands, which are taken from the left.

  size_t operandsLeft() const { return statement.operands.size() - nextOperand; }
  const Operand &peek() const;
  const Operand &next();
  Register source(const Type &type, Width width = Exact) { return source(next(), type, width); }
  Register source(const Operand &operand, const Type &type, Width width = Exact);
  Register destination(const Type &type, Width width = Exact) {
    return destination(next(), type, width);
  }
  Register destination(const Operand &operand, const Type &type, Width width = Exact);
  /// `d` or `d|p`. The second is no register if it is absent.
  std::pair<Register, Register> destinationAndPredicate(const Type &type);
  /// A vector; one element needs no braces. A 128-bit element gives two 64-bit registers.
  std::vector<Register> sources(const Type &type, size_t count, Width width = Exact);
  std::vector<Register> destinations(const Type &type, size_t count, Width width = Exact);
  uint64_t immediate();
  /// `[base + offset]`. A variable's name may turn `space` into the one where it really lives.
  Address address(Space &space);
  Address addressOf(const Operand &base, Space &space);
  /// The bits of the register that the next operand names; 0 for any other operand.
  unsigned peekRegisterBits();

  // Code.

  /// The first action emitted is the one that counts as the instruction.
  Instruction &emit(Action action);
  /// A step that a GPU would not need.
  Instruction &emitHelper(Action action);
  /// Takes a destination and as many sources as `op` has parameters, and applies it to each lane.
  template <typename Op, std::same_as<Type>... Types>
  void emitLanewise(Op op, const Type &result, const Types &...types) {
    Register to = destination(result);
    std::array<Register, sizeof...(Types)> from = {source(types)...};
    emit(std::apply([&](auto... regs) { return lanewise(op, to, regs...); }, from));
  }
  /// Refuses what was not taken.
  Decoded finish();

  [[noreturn]] void refuse(std::string_view message) const;
  [[noreturn]] void refuseUnknown() const;

  FunctionBuilder &builder;
  const Statement &statement;

private:
  std::string spelling() const;
  [[noreturn]] void refuseOperand(const Operand &operand, std::string_view message) const;
  [[noreturn]] void refuseMissing(std::string_view what, std::string_view choices) const;
  Binding resolve(const Operand &operand, const Type &type, Width width);
  Register findSource(const Operand &operand, const Type &type, Width width);
  Address findAddress(const Operand &base, Space &space);
  std::vector<Register> vector(const Type &type, size_t count, Width width, bool written);

  std::vector<std::string_view> modifiers;
  size_t nextOperand = 0;
  Register guard;
  bool emitted = false;
  std::vector<Action> epilogue;
  Decoded decoded;
  Operands &named = decoded.named;
};

} // namespace heddle::sim::ptx
