#include "simulator/ptx/Symbols.h"

#include "simulator/ptx/Operands.h"

namespace heddle::sim::ptx {

constexpr uint64_t maxConstantBytes = 64 << 10;
constexpr uint64_t maxGlobalVariableBytes = uint64_t{1} << 32;

Symbols::Symbols(const ModuleSyntax &syntax, Program &program, Target target)
    : syntax(syntax), target(target), program(program) {
  uint64_t globalBytes = 0;
  for (const Variable &variable : syntax.variables)
    if (variable.space == Space::Global && !variable.isExtern &&
        (globalBytes += variable.bytes()) > maxGlobalVariableBytes)
      refuse(variable.position, concat("'", variable.name, "' is too large: global variables have ",
                                       maxGlobalVariableBytes, " bytes in all"));
  for (const Variable &variable : syntax.variables)
    place(variable);
  // An initialiser may hold the address of a later variable.
  for (const Variable &variable : syntax.variables)
    if (!variable.initializer.empty())
      initialize(variable);
}

void Symbols::place(const Variable &variable) {
  if (variable.space == Space::Shared) {
    values[&variable] = program.sharedVariables.size();
    program.sharedVariables.push_back({variable.bytes(), variable.alignment, variable.isExtern});
  } else if (variable.space == Space::Constant && !variable.isExtern) {
    uint64_t offset = alignUp(program.constantMemory.size(), variable.alignment);
    if (offset + variable.bytes() > maxConstantBytes)
      refuse(variable.position,
             concat("constant memory is limited to ", maxConstantBytes, " bytes"));
    program.constantMemory.resize(offset + variable.bytes());
    values[&variable] = offset;
  } else if (variable.space == Space::Global && !variable.isExtern) {
    values[&variable] = program.addGlobal(concat("variable '", variable.name, "'"),
                                          variable.bytes(), variable.alignment);
  }
}

void Symbols::initialize(const Variable &variable) {
  if (variable.space != Space::Global && variable.space != Space::Constant)
    refuse(variable.position, "only a global or a constant variable can have an initialiser");
  uint64_t address = valueOf(variable, variable.position);
  std::byte *data = variable.space == Space::Global ? hostPointer(address)
                                                    : program.constantMemory.data() + address;
  uint32_t bytes = variable.type.bytes();
  for (const InitialValue &initial : variable.initializer) {
    if (initial.index >= variable.elements)
      refuse(initial.value.position, concat("too many values for '", variable.name, "'"));
    uint64_t bits = evaluate(initial, variable.type);
    std::memcpy(data + initial.index * bytes, &bits, std::min<size_t>(bytes, sizeof bits));
  }
}

uint64_t Symbols::evaluate(const InitialValue &initial, const Type &type) const {
  const Operand &operand = initial.value;
  std::optional<uint64_t> bits;
  if (operand.isLiteral()) {
    bits = literalBits(operand, type);
  } else if (auto function = syntax.functionIndices.find(operand.name);
             function != syntax.functionIndices.end()) {
    bits = functionWindow + function->second;
  } else if (auto found = syntax.globals.variables.find(operand.name);
             found != syntax.globals.variables.end() && found->second->space != Space::Shared) {
    const Variable &variable = *found->second;
    bits = valueOf(variable, operand.position) + operand.value +
           (operand.generic ? windowOf(variable.space.value_or(Space::Global)) : 0);
  }
  if (!bits)
    refuse(operand.position, concat("this is not a constant of type .", type.name));
  return initial.byteMask != 0 ? (*bits & initial.byteMask) >> std::countr_zero(initial.byteMask)
                               : *bits;
}

uint64_t Symbols::valueOf(const Variable &variable, Position use) const {
  auto found = values.find(&variable);
  if (found == values.end())
    refuse(use, concat("'", variable.name, "' is not defined in this file"));
  return found->second;
}

void Symbols::requireSharedToFit(const Kernel &kernel) const {
  for (const Variable &variable : syntax.variables) {
    if (variable.space != Space::Shared || variable.isExtern)
      continue;
    uint32_t address = kernel.sharedAddresses[values.at(&variable)];
    if (address != 0 && address - sharedBase + variable.bytes() > target.limits.sharedBytes)
      refuse(variable.position, concat("'", variable.name, "' does not fit in the ",
                                       target.limits.sharedBytes, " bytes of shared memory"));
  }
}

} // namespace heddle::sim::ptx
