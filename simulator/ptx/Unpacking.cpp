// `mov.b32 {low, high}, word` only names the halves of a register, and becomes no instruction. So
// compilers feel free to put it between a `wgmma` with f16 accumulators and the wait for those.
#include "simulator/ptx/Syntax.h"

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

static bool unpacksWord(const Statement &statement) {
  return statement.opcode == "mov" && !statement.guard && statement.has("b32") &&
         statement.operands.size() == 2 && statement.operands[0].kind == Operand::Vector;
}

void sinkUnpacking(FunctionSyntax &function) {
  std::vector<Statement> &code = function.statements;
  std::vector<bool> hasLabel(code.size() + 1);
  for (const Scope &scope : function.scopes)
    for (const auto &[name, index] : scope.labels)
      hasLabel[index] = true;

  for (size_t wait = 0; wait < code.size(); ++wait) {
    if (code[wait].opcode != "wgmma" || !code[wait].has("wait_group") || code[wait].guard)
      continue;
    // From the wait backwards. `passed` has the registers of the statements that stay before it.
    Names passed;
    for (size_t next = wait;
         next > 0 && !hasLabel[next] && !code[next - 1].is("bra brx call wgmma"); --next) {
      Statement &statement = code[next - 1];
      Names names;
      addNames(statement.operands, names);
      if (!unpacksWord(statement) ||
          std::ranges::any_of(names, [&](auto name) { return passed.contains(name); })) {
        passed.merge(names);
        continue;
      }
      std::rotate(&statement, &code[next], &code[wait] + 1);
      --wait;
    }
  }
}

} // namespace heddle::sim::ptx
