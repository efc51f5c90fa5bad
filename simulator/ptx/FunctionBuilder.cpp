#include "simulator/ptx/FunctionBuilder.h"

#include "simulator/Block.h"

namespace heddle::sim::ptx {

constexpr uint64_t maxParameterBytes = 32764;
constexpr uint32_t maxRegisterBytes = 1 << 30;

FunctionBuilder::FunctionBuilder(const Symbols &symbols, const FunctionSyntax &syntax,
                                 Function &function)
    : symbols(symbols), syntax(syntax), function(function) {
  function.name = syntax.name;
  if (!syntax.isKernel) {
    for (const Variable *parameter : syntax.parameters)
      function.signature.arguments.push_back(slotOf({parameter, 0}));
    for (const Variable *result : syntax.results)
      function.signature.results.push_back(slotOf({result, 0}));
    return;
  }
  uint64_t end = 0;
  for (const Variable *parameter : syntax.parameters) {
    auto offset = static_cast<uint32_t>(alignUp(end, parameter->alignment));
    end = offset + parameter->bytes();
    if (!parameter->space || end > maxParameterBytes)
      symbols.refuse(parameter->position,
                     concat("a kernel's parameters must be in .param space and within ",
                            maxParameterBytes, " bytes"));
    parameterOffsets[parameter] = offset;
    parameters.push_back({offset, static_cast<uint32_t>(parameter->bytes())});
  }
}

Register FunctionBuilder::temporary(unsigned bits) {
  if (function.registerBytes > maxRegisterBytes)
    symbols.refuse(syntax.position, "this function has too many registers");
  Register reg{function.registerBytes};
  function.registerBytes += std::max(bits, 32U) / 8 * warpSize;
  return reg;
}

Register FunctionBuilder::constant(uint64_t value, bool wide) {
  Register &reg = constants[{value, wide}];
  if (!reg) {
    reg = temporary(wide ? 64 : 32);
    function.presets.push_back({reg, wide, value});
  }
  return reg;
}

Register FunctionBuilder::carry() {
  if (!carryFlag)
    carryFlag = temporary(1);
  return carryFlag;
}

Register FunctionBuilder::stackPointer() {
  if (!stackTop)
    stackTop =
        preset(/*wide=*/false, [](const Warp &warp, unsigned) { return warp.frame()->localEnd; });
  return stackTop;
}

Register FunctionBuilder::preset(bool wide, LaneValue compute) {
  Register reg = temporary(wide ? 64 : 32);
  function.presets.push_back({reg, wide, 0, std::move(compute)});
  return reg;
}

/// Only the registers that are used get room, since a warp poisons them all when it starts.
Register FunctionBuilder::registerOf(Member member) {
  Register &reg = registers[member];
  if (!reg)
    reg = temporary(member.first->type.bits);
  return reg;
}

uint32_t FunctionBuilder::localOffsetOf(const Variable &variable) {
  auto [entry, isNew] =
      localOffsets.emplace(&variable, alignUp(function.localBytes, variable.alignment));
  if (isNew) {
    if (entry->second + variable.bytes() > maxLocalBytes)
      symbols.refuse(variable.position,
                     concat("local memory is limited to ", maxLocalBytes, " bytes"));
    function.localBytes = entry->second + variable.bytes();
    function.localAlignment = std::max(function.localAlignment, variable.alignment);
  }
  return entry->second;
}

Slot FunctionBuilder::slotOf(Member member) {
  const Variable &variable = *member.first;
  if (variable.space)
    return {{}, localOffsetOf(variable), static_cast<uint32_t>(variable.bytes())};
  if (variable.type.bits > 64)
    symbols.refuse(variable.position, "a 128-bit register cannot be passed in a call");
  return {registerOf(member), 0, variable.type.isWide() ? 8U : 4U};
}

FunctionBuilder::Member FunctionBuilder::lookUp(std::string_view name, uint32_t scope) const {
  size_t digitsStart = name.find_last_not_of("0123456789") + 1;
  for (std::optional<uint32_t> at = scope; at; at = syntax.scopes[*at].parent) {
    const Scope &names = syntax.scopes[*at];
    // The name of a run may itself end in digits.
    for (size_t split = digitsStart; split < name.size(); ++split) {
      auto run = names.runs.find(name.substr(0, split));
      uint64_t number = UINT64_MAX;
      std::from_chars(name.begin() + split, name.end(), number);
      if (run != names.runs.end() && number < run->second->runLength)
        return {run->second, number};
    }
    if (auto found = names.variables.find(name); found != names.variables.end())
      return {found->second, 0};
  }
  auto found = symbols.syntax.globals.variables.find(name);
  return {found != symbols.syntax.globals.variables.end() ? found->second : nullptr, 0};
}

Binding FunctionBuilder::addressOf(const Variable &variable, Position use, bool wide) {
  Binding binding{.anyWidth = true, .space = variable.space};
  if (auto parameter = parameterOffsets.find(&variable); parameter != parameterOffsets.end()) {
    binding.reg = constant(parameter->second, wide);
    return binding;
  }
  if (variable.space == Space::Global || variable.space == Space::Constant) {
    binding.reg = constant(symbols.valueOf(variable, use), wide);
    return binding;
  }
  // The parameters of calls live on the stack.
  if (variable.space == Space::Parameter)
    binding.space = Space::Local;
  Register &reg = addresses[{&variable, wide}];
  if (!reg && binding.space == Space::Local) {
    reg = preset(wide, [offset = localOffsetOf(variable)](const Warp &warp, unsigned) {
      return warp.frame()->localBase + offset;
    });
  } else if (!reg) {
    uint64_t index = symbols.valueOf(variable, use);
    function.sharedVariables.insert(index);
    reg = preset(wide, [index](const Warp &warp, unsigned) {
      return addressInBlock(warp.grid.kernel.sharedAddresses[index], warp.block.rank);
    });
  }
  binding.reg = reg;
  return binding;
}

Binding FunctionBuilder::resolve(const Operand &operand, uint32_t scope, bool wide) {
  if (operand.component.empty()) {
    if (Member member = lookUp(operand.name, scope); member.first) {
      if (member.first->space)
        return addressOf(*member.first, operand.position, wide);
      return {registerOf(member), member.first->type.bits, /*writable=*/true};
    }
    const NameMap<uint32_t> &functions = symbols.syntax.functionIndices;
    if (auto callee = functions.find(operand.name); callee != functions.end())
      return {.reg = constant(functionWindow + callee->second, wide), .anyWidth = true};
  }
  std::string name = concat(operand.name, operand.component.empty() ? "" : ".", operand.component);
  Register &reg = specials[{name, wide}];
  if (!reg) {
    LaneValue compute = findSpecialRegister(operand.name, operand.component);
    if (!compute)
      symbols.refuse(operand.position, concat("unknown name '", name, "'"));
    reg = preset(wide, std::move(compute));
  }
  return {.reg = reg, .anyWidth = true};
}

Slot FunctionBuilder::resolveSlot(const Operand &operand, uint32_t scope) {
  Member member = operand.kind == Operand::Name ? lookUp(operand.name, scope) : Member();
  if (!member.first || member.first->space.value_or(Space::Parameter) != Space::Parameter ||
      parameterOffsets.contains(member.first))
    symbols.refuse(operand.position,
                   "expected a register, or a .param variable declared for the call");
  return slotOf(member);
}

} // namespace heddle::sim::ptx
