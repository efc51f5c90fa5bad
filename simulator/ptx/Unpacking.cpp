#include "simulator/ptx/Unpacking.h"

#include <algorithm>
#include <unordered_set>

namespace heddle::sim::ptx {

using Names = std::unordered_set<std::string_view>;

static void addNames(const std::vector<Operand> &operands, Names &names) {
  for (const Operand &operand : operands) {
    if (!operand.name.empty() && !operand.isSink())
      names.insert(operand.name);
    addNames(operand.items, names);
  }
}

static bool isWait(const Statement &statement) {
  return statement.opcode == "wgmma" && std::ranges::count(statement.modifiers, "wait_group") != 0;
}

static bool unpacksWord(const Statement &statement) {
  return statement.opcode == "mov" && !statement.guard &&
         std::ranges::count(statement.modifiers, "b32") != 0 && statement.operands.size() == 2 &&
         statement.operands[0].kind == Operand::Vector;
}

static bool endsStraightLine(const Statement &statement) {
  std::string_view opcode = statement.opcode;
  return opcode == "bra" || opcode == "brx" || opcode == "call" || opcode == "wgmma";
}

void sinkUnpacking(FunctionSyntax &function) {
  std::vector<Statement> &code = function.statements;
  std::vector<bool> hasLabel(code.size() + 1);
  for (const Scope &scope : function.scopes)
    for (const auto &[name, index] : scope.labels)
      hasLabel[index] = true;

  for (size_t wait = 0; wait < code.size(); ++wait) {
    if (!isWait(code[wait]) || code[wait].guard)
      continue;
    // From the wait backwards. `passed` has the registers of the statements that stay before it.
    Names passed;
    std::unordered_set<const Statement *> sinking;
    size_t first = wait;
    for (; first > 0 && !hasLabel[first] && !endsStraightLine(code[first - 1]); --first) {
      const Statement &statement = code[first - 1];
      Names names;
      addNames(statement.operands, names);
      if (unpacksWord(statement) &&
          std::ranges::none_of(names, [&](auto name) { return passed.contains(name); }))
        sinking.insert(&statement);
      else
        passed.merge(names);
    }
    std::vector<Statement> stays, sunk;
    for (size_t i = first; i <= wait; ++i)
      (sinking.contains(&code[i]) ? sunk : stays).push_back(std::move(code[i]));
    std::ranges::move(sunk, std::ranges::move(stays, &code[first]).out);
  }
}

} // namespace heddle::sim::ptx
