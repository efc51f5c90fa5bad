// Resolves the names in one function, and lays out its registers and local memory.
#pragma once

#include "simulator/ptx/Symbols.h"

namespace heddle::sim::ptx {

/// What a name stands for, as a register that holds its value or its address.
struct Binding {
  Register reg;
  unsigned bits = 0;
  bool writable = false;
  /// An address, or a special register that reads at more than one width.
  bool anyWidth = false;
  /// For a variable in memory.
  std::optional<Space> space;
};

/// What gives a lane's value of `%tid.x` or the like; empty if there is no such register.
LaneValue findSpecialRegister(std::string_view name, std::string_view component);

class FunctionBuilder {
public:
  FunctionBuilder(const Symbols &symbols, const FunctionSyntax &syntax, Function &function);

  /// `wide` chooses the register for a name that has no width of its own.
  Binding resolve(const Operand &operand, uint32_t scope, bool wide);
  /// The `.param` variable or the register that `operand` names in a call.
  Slot resolveSlot(const Operand &operand, uint32_t scope);
  uint32_t endLabel() const { return syntax.statements.size(); }

  Register temporary(unsigned bits);
  Register constant(uint64_t value, bool wide);
  /// The flag of `add.cc` and its kin.
  Register carry();
  /// Where the next `alloca` goes.
  Register stackPointer();

  void startStatement() { statementStarts.push_back(function.code.size()); }
  void finish() {
    startStatement();
    finishFunction(function, statementStarts, {syntax.position});
  }

  const Symbols &symbols;
  const FunctionSyntax &syntax;
  Function &function;
  /// Empty unless it is a kernel.
  std::vector<Kernel::Parameter> parameters;

private:
  /// A variable, and the number of a register in its run.
  using Member = std::pair<const Variable *, uint64_t>;
  Member lookUp(std::string_view name, uint32_t scope) const;

  Register registerOf(Member member);
  Register preset(bool wide, LaneValue compute);
  Binding addressOf(const Variable &variable, Position use, bool wide);
  uint32_t localOffsetOf(const Variable &variable);
  Slot slotOf(Member member);

  std::vector<uint32_t> statementStarts;
  std::map<Member, Register> registers;
  std::map<std::pair<uint64_t, bool>, Register> constants;
  std::map<std::pair<const Variable *, bool>, Register> addresses;
  std::map<std::pair<std::string, bool>, Register> specials;
  std::map<const Variable *, uint32_t> parameterOffsets;
  std::map<const Variable *, uint32_t> localOffsets;
  Register carryFlag;
  Register stackTop;
};

} // namespace heddle::sim::ptx
